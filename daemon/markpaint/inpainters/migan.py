"""MI-GAN (Sargsyan et al., 2023), at the 256 or 512 px that its weights were made for."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import load_convolution
from markpaint.inpainters.state import Weights


def _get_channel_count(resolution: int) -> int:
    return min(32768 // resolution, 512)


def _apply_activation(features: Tensor) -> Tensor:
    return (F.leaky_relu(features, 0.2) * 2**0.5).clamp(-256, 256)


class _Upsample(nn.Module):
    """Upstream's zero insertion and filter, as one transposed convolution."""

    def __init__(self, weights: Weights, key: str, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(weights.get_tensor(f"{key}.upsample.filter.weight", channels, 1, 4, 4).flip(2, 3))

    def forward(self, features: Tensor) -> Tensor:
        return F.conv_transpose2d(features, self.weight, stride=2, padding=1, groups=len(self.weight))


class _SeparableConvolution(nn.Module):
    """A separable convolution from one resolution to the same, half or twice it."""

    def __init__(self, weights: Weights, key: str, in_resolution: int, out_resolution: int) -> None:
        super().__init__()
        in_channels, out_channels = _get_channel_count(in_resolution), _get_channel_count(out_resolution)
        self.depthwise = load_convolution(weights, f"{key}.conv1", 1, in_channels, 3)
        self.pointwise = nn.Sequential(
            load_convolution(weights, f"{key}.conv2", in_channels, out_channels, 1, bias=False)
        )
        if out_resolution < in_resolution:
            self.pointwise.insert(
                0, load_convolution(weights, f"{key}.downsample.filter", 1, in_channels, 4, bias=False, stride=2)
            )
        elif out_resolution > in_resolution:
            self.pointwise.append(_Upsample(weights, key, out_channels))
        noise = torch.zeros(())
        if key.startswith("synthesis") and out_resolution > 4:
            noise = weights.get_tensor(f"{key}.noise_const", out_resolution, out_resolution) * weights.get_tensor(
                f"{key}.noise_strength"
            )
        self.noise = nn.Parameter(noise)

    def forward(self, features: Tensor) -> Tensor:
        return _apply_activation(self.pointwise(_apply_activation(self.depthwise(features))) + self.noise)


class _UnetLevel(nn.Module):
    """The encoder and decoder at one resolution, around all the coarser ones."""

    def __init__(self, weights: Weights, resolution: int) -> None:
        super().__init__()
        half_resolution, encoder_key, decoder_key = (
            max(resolution // 2, 4),
            f"encoder.b{resolution}",
            f"synthesis.b{resolution}",
        )
        self.encode, self.downsample = (
            _SeparableConvolution(weights, f"{encoder_key}.conv1", resolution, resolution),
            _SeparableConvolution(weights, f"{encoder_key}.conv2", resolution, half_resolution),
        )
        self.inner = _UnetLevel(weights, half_resolution) if resolution > 4 else None
        self.upsample, self.decode = (
            _SeparableConvolution(weights, f"{decoder_key}.conv1", half_resolution, resolution),
            _SeparableConvolution(weights, f"{decoder_key}.conv2", resolution, resolution),
        )
        self.to_rgb = load_convolution(weights, f"{decoder_key}.torgb", _get_channel_count(resolution), 3, 1)
        self.upsample_rgb = _Upsample(weights, decoder_key, 3) if resolution > 4 else nn.Identity()

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the decoder's features, and the RGB output accumulated up to this resolution."""
        skip = self.encode(features)
        features, rgb = self.inner(self.downsample(skip)) if self.inner else (self.downsample(skip), 0)
        features = self.decode(self.upsample(features) + skip)
        return features, self.to_rgb(features) + self.upsample_rgb(rgb)


class Migan(Network):
    anchor_key = "synthesis.b4.torgb.weight"
    # A checkpoint has one of these, depending on its version; they only encode the zero insertion.
    ignored_key_suffixes = ("upsample.filter_const", "upsample.insert_zeros.weight")

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # Like IOPaint, shrink what is larger and pad what is smaller.
        resolution = 512 if "encoder.b512.fromrgb.weight" in weights else 256
        self.size_rules = SizeRules(smallest=resolution, largest=resolution)
        self.stem = load_convolution(weights, f"encoder.b{resolution}.fromrgb", 4, _get_channel_count(resolution), 1)
        self.levels = _UnetLevel(weights, resolution)

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        features = _apply_activation(self.stem(torch.cat([0.5 - mask, (2 * image - 1) * (1 - mask)], 1)))
        return torch.add(self.levels(features)[1], 1) / 2
