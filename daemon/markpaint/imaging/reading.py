"""Decode image files to upright pixels at their native depth, with cleaned metadata."""

import io
import struct
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from markpaint.imaging import formats, heif, jpeg, png, tiff
from markpaint.imaging.colour import convert_cmyk_to_srgb, get_profile_colour_space
from markpaint.imaging.decoded import TRANSPOSED_ORIENTATIONS, DecodedImage, get_orientation
from markpaint.imaging.exif import derive_exif_profile, parse_exif
from markpaint.imaging.lossy import estimate_webp_encoding
from markpaint.imaging.metadata import Metadata, clean_metadata, get_pillow_info
from markpaint.imaging.xmp import is_panorama, read_sidecar
from markpaint_client.encoding import Encoding
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels, as_mask, as_picture, check_size, convert_to_array
from markpaint_client.sites import Site

INPUT_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"),
    *(".heic", ".heif", ".hif", ".avif"),
)
"""The extensions that a directory is searched for. A file's content, not its extension, selects the decoder."""
_SIGNATURE_BYTES = 256
_RIFF_HEADER_BYTES = 12
_FLIP_CODES = {2: 1, 6: 1, 3: -1, 7: -1, 4: 0, 8: 0}
"""`cv2.flip`'s code for each orientation, applied after any transposition."""

# check_size replaces Pillow's own limit, which is below what cameras make.
Image.MAX_IMAGE_PIXELS = None
# Pillow warns about metadata that it can skip. `catch_warnings` would not be safe in a batch's threads.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(TiffImagePlugin|JpegImagePlugin|Image)$")


@dataclass(frozen=True)
class ImageFile:
    picture: Picture
    metadata: Metadata
    size: tuple[int, int]
    """The upright width and height. `picture` is smaller only if it was read for a site."""
    encoding: Encoding | None = None
    """The settings that a JPEG was saved with, or a lossy WebP's with `estimate`."""
    is_lossless_webp: bool = False
    notes: tuple[str, ...] = ()
    """Messages about the conversions that were applied, and the content that was dropped."""

    def add_site_notes(self, site: Site | None) -> ImageFile:
        """A copy whose notes include the metadata that fitting to `site` drops."""
        if site and self.metadata.panorama_size and site.fit_size(*site.compute_crop_size(*self.size)) != self.size:
            note = "The panorama (GPano) tags describe the full size, so this resized image does not carry them."
            return replace(self, notes=(*self.notes, note))
        return self


def _apply_orientation(pixels: Pixels, orientation: int) -> Pixels:
    if orientation in TRANSPOSED_ORIENTATIONS:
        # Many times quicker than NumPy, which moves one sample at a time.
        pixels = cv2.transpose(pixels)
    return cv2.flip(pixels, _FLIP_CODES[orientation]) if orientation in _FLIP_CODES else pixels


def _read_vp8_chunk_size(data: bytes) -> int:
    """The size in bytes of a WebP's lossy bitstream, or 0 if it is lossless."""
    offset = _RIFF_HEADER_BYTES
    while offset + 8 <= len(data):
        chunk_type, length = struct.unpack_from("<4sI", data, offset)
        if chunk_type == b"VP8 ":
            return int(length)
        offset += 8 + length + length % 2
    return 0


def _read_with_pillow(data: bytes, estimate: bool) -> DecodedImage:
    image, encoding = Image.open(io.BytesIO(data), formats=("WEBP", "BMP", "GIF")), None
    check_size(*image.size, "it")
    if getattr(image, "is_animated", False):
        raise InputError("it is animated")
    info, pixels = get_pillow_info(image), convert_to_array(image)
    if image.format == "WEBP":
        payload_bytes = _read_vp8_chunk_size(data)
        info["lossless_webp"] = not payload_bytes
        encoding = estimate_webp_encoding(pixels, payload_bytes) if payload_bytes and estimate else None
    return DecodedImage(pixels, image.size, parse_exif(info.get("exif", b"")), info, encoding=encoding)


def _validate_signature(signature: bytes, extension: str) -> None:
    """Reject a file from its leading bytes, before a large one of another kind is loaded."""
    if not signature:
        raise InputError("it is empty")
    if reason := formats.get_unsupported_format_reason(signature):
        raise InputError(reason)
    if signature.startswith((jpeg.SIGNATURE, png.SIGNATURE, b"RIFF", b"BM", b"GIF8")) or heif.is_heif(signature):
        return
    # Most raw formats are TIFFs whose first page is a preview.
    if extension in formats.RAW_EXTENSIONS:
        raise InputError(formats.RAW_FILE_REASON)
    if not signature.startswith(tiff.SIGNATURES):
        raise UnidentifiedImageError


def _decode(data: bytes, site: Site | None, estimate: bool) -> DecodedImage:
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.read_jpeg(data, site)
    if data.startswith(png.SIGNATURE):
        return png.read_png(data)
    return heif.read_heif(data) if heif.is_heif(data) else _read_with_pillow(data, estimate)


def _convert_to_picture(decoded: DecodedImage, orientation: int) -> tuple[Picture, list[str]]:
    """The upright grey or RGB image with its ICC profile, and notes on any colour conversion."""
    pixels, info, notes = decoded.pixels, decoded.info, []
    profile = info.get("icc_profile")
    if not (profile or info.get("cicp") or info.get("png_colour")):
        profile = derive_exif_profile(decoded.exif)
    if decoded.is_cmyk:
        cmyk_profile = profile if profile and get_profile_colour_space(profile) == "cmyk" else None
        pixels, profile = np.dstack([convert_cmyk_to_srgb(pixels[..., :4], cmyk_profile), pixels[..., 4:]]), None
        method = "by its profile" if cmyk_profile else "by a plain formula, as it has no profile; check its colours"
        notes.append(f"The image was CMYK, and has been converted to sRGB {method}.")
    if info.get("cicp") and info["cicp"].is_hdr:
        notes.append("The image is HDR. Only a PNG saved as PNG stays HDR; other outputs are tone-mapped to SDR.")
    picture = as_picture(_apply_orientation(as_picture(pixels).pixels, orientation))
    # Viewers ignore a profile that is for other channels than the file has.
    if profile and get_profile_colour_space(profile) == ("gray" if picture.colours == 1 else "rgb"):
        picture = replace(picture, profile=profile)
    return picture, notes


def _describe_error(error: Exception) -> str:
    """Each decoder raises its own exception types for a damaged file, with messages that users cannot act on."""
    if isinstance(error, InputError):
        return str(error).rstrip(".")
    if isinstance(error, UnidentifiedImageError):
        return "it is not a JPEG, PNG, TIFF, WebP, HEIC or AVIF image"
    return getattr(error, "strerror", None) or "it is truncated or damaged"


def read_image(
    path: Path, *, keep_gps: bool = False, keep_personal: bool = False, site: Site | None = None, estimate: bool = False
) -> ImageFile:
    """With `site`, a JPEG is decoded at a reduced scale. `estimate` finds a lossy WebP's quality, which is slow."""
    try:
        with path.open("rb") as stream:
            signature = stream.peek(_SIGNATURE_BYTES)
            _validate_signature(signature, path.suffix.lower())
            # A TIFF can be gigabytes, so it is not loaded before its size has been checked.
            data = b"" if signature.startswith(tiff.SIGNATURES) else stream.read()
            decoded = _decode(data, site, estimate) if data else tiff.read_tiff(stream)
            orientation = get_orientation(decoded.exif, decoded.info)
            picture, notes = _convert_to_picture(decoded, orientation)
            info = {**decoded.info, "sidecar_xmp": read_sidecar(path)}
            metadata = clean_metadata(decoded.exif, info, keep_gps, keep_personal=keep_personal)
    except ImportError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise MemoryError from error
        raise InputError(f"Cannot read {path}: {_describe_error(error)}.") from error
    width, height = decoded.size
    size = (height, width) if orientation in TRANSPOSED_ORIENTATIONS else (width, height)
    metadata = replace(metadata, panorama_size=size) if is_panorama(metadata.xmp) else metadata
    notes += formats.describe_dropped_content(data)
    file = ImageFile(picture, metadata, size, decoded.encoding, info.get("lossless_webp", False), tuple(notes))
    return file.add_site_notes(site)


def is_out_of_memory(error: BaseException) -> bool:
    """OpenCV reports a failed allocation as its own exception type."""
    return isinstance(error, MemoryError) or (isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem)


def read_mask(path: Path) -> Pixels:
    return as_mask(read_image(path).picture)
