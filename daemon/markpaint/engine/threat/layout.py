"""Group a mask into watermarks, and give those the regions of interest (ROIs) that removers crop around them."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from markpaint.engine.ops.jpeg import MCU_SIZE
from markpaint.engine.threat.pipelines import CROP_TRIGGER_SIZE, MAX_CROP_MARGIN, crop_around
from markpaint.imaging.geometry import Box, Mask, find_components
from markpaint_client.errors import InputError

MAX_MASK_DILATION = 16
MAX_COMPONENT_COUNT = 5000
MAX_MASK_OVERSHOOT = 3 * MAX_MASK_DILATION
"""A brush overshoots the watermark by more than a dilated mask does."""
_ROI_MARGIN = MAX_CROP_MARGIN + MAX_MASK_OVERSHOOT
_MAX_MERGED_ROI_AREA = 1_500_000


@dataclass(frozen=True)
class RoiSpec:
    """Watermarks that are attacked together, and the box that holds every crop around them, in image coordinates."""

    box: Box
    watermark_boxes: tuple[Box, ...]


def is_small_image(image_bounds: Box) -> bool:
    """Whether every tool passes the whole image to its network."""
    return max(image_bounds.width, image_bounds.height) <= CROP_TRIGGER_SIZE


def find_watermark_boxes(watermark_mask: Mask) -> list[Box]:
    """Components that a dilated mask would connect, such as the letters of a name, are one watermark."""
    extent = Box.from_mask(watermark_mask)
    component_boxes = find_components(watermark_mask[extent.slices])
    if len(component_boxes) > MAX_COMPONENT_COUNT:
        raise InputError(
            f"The selection has {len(component_boxes):,} separate parts, past the limit of {MAX_COMPONENT_COUNT:,}."
        )
    merged_boxes: list[Box] = []
    for box in sorted(component_boxes):
        while neighbours := [other for other in merged_boxes if (other.expand(2 * MAX_MASK_DILATION) & box).area]:
            merged_boxes = [other for other in merged_boxes if other not in neighbours]
            box = reduce(or_, neighbours, box)
        merged_boxes.append(box)
    return [box.translate(extent.left, extent.top) for box in merged_boxes]


def find_rois(watermark_mask: Mask) -> list[RoiSpec]:
    image_bounds, watermark_boxes = Box.from_shape(watermark_mask.shape), find_watermark_boxes(watermark_mask)
    if is_small_image(image_bounds):
        return [RoiSpec(image_bounds, tuple(watermark_boxes))]
    specs: list[RoiSpec] = []
    for watermark_box in watermark_boxes:
        # On JPEG's grid, an ROI encodes as it does inside the whole image.
        box = crop_around(watermark_box, _ROI_MARGIN, image_bounds).align(MCU_SIZE) & image_bounds
        for index, other in enumerate(specs):
            if (other.box & box).area and (other.box | box).area <= _MAX_MERGED_ROI_AREA:
                specs[index] = RoiSpec(other.box | box, (*other.watermark_boxes, watermark_box))
                break
        else:
            specs.append(RoiSpec(box, (watermark_box,)))
    return specs


def compute_crop_loss(watermark_boxes: list[Box], image_bounds: Box) -> float:
    """The fraction of the image that is lost when each watermark is cropped off at its nearest edge."""
    remaining = image_bounds
    for box in watermark_boxes:
        candidates = (
            remaining._replace(left=box.right),
            remaining._replace(top=box.bottom),
            remaining._replace(right=box.left),
            remaining._replace(bottom=box.top),
        )
        remaining = max((candidate & remaining for candidate in candidates), key=lambda candidate: candidate.area)
    return 1 - remaining.area / image_bounds.area
