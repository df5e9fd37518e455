"""Encode image files and write them atomically. The file extension selects the format."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from markpaint.imaging import iptc
from markpaint.imaging.colour import is_srgb, to_srgb
from markpaint.imaging.exif import COLOUR_SPACE_SRGB, COLOUR_SPACE_UNCALIBRATED, Tag
from markpaint.imaging.lossy import encode_lossy
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.png import encode_png
from markpaint.imaging.tiff import encode_tiff
from markpaint.imaging.xmp import merge_iptc_into_xmp, remove_panorama_properties
from markpaint_client.encoding import Encoding
from markpaint_client.errors import InputError, MarkpaintError
from markpaint_client.home import atomic_replace
from markpaint_client.pictures import Picture, get_full_scale

DEFAULT_QUALITY = 95
_FORMAT_BY_EXTENSION = {
    ".png": "PNG",
    ".tif": "TIFF",
    ".tiff": "TIFF",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".webp": "WEBP",
}


def get_output_format(path: Path) -> str:
    if path.suffix.lower() not in _FORMAT_BY_EXTENSION:
        raise InputError(f"The output's name must end in {', '.join(_FORMAT_BY_EXTENSION)}, and {path.name} does not.")
    return _FORMAT_BY_EXTENSION[path.suffix.lower()]


def get_extension(format: str) -> str:
    return next(extension for extension, name in _FORMAT_BY_EXTENSION.items() if name == format)


def clear_transparent_pixels(picture: Picture) -> Picture:
    """Zero the colour wherever alpha is 0. Erasing in an editor clears only alpha, and leaves the content readable."""
    if not picture.has_alpha:
        return picture
    is_transparent = picture.pixels[..., -1:] <= 0
    if not np.any(picture.pixels, where=is_transparent):
        return picture
    return Picture(np.where(is_transparent, 0, picture.pixels), picture.profile)


def convert_for_format(picture: Picture, format: str) -> Picture:
    """Convert to the pixels that `format` will store, so that the evaluated pixels are those written."""
    if format == "PNG" and picture.pixels.dtype.kind == "f":
        picture = Picture((picture.pixels.clip(0, 1) * 65535).round().astype("uint16"), picture.profile)
    if format == "WEBP" and picture.colours == 1:
        picture = to_srgb(picture)
    if format == "JPEG" and picture.has_alpha and picture.pixels[..., -1].min() == get_full_scale(picture.pixels):
        picture = Picture(picture.pixels[..., :-1], picture.profile)
    return clear_transparent_pixels(picture if format in ("PNG", "TIFF") else picture.to_8_bits())


def _build_exif(picture: Picture, metadata: Metadata) -> Image.Exif:
    exif = Image.Exif()
    exif.update(metadata.exif)
    if exif_ifd := exif.get(ExifTags.IFD.Exif):
        exif[ExifTags.IFD.Exif] = exif_ifd | {
            Tag.ColorSpace: COLOUR_SPACE_SRGB if is_srgb(picture.profile) else COLOUR_SPACE_UNCALIBRATED
        }
    return exif


def _encode_jpeg(picture: Picture, encoding: Encoding, save_options: dict[str, Any]) -> bytes:
    data = encode_lossy(picture, encoding, **save_options)
    # Optimised Huffman tables shrink the file losslessly, but Pillow's buffer for them is one byte per pixel.
    can_optimise = len(data) < picture.size[0] * picture.size[1]
    return encode_lossy(picture, encoding, optimize=True, **save_options) if can_optimise else data


def encode_image(format: str, picture: Picture, metadata: Metadata, encoding: Encoding | None) -> bytes:
    """`picture` comes from `convert_for_format`. A JPEG needs its `encoding`, and a WebP without one is lossless."""
    picture, exif = clear_transparent_pixels(picture), _build_exif(picture, metadata)
    if metadata.panorama_size not in (None, picture.size):
        metadata = replace(metadata, xmp=remove_panorama_properties(metadata.xmp))
    if format == "TIFF":
        return encode_tiff(picture, metadata, exif)
    exif_bytes = exif.tobytes() if exif else b""
    if format == "PNG":
        return encode_png(picture, metadata, exif_bytes)
    save_options: dict[str, Any] = {"icc_profile": picture.profile, "exif": exif_bytes}
    if encoding and format == "JPEG":
        save_options |= {
            "xmp": metadata.xmp,
            "dpi": metadata.dpi or (0, 0),
            "extra": iptc.build_jpeg_segment(metadata.iptc),
        }
        return _encode_jpeg(picture, encoding, save_options)
    save_options["xmp"] = merge_iptc_into_xmp(metadata.xmp, metadata.iptc)
    if encoding:
        return encode_lossy(picture, encoding, **save_options)
    file = io.BytesIO()
    picture.to_image().save(file, "WEBP", lossless=True, exact=True, **save_options)
    return file.getvalue()


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError to a MarkpaintError that names `path`, not the temporary file."""
    try:
        yield
    except OSError as error:
        raise MarkpaintError(f"Cannot write {path}: {error.strerror}.", "cannot_write") from error


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` with `data`. An existing file's permissions are kept."""
    with translate_write_errors(path), atomic_replace(path) as temporary_path, temporary_path.open("wb") as file:
        # Before the data, so that a private file is never readable. FAT and some network shares refuse chmod.
        with suppress(OSError):
            shutil.copymode(path, temporary_path)
        file.write(data)
        # Without fsync, a power failure could persist the rename but not the data.
        file.flush()
        os.fsync(file.fileno())
