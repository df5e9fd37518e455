"""EXIF: keep credits and camera settings; drop thumbnails, the orientation and, by default, GPS and personal data."""

import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import imagecodecs
from PIL import ExifTags, Image

from markpaint.imaging.colour import (
    SRGB_CHROMATICITIES,
    are_chromaticities_close,
    build_adobe_rgb_profile,
    build_gamma_profile,
)

Tag = ExifTags.Base
COLOUR_SPACE_SRGB, COLOUR_SPACE_UNCALIBRATED = 1, 0xFFFF
UNITS_PER_INCH = {2: 1, 3: 2.54}
"""By the value of ResolutionUnit."""
_PARSE_ERRORS = (struct.error, SyntaxError, TypeError, ValueError, LookupError, ArithmeticError, OSError)
"""What Pillow raises for a malformed field."""
_PUBLIC_IFD0_TAGS = {
    *(Tag.Copyright, Tag.Artist, Tag.ImageDescription, Tag.Make, Tag.Model, Tag.DateTime),
    *(Tag.XPAuthor, Tag.XPTitle, Tag.XPKeywords, Tag.XPSubject),
}
_IMAGE_TITLE, _PHOTOGRAPHER, _IMAGE_EDITOR = 0xA436, 0xA437, 0xA438
# An allowlist, as vendors and programs store identifiers under tags of their own.
_PUBLIC_EXIF_TAGS = {
    *(Tag.ExifVersion, Tag.FlashPixVersion, Tag.ExposureTime, Tag.FNumber, Tag.ExposureProgram, Tag.ISOSpeedRatings),
    *range(Tag.SensitivityType, Tag.ISOSpeedLatitudezzz + 1),
    *(Tag.DateTimeOriginal, Tag.DateTimeDigitized, Tag.OffsetTime, Tag.OffsetTimeOriginal, Tag.OffsetTimeDigitized),
    *(Tag.SubsecTime, Tag.SubsecTimeOriginal, Tag.SubsecTimeDigitized),
    *range(Tag.ShutterSpeedValue, Tag.FocalLength + 1),
    *(Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution, Tag.FocalPlaneResolutionUnit),
    *(Tag.ExposureIndex, Tag.SensingMethod, Tag.FileSource, Tag.SceneType, Tag.SubjectDistanceRange),
    *range(Tag.CustomRendered, Tag.Sharpness + 1),
    *(Tag.LensSpecification, Tag.LensMake, Tag.LensModel, Tag.CompositeImage),
    *(_IMAGE_TITLE, _PHOTOGRAPHER, _IMAGE_EDITOR),
}
_PERSONAL_TAGS = {
    *(Tag.XPComment, Tag.UserComment, Tag.ImageUniqueID),
    *(Tag.CameraOwnerName, Tag.BodySerialNumber, Tag.LensSerialNumber),
}
_COLOUR_SPACE_ADOBE_RGB = 2
"""Not in the standard, but written by some cameras."""
_ADOBE_RGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_DEFAULT_GAMMA, _GAMMA_TOLERANCE = 2.2, 0.05
_INTEROP_INDEX = 1
_MAX_BYTES = 60_000
"""A JPEG segment holds at most 65,533 bytes."""


def parse_exif(data: bytes) -> Image.Exif:
    """Returns an empty Exif if `data` is malformed: the pixels are still usable."""
    exif = Image.Exif()
    try:
        exif.load(data)
    except _PARSE_ERRORS:
        return Image.Exif()
    return exif


def _read_field(source: Image.Exif, tag: int, ifd: int | None = None) -> Any:
    """None if the field is absent or malformed."""
    with suppress(*_PARSE_ERRORS):
        return (source.get_ifd(ifd) if ifd else source).get(tag)
    return None


def read_exif_orientation(source: Image.Exif) -> int | None:
    orientation = _read_field(source, Tag.Orientation)
    return int(orientation) if orientation in range(1, 9) else None


def read_exif_dpi(source: Image.Exif) -> tuple[float, float] | None:
    with suppress(*_PARSE_ERRORS):
        units_per_inch = UNITS_PER_INCH[source.get(Tag.ResolutionUnit, 2)]
        return float(source[Tag.XResolution]) * units_per_inch, float(source[Tag.YResolution]) * units_per_inch
    return None


def derive_exif_profile(source: Image.Exif) -> bytes | None:
    """The ICC profile that EXIF declares, or None for sRGB. A camera that is set to Adobe RGB embeds no profile."""
    colour_space = _read_field(source, Tag.ColorSpace, ExifTags.IFD.Exif)
    if colour_space == _COLOUR_SPACE_ADOBE_RGB or _read_field(source, _INTEROP_INDEX, ExifTags.IFD.Interop) == "R03":
        return build_adobe_rgb_profile()
    if colour_space == COLOUR_SPACE_SRGB:
        return None
    with suppress(*_PARSE_ERRORS, imagecodecs.CmsError):
        white_point = source.get(Tag.WhitePoint, SRGB_CHROMATICITIES[:2])
        chromaticities = [float(value) for value in (*white_point, *source[Tag.PrimaryChromaticities])]
        gamma = float(_read_field(source, Tag.Gamma, ExifTags.IFD.Exif) or _DEFAULT_GAMMA)
        if abs(gamma - _DEFAULT_GAMMA) < _GAMMA_TOLERANCE:
            if are_chromaticities_close(chromaticities, SRGB_CHROMATICITIES):
                return None
            if are_chromaticities_close(chromaticities, _ADOBE_RGB_CHROMATICITIES):
                return build_adobe_rgb_profile()
        if all(0 < value < 1 for value in chromaticities) and gamma > 0:
            return build_gamma_profile(gamma, chromaticities)
    return None


def _get_encoded_size(ifd: int | None, tag: int, value: object) -> int | None:
    """The field's size in bytes, or None if Pillow cannot encode it."""
    probe = Image.Exif()
    probe.update({ifd: {tag: value}} if ifd else {tag: value})
    try:
        return len(probe.tobytes())
    except _PARSE_ERRORS:
        return None


def _read_ifd0(source: Image.Exif, tags: Collection[int], excluded_keywords: Collection[str]) -> dict[int, Any]:
    fields = {tag: value for tag in sorted(tags) if (value := _read_field(source, tag))}
    if excluded_keywords and isinstance(keywords := fields.pop(Tag.XPKeywords, None), bytes):
        all_keywords = keywords.decode("utf-16-le", "replace").rstrip("\0").split(";")
        kept_keywords = (keyword for keyword in all_keywords if keyword.strip().casefold() not in excluded_keywords)
        fields[Tag.XPKeywords] = (";".join(kept_keywords) + "\0").encode("utf-16-le")
    # Pillow reads strings as Latin-1 but writes them as ASCII; bytes keep a "©" as it was.
    return {tag: value.encode("latin-1") if isinstance(value, str) else value for tag, value in fields.items()}


def _read_sub_ifd(source: Image.Exif, ifd: int, tags: Collection[int] | None = None) -> dict[int, Any]:
    with suppress(*_PARSE_ERRORS):
        return {tag: value for tag, value in source.get_ifd(ifd).items() if tags is None or tag in tags}
    return {}


def clean_exif(
    source: Image.Exif,
    credits: Mapping[int, bytes],
    excluded_keywords: Collection[str],
    *,
    keep_gps: bool,
    keep_personal: bool,
) -> Image.Exif:
    """`credits` fill in the fields that `source` lacks. `excluded_keywords` are case-folded.

    A field that cannot be encoded is dropped now, so that it cannot fail a finished job.
    """
    personal_tags = _PERSONAL_TAGS if keep_personal else set()
    fields_by_ifd = {
        None: {**credits, **_read_ifd0(source, _PUBLIC_IFD0_TAGS | personal_tags, excluded_keywords)},
        ExifTags.IFD.Exif: _read_sub_ifd(source, ExifTags.IFD.Exif, _PUBLIC_EXIF_TAGS | personal_tags),
        ExifTags.IFD.GPSInfo: _read_sub_ifd(source, ExifTags.IFD.GPSInfo) if keep_gps else {},
    }
    exif, remaining_bytes = Image.Exif(), _MAX_BYTES
    for ifd, fields in fields_by_ifd.items():
        kept_fields = {}
        # Credits first, so that a long description cannot use up their space.
        for tag in sorted(fields, key=lambda tag: tag not in (Tag.Copyright, Tag.Artist)):
            size = _get_encoded_size(ifd, tag, fields[tag])
            if size and size <= remaining_bytes:
                kept_fields[tag] = fields[tag]
                remaining_bytes -= size
        exif.update({ifd: kept_fields} if ifd and kept_fields else kept_fields)
    return exif
