"""Generative (DeepFill v1; Yu et al., 2018) and CR-Fill (Zeng et al., 2021), which share a two-stage layout."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import load_convolution
from markpaint.inpainters.state import Weights


class _GatedActivation(nn.Module):
    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, features: Tensor) -> Tensor:
        values, gates = features.chunk(2, 1)
        return torch.mul(self.activation(values), gates.sigmoid())


def _build_layers(
    weights: Weights, key_prefix: str, first_number: int, channel_counts: list[int], gated: bool
) -> nn.Sequential:
    """Build layers numbered from `first_number`. A layer's number determines its kernel, stride and dilation."""
    layers = nn.Sequential()
    for number, (in_channels, out_channels) in enumerate(pairwise(channel_counts), first_number):
        dilation = 2 ** (number - 6) if 7 <= number <= 10 and "pmconv" not in key_prefix else 1
        downsamples, upsamples, is_last = number in (2, 4), number in (13, 15), number == 17
        key = f"{key_prefix}{number}" + "_downsample" * downsamples + "_atrous" * (dilation > 1)
        key += "_upsample_conv" * upsamples if gated else ".conv"
        if upsamples:
            layers.append(nn.Upsample(scale_factor=2))
        out_channels *= 2 if gated and not is_last else 1
        layers.append(
            load_convolution(
                weights,
                key,
                in_channels,
                out_channels,
                5 if number == 1 else 3,
                stride=1 + downsamples,
                dilation=dilation,
            )
        )
        if is_last:
            layers.append(nn.Tanh() if gated else nn.Hardtanh())
        else:
            activation = nn.ReLU() if "pmconv6" in key else nn.ELU()
            layers.append(_GatedActivation(activation) if gated else activation)
    return layers


class _CoarseToFineNetwork(Network):
    def __init__(
        self,
        weights: Weights,
        key_prefixes: tuple[str, str, str],
        base_channels: int,
        mask_channel_count: int,
        gated: bool,
    ) -> None:
        super().__init__()
        coarse_prefix, fine_prefix, dilated_prefix = key_prefixes
        bottleneck_channels, decoder = (
            4 * base_channels,
            [
                4 * base_channels,
                4 * base_channels,
                2 * base_channels,
                2 * base_channels,
                base_channels,
                base_channels // 2,
                3,
            ],
        )
        encoder_channels = [3 + mask_channel_count, base_channels, base_channels, 2 * base_channels]
        self.coarse = _build_layers(
            weights,
            f"{coarse_prefix}conv",
            1,
            [5, base_channels, 2 * base_channels, 2 * base_channels, *[bottleneck_channels] * 7, *decoder],
            gated,
        )
        self.dilated = _build_layers(
            weights,
            fine_prefix + dilated_prefix,
            1,
            [*encoder_channels, 2 * base_channels, *[bottleneck_channels] * 6],
            gated,
        )
        self.pre_attention = _build_layers(
            weights,
            f"{fine_prefix}pmconv",
            1,
            [*encoder_channels, bottleneck_channels, bottleneck_channels, bottleneck_channels],
            gated,
        )
        self.post_attention = _build_layers(weights, f"{fine_prefix}pmconv", 9, [bottleneck_channels] * 3, gated)
        self.decoder = _build_layers(weights, f"{fine_prefix}allconv", 11, [2 * bottleneck_channels, *decoder], gated)
        self.mask_channel_count = mask_channel_count

    def predict(self, image: Tensor, mask: Tensor, attention: Callable[[Tensor], Tensor]) -> Tensor:
        known, mask_channels = (2 * image - 1) * (1 - mask), torch.cat([torch.ones_like(mask), mask], 1)
        coarse_image = known + mask * self.coarse(torch.cat([known, mask_channels], 1))
        coarse_image = torch.cat([coarse_image, mask_channels[:, : self.mask_channel_count]], 1)
        branches = [self.dilated(coarse_image), self.post_attention(attention(self.pre_attention(coarse_image)))]
        return torch.add(self.decoder(torch.cat(branches, 1)), 1) / 2


class CrFill(_CoarseToFineNetwork):
    anchor_key = "xconv1.weight"
    size_rules = SizeRules(multiple=8)

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, ("", "", "xconv"), 24, 0, gated=True)

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        return self.predict(image, mask, lambda features: features)


def _sum_diagonals(scores: Tensor) -> Tensor:
    padded = F.pad(scores, (1, 1, 1, 1))
    return padded[:-2, :-2] + scores + padded[2:, 2:]


def _transpose_grid(scores: Tensor, height: int, width: int) -> Tensor:
    """Reindex both axes of the (H * W, H * W) scores from row-major to column-major order."""
    return scores.reshape(height, width, height, width).permute(1, 0, 3, 2).reshape(scores.shape)


def _apply_contextual_attention(features: Tensor, mask: Tensor) -> Tensor:
    """Reconstruct one image's (C, H, W) features from the most similar patches outside the mask."""
    subsampled = features[:, ::2, ::2]
    height, width = subsampled.shape[-2:]
    patches = F.unfold(subsampled, 3, padding=1).T
    scores = patches / (patches.square() + 1e-4).sum(1, keepdim=True).sqrt() @ patches.T
    scores = _transpose_grid(_sum_diagonals(_transpose_grid(_sum_diagonals(scores), height, width)), width, height)
    is_source = F.max_pool2d(mask[:, ::8, ::8], 3, 1, 1).view(-1, 1) == 0
    attention_weights = (10 * scores * is_source).softmax(0) * is_source
    return (
        F.fold(
            F.unfold(features, 4, padding=1, stride=2) @ attention_weights, features.shape[-2:], 4, padding=1, stride=2
        )
        / 4
    )


class Generative(_CoarseToFineNetwork):
    anchor_key = "coarse_generator.conv1.conv.weight"
    # The cost of its attention is quadratic in the pixel count.
    size_rules = SizeRules(multiple=8, largest=512)

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights, ("coarse_generator.", "fine_generator.", "conv"), 32, 2, gated=False)

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        return self.predict(
            image, mask, lambda features: torch.stack(list(map(_apply_contextual_attention, features, mask)))
        )
