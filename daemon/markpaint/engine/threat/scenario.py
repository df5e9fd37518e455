"""A removal: an inpaint mask, an image transform and a tool's pipeline, run with any inpainter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from markpaint.engine.ops.resample import resample
from markpaint.engine.ops.tensors import crop_tensor, reframe_tensor, to_tensor
from markpaint.engine.threat.pipelines import IOPAINT, MAX_INPUT_AREA, Pipeline, crop_around, limit_context
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.imaging.geometry import Box, Mask, find_components
from markpaint.inpainters.contract import Inpainter, pad_symmetric

_NETWORK_STRIDE = 16
"""A multiple of every convolutional inpainter's total stride. A window on this grid keeps the input's phase."""


class NetworkPass(NamedTuple):
    """One call of the network, in ROI coordinates."""

    crop: Box
    output_box: Box
    output_mask: Mask
    """Over `output_box`: the pixels whose final value comes from this pass."""

    def restrict(self, box: Box) -> NetworkPass:
        """The part of the output inside `box`, which must overlap it."""
        box &= self.output_box
        return NetworkPass(self.crop, box, self.output_mask[box.relative_to(self.output_box).slices])


@dataclass(frozen=True, eq=False)
class RemovalScenario:
    roi: Roi
    inpainter: Inpainter
    inpaint_mask: Mask
    pipeline: Pipeline
    """As `Pipeline.resolve` returns it."""
    transform: ImageTransform = field(default=ImageTransform())

    @classmethod
    def with_known_mask(cls, roi: Roi, inpainter: Inpainter) -> RemovalScenario:
        """IOPaint on the delivered file, with the watermark's own mask."""
        return cls(roi, inpainter, roi.watermark_mask, IOPAINT.resolve(roi.image_bounds, inpainter.name))

    def compute_crop(self, component_box: Box) -> Box:
        image_bounds, margin = self.roi.image_bounds, self.pipeline.crop_margin
        if margin is not None:
            return crop_around(component_box, round(margin / self.transform.scale), image_bounds)
        left, top, right, bottom = self.transform.trim
        trimmed = Box(
            image_bounds.left + left, image_bounds.top + top, image_bounds.right - right, image_bounds.bottom - bottom
        )
        is_resized = self.inpainter.size or self.inpainter.largest or self.pipeline.input_size
        return (trimmed if is_resized else limit_context(component_box, trimmed)) | component_box

    def plan_passes(self) -> list[NetworkPass]:
        """The passes that decide the fill. Each crop is pasted whole, so it overwrites the fills of earlier ones."""
        is_whole = self.pipeline.crop_margin is None
        component_boxes = [Box.from_mask(self.inpaint_mask)] if is_whole else find_components(self.inpaint_mask)
        unassigned, passes = self.inpaint_mask.copy(), []
        for crop in map(self.compute_crop, reversed(component_boxes)):
            visible = crop & self.roi.bounds
            box = Box.from_mask(unassigned[visible.slices]).translate(visible.left, visible.top)
            if box.area:
                passes.append(NetworkPass(crop, box, unassigned[box.slices].copy()))
                unassigned[box.slices] = False
        return passes

    def count_watermark_pixels(self, network_pass: NetworkPass, watermark_box: Box) -> int:
        """How many of one watermark's pixels the pass fills."""
        if not (network_pass.output_box & watermark_box).area:
            return 0
        _, box, output_mask = network_pass.restrict(watermark_box)
        return int(np.count_nonzero(output_mask & self.roi.watermark_mask[box.slices]))

    def transform_image(self, colour: Tensor) -> Tensor:
        """The remover's (N, 3, H, W) copy of the ROI, given its stored values."""
        return self.transform.apply(self.roi.to_rgb(colour, self.transform.to_srgb))

    def transform_target(self, colour: Tensor) -> Tensor:
        """As `transform_image`, with only the changes of colour."""
        return self.transform.adjust_tone(self.roi.to_rgb(colour, self.transform.to_srgb))

    def compute_input_frame(self, crop: Box) -> Box:
        """The size of `crop` at the network's input, before any padding."""
        side, longest_side = self.inpainter.size or self.pipeline.input_size, max(crop.width, crop.height)
        if side:
            frame = crop.scale_size(side / longest_side) if self.pipeline.pads_to_square else Box(0, 0, side, side)
        else:
            frame = crop.scale_size(min(self.transform.scale, (MAX_INPUT_AREA / crop.area) ** 0.5))
        largest = self.inpainter.largest
        return frame.scale_size(min(1, largest / max(frame.width, frame.height))) if largest else frame

    def prepare_input(self, images: Tensor, crop: Box, window: Box | None = None) -> tuple[Tensor, Tensor]:
        """The network's (N, 3, H, W) images and (N, 1, H, W) masks, or only the `window` of its input frame.

        `images` are from `transform_image`. Any pixel that the resized mask touches is masked.
        """
        roi, frame, interpolation = self.roi, self.compute_input_frame(crop), self.pipeline.interpolation
        visible = crop & roi.bounds

        def resize(planes: Tensor) -> Tensor:
            return resample(planes, crop, frame, interpolation, source_box=visible, output_box=window)

        masks = (resize(to_tensor(self.inpaint_mask[visible.slices], roi.device)) > 0).float()
        if visible == crop:
            inputs = resize(crop_tensor(images, visible))
        else:
            # Resizing is linear, so the context outside the ROI is resized once, and only the ROI's change is added.
            context = roi.resample_context(crop, frame, interpolation, self.transform.to_srgb)
            delta = crop_tensor(images - self.transform_target(roi.colour), visible)
            inputs = self.transform.adjust_tone(crop_tensor(context, window or frame)) + resize(delta)
        if self.pipeline.pads_to_square and window is None:
            side = max(frame.width, frame.height)
            inputs, masks = pad_symmetric(inputs, side, side), pad_symmetric(masks, side, side)
        return inputs.flip(1) if self.pipeline.is_bgr else inputs, masks.expand(len(inputs), -1, -1, -1)

    def compute_input_window(self, network_pass: NetworkPass, context_margin: int | None) -> Box | None:
        """The pass's output plus `context_margin` input pixels, or None if the network needs its whole input."""
        if context_margin is None or not self.inpainter.accepts_any_size:
            return None
        crop, frame = network_pass.crop, self.compute_input_frame(network_pass.crop)
        scales = np.tile([frame.width / crop.width, frame.height / crop.height], 2)
        box = Box(*(np.array(network_pass.output_box.relative_to(crop)) * scales).round().astype(int).tolist())
        return box.expand(context_margin).align(_NETWORK_STRIDE) & frame

    def predict(self, images: Tensor, network_pass: NetworkPass, window: Box | None = None) -> Tensor:
        """The (N, 3, h, w) fills over the pass's `output_box`, not clamped."""
        crop, frame = network_pass.crop, self.compute_input_frame(network_pass.crop)
        inputs, masks = self.prepare_input(images, crop, window)
        batch_size = max(1, MAX_INPUT_AREA // 2 // masks[0].numel())
        fills = torch.cat([*map(self.inpainter.fill, inputs.split(batch_size), masks.split(batch_size))])
        fills = reframe_tensor(fills, Box.from_shape(fills.shape[-2:]), (window or frame).scale_size(1))
        fills = fills.flip(1) if self.pipeline.is_bgr else fills
        return resample(fills, frame, crop, source_box=window, output_box=network_pass.output_box)

    def remove(self, images: Tensor, passes: Sequence[NetworkPass]) -> Tensor:
        """`images`, from `transform_image`, with the fills of `passes` pasted in."""
        composites = images.clone()
        for network_pass in passes:
            fills = self.predict(images, network_pass).clamp(0, 1)
            weights = to_tensor(network_pass.output_mask, self.roi.device)
            crop_tensor(composites, network_pass.output_box).lerp_(fills, weights)
        return composites
