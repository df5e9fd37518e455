"""A spatial perturbation, after stAdv (Xiao et al., ICLR 2018)."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.attack.pgd import Perturbation
from markpaint.engine.attack.update_rules import UpdateRule
from markpaint.engine.ops.warp import warp

_NODE_SPACING = 2
"""Pixels between the field's nodes, which are interpolated bilinearly."""


def create_flow_perturbation(
    colour: Tensor, support: Tensor, max_displacement: float, create_rule: Callable[[Tensor], UpdateRule]
) -> Perturbation:
    """An (N, 2, H/2, W/2) field, bounded by `max_displacement` pixels. `create_rule` gets the nodes' support."""
    node_support = F.avg_pool2d(support, _NODE_SPACING, ceil_mode=True)
    # Erode, or the pixels beside the watermark would sample its colour.
    support = -F.max_pool2d(-support, 3, 1, 1)

    def render(field: Tensor) -> Tensor:
        flow = F.interpolate(field, colour.shape[-2:], mode="bilinear") * support
        return (warp(colour, flow) - colour) * (support > 0)

    def project(field: Tensor) -> Tensor:
        return field.clamp(-max_displacement, max_displacement)

    return Perturbation(torch.zeros_like(node_support).repeat(1, 2, 1, 1), create_rule(node_support), project, render)
