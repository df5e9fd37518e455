"""The inpaint masks that cover a watermark: its dilated strokes, a box, or brush strokes."""

import math
from random import Random

import cv2
import numpy as np

from markpaint.engine.threat.layout import MAX_MASK_DILATION
from markpaint.engine.threat.roi import Roi
from markpaint.imaging.geometry import Box, Mask, dilate_mask

TRAINING_DILATIONS = range(0, MAX_MASK_DILATION + 1, 2)
HELD_OUT_DILATIONS = range(3, MAX_MASK_DILATION, 2)
"""The attack dilates by even amounts and the evaluator by odd ones, so that they share no mask."""
TRAINING_BRUSH_WIDTHS = range(20, 81, 2)
_BRUSH_OVERLAP = 0.2
_BRUSH_JITTER = 0.1
"""Fractions of the brush's width."""
_BRUSH_SEGMENT_LENGTH = 80


def sample_stroke_mask(roi: Roi, dilation: int, random: Random) -> Mask:
    """The watermark's mask, dilated by a square or a disc."""
    mask = np.zeros_like(roi.watermark_mask)
    box = Box.from_mask(roi.watermark_mask).expand(dilation) & roi.bounds
    mask[box.slices] = dilate_mask(roi.watermark_mask[box.slices], dilation, square=random.random() < 0.5)
    return mask


def sample_box_mask(roi: Roi, dilations: range, random: Random) -> Mask:
    """Each watermark's box, with each side moved out by its own sample of `dilations`."""
    mask = roi.watermark_mask.copy()
    for left, top, right, bottom in roi.watermark_boxes:
        offsets = random.choices(dilations, k=4)
        box = Box(left - offsets[0], top - offsets[1], right + offsets[2], bottom + offsets[3])
        mask[(box & roi.bounds).slices] = True
    return mask


def sample_brush_mask(roi: Roi, width: int, random: Random) -> Mask:
    """Jittered horizontal strokes of `width` pixels, plus whatever part of the watermark they miss."""
    mask = sample_stroke_mask(roi, 2, random)
    for box in roi.watermark_boxes:
        stroke_count = math.ceil(box.height / ((1 - _BRUSH_OVERLAP) * width))
        inset = min(width / 4, box.width / 2)
        xs = np.linspace(box.left + inset, box.right - inset, 2 + box.width // _BRUSH_SEGMENT_LENGTH)
        for index in range(stroke_count):
            y = box.top + (index + 0.5) * box.height / stroke_count
            points = [(x, y + random.uniform(-_BRUSH_JITTER, _BRUSH_JITTER) * width) for x in xs]
            cv2.polylines(mask.view(np.uint8), [np.array(points, np.int32)], isClosed=False, color=1, thickness=width)
    return mask
