"""Images and masks as arrays, and their validation."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from markpaint_client.errors import InputError

Pixels = NDArray[Any]
MAX_PIXELS = 250_000_000
MIN_SIDE = 16
DEPTHS = ("uint8", "uint16", "float32")
MASK_THRESHOLD = 127
"""A uint8 mask selects the pixels whose value exceeds this."""


def get_full_scale(pixels: Pixels) -> int:
    """The value of white for the array's dtype: 1 for floats and booleans, otherwise the integer maximum."""
    return 1 if pixels.dtype.kind in "fb" else int(np.iinfo(pixels.dtype).max)


def check_size(width: int, height: int, name: str = "The image") -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} is {width} x {height}, past the limit of {MAX_PIXELS // 10**6} megapixels.")


@dataclass(frozen=True, eq=False)
class Picture:
    """Upright (height, width, channels) pixels: grey or RGB, then straight alpha if there is any."""

    pixels: Pixels
    profile: bytes | None = None
    """The ICC profile; without one the pixels are sRGB."""

    def __post_init__(self) -> None:
        pixels = self.pixels
        if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4 or not pixels.size:
            raise InputError(f"An image must have the shape (height, width, 1 to 4), not {pixels.shape}.")
        if pixels.dtype.name not in DEPTHS:
            raise InputError(f"An image's dtype must be one of {', '.join(DEPTHS)}, not {pixels.dtype}.")
        check_size(*self.size)
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise InputError("The image holds values that are not finite.")

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @property
    def has_alpha(self) -> bool:
        return self.pixels.shape[2] in (2, 4)

    @property
    def colours(self) -> int:
        """The number of channels before alpha."""
        return int(self.pixels.shape[2]) - self.has_alpha

    def to_8_bits(self) -> Picture:
        if self.pixels.dtype == np.uint8:
            return self
        scaled = self.pixels * np.float32(255 / get_full_scale(self.pixels))
        # In place, as each copy of a full-size photo takes hundreds of megabytes.
        return Picture(scaled.round(out=scaled).clip(0, 255, out=scaled).astype(np.uint8), self.profile)

    def to_image(self) -> Image.Image:
        """As a Pillow image, which holds 8 bits a channel."""
        pixels = self.to_8_bits().pixels
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        if self.profile:
            image.info["icc_profile"] = self.profile
        return image


PictureLike = Picture | Image.Image | Pixels


def convert_to_array(image: Image.Image) -> Pixels:
    """The image's pixels as grey or RGB, with any transparency as alpha."""
    if not image.mode.startswith(("I;16", "F")):
        mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
    return np.asarray(image)


def as_picture(source: PictureLike) -> Picture:
    """A Pillow image is turned upright, and a palette is expanded, as quantisation would erase the perturbation."""
    if isinstance(source, Picture):
        return source
    profile = None
    if isinstance(source, Image.Image):
        image = ImageOps.exif_transpose(source)
        profile = image.info.get("icc_profile") or None
        if image.mode in ("CMYK", "LAB", "HSV", "I"):
            raise InputError(f"The image's mode is {image.mode}; convert it to RGB or grey first.")
        source = convert_to_array(image)
    if isinstance(source, str | os.PathLike):
        raise InputError("This client takes pixels, not paths; `markpaint.connect()` returns one that takes both.")
    if not isinstance(source, np.ndarray):
        raise InputError(f"An image must be a Pillow image or an array, not {type(source).__name__}.")
    depth = np.dtype(np.float32) if source.dtype.kind == "f" else source.dtype.newbyteorder("=")
    return Picture(np.ascontiguousarray(source[..., None] if source.ndim == 2 else source, depth), profile)


def as_mask(source: PictureLike) -> Pixels:
    """A uint8 (height, width) mask, scaled so that its maximum is 255. See `MASK_THRESHOLD`.

    Where there is transparency, the opaque shape is the selection. Otherwise it is the bright part.
    """
    if isinstance(source, np.ndarray) and source.dtype.name not in DEPTHS:
        source = source.astype(np.uint8 if source.dtype.kind == "b" else np.float32)
    picture = as_picture(source)
    alpha = picture.pixels[..., -1]
    if picture.has_alpha and alpha.min() <= alpha.max() / 2:
        values = alpha
    else:
        values = np.maximum.reduce([picture.pixels[..., channel] for channel in range(picture.colours)])
    peak = float(values.max())
    if values.dtype != np.uint8 or peak not in (0, 255):
        values = (values * np.float32(255 / (peak or 1))).round().clip(0, 255)
    return np.ascontiguousarray(values, np.uint8)


def binarize_mask(mask: Pixels) -> NDArray[np.bool_]:
    """The selected pixels of a uint8 mask, as a boolean array of the same shape."""
    return mask > MASK_THRESHOLD


def find_changed_slices(before: Pixels, after: Pixels) -> tuple[slice, slice] | None:
    """The rows and columns that hold every pixel that differs, or None if none does."""
    rows = np.flatnonzero((before != after).reshape(len(before), -1).any(1))
    if not rows.size:
        return None
    row_slice = slice(int(rows[0]), int(rows[-1]) + 1)
    columns = np.flatnonzero((before[row_slice] != after[row_slice]).any(0).any(1))
    return row_slice, slice(int(columns[0]), int(columns[-1]) + 1)
