"""HiFill (Yi, Tang, Azizi, Jang and Xu, CVPR 2020): gated convolutions with contextual attention, at 512 x 512 px."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.state import Weights

_CELL_SIZE = 16
"""The side of an attention cell, in pixels."""
_MASK_DILATION = 4
_SOFTMAX_SCALE = 10


def _upsample(features: Tensor) -> Tensor:
    """TensorFlow 1's bilinear doubling of (N, C, H, W): even outputs copy the input, and odd outputs interpolate."""
    rows = features.permute(0, 2, 3, 1)
    for axis in (2, 1):
        following = torch.cat([rows.narrow(axis, 1, rows.shape[axis] - 1), rows.narrow(axis, -1, 1)], axis)
        rows = torch.stack([rows, rows.lerp(following, 0.5)], axis + 1).flatten(axis, axis + 1)
    return rows.permute(0, 3, 1, 2)


class _GatedConvolution(nn.Module):
    """ELU(feat(x)) * sigmoid(gate(x)), with TensorFlow's SAME padding. The geometry follows from the layer's name."""

    def __init__(self, weights: Weights, name: str, in_channels: int, out_channels: int, dilation: int = 1) -> None:
        super().__init__()
        self.stride = 2 if "_down_" in name else 1
        self.upsamples = "_up_" in name or "toRGB" in name
        self.dilation = dilation
        size = 5 if name == "c_en_down_128" else 3
        gate_channels, gate_size = (1, size) if name.startswith("c_") else (out_channels, 1)

        def load(branch: str, channels: int, kernel_size: int) -> nn.ParameterList:
            weight = weights.get_tensor(f"{name}.{branch}.weight", channels, in_channels, kernel_size, kernel_size)
            bias = weights.get_tensor(f"{name}.{branch}.bias", channels)
            return nn.ParameterList([weight.contiguous(memory_format=torch.channels_last), bias])

        self.feat, self.gate = load("feat", out_channels, size), load("gate", gate_channels, gate_size)

    def _convolve(self, features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        padding = self.dilation * (weight.shape[-1] // 2)
        if self.stride == 2 and padding:
            features, padding = F.pad(features, [padding - 1, padding] * 2), 0
        return F.conv2d(features, weight, bias, self.stride, padding, self.dilation)

    def forward(self, features: Tensor) -> Tensor:
        if self.upsamples:
            features = _upsample(features)
        return F.elu(self._convolve(features, *self.feat)) * self._convolve(features, *self.gate).sigmoid()


def _sum_diagonals(scores: Tensor, rows: int, columns: int) -> Tensor:
    """Add its two diagonal neighbours to each of the (N, cells, cells) scores, then transpose the cell grid."""
    padded = F.pad(scores, [1] * 4)
    summed = scores + padded[:, :-2, :-2] + padded[:, 2:, 2:]
    return summed.view(-1, rows, columns, rows, columns).permute(0, 2, 1, 4, 3).reshape(scores.shape)


def _compute_attention(features: Tensor, mask: Tensor) -> Tensor:
    """The (N, destination, source) weights of the cells, computed in float32 from the features at stride 8."""
    cells = features[..., ::2, ::2].float()
    rows, columns = cells.shape[-2:]
    patches = F.unfold(cells, 3, padding=1)
    scores = patches.mT @ (patches * patches.square().sum(1, keepdim=True).clamp(min=2e-7).rsqrt())
    scores = _sum_diagonals(_sum_diagonals(scores, rows, columns), columns, rows)
    is_source = 1 - F.max_pool2d(F.max_pool2d(mask, _CELL_SIZE), 3, 1, 1).flatten(2).float()
    weights = (_SOFTMAX_SCALE * is_source * scores).softmax(2)
    # Subnormal weights would slow a CPU's matrix products by an order of magnitude.
    return (is_source * F.threshold(weights, 1e-12, 0)).to(features.dtype)


def _transfer_patches(features: Tensor, attention: Tensor, patch_size: int, stride: int) -> Tensor:
    """Replace each cell's patch of (N, C, H, W) by the weighted sum of the source patches; overlaps add up."""
    height, width = features.shape[-2:]
    padded = F.pad(features, [0, patch_size - stride] * 2)
    patches = F.unfold(padded, patch_size, stride=stride) @ attention.mT
    folded = F.fold(patches, padded.shape[-2:], patch_size, stride=stride)
    return folded[..., :height, :width].contiguous(memory_format=torch.channels_last)


class _Trunk(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()

        def stack(in_channels: int, *layers: tuple[str, int] | tuple[str, int, int]) -> nn.Sequential:
            """Each layer is its name, its output channels and its dilation."""
            stacked = nn.Sequential()
            for name, out_channels, *dilation in layers:
                stacked.append(_GatedConvolution(weights, name, in_channels, out_channels, *dilation))
                in_channels = out_channels
            return stacked

        dilations = [1] * 3 + [2] * 5 + [4] * 4 + [8] * 2
        self.coarse = stack(
            4,
            *(("c_en_down_128", 32), ("c_en_conv_128", 32), ("c_en_down_64", 64)),
            *((f"c_en_conv{number}_64", 64) for number in (1, 2, 3)),
            *((f"c_dil_d{number}", 64, dilation) for number, dilation in enumerate(dilations, 1)),
            *((f"c_de_conv{number}_64", 64) for number in (1, 2, 3)),
            *(("c_de_up_128", 32), ("c_de_conv_128", 32), ("c_de_toRGB", 3)),
        )
        self.encoder_256 = stack(4, ("re_en_down_256", 32), ("re_en_conv_256", 32))
        self.encoder_128 = stack(32, ("re_en_down_128", 64), ("re_en_conv_128", 64))
        dilated = ((f"re_dil_d{dilation}", 128, dilation) for dilation in (1, 2, 4, 8, 16))
        self.encoder_64 = stack(64, ("re_en_down_64", 128), ("re_en_conv_64", 128), *dilated)
        self.attended_64 = stack(128, ("re_att_64_att1", 128))
        self.decoder_128 = stack(256, ("re_att_64_att3", 128), ("re_de_up_128", 64), ("re_de_conv_128", 64))
        self.attended_128 = stack(64, ("re_de_att_128_1", 64), ("re_de_att_128_2", 64, 2))
        self.decoder_256 = stack(128, ("re_de_up_256", 32), ("re_de_conv_256", 32))
        self.attended_256 = stack(32, ("re_de_att_256_1", 32), ("re_de_att_256_2", 32, 2))
        self.head = stack(64, ("re_de_toRGB_256", 3))

    def forward(self, known: Tensor, mask: Tensor) -> Tensor:
        """`known` is BGR on [-1, 1], and zero under the dilated `mask`. Returns BGR, not clamped."""
        inputs = torch.cat([known, mask], 1).contiguous(memory_format=torch.channels_last)
        coarse = _upsample(self.coarse(inputs[..., ::2, ::2]).clamp(-1, 1))
        encoded_256 = self.encoder_256(inputs + F.pad(coarse * mask, (0, 0, 0, 0, 0, 1)))
        encoded_128 = self.encoder_128(encoded_256)
        encoded_64 = self.encoder_64(encoded_128)
        attention = _compute_attention(encoded_64, mask)
        attended = self.attended_64(_transfer_patches(encoded_64, attention, 3, 2))
        decoded = self.decoder_128(torch.cat([encoded_64, attended], 1))
        attended = self.attended_128(_transfer_patches(encoded_128, attention, 8, 4))
        decoded = self.decoder_256(torch.cat([attended, decoded], 1))
        attended = self.attended_256(_transfer_patches(encoded_256, attention, 16, 8))
        prediction: Tensor = self.head(torch.cat([attended, decoded], 1))
        return prediction


class HiFill(Network):
    anchor_key = "c_en_down_128.feat.weight"
    size_rules = SizeRules(size=512, multiple=_CELL_SIZE, is_convolutional=True)
    supports_cuda_graphs = True

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.trunk = _Trunk(weights)

    def forward(self, image: Tensor, inpaint_mask: Tensor) -> Tensor:
        mask = F.max_pool2d(inpaint_mask, 2 * _MASK_DILATION + 1, 1, _MASK_DILATION)
        dtype = next(self.trunk.parameters()).dtype
        prediction: Tensor = self.trunk(((2 * image.flip(1) - 1) * (1 - mask)).to(dtype), mask.to(dtype))
        return (prediction.float().clamp(-1, 1).flip(1) + 1) / 2
