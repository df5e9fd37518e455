"""Measure a watermark's contrast with its background, and outline it where the contrast is too low.

`rgba` arrays are premultiplied sRGB floats on [0, 1] with shape (H, W, 4). Backgrounds are (..., H, W, 3) on [0, 1].
"""

import cv2
import numpy as np

from markpaint.imaging.geometry import dilate_mask
from markpaint_client.pictures import Pixels

MIN_CONTRAST = 0.22
"""The RMS channel difference, at full opacity, from which artwork is distinguishable from its background."""
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
_MIN_VISIBLE_EDGE_FRACTION = 0.95
_MIN_INTERNAL_CONTRAST = 0.3
_OUTLINE_WIDTH_FRACTION = 0.012
"""Of the geometric mean of the artwork's sides."""
_BLACK_OUTLINE_MIN_LUMA = 0.4


def unpremultiply(rgba: Pixels) -> Pixels:
    """Return the straight (H, W, 3) colours."""
    colours: Pixels = (rgba[..., :3] / np.maximum(rgba[..., 3:], 1e-6)).clip(0, 1)
    return colours


def compute_contrast(rgba: Pixels, background: Pixels) -> Pixels:
    """Return the luma-weighted RMS difference (..., H, W) between the artwork's colours and `background`."""
    contrast: Pixels = np.sqrt(np.square(unpremultiply(rgba) - background) @ _LUMA_WEIGHTS)
    return contrast


def compute_outline_width(width: int, height: int) -> int:
    return max(1, round(_OUTLINE_WIDTH_FRACTION * float(np.sqrt(width * height))))


def is_legible(rgba: Pixels, background: Pixels) -> bool:
    """Whether nearly all of the silhouette's edge contrasts with `background`, or with artwork beside it."""
    silhouette = rgba[..., 3] > rgba[..., 3].max() / 2
    is_contrasting = compute_contrast(rgba, background) >= MIN_CONTRAST
    if silhouette.all():
        # An opaque rectangle carries its own background.
        return bool(is_contrasting.any())
    # Artwork with an outline of its own shows on any background, by either its outline or its fill.
    luma, kernel = unpremultiply(rgba) @ _LUMA_WEIGHTS, np.ones((4 * compute_outline_width(*silhouette.shape) + 1,) * 2)
    luma_range = cv2.dilate(np.where(silhouette, luma, 0), kernel) - cv2.erode(np.where(silhouette, luma, 1), kernel)
    edge = silhouette & dilate_mask(~silhouette, 1)
    is_visible = is_contrasting | (luma_range >= _MIN_INTERNAL_CONTRAST)
    return bool(is_visible[edge].sum() >= _MIN_VISIBLE_EDGE_FRACTION * edge.sum())


def add_outline(rgba: Pixels, width: int) -> Pixels:
    """Return `rgba` padded by `width` pixels, over an outline: black beside light artwork, white beside dark."""
    rgba = np.pad(rgba, ((width, width), (width, width), (0, 0)))
    outline_alpha = cv2.dilate(rgba[..., 3], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width + 1,) * 2))
    nearby_luma = unpremultiply(cv2.blur(rgba, (4 * width + 1,) * 2)) @ _LUMA_WEIGHTS
    outline_value = outline_alpha * (nearby_luma < _BLACK_OUTLINE_MIN_LUMA)
    outlined: Pixels = rgba + (1 - rgba[..., 3:]) * np.dstack([outline_value] * 3 + [outline_alpha])
    return outlined
