"""PSNR, SSIM and the L-infinity norm of a perturbation."""

import math
from statistics import fmean

import cv2
import numpy as np
from skimage.metrics import structural_similarity

from markpaint.imaging.geometry import Box
from markpaint_client.pictures import Picture, Pixels, find_changed_slices, get_full_scale
from markpaint_client.results import Visibility

_SSIM_WINDOW_SIZE = 7
_MAX_SSIM_AREA, _BAND_HEIGHT = 2_000_000, 64
"""Past this area, SSIM is a mean over evenly spaced bands."""


def _compute_ssim(before: Pixels, after: Pixels) -> float:
    height, width = before.shape[:2]
    bands = [slice(None)]
    if height * width > _MAX_SSIM_AREA and height > _BAND_HEIGHT:
        tops = np.linspace(0, height - _BAND_HEIGHT, max(2, _MAX_SSIM_AREA // (width * _BAND_HEIGHT)), dtype=int)
        bands = [slice(top, top + _BAND_HEIGHT) for top in tops]
    pairs = ([pixels[rows] / np.float32(get_full_scale(pixels)) for pixels in (before, after)] for rows in bands)
    return fmean(structural_similarity(*pair, data_range=1, channel_axis=2) for pair in pairs)


def measure_visibility(before: Picture, after: Picture) -> Visibility | None:
    """Measure over the box of the changed pixels, so that the rest of the image cannot dilute it. None if equal."""
    changed_slices = find_changed_slices(before.pixels, after.pixels)
    if changed_slices is None:
        return None
    (rows, columns), full_scale = changed_slices, get_full_scale(before.pixels)
    box = ssim_box = Box(columns.start, rows.start, columns.stop, rows.stop)
    if min(box.width, box.height) < _SSIM_WINDOW_SIZE:
        ssim_box = box.expand(_SSIM_WINDOW_SIZE) & Box.from_shape(before.pixels.shape)

    def crop_colour(crop: Box) -> list[Pixels]:
        return [image.pixels[crop.slices][..., : image.colours] for image in (before, after)]

    original, perturbed = crop_colour(box)
    mse = cv2.norm(original, perturbed, cv2.NORM_L2SQR) / original.size / full_scale**2
    return Visibility(
        window=[box.left, box.top, box.width, box.height],
        psnr=round(-10 * math.log10(mse + 1e-20), 2),
        ssim=round(_compute_ssim(*crop_colour(ssim_box)), 4),
        largest_change=round(cv2.norm(original, perturbed, cv2.NORM_INF) / full_scale, 6),
    )
