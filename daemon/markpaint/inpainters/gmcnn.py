"""GMCNN (Wang et al., 2018): three parallel columns with different receptive fields."""

import torch
from torch import Tensor, nn

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import load_convolution
from markpaint.inpainters.state import Weights

_LAYER_CHANNELS = (32, 64, 64, *[128] * 9, 0, 64, 64, 0, 32, 32)
"""Each layer's output channels; 0 stands for a 2x upsampling."""


def _build_column(weights: Weights, key: str, kernel_size: int, upsample_count: int) -> nn.Module:
    column, in_channels = nn.Sequential(), 4
    for index, out_channels in enumerate(_LAYER_CHANNELS[: 12 + 3 * upsample_count]):
        if out_channels:
            stride, dilation = 1 + (index in (1, 3)), 2 ** (index - 5) if 6 <= index <= 9 else 1
            layer = load_convolution(
                weights,
                f"{key}.{index}",
                in_channels,
                out_channels,
                kernel_size,
                stride=stride,
                dilation=dilation,
                reflect=True,
            )
            column.extend([layer, nn.ELU()])
            in_channels = out_channels
        else:
            column.append(nn.Upsample(scale_factor=2))
    return column.append(nn.UpsamplingBilinear2d(scale_factor=4 >> upsample_count))


class Gmcnn(Network):
    anchor_key = "EB1.0.weight"
    # The most dilated layer reflect-pads by 48 px at a quarter of the resolution.
    size_rules = SizeRules(multiple=4, smallest=196)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.columns = nn.ModuleList(
            _build_column(weights, f"EB{index + 1}", 7 - 2 * index, index) for index in range(3)
        )
        self.decoder = nn.Sequential(
            load_convolution(weights, "decoding_layers.0", 224, 16, 3, reflect=True),
            nn.ELU(),
            load_convolution(weights, "decoding_layers.1", 16, 3, 3, reflect=True),
            nn.Hardtanh(),
        )

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        features = torch.cat([(2 * image - 1) * (1 - mask), mask], 1)
        return torch.add(self.decoder(torch.cat([column(features) for column in self.columns], 1)), 1) / 2
