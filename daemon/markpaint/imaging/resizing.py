"""Crop and resize images and masks to their published size."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from markpaint.imaging.colour import flatten_to_srgb
from markpaint.imaging.geometry import Box
from markpaint_client.pictures import Picture, Pixels, binarize_mask
from markpaint_client.sites import Site

_CROP_MARGIN_FRACTION = 0.04
"""The context that a crop keeps beside a watermark, relative to the crop's length: the perturbation goes there."""


@dataclass(frozen=True, eq=False)
class FittedImage:
    """An 8-bit sRGB image that a site neither crops nor resizes, with uint8 masks of the same size."""

    picture: Picture
    mask: Pixels | None
    keep_out: Pixels | None
    notes: tuple[str, ...]


def resize_for_publishing(picture: Picture, size: tuple[int, int]) -> Picture:
    """Convert to 8-bit sRGB, flatten on white and resize to `size` (width, height), as a site does."""
    image = flatten_to_srgb(picture).to_image()
    return Picture(np.asarray(image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)))


def resize_mask(mask: Pixels, size: tuple[int, int]) -> Pixels:
    """An output pixel is selected if it overlaps any selected input pixel, so thin strokes survive downscaling."""
    if mask.shape[::-1] == size:
        return mask
    # In uint8, a small overlap would round to 0.
    selected = binarize_mask(mask).astype(np.uint16) * np.uint16(65535)
    return np.where(cv2.resize(selected, size, interpolation=cv2.INTER_AREA), np.uint8(255), np.uint8(0))


def _choose_crop_offset(selected_counts: Pixels, length: int) -> int:
    """The start of the window of `length` that holds most selected pixels, then most margin, then is most central."""
    margin = round(_CROP_MARGIN_FRACTION * length)
    occupied = (selected_counts > 0).astype(np.uint8)[None]
    with_margin = cv2.dilate(occupied, np.ones((1, 2 * margin + 1), np.uint8))[0]
    totals = np.pad(np.cumsum([with_margin, selected_counts], 1, np.int64), ((0, 0), (1, 0)))
    margin_sums, selected_sums = totals[:, length:] - totals[:, :-length]
    centre_distances = np.abs(np.arange(len(selected_sums)) - (len(selected_counts) - length) // 2)
    return int(np.lexsort((centre_distances, -margin_sums, -selected_sums))[0])


def _choose_crop_box(size: tuple[int, int], crop_size: tuple[int, int], mask: Pixels | None) -> Box:
    axis = 0 if crop_size[0] < size[0] else 1
    counts = np.zeros(size[axis], np.int64) if mask is None else binarize_mask(resize_mask(mask, size)).sum(axis)
    offset = _choose_crop_offset(counts, crop_size[axis])
    return Box(0, 0, *crop_size).translate(*((offset, 0) if axis == 0 else (0, offset)))


def _crop_array(array: Pixels, box: Box, size: tuple[int, int]) -> Pixels:
    """`box` is in a frame of `size` (width, height), and is scaled to the array's own resolution."""
    scale_x, scale_y = array.shape[1] / size[0], array.shape[0] / size[1]
    scaled_box = Box(*(round(edge * scale) for edge, scale in zip(box, (scale_x, scale_y) * 2, strict=True)))
    return array[scaled_box.slices]


def fit_to_site(
    picture: Picture,
    site: Site,
    mask: Pixels | None = None,
    keep_out: Pixels | None = None,
    source_size: tuple[int, int] | None = None,
) -> FittedImage:
    """Crop to the site's aspect ratio limits, then resize. A site's own crop would shift the JPEG grid or cut the mark.

    The crop is centred unless `mask`, or else `keep_out`, would be cut. Each mask covers the whole image, at any
    resolution. `source_size` is the file's (width, height), where `picture` was decoded at a reduced size.
    """
    size = source_size or picture.size
    crop_size = site.compute_crop_size(*size)
    box, output_size = Box(0, 0, *size), site.fit_size(*crop_size)
    notes: tuple[str, ...] = ()
    if crop_size != size:
        box = _choose_crop_box(size, crop_size, keep_out if mask is None else mask)
        notes = (
            f"The site accepts no image of {size[0]} x {size[1]}, so it was cropped to {box.width} x {box.height}. "
            "To choose the framing, crop it first.",
        )
    output_mask, output_keep_out = (
        None if array is None else np.ascontiguousarray(resize_mask(_crop_array(array, box, size), output_size))
        for array in (mask, keep_out)
    )
    cropped = picture if crop_size == size else Picture(_crop_array(picture.pixels, box, size), picture.profile)
    return FittedImage(resize_for_publishing(cropped, output_size), output_mask, output_keep_out, notes)
