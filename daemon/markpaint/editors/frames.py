"""Conversions between an editor's raw frames and arrays. Colour spaces are not converted here."""

import numpy as np
from numpy.typing import DTypeLike

import editor_link
from editor_link import Frame
from markpaint_client.pictures import Picture, Pixels, as_mask, get_full_scale
lazy from markpaint.imaging.geometry import Box

_DTYPES = {"u8": "u1", "u16": "<u2", "u32": "<u4", "half": "<f2", "float": "<f4"}


def get_box(frame: Frame) -> Box:
    return Box(*frame.box)


def split_alpha(frame: Frame) -> tuple[Pixels, Pixels | None]:
    """Views of the grey or RGB channels and of the alpha channel, each (height, width, channels)."""
    samples = np.frombuffer(frame.data, _DTYPES[frame.depth]).reshape(*frame.box.size[::-1], len(frame.channels))
    colour, alpha = (samples[..., :-1], samples[..., -1:]) if frame.channels.endswith("A") else (samples, None)
    return colour[..., ::-1] if frame.channels.startswith("B") else colour, alpha


def convert_depth(samples: Pixels, dtype: DTypeLike) -> Pixels:
    """Rescale `samples` to the full scale of `dtype`. Only integer results are clipped."""
    if samples.dtype == dtype:
        return samples
    scale = get_full_scale(np.empty(0, dtype))
    # float32 has 24 bits of mantissa, too few for uint32.
    working_dtype = np.float64 if np.uint32 in (samples.dtype, dtype) else np.float32
    values: Pixels = np.divide(samples, get_full_scale(samples), dtype=working_dtype)
    if np.dtype(dtype).kind != "f":
        values = np.rint(np.nan_to_num(values).clip(0, 1) * scale)
    return values.astype(dtype, copy=False)


def pack_channels(colour: Pixels, alpha: Pixels | None) -> Pixels:
    """A new (height, width, channels) array of uint8, uint16 or float32 on [0, 1]. Opaque alpha is dropped."""
    planes = [colour[..., channel] for channel in range(colour.shape[2])]
    if alpha is not None and not alpha.min() >= get_full_scale(alpha):
        planes.append(alpha[..., 0])
    if colour.dtype in (np.uint8, np.uint16):
        # Stacking planes is several times faster than copying a view with a negative channel stride.
        return np.stack(planes, -1)
    floats = convert_depth(np.stack(planes, -1), np.float32)
    # Unlike clip, fmax and fmin also replace NaN.
    np.fmin(np.fmax(floats, 0, out=floats), 1, out=floats)
    return floats


def to_picture(frame: Frame) -> Picture:
    """In the frame's own profile."""
    return Picture(pack_channels(*split_alpha(frame)), frame.profile)


def has_transparent_area(layer: Frame, canvas: Box) -> bool:
    """Whether the layer's alpha is under one half anywhere on `canvas`."""
    alpha, box = split_alpha(layer)[1], get_box(layer)
    if alpha is None:
        return False
    return box & canvas != canvas or alpha[canvas.relative_to(box).slices].min() < get_full_scale(alpha) / 2


def rasterise_mask(frame: Frame, canvas: Box) -> Pixels:
    """A (height, width) uint8 mask of `canvas`: the frame's alpha if it has transparency, or else its brightness."""
    mask = np.zeros((canvas.height, canvas.width), np.uint8)
    box = get_box(frame) & canvas
    if box.area:
        colour, alpha = split_alpha(frame)
        values = alpha if alpha is not None and has_transparent_area(frame, canvas) else colour
        mask[box.slices] = as_mask(pack_channels(values[box.relative_to(get_box(frame)).slices], None))
    return mask


def create_result_layer(template: Frame, box: Box, colour: Pixels, changed_mask: Pixels) -> Frame:
    """A layer in `template`'s format, with alpha: `colour` under `changed_mask`, and transparent elsewhere.

    Composited so that it keeps its backdrop's alpha, it replaces the changed pixels and no others.
    """
    channels = template.channels.removesuffix("A") + "A"
    byte_count = box.area * len(channels) * editor_link.SAMPLE_BYTES[template.depth]
    layer = Frame(bytearray(byte_count), editor_link.Box(*box), channels, template.depth, template.profile)
    layer_colour, alpha = split_alpha(layer)
    assert alpha is not None
    layer_colour[changed_mask], alpha[changed_mask] = colour[changed_mask], get_full_scale(alpha)
    return layer


def create_rgb_frame(pixels: Pixels) -> Frame:
    """`pixels` is (height, width, 3) uint8."""
    return Frame(pixels.tobytes(), editor_link.Box(0, 0, pixels.shape[1], pixels.shape[0]), "RGB")
