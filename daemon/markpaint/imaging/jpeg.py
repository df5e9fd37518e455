"""JPEG. Pillow decodes, but it fills missing scan data with grey and rejects a complete file that lacks its EOI marker.

The file is therefore split into segments and reassembled, and libjpeg's warnings decide whether every block is present.
"""

import io
import math
import re
import struct
from collections.abc import Iterator

import numpy as np
import simplejpeg  # type: ignore[import-untyped]
from PIL import JpegImagePlugin

from markpaint.imaging.decoded import TRANSPOSED_ORIENTATIONS, DecodedImage, get_orientation
from markpaint.imaging.exif import parse_exif, read_exif_dpi
from markpaint.imaging.lossy import estimate_jpeg_encoding
from markpaint.imaging.metadata import get_pillow_info
from markpaint_client.errors import InputError
from markpaint_client.pictures import check_size, convert_to_array
from markpaint_client.sites import Site

SIGNATURE = b"\xff\xd8"
_EOI = b"\xff\xd9"
_SOS, _APP1 = 0xDA, 0xE1
_SEQUENTIAL_FRAME_MARKERS = (0xC0, 0xC1)
_FIRST_METADATA_MARKER = 0xE0
_SEGMENT_HEADER_BYTES = 4
_MARKER_PATTERN = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")
"""Any marker but a restart marker. In entropy-coded data, a literal 0xFF is followed by 0x00."""
_EXIF_PREFIX = b"Exif\0\0"
_FULL_SPECTRAL_SELECTION = bytes([0, 63, 0])
_BLOCK_COEFFICIENTS = 64
_ZERO_SECTOR = bytes(512)
"""What a failed copy or a bad disk sector leaves in a file."""
_MAX_TRAILING_ZERO_BYTES = 8
"""The most that the last blocks of a scan are assumed to encode to; further zeros are padding or damage."""
_DRAFT_OVERSAMPLING = 2
"""libjpeg's scaled decoding is a coarse filter, so the last factor of two is left to Lanczos."""

Segment = tuple[int, bytes]
"""A marker code, and the segment's bytes from its marker on. An SOS segment includes its entropy-coded data."""


def _split_segments(data: bytes) -> Iterator[Segment]:
    """The first image's segments after SOI, without any bytes between them. The last is EOI, if the file has one."""
    offset, sequential_component_count = len(SIGNATURE), None
    match = _MARKER_PATTERN.search(data, offset)
    while match and match[0] != _EOI:
        marker = match[0][1]
        offset = match.end() + max(2, int.from_bytes(data[match.end() : match.end() + 2]))
        if offset > len(data):
            raise InputError("it is truncated")
        segment = data[match.start() : offset]
        match = _MARKER_PATTERN.search(data, offset)
        if marker in _SEQUENTIAL_FRAME_MARKERS:
            sequential_component_count = segment[9]
        if marker != _SOS:
            yield marker, segment
            continue
        if sequential_component_count:
            # Some phones write zeros here. libjpeg ignores them, but its warning would hide any later one.
            segment = segment[: -len(_FULL_SPECTRAL_SELECTION)] + _FULL_SPECTRAL_SELECTION
        yield marker, segment + data[offset : match.start() if match else None]
        # This scan is the only one. Without an EOI, what follows is a vendor's trailer.
        if segment[_SEGMENT_HEADER_BYTES] == sequential_component_count:
            break
    if match and match[0] == _EOI:
        yield _EOI[1], _EOI


def _count_complete_coefficients(scan: bytes) -> int:
    """How many of each block's DCT coefficients, summed over the components, this scan brings to full precision."""
    component_count = scan[_SEGMENT_HEADER_BYTES]
    first, last, approximation = struct.unpack_from("3B", scan, _SEGMENT_HEADER_BYTES + 1 + 2 * component_count)
    return 0 if approximation & 0x0F else int(component_count * (last - first + 1))


def _get_libjpeg_message(codestream: bytes, *, is_cmyk: bool) -> str:
    """The first warning or error of decoding `codestream`, which lacks its EOI. Empty if there is none."""
    try:
        # At the smallest scale, little but the entropy decoding is done.
        simplejpeg.decode_jpeg(codestream + _EOI, "CMYK" if is_cmyk else "GRAY", min_height=1, min_width=1)
    except ValueError as error:
        return str(error)
    return ""


def _has_all_blocks(segments: list[Segment], component_count: int) -> bool:
    is_cmyk, has_eoi = component_count == 4, segments[-1][1] == _EOI
    codestream = SIGNATURE + b"".join(
        segment for marker, segment in segments if marker < _FIRST_METADATA_MARKER and segment != _EOI
    )
    message = _get_libjpeg_message(codestream, is_cmyk=is_cmyk)
    if message and codestream.endswith(bytes(_MAX_TRAILING_ZERO_BYTES + 1)):
        # Zeros are valid Huffman codes, so a zero-filled tail decodes. Without it, only a padded file is complete.
        codestream = codestream.rstrip(b"\0") + bytes(_MAX_TRAILING_ZERO_BYTES)
        message = _get_libjpeg_message(codestream, is_cmyk=is_cmyk)
    # Many cameras leave unused bytes after a scan's last block.
    has_only_padding = "extraneous bytes" in message and _ZERO_SECTOR not in codestream
    if has_eoi:
        # Any other message is about a form that only Pillow supports, or that it rejects as well.
        return has_only_padding or not message.startswith("Corrupt JPEG data")
    coefficient_count = sum(_count_complete_coefficients(segment) for marker, segment in segments if marker == _SOS)
    is_decoded_to_end = not message or (has_only_padding and message.endswith(hex(_EOI[1])))
    return is_decoded_to_end and coefficient_count >= _BLOCK_COEFFICIENTS * component_count


def read_jpeg(data: bytes, site: Site | None) -> DecodedImage:
    """With `site`, decode at the smallest scale that leaves `_DRAFT_OVERSAMPLING` times the published size."""
    segments, exif_parts = [], []
    for marker, segment in _split_segments(data):
        if marker == _APP1 and segment.startswith(_EXIF_PREFIX, _SEGMENT_HEADER_BYTES):
            # Pillow would reject the whole file for some malformed EXIF fields.
            exif_parts.append(segment[_SEGMENT_HEADER_BYTES + len(_EXIF_PREFIX) :])
        else:
            segments.append((marker, segment))
    image = JpegImagePlugin.JpegImageFile(io.BytesIO(b"".join([SIGNATURE, *(part for _, part in segments), _EOI])))
    size, is_cmyk = image.size, image.mode == "CMYK"
    check_size(*size, "it")
    if not _has_all_blocks(segments, len(image.getbands())):
        raise InputError("it is truncated or damaged: part of its pixel data is missing")
    exif = parse_exif(b"".join(exif_parts))
    info = get_pillow_info(image)
    info["dpi"] = info.get("dpi") or read_exif_dpi(exif)
    if site:
        crop_size = site.compute_crop_size(
            *size[:: -1 if get_orientation(exif, info) in TRANSPOSED_ORIENTATIONS else 1]
        )
        scale = _DRAFT_OVERSAMPLING * site.fit_size(*crop_size)[0] / crop_size[0]
        image.draft(None, (math.ceil(scale * size[0]), math.ceil(scale * size[1])))
    pixels = np.asarray(image) if is_cmyk else convert_to_array(image)
    return DecodedImage(pixels, size, exif, info, is_cmyk, estimate_jpeg_encoding(image))
