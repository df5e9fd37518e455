"""Metrics of a fill, and the verdict that they imply. docs/verdicts.md shows the fills behind the thresholds."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from markpaint.engine.ops.filters import masked_blur, masked_mean
from markpaint.engine.ops.tensors import crop_tensor, to_tensor
from markpaint.imaging.geometry import Box, Mask, dilate_mask

SCAR_THRESHOLD = 0.15
_SCAR_SIGMA = 4
_MIN_REDRAWN_SCAR = 0.03
_MIN_REDRAWN_PULL, _MIN_REDRAWN_LIKENESS = 0.5, 0.6
_MIN_FLAT_REDRAWN_PULL = 0.8
_LIKENESS_NOISE_FLOOR = 0.02
"""Detail of a lower amplitude does not count for or against likeness."""
_QUANTISATION_NOISE = 0.3 / 255
_CAST_RING_WIDTH = 32


def compute_mse(fills: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return masked_mean((fills - targets).square(), weights)


def compute_colour_cast(deltas: Tensor, inpaint_mask: Mask, watermark_box: Box) -> Tensor:
    """The (N, 3, 1, 1) mean change in a ring around the mask. Any fill follows a tint, so that part is no scar."""
    box = watermark_box.expand(2 * _CAST_RING_WIDTH) & Box.from_shape(inpaint_mask.shape)
    mask = inpaint_mask[box.slices]
    ring = to_tensor(dilate_mask(mask, _CAST_RING_WIDTH) & ~mask, deltas.device)
    return (crop_tensor(deltas, box) * ring).sum((2, 3), keepdim=True) / ring.sum().clamp(min=1)


@dataclass(eq=False)
class Metrics:
    """Compares (N, 3, H, W) fills with those of the unprotected image. Each metric is (N,), and computed on use."""

    fills: Tensor
    controls: Tensor
    targets: Tensor
    watermark_weights: Tensor
    inpaint_weights: Tensor
    casts: Tensor | float = 0
    """From `compute_colour_cast`."""
    is_flat: bool = False
    """Whether the target is one colour, without edges."""

    @cached_property
    def pull(self) -> Tensor:
        error, control_error = (
            compute_mse(images, self.targets, self.watermark_weights) + _QUANTISATION_NOISE**2
            for images in (self.fills - self.casts, self.controls)
        )
        return 1 - error / control_error

    @cached_property
    def scar(self) -> Tensor:
        """The low-pass RMSE on [0, 1]. The blur discounts a texture that differs only in its grain."""
        difference = masked_blur(self.fills - self.controls, self.watermark_weights, _SCAR_SIGMA)
        # A cast can lower the scar but never raise it, or a tint near the mask would count for an unchanged fill.
        errors = (masked_mean((difference - cast).square(), self.watermark_weights) for cast in (0, self.casts))
        return (torch.minimum(*errors) + 1e-12).sqrt()

    @cached_property
    def likeness(self) -> Tensor:
        """The high-pass correlation under the mask: 1 for the target's edges, and about 0 for a blurred band."""
        weights, sigma = self.inpaint_weights, min(max(min(self.fills.shape[-2:]) / 8, 2), 32)
        detail, expected = (
            images - masked_blur(images, weights, sigma) for images in (self.fills.detach(), self.targets)
        )
        covariance = masked_mean(2 * detail * expected, weights)
        variance = masked_mean(detail.square() + expected.square(), weights)
        return (covariance + _LIKENESS_NOISE_FLOOR**2) / (variance + _LIKENESS_NOISE_FLOOR**2)

    @cached_property
    def is_redrawn(self) -> Tensor:
        if self.is_flat:
            is_recognisable = self.pull >= _MIN_FLAT_REDRAWN_PULL
        else:
            is_recognisable = (self.pull >= _MIN_REDRAWN_PULL) & (self.likeness >= _MIN_REDRAWN_LIKENESS)
        return is_recognisable & (self.scar >= _MIN_REDRAWN_SCAR)

    @property
    def verdict_index(self) -> Tensor:
        """Indices into `VERDICTS`."""
        return torch.where(self.is_redrawn, 2, (self.scar >= SCAR_THRESHOLD).long())
