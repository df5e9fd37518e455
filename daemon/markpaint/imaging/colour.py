"""ICC profiles, and conversion between an image's colour space and sRGB."""

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import imagecodecs
import numpy as np
lazy from scipy import ndimage

from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels, get_full_scale

TABLE_NODES = 33
SRGB_CHROMATICITIES = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
"""CIE x and y of white, red, green and blue."""
_CHROMATICITY_TOLERANCE = 0.01
_INVERSION_ITERATIONS = 30
_INVERSION_DIFFERENCE_STEP = 0.004
_INVERSION_DAMPING = 0.01
_INVERSION_MAX_STEP = 0.1
_COLOUR_SPACES = {b"GRAY": "gray", b"RGB ": "rgb", b"CMYK": "cmyk"}
_SRGB_PROFILE = imagecodecs.cms_profile("srgb")


def get_profile_colour_space(profile: bytes) -> str | None:
    """The colour space in the profile's header: gray, rgb or cmyk, and None for any other."""
    return _COLOUR_SPACES.get(profile[16:20])


def _clear_creation_date(profile: bytes) -> bytes:
    """Set a fixed date in the header, so that equal colour spaces give equal bytes."""
    return profile[:24] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[36:]


def build_adobe_rgb_profile() -> bytes:
    return _clear_creation_date(imagecodecs.cms_profile("adobergb"))


def are_chromaticities_close(first: Sequence[float], second: Sequence[float]) -> bool:
    return all(abs(a - b) < _CHROMATICITY_TOLERANCE for a, b in zip(first, second, strict=True))


def _build_profile(chromaticities: Sequence[float] | None, **curve_options: Any) -> bytes:
    if chromaticities is None:
        return _clear_creation_date(imagecodecs.cms_profile("gray", **curve_options))
    white, *primaries = ([x, y, 1.0] for x, y in zip(chromaticities[::2], chromaticities[1::2], strict=True))
    flat_primaries = [value for primary in primaries for value in primary]
    profile = imagecodecs.cms_profile("rgb", whitepoint=white, primaries=flat_primaries, **curve_options)
    return _clear_creation_date(profile)


def build_gamma_profile(gamma: float, chromaticities: Sequence[float] | None) -> bytes:
    """`chromaticities` are the CIE x and y of white, red, green and blue. None gives a grey profile."""
    return _build_profile(chromaticities, gamma=gamma)


def build_curve_profile(curve: Pixels, chromaticities: Sequence[float] | None) -> bytes:
    """Like `profile_from`, with linear light on [0, 1] at evenly spaced signal values in place of a gamma."""
    return _build_profile(chromaticities, transferfunction=(curve * 65535).round().astype(np.uint16))


def convert_profile(pixels: Pixels, source: bytes = _SRGB_PROFILE, result: bytes = _SRGB_PROFILE) -> Pixels:
    """Convert (height, width, channels) pixels from the ICC profile `source` to `result`."""
    try:
        converted: Pixels = imagecodecs.cms_transform(
            np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels),
            source,
            result,
            colorspace=get_profile_colour_space(source),
            outcolorspace=get_profile_colour_space(result),
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
            flags=imagecodecs.CMS.FLAGS.BLACKPOINTCOMPENSATION,
        )
    except (imagecodecs.CmsError, ValueError) as error:
        raise InputError(
            "The image's ICC profile is damaged or does not match its channels; assign it a new one."
        ) from error
    return converted.reshape(*pixels.shape[:2], -1)


def _rgb_to_srgb(rgb: Pixels, profile: bytes) -> Pixels:
    if get_profile_colour_space(profile) == "gray":
        return convert_profile(rgb.reshape(len(rgb), -1, 1), profile)[..., 1].reshape(rgb.shape)
    return convert_profile(rgb, profile)


@lru_cache(maxsize=4)
def compute_srgb_table(profile: bytes | None) -> Pixels | None:
    """A float32 (N, N, N, 3) lookup table of sRGB on [0, 1], or None if `profile` is equivalent to sRGB.

    It is indexed [red, green, blue] with N = TABLE_NODES. Node i is the value (i / (N - 1)) ** 2, which keeps the
    shadows of a linear profile accurate.
    """
    if profile is None:
        return None
    axis = np.linspace(0, 1, TABLE_NODES, dtype=np.float32) ** 2
    nodes = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1)
    table = _rgb_to_srgb(nodes.reshape(TABLE_NODES, -1, 3), profile).reshape(nodes.shape).clip(0, 1)
    return None if np.percentile(np.abs(table - nodes), 99) < 1 / 255 else table


def is_srgb(profile: bytes | None) -> bool:
    return compute_srgb_table(profile) is None


def convert_cmyk_to_srgb(cmyk: Pixels, profile: bytes | None) -> Pixels:
    """(H, W, 4) to (H, W, 3), at the same depth. Without a profile, the naive formula (1 - CMY) * (1 - K)."""
    if profile:
        return convert_profile(cmyk, profile)
    scale = get_full_scale(cmyk)
    unrounded = (scale - cmyk[..., :3]) * ((scale - cmyk[..., 3:]) / np.float32(scale))
    rgb: Pixels = (unrounded if scale == 1 else unrounded.round()).astype(cmyk.dtype)
    return rgb


@lru_cache(maxsize=4)
def _compute_inverse_table(profile: bytes) -> Pixels:
    """The (N, N, N, 3) device values at evenly spaced sRGB nodes, by damped Gauss-Newton on the forward transform."""
    axis = np.linspace(0, 1, TABLE_NODES, dtype=np.float32)
    target = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1).reshape(-1, 1, 3)
    device_values, identity = np.full_like(target, 0.5), np.eye(3, dtype=np.float32)
    for _ in range(_INVERSION_ITERATIONS):
        current = _rgb_to_srgb(device_values, profile)
        # Differences point inward, as a lookup table clips its input to [0, 1].
        steps = np.where(device_values < 0.5, 1, -1).astype(np.float32) * np.float32(_INVERSION_DIFFERENCE_STEP)
        jacobian_t = (_rgb_to_srgb(device_values + steps * identity, profile) - current) / steps.mT
        normal_matrix = jacobian_t @ jacobian_t.mT + _INVERSION_DAMPING * identity
        update = np.linalg.solve(normal_matrix, jacobian_t @ (target - current).mT).mT
        update *= _INVERSION_MAX_STEP / np.maximum(np.abs(update).max(2, keepdims=True), _INVERSION_MAX_STEP)
        device_values = (device_values + update).clip(0, 1)
    return device_values.reshape(TABLE_NODES, TABLE_NODES, TABLE_NODES, 3)


def _srgb_to_profile(rgb: Pixels, profile: bytes) -> Pixels:
    try:
        return convert_profile(rgb, result=profile).clip(0, 1)
    except InputError:
        # A scanner's or camera's profile may define only the direction from device values.
        table, coordinates = _compute_inverse_table(profile), np.moveaxis(rgb, 2, 0) * (TABLE_NODES - 1)
        channels = np.moveaxis(table, 3, 0)
        return np.dstack(
            [ndimage.map_coordinates(channel, coordinates, order=1, mode="nearest") for channel in channels]
        )


def from_srgb(rgb: Pixels, like: Picture) -> Pixels:
    """Convert float (H, W, 3) sRGB on [0, 1] to the profile and colour channel count of `like`."""
    if like.profile and not is_srgb(like.profile):
        rgb = _srgb_to_profile(rgb, like.profile)
    if rgb.shape[2] == like.colours:
        return rgb
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)[..., None] if like.colours == 1 else rgb.repeat(3, 2)


def to_srgb(picture: Picture) -> Picture:
    """8-bit sRGB with three colour channels; alpha is kept."""
    colour = picture.pixels[..., : picture.colours]
    colour = colour.repeat(3, 2) if picture.colours == 1 else colour
    if picture.profile and not is_srgb(picture.profile):
        colour = _rgb_to_srgb(colour, picture.profile)
    return Picture(np.dstack([colour, picture.pixels[..., -1]]) if picture.has_alpha else colour).to_8_bits()


def flatten_to_srgb(picture: Picture) -> Picture:
    """8-bit (H, W, 3) sRGB, composited over white as a site displays it."""
    pixels = to_srgb(picture).pixels
    if not picture.has_alpha:
        return Picture(pixels)
    inverted = cv2.multiply(255 - pixels[..., :3], pixels[..., 3:].repeat(3, 2), scale=1 / 255)
    return Picture(255 - inverted)
