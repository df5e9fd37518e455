"""Choose the watermark position at which removal destroys the most image content.

An inpainter cannot restore what it never saw, so its error depends far more on the position than on the network.
Each candidate box is therefore scored with a linear proxy: inverse-distance interpolation from the box's border.
"""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from markpaint.imaging.colour import flatten_to_srgb
from markpaint.imaging.geometry import Box
from markpaint.stamping.legibility import MIN_CONTRAST, compute_contrast
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels, binarize_mask

FRAME_MARGIN = 32
"""How far the perturbation extends beyond the watermark's box, in pixels."""
MIN_CROP_LOSS = 0.25
"""The fraction of the image that cropping off the watermark should cost."""
_EDGE_MARGIN_FRACTION = 0.04
"""Between a watermark and the image's edge, as a fraction of the shorter side."""
_CANDIDATES_PER_AXIS = 41
_PROXY_HOLE_AREA = 500
_MAX_PROXY_SIDE = 1024
_DISTANCE_EXPONENT = 3
_LEGIBLE_FRACTION = 0.7
"""A candidate's score is reduced if a smaller fraction of the artwork contrasts with the image."""
_CENTRE_BIAS = 1e-3
"""Breaks ties, as on a flat image. In the units of the damage, an RMSE on [0, 1]."""


def compute_placement_area(image_box: Box) -> Box:
    """Return the box that a single watermark stays inside."""
    return image_box.expand(-round(_EDGE_MARGIN_FRACTION * min(image_box.width, image_box.height)))


def downscale_to_srgb(picture: Picture, size: tuple[int, int]) -> Pixels:
    """Return (H, W, 3) sRGB floats on [0, 1] at `size`. The colours are converted after resizing, which is cheaper."""
    pixels = cv2.resize(picture.pixels, size, interpolation=cv2.INTER_AREA).reshape(size[1], size[0], -1)
    return flatten_to_srgb(Picture(pixels, picture.profile)).pixels / np.float32(255)


def overlaps_keep_out(box: Box, keep_out: Pixels | None) -> bool:
    return keep_out is not None and bool(binarize_mask(keep_out[(box & Box.from_shape(keep_out.shape)).slices]).any())


def _estimate_damage(windows: Pixels) -> Pixels:
    """Return the proxy inpainter's RMSE (N,) for windows (N, H, W, 3) whose one-pixel border is known."""
    hole = np.pad(np.ones((windows.shape[1] - 2, windows.shape[2] - 2), bool), 1)
    distances = np.linalg.norm(np.argwhere(hole)[:, None] - np.argwhere(~hole), axis=2)
    weights = distances.astype(np.float32) ** -_DISTANCE_EXPONENT
    fills = (weights / weights.sum(1, keepdims=True)) @ windows[:, ~hole]
    damage: Pixels = np.sqrt(np.square(fills - windows[:, hole]).mean((1, 2)))
    return damage


def _score_candidates(picture: Picture, candidates: list[Box], rgba: Pixels | None) -> Pixels:
    width, height = candidates[0].width, candidates[0].height
    scale = min(1, math.sqrt(_PROXY_HOLE_AREA / (width * height)), _MAX_PROXY_SIDE / max(picture.size))
    proxy_box, hole_box = Box(0, 0, *picture.size).scale_size(scale), candidates[0].scale_size(scale)
    proxy = np.pad(downscale_to_srgb(picture, (proxy_box.width, proxy_box.height)), ((1, 1), (1, 1), (0, 0)), "edge")
    all_windows = sliding_window_view(proxy, (hole_box.height + 2, hole_box.width + 2, 3))[:, :, 0]
    corners = np.rint(np.array([(box.top, box.left) for box in candidates]) * scale).astype(int)
    rows, columns = np.minimum(corners, np.array(all_windows.shape[:2]) - 1).T
    windows = all_windows[rows, columns]
    scores = _estimate_damage(windows)
    if rgba is not None:
        rgba = cv2.resize(rgba, (hole_box.width, hole_box.height), interpolation=cv2.INTER_AREA)
        contrasting = compute_contrast(rgba, windows[:, 1:-1, 1:-1]) >= MIN_CONTRAST
        legible_fraction = (contrasting * rgba[..., 3]).sum((1, 2)) / max(float(rgba[..., 3].sum()), 1e-6)
        scores *= np.clip(legible_fraction / _LEGIBLE_FRACTION, 0.1, 1)
    return scores


def _compute_crop_loss(box: Box, image_box: Box) -> float:
    """Return the fraction of the image that the cheapest crop which excludes `box` discards."""
    width, height = image_box.width, image_box.height
    return min(box.right / width, 1 - box.left / width, box.bottom / height, 1 - box.top / height)


def _list_candidates(size: tuple[int, int], image_box: Box, keep_out: Pixels | None) -> list[Box]:
    """Return the grid's boxes that avoid `keep_out`: with their frame too if any does, and not cheap to crop off."""
    area = compute_placement_area(image_box)

    def list_offsets(start: int, end: int, side: int) -> list[int]:
        if end - start < side:
            return [(start + end - side) // 2]
        return sorted({round(offset) for offset in np.linspace(start, end - side, _CANDIDATES_PER_AXIS)})

    candidates = [
        Box(0, 0, *size).translate(left, top)
        for top in list_offsets(area.top, area.bottom, size[1])
        for left in list_offsets(area.left, area.right, size[0])
    ]
    candidates = [box for box in candidates if not overlaps_keep_out(box.expand(FRAME_MARGIN), keep_out)] or [
        box for box in candidates if not overlaps_keep_out(box, keep_out)
    ]
    if not candidates:
        raise InputError(
            "The keep-out mask leaves no position for a {} x {} mark; make the mark or the mask smaller.".format(*size)
        )
    crop_losses = [_compute_crop_loss(box, image_box) for box in candidates]
    min_crop_loss = min(MIN_CROP_LOSS, max(crop_losses))
    return [box for box, crop_loss in zip(candidates, crop_losses, strict=True) if crop_loss >= min_crop_loss]


def choose_box(
    picture: Picture, size: tuple[int, int], keep_out: Pixels | None = None, rgba: Pixels | None = None
) -> Box:
    """Return the best box of `size` (width, height) on the unmarked `picture`.

    With `rgba`, the artwork as premultiplied sRGB floats on [0, 1], positions where it has contrast are preferred.
    """
    image_box = Box(0, 0, *picture.size)
    if keep_out is not None and keep_out.shape[::-1] != picture.size:
        sizes = (*keep_out.shape[::-1], *picture.size)
        raise InputError("The keep-out mask is {} x {}, but the picture is {} x {}.".format(*sizes))
    candidates = _list_candidates(size, image_box, keep_out)
    centres = np.array([(box.left + box.right, box.top + box.bottom) for box in candidates]) / picture.size
    scores = _score_candidates(picture, candidates, rgba) - _CENTRE_BIAS * np.linalg.norm(centres - 1, axis=1)
    return candidates[int(scores.argmax())]


def suggest_offset(
    picture: Picture, mask: Pixels, keep_out: Pixels | None = None, marked: Picture | None = None
) -> tuple[int, int]:
    """Return the (dx, dy) that moves the watermark selected by `mask` to the best position on the unmarked `picture`.

    `marked`, the same image with the watermark, supplies the watermark's colours for the contrast term.
    """
    selection = binarize_mask(mask)
    box = Box.from_mask(selection)
    if not box.area:
        raise InputError("The selection is empty; select the mark first.")
    rgba = None
    if marked:
        colours = downscale_to_srgb(Picture(marked.pixels[box.slices], marked.profile), (box.width, box.height))
        alpha = selection[box.slices][..., None].astype(np.float32)
        rgba = np.dstack([colours * alpha, alpha])
    best_box = choose_box(picture, (box.width, box.height), keep_out, rgba)
    return best_box.left - box.left, best_box.top - box.top
