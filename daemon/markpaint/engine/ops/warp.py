"""Backward warping by a flow field."""

import torch
from torch import Tensor
from torch.nn import functional as F


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Sample each pixel at its position plus `flow`, which is (N, 2, H, W): dx and dy, in pixels."""
    height, width = images.shape[-2:]
    grid_x = (flow[:, 0] + torch.arange(width, device=flow.device)) * (2 / (width - 1)) - 1
    grid_y = (flow[:, 1] + torch.arange(height, device=flow.device)[:, None]) * (2 / (height - 1)) - 1
    # MPS has no border padding mode; clamping the grid is equivalent.
    return F.grid_sample(images, torch.stack([grid_x, grid_y], -1).clamp(-1, 1), align_corners=True)
