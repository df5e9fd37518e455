"""Removal damage: how far a remover's fill is from the true, unmarked image.

It depends on the watermark's position and not on the perturbation, so it is reported separately from the verdict.
"""

import cv2
import numpy as np

from markpaint.imaging.colour import flatten_to_srgb
from markpaint.imaging.geometry import Box
from markpaint_client.pictures import Picture, Pixels, binarize_mask
from markpaint_client.results import Result

_BLUR_SIGMA = 4
_SEVERITIES = ((0.15, "plain to see"), (0.07, "noticeable"), (0, "slight"))


def compute_damage(fill: Pixels, unmarked: Pixels, selection: Pixels) -> float:
    """Return the low-pass RMSE on [0, 1] of two (H, W, 3) uint8 images inside the boolean `selection`.

    The blur makes a different but plausible texture count as no damage.
    """
    weights = selection.astype(np.float32)
    difference = (fill.astype(np.float32) - unmarked) / 255 * weights[..., None]
    blurred_difference, blurred_weights = (
        cv2.GaussianBlur(array, (0, 0), _BLUR_SIGMA)[selection] for array in (difference, weights)
    )
    return float(np.sqrt(np.square(blurred_difference / blurred_weights[:, None]).mean()))


def measure_removal_damage(unmarked: Picture, mask: Pixels, result: Result) -> float | None:
    """Return the least damage among the covered removers' fills of the unprotected watermark.

    `unmarked` and `mask` have the result's size. Returns None if the result has no fills.
    """
    keys = [f"{name}/unprotected" for name in result.report["models"]]
    if "preview_box" not in result.report or not result.previews.keys() >= set(keys):
        return None
    selection = binarize_mask(mask)
    left, top, width, height = result.report["preview_box"]
    box = Box(0, 0, width, height).translate(left, top)
    if not selection[box.slices].any():
        return None
    true_pixels = flatten_to_srgb(Picture(unmarked.pixels[box.slices], unmarked.profile)).pixels
    return round(min(compute_damage(result.previews[key], true_pixels, selection[box.slices]) for key in keys), 3)


def format_damage(damage: float) -> str:
    severity = next(label for threshold, label in _SEVERITIES if damage >= threshold)
    return f"Removal damage: {damage:.2f} ({severity}), between the remover's fill and the picture under the mark."
