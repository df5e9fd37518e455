"""Parse and validate the parts of a plug-in's request."""

from pathlib import Path

import numpy as np

from editor_link import Frame, Message
from markpaint.editors.frames import has_transparent_area, pack_channels, rasterise_mask, split_alpha
from markpaint_client import InputError, Options, Picture
from markpaint_client.pictures import Pixels, check_size
from markpaint_client.request import Target
lazy from markpaint.imaging.geometry import Box
lazy from markpaint.imaging.reading import read_image

_MAX_SHAPE_FRACTION = 0.5
"""A layer that covers more of the canvas than this is artwork, not a signature."""


def get_picture_frame(message: Message) -> Frame:
    frame = message.frames.get("picture")
    if frame is None or frame.box[:2] != (0, 0) or not frame.data:
        raise InputError("The request has no picture frame with its origin at (0, 0).")
    check_size(*frame.box.size)
    return frame


def parse_options(message: Message) -> Options:
    values = message.body.get("options", {})
    if not isinstance(values, dict):
        raise InputError(f"The request's options must be an object, not {type(values).__name__}.")
    return Options.of(values)


def parse_mask(message: Message, canvas: Box) -> Pixels:
    """The (height, width) uint8 watermark mask: the selection, or else the active layer's shape."""
    frames = message.frames
    if parse_options(message).anywhere:
        return np.zeros((canvas.height, canvas.width), np.uint8)
    if "selection" in frames:
        mask = rasterise_mask(frames["selection"], canvas)
        if not mask.any():
            raise InputError("The selection is empty or lies outside the image; select the mark.")
        return mask
    if "shape" in frames and has_transparent_area(frames["shape"], canvas):
        mask = rasterise_mask(frames["shape"], canvas)
        if 0 < np.count_nonzero(mask) <= _MAX_SHAPE_FRACTION * mask.size:
            return mask
    raise InputError("Nothing is selected; select the mark, or make active a transparent layer that holds only it.")


def parse_keep_out(message: Message, canvas: Box) -> Pixels | None:
    return rasterise_mask(message.frames["keep_out"], canvas) if "keep_out" in message.frames else None


def parse_target(message: Message) -> Target:
    if frame := message.frames.get("target"):
        colour, alpha = split_alpha(frame)
        if not frame.data or (alpha is not None and not alpha.any()):
            raise InputError("The target layer is empty; paint on it, or choose another target.")
        if alpha is not None:
            # A logo on a canvas-sized layer is trimmed to its non-transparent bounds.
            window = Box.from_mask(alpha[..., 0] != 0).slices
            colour, alpha = colour[window], alpha[window]
        return Picture(pack_channels(colour, alpha), frame.profile)
    text = str(message.body.get("target", "original"))
    if not text.startswith("file:"):
        return text
    if text == "file:":
        raise InputError("No target image is chosen; choose a file, or another target.")
    return read_image(Path(text.removeprefix("file:"))).picture
