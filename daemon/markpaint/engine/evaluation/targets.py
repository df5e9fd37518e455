"""What the remover should draw, in the image's stored colour space."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from markpaint.engine.ops.tensors import crop_tensor, to_tensor
from markpaint.engine.threat.roi import Roi
from markpaint.imaging.colour import from_srgb, to_srgb
from markpaint_client.pictures import Pixels
from markpaint_client.request import Target, parse_colour


@dataclass(frozen=True, eq=False)
class TargetImage:
    colour: Tensor
    """The ROI as it should be after the removal, in the shape of `Roi.colour`."""
    is_flat: bool = False
    """Whether the target is one colour, with no detail to recognise."""


def render_target(roi: Roi, target: Target, anywhere: bool = False) -> TargetImage:
    """A target image is stretched over each watermark's box or, for `anywhere`, over the whole image.

    The protected image shows through its transparent pixels.
    """
    weights = torch.ones_like(roi.watermark_weights) if anywhere else roi.watermark_weights

    def to_stored(srgb: Pixels) -> Tensor:
        return to_tensor(from_srgb(srgb.astype(np.float32) / 255, roi.image), roi.device)

    if target == "original":
        return TargetImage(roi.colour)
    if isinstance(target, str):
        return TargetImage(roi.colour.lerp(to_stored(np.array([[parse_colour(target)]])), weights), is_flat=True)
    image, colour = to_srgb(target).to_image().convert("RGBA"), roi.colour.clone()
    for box in [roi.image_bounds] if anywhere else roi.watermark_boxes:
        visible = box & roi.bounds
        left, top, right, bottom = visible.relative_to(box)
        scale_x, scale_y = image.width / box.width, image.height / box.height
        source = left * scale_x, top * scale_y, min(right * scale_x, image.width), min(bottom * scale_y, image.height)
        rgba = np.asarray(image.resize((visible.width, visible.height), Image.Resampling.LANCZOS, source))
        opacity = to_tensor(rgba[..., 3], roi.device) * crop_tensor(weights, visible)
        crop_tensor(colour, visible).lerp_(to_stored(rgba[..., :3]), opacity)
    return TargetImage(colour)
