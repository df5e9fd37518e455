"""PNG. libpng handles the pixels, as Pillow truncates 16-bit colour to 8 bits. Pillow handles the metadata chunks."""

import io
import logging
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image, PngImagePlugin

from markpaint.imaging.cicp import Cicp, build_cicp_profile
from markpaint.imaging.colour import SRGB_CHROMATICITIES, are_chromaticities_close, build_gamma_profile
from markpaint.imaging.decoded import DecodedImage
from markpaint.imaging.exif import parse_exif
from markpaint.imaging.iptc import build_photoshop_resource
from markpaint.imaging.metadata import Metadata, get_pillow_info
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, check_size

SIGNATURE = b"\x89PNG\r\n\x1a\n"
Chunk = tuple[bytes, bytes | memoryview]
_METADATA_CHUNKS = (b"iCCP", b"pHYs", b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_COLOUR_CHUNK_LENGTHS = {b"sRGB": 1, b"gAMA": 4, b"cHRM": 32, b"cICP": 4, b"mDCV": 24, b"cLLI": 8}

# Pillow's limit of a megabyte is below the size of some real profiles and of Photoshop's XMP.
PngImagePlugin.MAX_TEXT_CHUNK = 16 * 2**20
# libpng warns about files that it reads correctly, every interlaced one among them.
logging.getLogger("imagecodecs").setLevel(logging.ERROR)


def _split_chunks(data: bytes) -> Iterator[Chunk]:
    offset, chunk_type = len(SIGNATURE), b""
    while chunk_type != b"IEND":
        length, chunk_type = struct.unpack_from(">I4s", data, offset) if offset + 12 <= len(data) else (0, b"")
        if offset + 12 + length > len(data):
            raise InputError("it is truncated")
        yield chunk_type, memoryview(data)[offset + 8 : offset + 8 + length]
        offset += 12 + length


def _join_chunks(chunks: Iterable[Chunk]) -> bytes:
    parts: list[bytes | memoryview] = [SIGNATURE]
    for chunk_type, body in chunks:
        parts += (
            struct.pack(">I4s", len(body), chunk_type),
            body,
            struct.pack(">I", zlib.crc32(body, zlib.crc32(chunk_type))),
        )
    return b"".join(parts)


def _create_stub_chunks(**options: Any) -> list[Chunk]:
    """The chunks of a one-pixel file that Pillow saved with these options."""
    file = io.BytesIO()
    Image.new("L", (1, 1)).save(file, "PNG", **options)
    return list(_split_chunks(file.getvalue()))


def _parse_cicp(chunk: bytes) -> Cicp:
    return Cicp(primaries=chunk[0], transfer=chunk[1], is_full_range=bool(chunk[3]))


def _derive_profile(colour: Mapping[bytes, bytes], *, grey: bool) -> bytes | None:
    """The ICC profile equivalent to the colour chunks, or None for sRGB, which programs write as a gamma of 1 / 2.2."""
    if b"cICP" in colour:
        return build_cicp_profile(_parse_cicp(colour[b"cICP"]), grey=grey)
    gamma = int.from_bytes(colour.get(b"gAMA", b"")) / 100_000
    points = [value / 100_000 for value in struct.unpack(">8I", colour[b"cHRM"])] if b"cHRM" in colour else []
    points = points if points and all(points[1::2]) else list(SRGB_CHROMATICITIES)
    has_srgb_primaries = are_chromaticities_close(points, SRGB_CHROMATICITIES)
    if b"sRGB" in colour or not gamma or (has_srgb_primaries and abs(gamma * 2.2 - 1) < 0.02):
        return None
    return build_gamma_profile(1 / gamma, None if grey else points)


def _read_raw_profile(info: Mapping[str, Any], name: str) -> bytes:
    """ImageMagick, GIMP and ExifTool keep foreign metadata in a text chunk: a name, a length, then hexadecimal."""
    with suppress(ValueError):
        return bytes.fromhex("".join(str(info.get(f"Raw profile type {name}", "")).split("\n")[3:]))
    return b""


def read_png(data: bytes) -> DecodedImage:
    width, height, _, colour_type = struct.unpack_from(">IIBB", data, len(SIGNATURE) + 8)
    check_size(width, height, "it")
    chunks = list(_split_chunks(data))
    if any(chunk_type == b"acTL" and int.from_bytes(body[:4]) > 1 for chunk_type, body in chunks):
        raise InputError("it is animated")
    # Metadata may follow the pixels, and Pillow would decode them all to reach it.
    header, *rest = _create_stub_chunks()
    metadata_stub = _join_chunks([header, *(chunk for chunk in chunks if chunk[0] in _METADATA_CHUNKS), *rest])
    with Image.open(io.BytesIO(metadata_stub), formats=["PNG"]) as image:
        info = get_pillow_info(image)
    exif = info.get("exif") or _read_raw_profile(info, "exif") or _read_raw_profile(info, "APP1")
    info["xmp"] = info.get("xmp") or _read_raw_profile(info, "xmp")
    info["iptc"] = _read_raw_profile(info, "iptc") or _read_raw_profile(info, "8bim")
    colour = {name: bytes(body) for name, body in chunks if _COLOUR_CHUNK_LENGTHS.get(name) == len(body)}
    # cICP takes precedence over iCCP, which takes precedence over the other chunks.
    info["cicp"] = _parse_cicp(colour[b"cICP"]) if b"cICP" in colour else None
    if info["cicp"] or not info.get("icc_profile"):
        info["png_colour"], info["icc_profile"] = colour, _derive_profile(colour, grey=not colour_type & 2)
    return DecodedImage(imagecodecs.png_decode(data), (width, height), parse_exif(exif), info)


def encode_png(picture: Picture, metadata: Metadata, exif: bytes) -> bytes:
    texts = PngImagePlugin.PngInfo()
    for key, text in (metadata.texts | {"XML:com.adobe.xmp": metadata.xmp.decode()}).items():
        if text:
            texts.add_itxt(key, text)
    if metadata.iptc:
        resource = build_photoshop_resource(metadata.iptc)
        texts.add_text("Raw profile type iptc", f"\niptc\n{len(resource):8}\n{resource.hex()}\n", zip=True)
    # Viewers interpret gAMA differently, so only the input's own chunks preserve its appearance in all of them.
    is_profile_unchanged = picture.profile == _derive_profile(metadata.png_colour, grey=picture.colours == 1)
    colour = dict(metadata.png_colour) if is_profile_unchanged else {}
    # Many viewers ignore cICP, so its profile is embedded too.
    profile = picture.profile if b"cICP" in colour or not is_profile_unchanged else None
    if profile:
        colour.pop(b"sRGB", None)
    metadata_stub = _create_stub_chunks(pnginfo=texts, exif=exif, dpi=metadata.dpi, icc_profile=profile)
    pixels = np.ascontiguousarray(picture.pixels[..., 0] if picture.pixels.shape[2] == 1 else picture.pixels)
    header, *rest = _split_chunks(bytes(imagecodecs.png_encode(pixels, level=2)))
    return _join_chunks(
        [header, *colour.items(), *(chunk for chunk in metadata_stub if chunk[0] in _METADATA_CHUNKS), *rest]
    )
