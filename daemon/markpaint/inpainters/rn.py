"""RN (Yu et al., 2020), which normalises the masked and the known pixels separately."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import Residual, load_convolution
from markpaint.inpainters.state import Weights


def _normalise_by_region(features: Tensor, region: Tensor) -> Tensor:
    """Statistics are per image; upstream pools them over the batch."""

    def normalise_region(region_mask: Tensor) -> Tensor:
        pixel_count = region_mask.sum((2, 3), keepdim=True).clamp(min=1)
        centred = (features - (features * region_mask).sum((2, 3), keepdim=True) / pixel_count) * region_mask
        return (
            centred
            * (pixel_count / region_mask[0, 0].numel() / (centred.square().mean((2, 3), keepdim=True) + 1e-5)).sqrt()
        )

    return normalise_region(region) + normalise_region(1 - region)


class _BasicNorm(nn.Module):
    def __init__(self, weights: Weights, key: str, channels: int) -> None:
        super().__init__()
        masked_gain, known_gain, *shifts = (
            weights.get_tensor(f"{key}.{region}_{parameter_name}", channels).view(-1, 1, 1)
            for parameter_name in ("gamma", "beta")
            for region in ("foreground", "background")
        )
        self.masked_scale, self.known_scale = nn.Parameter(1 + masked_gain), nn.Parameter(1 + known_gain)
        # Upstream adds both shifts everywhere.
        self.shift = nn.Parameter(shifts[0] + shifts[1])

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        region = F.interpolate(mask, features.shape[-2:])
        return _normalise_by_region(features, region) * self.known_scale.lerp(self.masked_scale, region) + self.shift


class _LearnedNorm(nn.Module):
    def __init__(self, weights: Weights, key: str) -> None:
        super().__init__()
        self.attention = load_convolution(weights, f"{key}.sa.conv1", 2, 1, 7, bias=False)
        self.gain, self.shift = (
            load_convolution(weights, f"{key}.sa.{name}_conv", 1, 1, 7) for name in ("gamma", "beta")
        )

    def forward(self, features: Tensor) -> Tensor:
        attention = self.attention(torch.stack([features.mean(1), features.amax(1)], 1)).sigmoid()
        normalised = _normalise_by_region(features, (attention >= 0.8).to(features))
        return torch.addcmul(self.shift(attention), normalised, 1 + self.gain(attention))


def _build_residual_block(weights: Weights, key: str) -> nn.Module:
    return Residual(
        load_convolution(weights, f"{key}.1", 256, 256, 3, dilation=2, reflect=True),
        _LearnedNorm(weights, f"{key}.2"),
        nn.ReLU(),
        load_convolution(weights, f"{key}.5", 256, 256, 3, reflect=True),
        _LearnedNorm(weights, f"{key}.6"),
    )


class Rn(Network):
    anchor_key = "encoder_conv1.weight"
    size_rules = SizeRules(multiple=4, smallest=12)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(
            [
                load_convolution(weights, "encoder_conv1", 3, 64, 7, reflect=True),
                load_convolution(weights, "encoder_conv2", 64, 128, 4, stride=2),
                load_convolution(weights, "encoder_conv3", 128, 256, 4, stride=2),
            ]
        )
        self.norms = nn.ModuleList(_BasicNorm(weights, f"encoder_in{index + 1}", 64 << index) for index in range(3))
        self.decoder = nn.Sequential(
            *(_build_residual_block(weights, f"middle.{index}.conv_block") for index in range(8))
        )
        for index, in_channels in ((0, 256), (4, 128)):
            expansion = load_convolution(weights, f"decoder.{index}", in_channels, 2 * in_channels, 3)
            self.decoder.extend(
                [expansion, nn.PixelShuffle(2), _LearnedNorm(weights, f"decoder.{index + 2}"), nn.ReLU()]
            )
        self.decoder.append(load_convolution(weights, "decoder.9", 64, 3, 7, reflect=True))

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        features = image + mask
        for layer, norm in zip(self.encoder, self.norms, strict=True):
            features = norm(layer(features), mask).relu()
        return (torch.tanh(self.decoder(features)) + 1) / 2
