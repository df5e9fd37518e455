"""EdgeConnect (Nazeri et al., 2019): an edge generator, then an inpainting generator conditioned on its edges."""

from collections.abc import Sequence

import numpy as np
import skimage
import torch
from torch import Tensor, nn

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import Convolution, Residual, load_convolution
from markpaint.inpainters.state import State, Weights, WrongWeightsError, strip_prefix


def _build_generator(weights: Weights, name: str, in_channels: int, out_channels: int) -> nn.Module:
    def build_block(
        key: str, block_in_channels: int, block_out_channels: int, size: int, dilation: int = 1
    ) -> list[nn.Module]:
        transposed, key = key.startswith("decoder"), f"{name}.{key}"
        shape = (
            (block_in_channels, block_out_channels, size, size)
            if transposed
            else (block_out_channels, block_in_channels, size, size)
        )
        if name == "edge":
            # Spectral normalisation, with the stored vectors.
            weight = weights.get_tensor(f"{key}.weight_orig", *shape)
            rows = weight.transpose(0, int(transposed)).flatten(1)
            left_vector, right_vector = (
                weights.get_tensor(f"{key}.weight_u", block_out_channels),
                weights.get_tensor(f"{key}.weight_v", rows.shape[1]),
            )
            weight = weight / (left_vector @ rows @ right_vector)
        else:
            weight = weights.get_tensor(f"{key}.weight", *shape)
        bias = None if "middle" in key and name == "edge" else weights.get_tensor(f"{key}.bias", block_out_channels)
        is_strided = size == 4
        layer = Convolution(
            weight, bias, stride=1 + is_strided, dilation=dilation, reflect=not is_strided, transposed=transposed
        )
        # One group per channel equals InstanceNorm2d, whose gradient is wrong for a channels-last batch of one.
        return [layer, nn.GroupNorm(block_out_channels, block_out_channels, affine=False), nn.ReLU()]

    return nn.Sequential(
        *build_block("encoder.1", in_channels, 64, 7),
        *build_block("encoder.4", 64, 128, 4),
        *build_block("encoder.7", 128, 256, 4),
        *(
            Residual(*build_block(f"{block}.1", 256, 256, 3, dilation=2), *build_block(f"{block}.5", 256, 256, 3)[:2])
            for block in (f"middle.{index}.conv_block" for index in range(8))
        ),
        *build_block("decoder.0", 256, 128, 4),
        *build_block("decoder.3", 128, 64, 4),
        load_convolution(weights, f"{name}.decoder.7", 64, out_channels, 7, reflect=True),
    )


class EdgeConnect(Network):
    anchor_key = "edge.encoder.1.weight_orig"
    size_rules = SizeRules(multiple=4, smallest=12)

    @classmethod
    def extract_state(cls, states: Sequence[State]) -> State:
        """The two released files use the same keys, so each gets a prefix."""
        if any(key.endswith(cls.anchor_key) for key in states[0]):
            return super().extract_state(states)
        if len(states) != 2:
            raise WrongWeightsError("it comes as two files, EdgeModel_gen.pth and InpaintingModel_gen.pth")
        return {
            f"{'edge' if 'encoder.1.weight_orig' in generator_state else 'paint'}.{key}": tensor
            for generator_state in (strip_prefix(state, "encoder.1.bias") for state in states)
            for key, tensor in generator_state.items()
        }

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.edge_generator, self.image_generator = (
            _build_generator(weights, "edge", 3, 1),
            _build_generator(weights, "paint", 4, 3),
        )

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        # No gradient passes through the edges, as in the paper.
        with torch.no_grad():
            grey = (image * image.new_tensor([0.2125, 0.7154, 0.0721]).view(3, 1, 1)).sum(1, keepdim=True)
            pairs = zip(grey[:, 0].cpu().numpy(), mask[:, 0].cpu().numpy(), strict=True)
            canny_maps = np.stack(
                [skimage.feature.canny(plane, sigma=2, mask=mask_plane == 0) for plane, mask_plane in pairs]
            )
            canny = torch.from_numpy(canny_maps)[:, None].to(image)
            edges = self.edge_generator(torch.cat([grey + mask, canny * (1 - mask), mask], 1)).sigmoid()
        return (torch.tanh(self.image_generator(torch.cat([image + mask, edges], 1))) + 1) / 2
