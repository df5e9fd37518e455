"""Where and how much each pixel may change."""

import math
from collections.abc import Callable
from functools import reduce
from operator import or_

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.ops.filters import gaussian_blur, masked_blur
from markpaint.engine.ops.tensors import to_device, to_tensor
from markpaint.engine.threat.layout import MAX_MASK_DILATION, is_small_image
from markpaint.engine.threat.pipelines import MAX_CROP_MARGIN, crop_around
from markpaint.engine.threat.roi import Roi
from markpaint.imaging.geometry import Box, Mask, boxes_to_mask, dilate_mask
from markpaint_client.pictures import Picture, Pixels, binarize_mask, get_full_scale
from markpaint_client.request import Request

_FADE_WIDTH = 32
"""Pixels over which the budget falls to zero at the context's edge, so that there is no seam."""
_SOFT_EDGE_WIDTH = 8
_FULL_MASKING_CONTRAST = 6 / 255
"""Texture with this mean absolute deviation masks all of epsilon."""
_LUMA_WEIGHTS = torch.tensor([0.299, 0.587, 0.114]).view(3, 1, 1)


def _compute_luma(roi: Roi) -> Tensor:
    """The (1, 1, H, W) luma as displayed."""
    return (roi.to_rgb(roi.colour, to_srgb=True) * to_device(_LUMA_WEIGHTS, roi.device)).sum(1, keepdim=True)


def compute_context_box(roi: Roi) -> Box:
    """The pixels that IOPaint's network can see."""
    if is_small_image(roi.image_bounds):
        return roi.bounds
    margin = MAX_CROP_MARGIN + MAX_MASK_DILATION
    return reduce(or_, (crop_around(box, margin, roi.image_bounds) for box in roi.watermark_boxes)) & roi.bounds


def compute_exclusion_mask(roi: Roi, request: Request) -> Mask:
    """The pixels that must not change: the watermark with its soft edge, the keep-out mask, and transparent ones."""
    slices = roi.box_in_image.slices
    if request.options.anywhere:
        excluded = ~boxes_to_mask(roi.watermark_boxes, roi.bounds)
    else:
        mask = request.mask[slices]
        excluded = (mask > mask.min()) & dilate_mask(roi.watermark_mask, _SOFT_EDGE_WIDTH) | roi.watermark_mask
    if request.keep_out is not None:
        excluded |= binarize_mask(request.keep_out[slices])
    return excluded | (roi.image.pixels[slices][..., -1] <= 0) if roi.image.has_alpha else excluded


def compute_support_mask(roi: Roi, exclusion_mask: Mask) -> Pixels:
    """(H, W) weights on [0, 1]: 1 inside the context, fading at its edge, and 0 under `exclusion_mask`."""
    weights = boxes_to_mask([compute_context_box(roi)], roi.bounds).view(np.uint8)
    if not weights.all():
        # Distances run to the nearest zero, so the image's own border causes no fade.
        weights = (cv2.distanceTransform(weights, cv2.DIST_L1, 3) / _FADE_WIDTH).clip(max=1)
    return np.asarray(weights * ~exclusion_mask, np.float32)


def compute_jnd_map(roi: Roi, flat_region_scale: float) -> Tensor:
    """A just-noticeable-difference map, (1, 1, H, W): 1 in texture, and about `flat_region_scale` on sky or skin."""
    luma, background = _compute_luma(roi), to_tensor(~dilate_mask(roi.watermark_mask, 2), roi.device)
    contrast = masked_blur((luma - masked_blur(luma, background, 2)).abs(), background, 2)
    # Erode: a single edge masks nothing in the flat areas beside it.
    contrast = -F.max_pool2d(F.max_pool2d(-contrast, (1, 9), 1, (0, 4)), (9, 1), 1, (4, 0))
    # Luminance adaptation: one level is least visible in deep shadow and near white.
    level = gaussian_blur(luma, 4)
    adaptation = 1 + (1 - level / 0.2).clamp(min=0) + 0.5 * ((level - 0.8) / 0.2).clamp(min=0)
    floor = (flat_region_scale * adaptation).clamp(max=1)
    jnd = floor + (1 - floor) * gaussian_blur((contrast / _FULL_MASKING_CONTRAST).clamp(max=1), 2)
    # One stored level can be many displayed ones, as in the shadows of a linear profile.
    step = 4 / 255
    displayed = roi.to_rgb(torch.cat([roi.colour, roi.colour + step]), to_srgb=True)
    return jnd / (displayed.diff(dim=0).mean(1, keepdim=True) / step).clamp(min=1)


def create_linf_projection(
    roi: Roi, original: Picture, epsilon: float, budget_map: Tensor
) -> Callable[[Tensor], Tensor]:
    """Bound a delta to `epsilon` times `budget_map` around `original`, which an overlapping ROI may have left."""
    # In whole levels of the output's depth, rounding cannot carry a pixel past epsilon.
    level_count = get_full_scale(original.pixels)
    bound = epsilon * (1 - 1e-5) if level_count == 1 else math.floor(epsilon * level_count + 1e-3) / level_count
    offset = roi.colour - to_tensor(original.pixels[roi.box_in_image.slices][..., : original.colours], roi.device)
    lower = torch.maximum(-bound * budget_map - offset, -roi.colour).clamp(max=0)
    upper = torch.minimum(bound * budget_map - offset, 1 - roi.colour).clamp(min=0)
    return lambda delta: delta.clamp(lower, upper)
