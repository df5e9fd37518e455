"""Composite a watermark onto an image, with an independent random warp for each instance."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from markpaint.imaging.colour import from_srgb
from markpaint.imaging.geometry import Box
from markpaint.stamping.legibility import add_outline, compute_outline_width, is_legible, unpremultiply
from markpaint.stamping.placement import choose_box, compute_placement_area, downscale_to_srgb, overlaps_keep_out
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels, get_full_scale

type Position = tuple[float, float] | Literal["auto"]

OUTLINE_NOTE = "The mark had too little contrast with the picture, so it was given a thin outline."
_WARP_CELL_SIZE = 24
"""The spacing of the warp's control points in pixels: large enough to bend a glyph without roughening its edges."""
_MIN_TILE_GAP = 48
_MASK_GAIN = 8
"""The mask passes half scale at 1/16 of the watermark's peak alpha."""


@dataclass(frozen=True)
class Layout:
    position: Position = "auto"
    """From (0, 0), the top left, to (1, 1), the bottom right. `auto` is `placement.choose_box`."""
    size: float = 0.25
    """The watermark's width as a fraction of the image's."""
    opacity: float = 0.8
    tile: bool = False
    warp: float = 1.5
    """The maximum displacement along each axis, in pixels."""


@dataclass(frozen=True, eq=False)
class Watermark:
    artwork: Image.Image
    """8-bit sRGB RGBA."""
    layout: Layout = Layout()


@dataclass(frozen=True, eq=False)
class StampedImage:
    picture: Picture
    mask: Pixels
    """(H, W) uint8, above half scale on the watermark."""
    notes: tuple[str, ...]


def derive_warp_seed(input_sha256: str, name: str, seed: int) -> int:
    """Return a seed that repeats for the same input file, and that nobody can compute without that file."""
    return int.from_bytes(hashlib.sha256(ascii((input_sha256, name, seed)).encode()).digest())


def resize_artwork(artwork: Image.Image, size: tuple[int, int]) -> Pixels:
    """Return (H, W, 4) floats on [0, 1], premultiplied so that colours under zero alpha cannot bleed in."""
    image = artwork.convert("RGBa").resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
    rgba: Pixels = np.asarray(image) / np.float32(255)
    return rgba


def compute_mask(alpha: Pixels) -> Pixels:
    """Return the uint8 watermark mask for float `alpha` at any opacity."""
    mask: Pixels = (alpha * (255 * _MASK_GAIN / (alpha.max() or 1))).clip(0, 255).astype(np.uint8)
    return mask


@lru_cache(maxsize=4)
def _scale_watermark(watermark: Watermark, image_box: Box) -> Pixels:
    area, artwork_box = compute_placement_area(image_box), Box(0, 0, *watermark.artwork.size)
    width = min(watermark.layout.size * image_box.width, area.width)
    box = artwork_box.scale_size(min(width / artwork_box.width, area.height / artwork_box.height))
    return resize_artwork(watermark.artwork, (box.width, box.height))


def _list_tile_boxes(box: Box, image_box: Box) -> list[Box]:
    """Return whole instances only: a partial one at the edge is easy to remove, and the weakest sets the verdict."""
    gap = max(_MIN_TILE_GAP, 0.3 * max(box.width, box.height))

    def list_offsets(span: int, side: int) -> list[int]:
        count = max(1, int(span / (side + gap)))
        return [round((index + 0.5) * span / count - side / 2) for index in range(count)]

    return [
        box.translate(left, top)
        for top in list_offsets(image_box.height, box.height)
        for left in list_offsets(image_box.width, box.width)
    ]


def _list_boxes(picture: Picture, rgba: Pixels, layout: Layout, keep_out: Pixels | None) -> list[Box]:
    box, image_box = Box.from_shape(rgba.shape), Box(0, 0, *picture.size)
    if layout.tile:
        overhang = ceil(layout.warp) + compute_outline_width(box.width, box.height)
        boxes = _list_tile_boxes(box, image_box)
        if boxes := [tile for tile in boxes if not overlaps_keep_out(tile.expand(overhang), keep_out)]:
            return boxes
        raise InputError("The keep-out mask overlaps every tile; make the mark or the mask smaller.")
    if layout.position == "auto":
        return [choose_box(picture, (box.width, box.height), keep_out, rgba)]
    area, (x, y) = compute_placement_area(image_box), layout.position
    dx, dy = round(x * (area.width - box.width)), round(y * (area.height - box.height))
    return [box.translate(area.left + dx, area.top + dy)]


def _warp_randomly(rgba: Pixels, max_shift: float, generator: np.random.Generator) -> Pixels:
    """Return `rgba` padded by `ceil(max_shift)` pixels and displaced by a smooth random flow field."""
    rgba = np.pad(rgba, ((ceil(max_shift),) * 2, (ceil(max_shift),) * 2, (0, 0)))
    height, width = rgba.shape[:2]
    grid_shape = (height // _WARP_CELL_SIZE + 2, width // _WARP_CELL_SIZE + 2, 2)
    control_points = generator.uniform(-max_shift, max_shift, grid_shape).astype(np.float32)
    flow = cv2.resize(control_points, (width, height), interpolation=cv2.INTER_CUBIC).clip(-max_shift, max_shift)
    rows, columns = np.indices((height, width), np.float32)
    return cv2.remap(rgba, columns + flow[..., 0], rows + flow[..., 1], cv2.INTER_LINEAR)


def _composite(background: Picture, rgba: Pixels) -> Pixels:
    """Return `rgba` over `background`, in the background's depth, colour space and channels."""
    full_scale, alpha = get_full_scale(background.pixels), rgba[..., 3:]
    pixels = background.pixels / np.float32(full_scale)
    background_weight = (1 - alpha) * (pixels[..., -1:] if background.has_alpha else 1)
    colours = from_srgb(unpremultiply(rgba), background) * alpha + pixels[..., : background.colours] * background_weight
    if background.has_alpha:
        total_alpha = alpha + background_weight
        colours = np.dstack([colours / np.maximum(total_alpha, 1e-6), total_alpha])
    if full_scale > 1:
        colours = (colours * full_scale).round().clip(0, full_scale)
    return np.where(alpha > 0, colours.astype(background.pixels.dtype), background.pixels)


def apply_watermark(picture: Picture, watermark: Watermark, seed: int, keep_out: Pixels | None = None) -> StampedImage:
    """Stamp `picture`, keeping its depth, profile and alpha. Automatic positions and tiles avoid `keep_out`."""
    layout, image_box = watermark.layout, Box(0, 0, *picture.size)
    pixels, mask = picture.pixels.copy(), np.zeros(picture.pixels.shape[:2], np.uint8)
    scaled_rgba, generator, is_outlined = _scale_watermark(watermark, image_box), np.random.default_rng(seed), False
    for box in _list_boxes(picture, scaled_rgba, layout, keep_out):
        background = downscale_to_srgb(Picture(picture.pixels[box.slices], picture.profile), (box.width, box.height))
        rgba, outline_width = scaled_rgba, 0
        if not is_legible(rgba, background):
            outline_width, is_outlined = compute_outline_width(box.width, box.height), True
            rgba = add_outline(rgba, outline_width)
        padded_box = box.expand(outline_width + ceil(layout.warp))
        visible_box = padded_box & image_box
        rgba = _warp_randomly(rgba, layout.warp, generator)[visible_box.relative_to(padded_box).slices] * layout.opacity
        pixels[visible_box.slices] = _composite(Picture(pixels[visible_box.slices], picture.profile), rgba)
        mask[visible_box.slices] = compute_mask(rgba[..., 3])
    return StampedImage(Picture(pixels, picture.profile), mask, (OUTLINE_NOTE,) * is_outlined)
