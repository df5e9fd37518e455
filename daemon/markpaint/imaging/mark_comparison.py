"""Compare the watermark in a copy with the one in its aligned control. Images are uint8 RGB arrays of one shape."""

from dataclasses import dataclass

import cv2
import numpy as np

from markpaint.imaging.geometry import Mask, dilate_mask
from markpaint_client.pictures import Pixels

_EDGE_SIGMAS = (1.0, 3.0)
_ERROR_FLOOR, _ERROR_RATIO = 0.5, 0.2
"""The tolerance is this many levels, plus this fraction of the mark's edge strength, plus the background's error."""
_ERASED_EDGE_RATIO = 0.97
_BLEED_SIGMA = 3
_BLEED_RANGE = (-0.5, 1)
"""Resampling and sharpening carry these multiples of a change beside the mark into it."""


@dataclass(frozen=True)
class MarkComparison:
    error: float
    """The edge strength of the difference inside the selection: an RMS in 8-bit levels."""
    tolerance: float
    has_weaker_edges: bool
    """Whether the copy has less detail there than the control, as it does once a mark is erased."""


def _compute_edge_strength(pixels: Pixels, region: Mask) -> float:
    """Return the RMS of the band-passed `pixels` over `region`, or 0 if that is empty."""
    fine, coarse = (cv2.GaussianBlur(pixels.astype(np.float32), (0, 0), sigma) for sigma in _EDGE_SIGMAS)
    return float(np.sqrt(np.square((fine - coarse)[region]).mean())) if region.any() else 0


def _remove_bleed(difference: Pixels, selection: Mask) -> Pixels:
    """Return the float32 `difference` inside `selection`, less what the protection around it can account for."""
    weights = (~selection).astype(np.float32)
    outside_difference: Pixels = cv2.GaussianBlur(difference * weights[..., None], (0, 0), _BLEED_SIGMA)
    # The offset fades the estimate to zero deep inside the selection.
    outside_difference /= cv2.GaussianBlur(weights, (0, 0), _BLEED_SIGMA)[..., None] + 0.02
    bounds = [factor * outside_difference for factor in _BLEED_RANGE]
    residual: Pixels = difference - difference.clip(np.minimum(*bounds), np.maximum(*bounds))
    return residual * selection[..., None]


def _remove_tone_error(copy: Pixels, control: Pixels, background: Mask) -> Pixels:
    """Return the float32 difference, less what a tone curve fitted on `background` can get wrong outside its range.

    A darker or lighter level than any there may be off by any amount outward, and by half of the way inward.
    """
    low, high = np.percentile(control[background], (1, 99), axis=0)
    halfway = (control + control.clip(low, high)) / 2
    expected = copy.clip(np.where(control < low, 0, halfway), np.where(control > high, 255, halfway))
    return np.asarray(copy - expected, np.float32)


def compare_mark(
    copy: Pixels, control: Pixels, selection: Mask, background: Mask, is_tone_fitted: bool
) -> MarkComparison:
    """`background` is where protection changed little, so the difference there is what resampling and encoding left."""
    difference, region = copy.astype(np.float32) - control, dilate_mask(selection, 2)
    if is_tone_fitted and background.any():
        difference[selection] = _remove_tone_error(copy, control, background)[selection]
    mark_difference = _remove_bleed(difference, selection)
    error, copy_edges, control_edges = (
        _compute_edge_strength(pixels, region) for pixels in (mark_difference, control + mark_difference, control)
    )
    tolerance = _ERROR_FLOOR + _ERROR_RATIO * min(copy_edges, control_edges)
    tolerance += _compute_edge_strength(difference, background)
    return MarkComparison(error, tolerance, copy_edges < _ERASED_EDGE_RATIO * control_edges)
