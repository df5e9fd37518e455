"""A visible perturbation that reads as part of the watermark: a translucent backing plate with a soft edge.

A convolutional inpainter extrapolates the few pixels at the edge of its mask with a gain near 1, so a scar needs a
change of the same size wherever that edge may fall. Free pixels of that amplitude look like damage. The frame has
one opacity for each distance from the watermark, which looks designed and needs few steps.
"""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.attack.pgd import Perturbation
from markpaint.engine.attack.update_rules import create_momentum_rule
from markpaint.engine.ops.filters import compute_rms
from markpaint.engine.ops.tensors import to_device
from markpaint.engine.threat.roi import Roi
from markpaint.imaging.geometry import Box, Mask, dilate_mask
from markpaint_client.pictures import Pixels
from markpaint_client.results import FrameReport

MIN_RMS_OPACITY, MAX_RMS_OPACITY = 0.06, 0.6
MAX_OPACITY = 0.8
"""The caps on visibility: over the frame, and at any pixel. Within them the photo shows through."""
_INITIAL_PROFILE = (1, 1, 1, 1, 1, 0.9, 0.3, 0)
"""Relative opacities, from the plate behind the watermark outward. It is near the optimum, so few steps refine it."""
_KNOT_COUNT = len(_INITIAL_PROFILE) + 1
"""The plate extends to the second knot, so the first has no opacity of its own."""
_KNOT_SPACING = 3
"""In pixels. Finer knots overfit the sampled masks' edges, and draw ragged lines."""
_FIXED_SIZE_KNOT_SPACING = 4
"""HiFill and MAE dilate the mask further, at their own input size."""
_REFERENCE_IMAGE_SIZE, _MAX_SCALE = 1152, 5
"""Past this long side the spacing grows with the image, which some tools shrink to a fixed size."""
_STEP_SIZE, _MOMENTUM = 0.012, 0.6
"""Larger steps follow the last few samples, and narrow the plate until wide masks escape it."""
_MIN_HEADROOM, _MIN_HEADROOM_GAIN = 0.27, 1.2
"""Headroom is the RMS change that a plate can make within its limits. With less, it misses the scar threshold."""
_RETAINED_CONTRAST = 0.5
"""The fraction of its contrast with the background that the watermark keeps."""
_MIN_BOX_COVERAGE, _CLOSING_RADIUS = 0.4, 16
"""A watermark that covers less of its box after closing, such as diagonal text, gets a plate of its own outline."""


def compute_frame_width(image_size: tuple[int, int], has_fixed_size_model: bool = True) -> int:
    """The pixels that a frame extends beyond the watermark's box. The default is the wider case."""
    spacing = _FIXED_SIZE_KNOT_SPACING if has_fixed_size_model else _KNOT_SPACING
    return round(_KNOT_COUNT * spacing * min(max(max(image_size) / _REFERENCE_IMAGE_SIZE, 1), _MAX_SCALE))


def _measure_distances(roi: Roi, watermark_box: Box, box: Box) -> Pixels:
    """The distance of each pixel in `box` from the plate of the watermark."""
    plate, inner = np.zeros((box.height, box.width), bool), watermark_box.relative_to(box).slices
    plate[inner] = roi.watermark_mask[watermark_box.slices]
    plate = ~dilate_mask(~dilate_mask(plate, _CLOSING_RADIUS), _CLOSING_RADIUS)
    if plate[inner].mean() >= _MIN_BOX_COVERAGE:
        plate[:] = False
        plate[inner] = True
    return cv2.distanceTransform((~plate).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


def _compute_legibility_limit(watermark: Pixels, background: Pixels, colour: int) -> float:
    """The opacity of a plate up to which the (pixels, 3) `watermark` keeps its contrast with the (3,) `background`."""
    opacities = np.linspace(0, MAX_OPACITY, 81)[:, None]
    plates = background + opacities * (colour - background)
    contrasts = np.sqrt((watermark.var(0) + np.square(watermark.mean(0) - plates)).sum(1))
    return float(opacities[np.logical_and.accumulate(contrasts >= _RETAINED_CONTRAST * contrasts[0])].max())


def _choose_plate(watermark: Pixels, background: Pixels, min_headroom: float) -> tuple[int, float]:
    """The plate's colour, 0 or 1, and its highest opacity directly behind the watermark.

    It contrasts with the watermark, unless it then has less than `min_headroom` and the other colour clearly more.
    """
    limits = [_compute_legibility_limit(watermark, background, colour) for colour in (0, 1)]
    headrooms = [np.linalg.norm(colour - background) / 3**0.5 * (limits[colour] + MAX_OPACITY) / 2 for colour in (0, 1)]
    colour = int(limits[1] > limits[0])
    if headrooms[colour] < min(min_headroom, headrooms[1 - colour] / _MIN_HEADROOM_GAIN):
        colour = 1 - colour
    return colour, limits[colour]


def _lay_out_plates(roi: Roi, width: int, min_headroom: float) -> Pixels:
    """(3, H, W): each pixel's distance in knots from the nearest plate, that plate's colour, and the opacity limit."""
    rgb = roi.to_rgb(roi.colour, to_srgb=True)[0].permute(1, 2, 0).cpu().numpy()
    layout = np.full((3, *rgb.shape[:2]), np.inf, np.float32)
    for watermark_box in roi.watermark_boxes:
        box = watermark_box.expand(width) & roi.bounds
        distances = _measure_distances(roi, watermark_box, box) * (_KNOT_COUNT / width)
        pixels, is_watermark = rgb[box.slices], roi.watermark_mask[box.slices]
        background = pixels[~is_watermark & (distances < _KNOT_COUNT / 2)]
        colour, limit = _choose_plate(pixels[is_watermark], background.sum(0) / max(len(background), 1), min_headroom)
        limits = np.interp(distances, [0, 1], [limit, MAX_OPACITY])
        current = layout[:, *box.slices]
        np.copyto(current, [distances, np.full_like(distances, colour), limits], "unsafe", distances < current[0])
    return layout


def _project_profile(value: Tensor) -> Tensor:
    value = value.relu()
    return value / compute_rms(value)


class Frame:
    """One profile serves all watermarks of the ROI. The attack optimises its shape, and `rms_opacity` scales it."""

    def __init__(self, roi: Roi, exclusion_mask: Mask, width: int) -> None:
        self.rms_opacity, self._roi, self._width = MIN_RMS_OPACITY, roi, width
        layout = _lay_out_plates(roi, width, _MIN_HEADROOM)
        self.support_mask: Mask = (layout[0] < _KNOT_COUNT) & ~exclusion_mask
        self._pixel_indices = self._load(np.flatnonzero(self.support_mask))
        distances, self._plate_colours, self._limits = self._load(layout[:, self.support_mask])
        positions = (distances - 1).relu()
        self._knots, self._knot_fractions = positions.long(), positions.frac()
        # The variable is each knot's opacity times the root of its area, so that its RMS is the RMS over pixels.
        areas = self._knots.bincount(minlength=len(_INITIAL_PROFILE)) + 1.0
        self._knot_scales = (areas / areas.mean()).sqrt()
        value = _project_profile((areas.new_tensor(_INITIAL_PROFILE) * self._knot_scales).view(1, 1, 1, -1))
        rule = create_momentum_rule(_STEP_SIZE, 1, momentum=_MOMENTUM, gradient_exponent=1, loss_exponent=0)
        self.perturbation = Perturbation(value, rule, _project_profile, self._render, is_rms_bounded=False)

    def _load(self, array: Pixels) -> Tensor:
        return to_device(torch.from_numpy(array), self._roi.device)

    def maximise_headroom(self) -> bool:
        """Give each plate the colour with more headroom, and return whether any changed."""
        previous_colours = self._plate_colours
        self._plate_colours, self._limits = self._load(
            _lay_out_plates(self._roi, self._width, 1)[1:, self.support_mask]
        )
        return not torch.equal(previous_colours, self._plate_colours)

    def _compute_opacities(self, value: Tensor) -> Tensor:
        """(N, 1, pixels of the support)."""
        profile = F.pad(value[:, 0] * (self.rms_opacity / self._knot_scales), (0, 1))
        inner, outer = (profile.index_select(2, self._knots + offset) for offset in (0, 1))
        return inner.lerp(outer, self._knot_fractions).minimum(self._limits)

    def _render(self, value: Tensor) -> Tensor:
        colour = self._roi.colour.flatten(2)
        delta = self._compute_opacities(value) * (self._plate_colours - colour.index_select(2, self._pixel_indices))
        return torch.zeros_like(colour).index_copy(2, self._pixel_indices, delta).view_as(self._roi.colour)

    def describe(self) -> FrameReport:
        opacity = F.pad(self._compute_opacities(self.perturbation.value), (0, 1)).max().item()
        is_at_cap = self.rms_opacity >= MAX_RMS_OPACITY
        return FrameReport(width=self._width, opacity=round(opacity, 2), is_at_cap=is_at_cap)
