"""Convert a document to its sRGB export, which is what a remover gets, and convert a perturbation back.

The colour libraries load only for a document that has a profile, because the bridge starts for every request.
"""

import numpy as np

from editor_link import Frame
from markpaint.editors.frames import convert_depth, create_result_layer, get_box, pack_channels, split_alpha
from markpaint_client.pictures import Pixels
lazy from markpaint.imaging.colour import convert_profile, is_srgb
lazy from markpaint.imaging.geometry import Box

_GAMUT_TOLERANCE = 1 / 255
"""A channel within this distance of [0, 1] counts as inside sRGB."""


def get_non_srgb_profile(frame: Frame) -> bytes | None:
    """The frame's profile, or None if it is equivalent to sRGB."""
    if frame.profile is None:
        return None
    return None if is_srgb(frame.profile) else frame.profile


def _to_srgb(colour: Pixels, profile: bytes) -> Pixels:
    """Grey stays one channel. Floats are not clipped."""
    rgb = convert_profile(colour, profile)
    return rgb[..., 1:2] if colour.shape[2] == 1 else rgb


def _from_srgb(colour: Pixels, profile: bytes) -> Pixels:
    return convert_profile(colour.repeat(3 // colour.shape[2], 2), result=profile)


def _to_finite_floats(colour: Pixels) -> Pixels:
    return np.nan_to_num(convert_depth(colour, np.float32), posinf=0, neginf=0)


def convert_to_srgb(frame: Frame, precise_box: Box) -> Pixels:
    """(height, width, channels) sRGB pixels. `precise_box` is converted in floats, the rest in faster integers."""
    colour, alpha = split_alpha(frame)
    pixels, profile = pack_channels(colour, alpha), get_non_srgb_profile(frame)
    if profile is None:
        return pixels
    pixels = convert_depth(pixels, np.uint8 if pixels.dtype == np.uint8 else np.uint16)
    output_colour, window = pixels[..., : colour.shape[2]], precise_box.relative_to(get_box(frame)).slices
    output_colour[...] = _to_srgb(output_colour, profile)
    output_colour[window] = convert_depth(_to_srgb(_to_finite_floats(colour[window]), profile), pixels.dtype)
    return pixels


def build_perturbation_layer(frame: Frame, box: Box, original: Pixels, protected: Pixels) -> tuple[Frame, float]:
    """The layer that changes `frame`'s sRGB export from `original` to `protected`, and the fraction that is dropped.

    `box` holds every changed pixel. An out-of-gamut channel keeps its value, since moving it into sRGB would be a
    large change in the document's own space.
    """
    profile, stored = get_non_srgb_profile(frame), split_alpha(frame)[0][box.slices]
    original, protected = (pixels[box.slices][..., : stored.shape[2]] for pixels in (original, protected))
    stored_floats = _to_finite_floats(stored)
    srgb = stored_floats if profile is None else _to_srgb(stored_floats, profile)
    changed = original != protected
    applied = changed & (np.abs(srgb - 0.5) <= 0.5 + _GAMUT_TOLERANCE) & np.isfinite(stored).all(2, keepdims=True)
    if profile is None:
        colour = np.where(applied, convert_depth(protected, stored.dtype), stored)
    else:
        target = np.where(applied, convert_depth(protected, np.float32), srgb)
        # Applied as a delta, so that a profile whose round trip is inexact shifts no colour.
        colour = convert_depth(stored_floats + _from_srgb(target, profile) - _from_srgb(srgb, profile), stored.dtype)
    dropped_fraction = 1 - float(applied.sum() / max(1, changed.sum()))
    return create_result_layer(frame, box, colour, applied.any(2)), dropped_fraction
