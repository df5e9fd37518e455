"""LaMa layer by layer, with its norms unfolded and the released key names. It shares no code with the product's.

It is what the small network is trained as, what removes marks in the benchmarks, and the baseline of a step's speed.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn


def _create_convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    if size == 1:
        return nn.Conv2d(inputs, outputs, 1, bias=False)
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False, padding_mode="reflect")


class _SpectralTransform(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Sequential(_create_convolution(width, width // 2, 1), nn.BatchNorm2d(width // 2), nn.ReLU())
        self.fu = nn.Sequential(
            OrderedDict(conv_layer=_create_convolution(width, width, 1), bn=nn.BatchNorm2d(width), relu=nn.ReLU())
        )
        self.conv2 = _create_convolution(width // 2, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        features = self.conv1(features)
        parts = torch.view_as_real(torch.fft.rfft2(features.float(), norm="ortho")).permute(0, 1, 4, 2, 3)
        parts = self.fu(parts.flatten(1, 2)).float()
        mixed = torch.fft.irfft2(torch.complex(parts[:, 0::2], parts[:, 1::2]), features.shape[-2:], norm="ortho")
        result: Tensor = self.conv2(features + mixed)
        return result


class _FfcLayer(nn.Module):
    """A fast Fourier convolution, its norms and a ReLU. Sizes are (local, global); streams travel concatenated."""

    def __init__(self, inputs: tuple[int, int], outputs: tuple[int, int], size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.inputs = inputs
        self.ffc = nn.ModuleDict({"convl2l": _create_convolution(inputs[0], outputs[0], size, stride)})
        self.bn_l = nn.BatchNorm2d(outputs[0])
        if outputs[1]:
            self.ffc["convl2g"] = _create_convolution(inputs[0], outputs[1], size, stride)
            self.bn_g = nn.BatchNorm2d(outputs[1])
        if inputs[1]:
            self.ffc.update(
                {"convg2l": _create_convolution(inputs[1], outputs[0], size), "convg2g": _SpectralTransform(inputs[1])}
            )

    def forward(self, streams: Tensor) -> Tensor:
        x_local, x_global = streams.split(self.inputs, 1) if self.inputs[1] else (streams, None)
        to_local: Tensor = self.ffc["convl2l"](x_local)
        if "convl2g" not in self.ffc:
            return torch.relu(self.bn_l(to_local))
        to_global = self.ffc["convl2g"](x_local)
        if "convg2g" in self.ffc:
            to_local, to_global = to_local + self.ffc["convg2l"](x_global), to_global + self.ffc["convg2g"](x_global)
        return torch.cat([self.bn_l(to_local), self.bn_g(to_global)], 1).relu()


class _FfcResBlock(nn.Module):
    def __init__(self, streams: tuple[int, int]) -> None:
        super().__init__()
        self.conv1, self.conv2 = _FfcLayer(streams, streams), _FfcLayer(streams, streams)

    def forward(self, streams: Tensor) -> Tensor:
        return torch.add(streams, self.conv2(self.conv1(streams)))


def build_reference_lama(width: int = 64, blocks: int = 18) -> nn.Sequential:
    """From the blanked image and the mask, as four channels, to RGB on [0, 1]. The identities keep the numbering."""
    streams = 2 * width, 6 * width
    layers: list[nn.Module] = [nn.Identity(), _FfcLayer((4, 0), (width, 0), 7)]
    layers += (_FfcLayer((channels, 0), (2 * channels, 0), stride=2) for channels in (width, 2 * width))
    layers += [
        _FfcLayer((4 * width, 0), streams, stride=2),
        *(_FfcResBlock(streams) for _ in range(blocks)),
        nn.Identity(),
    ]
    for channels in (4 * width, 2 * width, width):
        layers += [nn.ConvTranspose2d(2 * channels, channels, 3, 2, 1, 1), nn.BatchNorm2d(channels), nn.ReLU()]
    return nn.Sequential(*layers, nn.ReflectionPad2d(3), nn.Conv2d(width, 3, 7), nn.Sigmoid())
