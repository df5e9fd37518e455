"""ViT-MAE (He et al., 2022) as an inpainter: every 16 px patch that touches the mask is masked."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.inpainters.contract import Network, SizeRules
from markpaint.inpainters.layers import create_linear
from markpaint.inpainters.state import Weights

SIZE = 224
_PATCH_SIZE = 16
_GRID_SIZE = SIZE // _PATCH_SIZE
_TOKEN_COUNT = _GRID_SIZE * _GRID_SIZE + 1


def _load_linear(weights: Weights, out_features: int, in_features: int, *keys: str) -> nn.Linear:
    """The layers at `keys`, stacked into one."""
    return create_linear(
        torch.cat([weights.get_tensor(f"{key}.weight", out_features, in_features) for key in keys]),
        torch.cat([weights.get_tensor(f"{key}.bias", out_features) for key in keys]),
    )


def _load_layer_norm(weights: Weights, width: int, key: str) -> nn.LayerNorm:
    layer = nn.LayerNorm(width, eps=1e-12)
    layer.load_state_dict(
        {parameter_name: weights.get_tensor(f"{key}.{parameter_name}", width) for parameter_name in ("weight", "bias")}
    )
    return layer


class _TransformerBlock(nn.Module):
    def __init__(self, weights: Weights, key: str, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.attention_norm = _load_layer_norm(weights, width, f"{key}.layernorm_before")
        self.qkv = _load_linear(
            weights, width, width, *(f"{key}.attention.attention.{part}" for part in ("query", "key", "value"))
        )
        self.attention_output = _load_linear(weights, width, width, f"{key}.attention.output.dense")
        self.mlp_norm = _load_layer_norm(weights, width, f"{key}.layernorm_after")
        self.mlp_input = _load_linear(weights, 4 * width, width, f"{key}.intermediate.dense")
        self.mlp_output = _load_linear(weights, width, 4 * width, f"{key}.output.dense")

    def forward(self, tokens: Tensor, first_index: int = 0) -> Tensor:
        """Update the (count, width) tokens, and return those from `first_index` on."""
        query, key, value = (
            self.qkv(self.attention_norm(tokens)).view(len(tokens), 3, self.head_count, -1).permute(1, 2, 0, 3)
        )
        # For 197 tokens, plain products are three times as fast on the CPU as torch's fused attention.
        scores = (query[:, first_index:] * query.shape[-1] ** -0.5) @ key.transpose(1, 2)
        tokens = tokens[first_index:] + self.attention_output((scores.softmax(-1) @ value).transpose(0, 1).flatten(1))
        return torch.add(tokens, self.mlp_output(F.gelu(self.mlp_input(self.mlp_norm(tokens)))))


class _Trunk(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            *(_TransformerBlock(weights, f"vit.encoder.layer.{index}", 768, 12) for index in range(12)),
            _load_layer_norm(weights, 768, "vit.layernorm"),
            _load_linear(weights, 512, 768, "decoder.decoder_embed"),
        )
        *body, self.last_block = (
            _TransformerBlock(weights, f"decoder.decoder_layers.{index}", 512, 16) for index in range(8)
        )
        self.decoder = nn.Sequential(*body)
        self.mask_token = nn.Parameter(weights.get_tensor("decoder.mask_token", 1, 1, 512)[0])
        self.position_embeddings = nn.Parameter(
            weights.get_tensor("decoder.decoder_pos_embed", 1, _TOKEN_COUNT, 512)[0]
        )

    def forward(self, visible: Tensor, order: Tensor) -> Tensor:
        """Return the masked tokens' features. `order` lists the visible tokens' indices, then the masked ones'."""
        encoded = self.encoder(visible.to(self.position_embeddings.dtype))
        tokens = (
            torch.cat([encoded, self.mask_token.expand(_TOKEN_COUNT - len(visible), -1)])
            + self.position_embeddings[order]
        )
        masked: Tensor = self.last_block(self.decoder(tokens), len(visible))
        return masked.float()


class Mae(Network):
    """`facebook/vit-mae-base`, for 224 x 224 images."""

    anchor_key = "vit.embeddings.cls_token"
    size_rules = SizeRules(size=SIZE)

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        projection = "vit.embeddings.patch_embeddings.projection"
        self.embed = nn.Parameter(
            weights.get_tensor(f"{projection}.weight", 768, 3, _PATCH_SIZE, _PATCH_SIZE).permute(0, 2, 3, 1).flatten(1)
        )
        position_embeddings = weights.get_tensor("vit.embeddings.position_embeddings", 1, _TOKEN_COUNT, 768)[0]
        self.class_token = nn.Parameter(
            weights.get_tensor("vit.embeddings.cls_token", 1, 1, 768)[0] + position_embeddings[:1]
        )
        self.position_embeddings = nn.Parameter(position_embeddings[1:] + weights.get_tensor(f"{projection}.bias", 768))
        self.trunk = _Trunk(weights)
        self.head = nn.Sequential(
            _load_layer_norm(weights, 512, "decoder.decoder_norm"),
            _load_linear(weights, 768, 512, "decoder.decoder_pred"),
        )
        self.mean = nn.Parameter(torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.std = nn.Parameter(torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))

    def forward(self, image: Tensor, mask: Tensor) -> Tensor:
        # Each image has a different number of masked patches, so a batch cannot share one pass.
        return torch.stack([self._predict(*pair) for pair in zip(image, mask, strict=True)])

    def _predict(self, image: Tensor, mask: Tensor) -> Tensor:
        normalised = (image - self.mean) / self.std
        patches = (
            normalised.view(3, _GRID_SIZE, _PATCH_SIZE, _GRID_SIZE, _PATCH_SIZE)
            .permute(1, 3, 2, 4, 0)
            .reshape(_GRID_SIZE * _GRID_SIZE, -1)
        )
        is_masked = F.max_pool2d(mask, _PATCH_SIZE).flatten() > 0
        visible, masked = (~is_masked).nonzero()[:, 0], is_masked.nonzero()[:, 0]
        if len(masked):
            tokens = torch.cat(
                [self.class_token, F.linear(patches[visible], self.embed) + self.position_embeddings[visible]]
            )
            order = F.pad(torch.cat([visible, masked]) + 1, (1, 0))
            patches = patches.index_copy(0, masked, self.head(self.trunk(tokens, order)))
        normalised = (
            patches.view(_GRID_SIZE, _GRID_SIZE, _PATCH_SIZE, _PATCH_SIZE, 3)
            .permute(4, 0, 2, 1, 3)
            .reshape(3, SIZE, SIZE)
        )
        return normalised * self.std + self.mean
