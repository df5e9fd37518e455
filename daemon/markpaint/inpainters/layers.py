"""Layers that the networks share. The weights are frozen, so a batch norm is folded into its convolution."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.state import Weights


def load_batch_norm(weights: Weights, key: str, channels: int) -> tuple[Tensor, Tensor]:
    """Return the frozen batch norm at `key` as a scale (channels, 1, 1, 1) and a shift (channels,)."""
    gain, bias, mean, variance = (
        weights.get_tensor(f"{key}.{parameter_name}", channels)
        for parameter_name in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / (variance + 1e-5).sqrt()
    return scale.view(-1, 1, 1, 1), bias - mean * scale


def create_linear(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.weight, layer.bias = nn.Parameter(weight), nn.Parameter(bias)
    return layer


class Convolution(nn.Module):
    """A convolution with SAME padding, before any stride. A transposed one doubles the height and width."""

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        stride: int = 1,
        dilation: int = 1,
        reflect: bool = False,
        transposed: bool = False,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.contiguous(memory_format=torch.channels_last))
        self.bias = None if bias is None else nn.Parameter(bias)
        self.stride, self.dilation, self.reflect, self.transposed = stride, dilation, reflect, transposed

    def forward(self, features: Tensor) -> Tensor:
        kernel_size = self.weight.shape[-1]
        padding = self.dilation * (kernel_size - 1) // 2
        if self.transposed:
            return F.conv_transpose2d(features, self.weight, self.bias, 2, padding, kernel_size % 2)
        if self.reflect and padding:
            features, padding = F.pad(features, [padding] * 4, "reflect"), 0
        groups = features.shape[1] // self.weight.shape[1]
        return F.conv2d(features, self.weight, self.bias, self.stride, padding, self.dilation, groups)


def load_convolution(
    weights: Weights,
    key: str,
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    *,
    bias: bool = True,
    norm: str | None = None,
    stride: int = 1,
    dilation: int = 1,
    reflect: bool = False,
    transposed: bool = False,
) -> Convolution:
    """Load the layer at `key`, and fold in the batch norm at `norm`. `in_channels=1` makes it depthwise."""
    weight = weights.get_tensor(
        f"{key}.weight",
        *((in_channels, out_channels) if transposed else (out_channels, in_channels)),
        kernel_size,
        kernel_size,
    )
    bias_values = weights.get_tensor(f"{key}.bias", out_channels) if bias else None
    if norm:
        scale, shift = load_batch_norm(weights, norm, out_channels)
        weight = weight * (scale.transpose(0, 1) if transposed else scale)
        bias_values = shift if bias_values is None else bias_values * scale.flatten() + shift
    return Convolution(weight, bias_values, stride=stride, dilation=dilation, reflect=reflect, transposed=transposed)


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, super().forward(features))  # type: ignore[no-untyped-call]
