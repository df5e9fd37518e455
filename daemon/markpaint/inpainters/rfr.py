"""RFR (Li et al., 2020), which fills the mask from its boundary inward, in six recurrences."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import Convolution, Residual, load_batch_norm, load_convolution
from markpaint.inpainters.state import Weights

_RECURRENCE_COUNT = 6


class _PartialConvolution(nn.Module):
    """A convolution that reads valid pixels only. One mask channel stands for each group of input channels."""

    def __init__(
        self,
        weights: Weights,
        key: str,
        groups: list[int],
        out_channels: int,
        kernel_size: int,
        norm: str = "",
        stride: int = 1,
    ) -> None:
        super().__init__()
        scale, shift = (
            load_batch_norm(weights, norm, out_channels) if norm else (torch.ones(()), torch.zeros(out_channels))
        )
        self.layer = Convolution(
            weights.get_tensor(f"{key}.weight", out_channels, sum(groups), kernel_size, kernel_size) * scale,
            stride=stride,
        )
        self.valid_counter = Convolution(
            torch.tensor(groups).view(1, -1, 1, 1) * torch.ones(kernel_size, kernel_size), stride=stride
        )
        self.shift, self.groups, self.window_size = (
            nn.Parameter(shift.view(-1, 1, 1)),
            groups,
            sum(groups) * kernel_size**2,
        )

    def forward(self, features: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
        parts = zip(features.split(self.groups, 1), valid.split(1, 1), strict=True)
        result = self.layer(torch.cat([part * group_valid for part, group_valid in parts], 1))
        # Winograd and FFT convolutions leave rounding errors where the count is zero.
        valid_count = self.valid_counter(valid).round()
        valid = valid_count.clamp(max=1)
        return result * (valid * self.window_size / valid_count.clamp(min=1)) + self.shift, valid


def _build_stage(weights: Weights, name: str, in_channels: int, out_channels: int) -> nn.Module:
    key, is_encoder, is_strided = f"RFRModule.{name}", name.startswith("enc"), int(name[-1]) <= 3
    upsamples = is_strided and not is_encoder
    layer = load_convolution(
        *(weights, f"{key}.0", in_channels, out_channels, 3 + upsamples),
        bias=False,
        norm=f"{key}.1",
        stride=1 + is_strided,
        dilation=2 - is_strided,
        transposed=upsamples,
    )
    return nn.Sequential(layer, nn.ReLU() if is_encoder else nn.LeakyReLU(0.2))


AttentionState = tuple[Tensor, Tensor] | None
"""The previous recurrence's attention weights and validity mask."""


class _Reasoning(nn.Module):
    """A U-Net whose attention is blended with that of the previous recurrence."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        encoder_channels = [(64, 128), (128, 256), (256, 512), (512, 512), (512, 512), (512, 512)]
        decoder_channels = [(1024, 512), (1024, 512), (1024, 512), (768, 256), (384, 64)]
        self.encoder = nn.ModuleList(
            _build_stage(weights, f"enc_{1 + index}", *pair) for index, pair in enumerate(encoder_channels)
        )
        self.decoder = nn.ModuleList(
            _build_stage(weights, f"dec_{5 - index}", *pair) for index, pair in enumerate(decoder_channels)
        )
        self.combine = load_convolution(weights, "RFRModule.att.combiner", 1024, 512, 1)
        self.ratio = nn.Parameter(weights.get_tensor("RFRModule.att.att.ratio", 1).abs() + 1e-7)

    def _apply_attention(
        self, features: Tensor, valid: Tensor, attention_state: AttentionState
    ) -> tuple[Tensor, AttentionState]:
        keys = F.normalize(features.flatten(2) + 1e-7, dim=1)
        # Summing the features over each neighbourhood sums the scores too, and costs less.
        attention_weights = (keys.mT @ F.avg_pool2d(features, 3, 1, 1, divisor_override=1).flatten(2)).softmax(1)
        if attention_state:
            attention_weights = (attention_state[0] * attention_state[1] + attention_weights * self.ratio) / (
                attention_state[1] + self.ratio
            )
        attended = (keys @ attention_weights).unflatten(2, features.shape[-2:])
        attention_state = attention_weights, F.interpolate(valid, features.shape[-2:]).flatten(2)
        return self.combine(torch.cat([attended, features], 1)), attention_state

    def forward(
        self, features: Tensor, valid: Tensor, attention_state: AttentionState
    ) -> tuple[Tensor, AttentionState]:
        skips = []
        for layer in self.encoder:
            features = layer(features)
            skips.append(features)
        for index, (layer, skip) in enumerate(zip(self.decoder, skips[-2::-1], strict=True)):
            features = layer(torch.cat([features, skip], 1))
            if index == 2:
                features, attention_state = self._apply_attention(features, valid, attention_state)
        return features * valid, attention_state


class Rfr(Network):
    anchor_key = "Pconv1.weight"
    # The cost of its attention is quadratic in the pixel count.
    size_rules = SizeRules(multiple=16, largest=512)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.stem = _PartialConvolution(weights, "Pconv1", [3], 64, 7, "bn1", stride=2)
        self.encoder = _PartialConvolution(weights, "Pconv2", [64], 64, 7, "bn20")
        self.shrink_mask_1 = _PartialConvolution(weights, "Pconv21", [64], 64, 7)
        self.shrink_mask_2 = _PartialConvolution(weights, "Pconv22", [64], 64, 7, "bn2")
        self.reasoning = _Reasoning(weights)
        self.upsample = load_convolution(weights, "Tconv", 64, 64, 4, bias=False, norm="bn3", transposed=True)
        self.tail = _PartialConvolution(weights, "tail1", [3, 64], 32, 3)
        reduction, spatial, expansion = (
            load_convolution(weights, f"tail2.conv{number}", *shape, bias=False, norm=f"tail2.bn{number}")
            for number, shape in enumerate([(32, 8, 1), (8, 8, 3), (8, 32, 1)], 1)
        )
        self.bottleneck = Residual(reduction, nn.ReLU(), spatial, nn.ReLU(), expansion)
        self.to_rgb = load_convolution(weights, "out", 64, 3, 3, bias=False)

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        features, valid = self.stem(image, 1 - mask)
        features, valid = self.encoder(features.relu(), valid)
        features, attention_state = features.relu(), None
        feature_sum, valid_count = features * valid, valid
        for _ in range(_RECURRENCE_COUNT):
            features, valid = self.shrink_mask_2(*self.shrink_mask_1(features, valid))
            features, attention_state = self.reasoning(F.leaky_relu(features), valid, attention_state)
            feature_sum, valid_count = feature_sum + features, valid_count + valid
        features = F.leaky_relu(self.upsample(feature_sum / (valid_count + (_RECURRENCE_COUNT + 1) * 1e-7)))
        valid = torch.cat([1 - mask, F.interpolate(valid, scale_factor=2)], 1)
        features = F.leaky_relu(self.tail(torch.cat([image, features], 1), valid)[0])
        prediction: Tensor = self.to_rgb(torch.cat([features, self.bottleneck(features).relu()], 1))
        return prediction
