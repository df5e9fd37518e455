"""A low-precision copy of a frozen network, for the optimiser's gradients."""

import copy
from typing import Any

import torch
from torch import Tensor, nn


class _PackedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: _PackedLinear) -> Any:
        ctx.layer = layer
        return torch.ops.mkldnn._linear_pointwise(rows, layer.packed, layer.bias, "none", [], "")

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.ops.mkldnn._linear_pointwise(gradients[0], ctx.layer.transposed, None, "none", [], ""), None


class _PackedLinear(nn.Module):
    """A linear layer whose weights oneDNN lays out once for each direction, not again at every call."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        typical_row_count = 192
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, typical_row_count)
        self.transposed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.t().contiguous(), typical_row_count)
        self.bias = layer.bias

    def forward(self, rows: Tensor) -> Any:
        return _PackedProduct.apply(rows, self)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device computes in it natively."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def create_low_precision_copy(network: nn.Module, device: torch.device) -> nn.Module | None:
    """A copy whose `trunk` runs as fast as the device allows, or None if the network has no trunk.

    The layers outside the trunk stay in float32: bfloat16 cannot tell neighbouring pixel levels apart.
    """
    if not hasattr(network, "trunk"):
        return None
    network_copy = copy.deepcopy(network)
    trunk = network_copy.get_submodule("trunk")
    cpu_capabilities = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    if has_bfloat16(device):
        trunk.bfloat16()
    if cpu_capabilities.get("architecture") == "x86_64" and torch.backends.mkldnn.is_available():
        for name, layer in list(trunk.named_modules()):
            if isinstance(layer, nn.Linear):
                trunk.set_submodule(name, _PackedLinear(layer))
    return network_copy
