"""Choose an output's encoding, and convert an image to what its format stores."""

import math

from markpaint.imaging.reading import ImageFile
from markpaint.imaging.writing import DEFAULT_QUALITY, convert_for_format
from markpaint_client.encoding import LONGEST_SIDE, Encoding
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture
from markpaint_client.sites import find_site


def derive_lossy_encoding(format: str, template: Encoding | None, quality: int | None) -> Encoding:
    """The settings of `template` in `format`. `quality` overrides the template's."""
    template = template or Encoding(format, DEFAULT_QUALITY)
    subsampling = template.subsampling if format == "JPEG" else "4:2:0"
    return Encoding(format, template.quality if quality is None else quality, subsampling)


def get_default_encoding(source: ImageFile, site_name: str | None) -> Encoding | None:
    return find_site(site_name).encoding if site_name else source.encoding


def choose_encoding(format: str, source: ImageFile, site_name: str | None, quality: int | None) -> Encoding | None:
    """`quality` takes precedence, then the site's settings, then the source's. None means lossless."""
    if format not in LONGEST_SIDE:
        if quality is not None:
            raise InputError(f"--quality is for JPEG and WebP, and {format} is lossless.")
        return None
    if format == "WEBP" and source.is_lossless_webp and not site_name and quality is None:
        return None
    return derive_lossy_encoding(format, get_default_encoding(source, site_name), quality)


def convert_for_output(picture: Picture, format: str) -> tuple[Picture, tuple[str, ...]]:
    """Return the pixels that `format` will store, and a note if their depth is reduced."""
    if max(picture.size) > LONGEST_SIDE.get(format, math.inf):
        raise InputError(f"{format} holds no side over {LONGEST_SIDE[format]} pixels; save as PNG or TIFF.")
    converted = convert_for_format(picture, format)
    input_bits, output_bits = 8 * picture.pixels.itemsize, 8 * converted.pixels.itemsize
    note = f"The image had {input_bits} bits a channel, and {format} holds {output_bits}."
    return converted, (note,) if output_bits < input_bits else ()
