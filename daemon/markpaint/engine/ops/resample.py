"""Resizing as two matrix products.

Being linear, it can resize a part of an image on its own, and it has a gradient on every device.
"""

from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor

from markpaint.engine.ops.tensors import reframe_tensor
from markpaint.imaging.geometry import Box

Interpolation = Literal["antialiased", "linear", "nearest"]
"""Pillow's `BILINEAR`, OpenCV's `INTER_LINEAR`, and torch's `nearest-exact`."""


@lru_cache(maxsize=16)
def _build_matrix(source_length: int, length: int, interpolation: Interpolation, device: torch.device) -> Tensor:
    """The (length, source_length) filter weights of one axis."""
    scale = source_length / length
    centres = (torch.arange(length, device=device)[:, None] + 0.5) * scale
    positions = torch.arange(source_length, device=device)
    if interpolation == "nearest":
        return (positions == centres.floor()).float()
    radius = max(scale, 1) if interpolation == "antialiased" else 1
    weights = (1 - (positions + 0.5 - centres).abs() / radius).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)


def resample(
    images: Tensor,
    source_frame: Box,
    output_frame: Box,
    interpolation: Interpolation = "antialiased",
    *,
    source_box: Box | None = None,
    output_box: Box | None = None,
) -> Tensor:
    """Stretch `source_frame` over `output_frame`, and return the part `output_box` (default: all).

    `images` cover `source_box` (default: all of `source_frame`), and the rest of the frame counts as zero.
    """
    source_box = (source_box or source_frame).relative_to(source_frame)
    output_box = (output_box or output_frame).relative_to(output_frame)
    if (source_frame.width, source_frame.height) == (output_frame.width, output_frame.height):
        return reframe_tensor(images, source_box, output_box)
    (output_rows, output_columns), (source_rows, source_columns) = output_box.slices, source_box.slices
    vertical = _build_matrix(source_frame.height, output_frame.height, interpolation, images.device)
    horizontal = _build_matrix(source_frame.width, output_frame.width, interpolation, images.device)
    vertical, horizontal = vertical[output_rows, source_rows], horizontal[output_columns, source_columns]
    if output_box.width < source_box.width:
        return vertical @ (images @ horizontal.T)
    return (vertical @ images) @ horizontal.T
