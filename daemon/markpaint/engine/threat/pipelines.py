"""How each removal tool presents an image to its network. The attack, the evaluator and `inpaint` share these."""

import math
from dataclasses import dataclass, replace

from markpaint.engine.ops.resample import Interpolation
from markpaint.imaging.geometry import Box

CROP_TRIGGER_SIZE = 800
"""IOPaint passes the whole image up to this long side, in pixels, and crops larger ones."""
MAX_CROP_MARGIN = 128
MAX_INPUT_AREA = 2_000_000
"""The most pixels in one network input, which bounds the memory of a pass."""
_MIGAN_SIZE = 512


@dataclass(frozen=True)
class Pipeline:
    name: str
    crop_margin: int | None = None
    """Pixels of context around each connected component of the mask. None passes the whole image."""
    crop_trigger_size: int = CROP_TRIGGER_SIZE
    """Images up to this long side are passed whole despite `crop_margin`."""
    input_size: int | None = None
    """The square that the input is resized to. None keeps the scale. A network's own fixed size overrides it."""
    interpolation: Interpolation = "antialiased"
    pads_to_square: bool = False
    """Keep the aspect ratio by mirror padding before resizing."""
    is_bgr: bool = False

    def resolve(self, image_bounds: Box, model_name: str) -> Pipeline:
        """The pipeline for this image and model, with a `crop_margin` only if it does crop."""
        size = image_bounds.width, image_bounds.height
        if model_name.partition(":")[0] == "migan":
            is_whole = size == (_MIGAN_SIZE, _MIGAN_SIZE)
        else:
            is_whole = max(size) <= self.crop_trigger_size
        return replace(self, crop_margin=None) if is_whole else self

    def __str__(self) -> str:
        if self.crop_margin is not None:
            return f"crop {self.crop_margin} px"
        return "whole" + (f", resized to {self.input_size} px" if self.input_size else "")


IOPAINT = Pipeline("IOPaint", crop_margin=MAX_CROP_MARGIN)
WATERMARK_REMOVER_AI = Pipeline("WatermarkRemover-AI", crop_margin=64)
SIMPLE_LAMA = Pipeline("simple-lama-inpainting")
COMFYUI = Pipeline("ComfyUI", input_size=256, interpolation="nearest", pads_to_square=True)
OPENCV_ZOO = Pipeline("OpenCV Zoo", input_size=512, interpolation="linear", is_bgr=True)


def crop_around(box: Box, margin: int, image_bounds: Box) -> Box:
    """IOPaint's crop: `box` plus `margin`, one line short on an odd side, and shifted to stay inside the image."""
    left, top, right, bottom = box.expand(margin)
    crop = Box(left, top, right - box.width % 2, bottom - box.height % 2)
    dx = max(image_bounds.left - crop.left, 0) - max(crop.right - image_bounds.right, 0)
    dy = max(image_bounds.top - crop.top, 0) - max(crop.bottom - image_bounds.bottom, 0)
    return crop.translate(dx, dy) & image_bounds


def limit_context(box: Box, image_bounds: Box) -> Box:
    """All of the image, or else about `MAX_INPUT_AREA` pixels of it around `box`."""
    if image_bounds.area <= MAX_INPUT_AREA:
        return image_bounds
    # The positive root of (width + 2 margin) (height + 2 margin) = MAX_INPUT_AREA.
    margin = (math.sqrt((box.width - box.height) ** 2 + 4 * MAX_INPUT_AREA) - box.width - box.height) / 4
    return crop_around(box, max(int(margin), MAX_CROP_MARGIN), image_bounds)
