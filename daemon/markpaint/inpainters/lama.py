"""LaMa (Suvorov et al., 2022). Its local stream is twice as wide as its first layer, and its global one six times."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.fourier import MatrixDft
from markpaint.inpainters.layers import create_linear, load_batch_norm, load_convolution
from markpaint.inpainters.state import Weights

_RECOMPUTE_ABOVE_POSITIONS = 72 * 72
"""Past this, a GPU recomputes blocks for the gradient instead of keeping them. A CPU keeps four times as much."""


def _load_convolution_with_norm(
    weights: Weights, key: str, norm: str, out_channels: int, in_channels: int, kernel_size: int, stride: int = 1
) -> nn.Module:
    return load_convolution(
        weights, key, in_channels, out_channels, kernel_size, bias=False, norm=norm, stride=stride, reflect=True
    )


class _FeatureGrid(MatrixDft):
    """The DFT matrices and padding indices that the blocks share, for (N, H, W, C) features of one size."""

    def __init__(self, reference: Tensor) -> None:
        super().__init__(reference)
        height, width = reference.shape[1:3]
        rows, columns = (
            side - 1 - (side - 1 - torch.arange(-1, side + 1, device=reference.device).abs()).abs()
            for side in (height, width)
        )
        self._reflection_indices = rows[:, None] * width + columns

    def pad_reflect(self, features: Tensor) -> Tensor:
        """As (N, C, H + 2, W + 2) with channels last, which torch's own reflection keeps only on the CPU."""
        if features.is_cpu:
            return F.pad(features.permute(0, 3, 1, 2), [1] * 4, "reflect")
        gathered = features.flatten(1, 2).index_select(1, self._reflection_indices.flatten())
        return gathered.view(len(features), *self._reflection_indices.shape, -1).permute(0, 3, 1, 2)


class _FfcLayer(nn.Module):
    """One fast Fourier convolution, from the local and the global stream to both."""

    def __init__(self, weights: Weights, key: str, width: int) -> None:
        super().__init__()
        local_channels, global_channels = 2 * width, 6 * width

        def load_kernel(name: str, out_channels: int, in_channels: int, scale: Tensor) -> nn.Parameter:
            weight = weights.get_tensor(f"{key}.ffc.{name}.weight", out_channels, in_channels, 3, 3) * scale
            return nn.Parameter(weight.contiguous(memory_format=torch.channels_last))

        def load_pointwise_weight(name: str, out_channels: int, in_channels: int, scale: Tensor) -> Tensor:
            return (
                weights.get_tensor(f"{key}.ffc.convg2g.{name}.weight", out_channels, in_channels, 1, 1) * scale
            ).flatten(1)

        scale, shift = load_batch_norm(weights, f"{key}.bn_l", local_channels)
        self.local_to_local, self.global_to_local = (
            load_kernel("convl2l", local_channels, local_channels, scale),
            load_kernel("convg2l", local_channels, global_channels, scale),
        )
        self.local_bias = nn.Parameter(shift)
        scale, shift = load_batch_norm(weights, f"{key}.bn_g", global_channels)
        self.local_to_global = load_kernel("convl2g", global_channels, local_channels, scale)
        self.expand = create_linear(load_pointwise_weight("conv2", global_channels, global_channels // 2, scale), shift)
        scale, shift = load_batch_norm(weights, f"{key}.ffc.convg2g.conv1.1", global_channels // 2)
        self.squeeze = create_linear(
            load_pointwise_weight("conv1.0", global_channels // 2, global_channels, scale), shift
        )
        scale, shift = load_batch_norm(weights, f"{key}.ffc.convg2g.fu.bn", global_channels)
        # The file has each channel's real and imaginary part side by side.
        order = torch.arange(global_channels).view(-1, 2).T.flatten()
        self.spectral_mixing = create_linear(
            load_pointwise_weight("fu.conv_layer", global_channels, global_channels, scale)[order][:, order],
            shift[order],
        )

    def forward(self, x_local: Tensor, x_global: Tensor, grid: _FeatureGrid) -> tuple[Tensor, Tensor]:
        squeezed, padded = self.squeeze(x_global).relu(), grid.pad_reflect(x_local)
        spectral = self.expand(squeezed + grid.invert(self.spectral_mixing(grid.transform(squeezed)).relu()))
        x_local = F.conv2d(padded, self.local_to_local, self.local_bias) + F.conv2d(
            grid.pad_reflect(x_global), self.global_to_local
        )
        x_global = spectral + F.conv2d(padded, self.local_to_global).permute(0, 2, 3, 1)
        return x_local.permute(0, 2, 3, 1).relu(), x_global.relu()


class _FfcResBlock(nn.Module):
    def __init__(self, weights: Weights, index: int, width: int) -> None:
        super().__init__()
        self.first, self.second = (_FfcLayer(weights, f"{index}.conv{number}", width) for number in (1, 2))

    def forward(self, x_local: Tensor, x_global: Tensor, grid: _FeatureGrid) -> tuple[Tensor, Tensor]:
        updates = self.second(*self.first(x_local, x_global, grid), grid)
        return x_local + updates[0], x_global + updates[1]


class _FfcBottleneck(nn.Module):
    """The last downsampling, which starts the local and the global stream, and the blocks that they pass."""

    def __init__(self, weights: Weights, width: int, indices: range) -> None:
        super().__init__()
        self.to_local = _load_convolution_with_norm(weights, "4.ffc.convl2l", "4.bn_l", 2 * width, 4 * width, 3, 2)
        self.to_global = _load_convolution_with_norm(weights, "4.ffc.convl2g", "4.bn_g", 6 * width, 4 * width, 3, 2)
        self.blocks = nn.ModuleList(_FfcResBlock(weights, index, width) for index in indices)

    def forward(self, features: Tensor) -> Tensor:
        streams = [
            downsample(features).relu().permute(0, 2, 3, 1).contiguous()
            for downsample in (self.to_local, self.to_global)
        ]
        grid = _FeatureGrid(streams[0])
        is_large = streams[0][..., 0].numel() > _RECOMPUTE_ABOVE_POSITIONS * (4 if features.is_cpu else 1)
        for block in self.blocks:
            if is_large and features.requires_grad:
                streams = checkpoint(block, *streams, grid, use_reentrant=False, preserve_rng_state=False)
            else:
                streams = block(*streams, grid)
        return torch.cat(streams, 3).permute(0, 3, 1, 2)


def _load_upsampling(weights: Weights, index: int, out_channels: int) -> nn.Module:
    return load_convolution(
        weights, str(index), 2 * out_channels, out_channels, 3, norm=str(index + 1), transposed=True
    )


class Lama(Network):
    anchor_key = "1.ffc.convl2l.weight"
    size_rules = SizeRules(multiple=8)
    supports_cuda_graphs = True

    def __init__(self, weights: Weights, width: int = 64, block_count: int = 18) -> None:
        """The defaults are big-lama's."""
        super().__init__()
        end = 5 + block_count
        self.stem = _load_convolution_with_norm(weights, "1.ffc.convl2l", "1.bn_l", width, 4, 7)
        self.trunk = nn.Sequential(
            *(_load_convolution_with_norm(weights, "2.ffc.convl2l", "2.bn_l", 2 * width, width, 3, 2), nn.ReLU()),
            *(_load_convolution_with_norm(weights, "3.ffc.convl2l", "3.bn_l", 4 * width, 2 * width, 3, 2), nn.ReLU()),
            _FfcBottleneck(weights, width, range(5, end)),
            *(_load_upsampling(weights, end + 1, 4 * width), nn.ReLU()),
            *(_load_upsampling(weights, end + 4, 2 * width), nn.ReLU()),
            *(_load_upsampling(weights, end + 7, width), nn.ReLU()),
            load_convolution(weights, str(end + 11), width, 3, 7, reflect=True),
        )

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        features = self.stem(torch.cat([image, mask], 1).contiguous(memory_format=torch.channels_last))
        logits: Tensor = self.trunk(features.to(next(self.trunk.parameters()).dtype).relu())
        return logits.float().sigmoid()
