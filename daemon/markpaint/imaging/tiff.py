"""TIFF. tifffile decodes the depths that Pillow cannot, and Pillow handles the EXIF that tifffile cannot."""

import logging
import zlib
from itertools import accumulate
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, TiffImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from markpaint.imaging.decoded import DecodedImage, expand_to_full_scale, unpremultiply_alpha
from markpaint.imaging.exif import UNITS_PER_INCH, Tag
from markpaint.imaging.formats import RAW_FILE_REASON
from markpaint.imaging.metadata import Metadata
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels, check_size, get_full_scale

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COLOUR_CHANNEL_COUNTS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_METADATA_TAGS = {"icc_profile": Tag.InterColorProfile, "xmp": Tag.XMLPacket, "iptc": Tag.IPTCNAA}
_MAX_SAMPLES = 16
_STRIP_BYTES = 2**18

# tifffile logs recoverable errors and raises for the others.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)


def _validate_tiff(file: tifffile.TiffFile) -> None:
    page = file.pages.first
    check_size(page.imagewidth, page.imagelength, "it")
    # The first page of a raw file is a preview, which would be mistaken for the image.
    if page.is_dng or page.is_reduced or page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise InputError(RAW_FILE_REASON)
    # A further page of another size is a preview.
    if page.imagedepth > 1 or (len(file.pages) > 1 and file.pages[1].shape == page.shape):
        raise InputError("it has several pages or frames")
    if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) > file.filehandle.size:
        raise InputError("it is truncated")


def _decode_pixels(page: tifffile.TiffPage) -> Pixels:
    """(H, W, C) grey, RGB or CMYK, then straight alpha if present; uint8, uint16 or float at full scale."""
    # The JPEG decoder turns YCbCr into RGB.
    photometric = PHOTOMETRIC(page.photometric)
    photometric = (
        PHOTOMETRIC.RGB if (photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG) else photometric
    )
    depth = page.dtype
    if (
        photometric not in _COLOUR_CHANNEL_COUNTS
        or not _COLOUR_CHANNEL_COUNTS[photometric] <= page.samplesperpixel <= _MAX_SAMPLES
    ):
        raise InputError("it is not grey, RGB, CMYK or a palette")
    if depth is None or not (depth.kind == "f" or depth.name in ("bool", "uint8", "uint16")):
        raise InputError("its samples are neither floats nor unsigned integers of up to 16 bits")
    pixels: Pixels = np.atleast_3d(np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray())
    extra_sample = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    pixels = pixels[..., : _COLOUR_CHANNEL_COUNTS[photometric] + (extra_sample != EXTRASAMPLE.UNSPECIFIED)]
    pixels = pixels.astype(np.uint8) if depth.kind == "b" else pixels
    if photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = (page.colormap.T >> 8).astype(np.uint8)
        return np.dstack([palette[pixels[..., 0]], pixels[..., 1:].astype(np.uint8)])
    if depth.kind != "f":
        pixels = expand_to_full_scale(pixels, page.bitspersample)
    if photometric == PHOTOMETRIC.MINISWHITE:
        pixels[..., 0] = get_full_scale(pixels) - pixels[..., 0]
    return unpremultiply_alpha(pixels) if extra_sample == EXTRASAMPLE.ASSOCALPHA else pixels


def _read_tag_bytes(file: tifffile.TiffFile, code: int) -> bytes:
    """The tag's bytes, whatever type the writer declared for them."""
    tag = file.pages.first.tags.get(code)
    if tag is None:
        return b""
    file.filehandle.seek(tag.valueoffset)
    return file.filehandle.read(tag.valuebytecount)


def read_tiff(stream: BinaryIO) -> DecodedImage:
    """`stream` must stay open until the EXIF has been read."""
    with tifffile.TiffFile(stream) as file:
        _validate_tiff(file)
        page = file.pages.first
        info: dict[str, Any] = {name: _read_tag_bytes(file, code) for name, code in _METADATA_TAGS.items()}
        info["dpi"] = [side * UNITS_PER_INCH.get(page.resolutionunit, 0) for side in page.resolution]
        pixels, exif = _decode_pixels(page), Image.Exif()
        exif.bigtiff, exif.endian = file.is_bigtiff, file.byteorder
        exif.load_from_fp(stream, page.offset)
        return DecodedImage(
            pixels, (page.imagewidth, page.imagelength), exif, info, page.photometric == PHOTOMETRIC.SEPARATED
        )


def encode_tiff(picture: Picture, metadata: Metadata, exif: Image.Exif) -> bytes:
    (width, height), channels = picture.size, picture.pixels.shape[2]
    pixels = picture.pixels.astype(picture.pixels.dtype.newbyteorder("<"), copy=False)
    is_float, rows_per_strip = pixels.dtype.kind == "f", max(1, _STRIP_BYTES // pixels[0].nbytes)
    bands = (np.ascontiguousarray(pixels[top : top + rows_per_strip]) for top in range(0, height, rows_per_strip))
    strips = [zlib.compress((band if is_float else imagecodecs.delta_encode(band, axis=1)).data, 2) for band in bands]
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    tags.update(exif)
    tags.update(
        {
            Tag.ImageWidth: width,
            Tag.ImageLength: height,
            Tag.BitsPerSample: (8 * pixels.itemsize,) * channels,
            Tag.SampleFormat: (3 if is_float else 1,) * channels,
            Tag.SamplesPerPixel: channels,
            Tag.PhotometricInterpretation: int(PHOTOMETRIC.RGB if picture.colours == 3 else PHOTOMETRIC.MINISBLACK),
            Tag.Compression: int(COMPRESSION.ADOBE_DEFLATE),
            Tag.Predictor: 1 if is_float else 2,
            Tag.RowsPerStrip: rows_per_strip,
            # Pillow takes these as relative to the end of the IFD.
            Tag.StripOffsets: tuple(accumulate(map(len, strips[:-1]), initial=0)),
            Tag.StripByteCounts: tuple(map(len, strips)),
        }
    )
    if picture.has_alpha:
        tags[Tag.ExtraSamples] = int(EXTRASAMPLE.UNASSALPHA)
    if metadata.dpi:
        tags.update({Tag.XResolution: metadata.dpi[0], Tag.YResolution: metadata.dpi[1], Tag.ResolutionUnit: 2})
    for name, block in {"icc_profile": picture.profile, "xmp": metadata.xmp, "iptc": metadata.iptc}.items():
        if block:
            tags[_METADATA_TAGS[name]] = block
    header = SIGNATURES[0] + (8).to_bytes(4, "little")
    return b"".join([header, tags.tobytes(len(header)), *strips])
