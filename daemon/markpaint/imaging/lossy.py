"""Real JPEG and WebP round trips, and the settings that a file was saved with."""

import io
from bisect import bisect_left
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, JpegImagePlugin

from markpaint_client.encoding import Encoding
from markpaint_client.pictures import Picture, Pixels

_WEBP_SAMPLE_PIXELS = 1_000_000
_WEBP_BAND_ROWS = 64
_WEBP_HEADER_BYTES = 20
_WEBP_RECOMPRESSION_RATIO = 0.96
"""Saved again at its own quality, a photo takes about this fraction of its bytes: 0.90 to 0.99 on six Kodak photos."""


def encode_lossy(picture: Picture, encoding: Encoding, **save_options: Any) -> bytes:
    """`save_options` are further arguments of Pillow's `save`, which must not affect the pixels."""
    file = io.BytesIO()
    picture.to_image().save(file, **encoding.save_options, **save_options)
    return file.getvalue()


def decode_like(data: bytes, like: Picture) -> Picture:
    """Decode a JPEG or WebP to uint8, with the shape and profile of `like`, which it was encoded from."""
    mode = ("L", "LA", "RGB", "RGBA")[like.pixels.shape[2] - 1]
    with Image.open(io.BytesIO(data), formats=["JPEG", "WEBP"]) as decoded:
        return Picture(np.asarray(decoded.convert(mode)).reshape(like.pixels.shape), like.profile)


def round_trip(picture: Picture, encoding: Encoding | None) -> Picture:
    """Encode and decode. An `encoding` of None is lossless."""
    if encoding is None:
        return picture
    return decode_like(encode_lossy(picture, encoding), picture)


@cache
def get_jpeg_tables(quality: int) -> list[list[int]]:
    """libjpeg's luma and chroma quantisation tables: 64 steps each, in row-major order."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "JPEG", quality=quality)
    file.seek(0)
    return list(JpegImagePlugin.JpegImageFile(file).quantization.values())


def estimate_jpeg_encoding(image: JpegImagePlugin.JpegImageFile) -> Encoding:
    """The settings nearest to those that the file was saved with."""
    luma_step_sum = sum(next(iter(image.quantization.values())))
    quality = min(range(1, 101), key=lambda quality: abs(sum(get_jpeg_tables(quality)[0]) - luma_step_sum))
    return Encoding("JPEG", quality, {0: "4:4:4", 1: "4:2:2"}.get(JpegImagePlugin.get_sampling(image), "4:2:0"))


def estimate_webp_encoding(pixels: Pixels, payload_bytes: int) -> Encoding:
    """WebP stores no quality, so search for the one at which the decoded `pixels` encode to `payload_bytes`."""
    # Whole bands keep the codec's block grid, and bound the cost of the search.
    stride = -(-pixels[..., 0].size // _WEBP_SAMPLE_PIXELS)
    rows = np.arange(len(pixels)) // _WEBP_BAND_ROWS % stride == 0
    sample = Picture(pixels[rows, :, :3])

    def estimate_size(quality: int) -> float:
        return (len(encode_lossy(sample, Encoding("WEBP", quality))) - _WEBP_HEADER_BYTES) / float(rows.mean())

    return Encoding(
        "WEBP", 1 + bisect_left(range(1, 100), payload_bytes * _WEBP_RECOMPRESSION_RATIO, key=estimate_size)
    )
