"""HEIC and AVIF. libheif parses the container of both and decodes HEVC; libavif decodes AV1."""

import io

import imagecodecs
import numpy as np
from PIL import Image
lazy from pi_heif.heif import open_heif

from markpaint.imaging.cicp import Cicp, build_cicp_profile
from markpaint.imaging.decoded import DecodedImage, expand_to_full_scale, unpremultiply_alpha
from markpaint.imaging.exif import parse_exif, read_exif_orientation
from markpaint_client.errors import InputError
from markpaint_client.pictures import check_size

_AVIF_BRANDS = {b"avif", b"avis"}
_BRANDS = _AVIF_BRANDS | {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}
_MAX_FTYP_BYTES = 256


def _read_brands(data: bytes) -> set[bytes]:
    """The major and compatible brands in the leading `ftyp` box."""
    box_size = min(int.from_bytes(data[:4]), _MAX_FTYP_BYTES) if data[4:8] == b"ftyp" else 0
    return {data[offset : offset + 4] for offset in range(8, box_size, 4)}


def is_heif(data: bytes) -> bool:
    return bool(_read_brands(data) & _BRANDS)


def _read_avif_orientation(data: bytes) -> int:
    """libavif leaves the container's rotation and mirroring to its caller, and Pillow converts them to EXIF's code."""
    with Image.open(io.BytesIO(data), formats=["AVIF"]) as image:
        if getattr(image, "is_animated", False):
            raise InputError("it is animated")
        return read_exif_orientation(parse_exif(image.info.get("exif", b""))) or 1


def read_heif(data: bytes) -> DecodedImage:
    """The primary image: uint8, or uint16 at full scale if it has more than 8 bits."""
    file = open_heif(data, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    check_size(file.size[0], file.size[1], "it")
    info = {key: file.info.get(key) for key in ("icc_profile", "xmp")}
    is_avif = bool(_read_brands(data) & _AVIF_BRANDS)
    # The container's transforms take precedence over EXIF's orientation, and libheif applies them itself.
    info["orientation"] = _read_avif_orientation(data) if is_avif else 1
    pixels = np.atleast_3d(imagecodecs.avif_decode(data) if is_avif else np.asarray(file))
    pixels = expand_to_full_scale(pixels, file.info["bit_depth"])
    if file.premultiplied_alpha and not is_avif:
        pixels = unpremultiply_alpha(pixels)
    if nclx := file.info.get("nclx_profile"):
        # The range flag describes YCbCr; both decoders return full-range RGB.
        info["cicp"] = Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
        info["icc_profile"] = build_cicp_profile(info["cicp"], grey=pixels.shape[2] < 3)
    return DecodedImage(pixels, (pixels.shape[1], pixels.shape[0]), parse_exif(file.info.get("exif") or b""), info)
