"""The common result of the format-specific decoders, and the steps that they share."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from markpaint.imaging.exif import read_exif_orientation
from markpaint.imaging.metadata import Info
from markpaint.imaging.xmp import read_xmp_orientation
from markpaint_client.encoding import Encoding
from markpaint_client.pictures import Pixels, get_full_scale

TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)


@dataclass(frozen=True, eq=False)
class DecodedImage:
    pixels: Pixels
    """(H, W) or (H, W, C), before the orientation is applied."""
    size: tuple[int, int]
    """The stored width and height, which exceed those of `pixels` if a JPEG was decoded at a reduced scale."""
    exif: Image.Exif
    info: Info
    is_cmyk: bool = False
    encoding: Encoding | None = None


def get_orientation(exif: Image.Exif, info: Info) -> int:
    """The EXIF orientation code, 1 to 8: the container's, else EXIF's, else XMP's."""
    return info.get("orientation") or read_exif_orientation(exif) or read_xmp_orientation(info.get("xmp") or b"") or 1


def expand_to_full_scale(pixels: Pixels, bit_depth: int) -> Pixels:
    """Scale unsigned samples of `bit_depth` bits to the whole range of their dtype."""
    full_scale, max_value = get_full_scale(pixels), 2**bit_depth - 1
    if max_value == full_scale:
        return pixels
    expanded: Pixels = (pixels * np.float32(full_scale / max_value)).round().astype(pixels.dtype)
    return expanded


def unpremultiply_alpha(pixels: Pixels) -> Pixels:
    """Convert (H, W, C) pixels, alpha last, to straight alpha at the same dtype."""
    full_scale = get_full_scale(pixels)
    straight = pixels[..., :-1] * (full_scale / np.maximum(pixels[..., -1:], 1e-6, dtype=np.float32))
    straight = straight if full_scale == 1 else straight.round().clip(0, full_scale)
    return np.dstack([straight.astype(pixels.dtype), pixels[..., -1]])
