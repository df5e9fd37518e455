"""One region of interest of an image, on the device. Its boxes are relative to the region's top left corner."""

import copy
from functools import cached_property, reduce
from operator import or_

import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.ops.resample import Interpolation, resample
from markpaint.engine.ops.tensors import to_tensor
from markpaint.engine.threat.layout import RoiSpec
from markpaint.imaging.colour import compute_srgb_table
from markpaint.imaging.geometry import Box, Mask, boxes_to_mask
from markpaint_client.pictures import Picture

_STRIP_AREA = 1_000_000
_MAX_DEVICE_AREA = 3_000_000
"""A larger ROI stays in main memory, and only the network's inputs go to the GPU."""
_CACHED_CONTEXT_COUNT = 4


class Roi:
    def __init__(self, image: Picture, watermark_mask: Mask, spec: RoiSpec, device: torch.device) -> None:
        self.image = image
        self.device = device if spec.box.area <= _MAX_DEVICE_AREA else torch.device("cpu")
        self.box_in_image = spec.box
        self.bounds = spec.box.relative_to(spec.box)
        self.image_bounds = Box.from_shape(image.pixels.shape).relative_to(spec.box)
        self._set_watermarks(
            [box.relative_to(spec.box) for box in spec.watermark_boxes], watermark_mask[spec.box.slices].copy()
        )
        self.colour, self.alpha = self._split_alpha(to_tensor(image.pixels[spec.box.slices], self.device))
        """(1, 1 or 3, H, W) stored values on [0, 1], and (1, 1, H, W) or None."""
        self._contexts: dict[tuple[Box, Box, Interpolation], Tensor] = {}

    def _set_watermarks(self, boxes: list[Box], mask: Mask) -> None:
        self.watermark_boxes, self.watermark_mask = boxes, mask
        self.watermark_extent: Box = reduce(or_, boxes)
        self.watermark_weights = to_tensor(mask, self.device)

    def with_watermarks(self, boxes: list[Box]) -> Roi:
        """The same region, with `boxes` as its watermarks."""
        other = copy.copy(self)
        other._set_watermarks(boxes, boxes_to_mask(boxes, self.bounds))
        return other

    def _split_alpha(self, channels: Tensor) -> tuple[Tensor, Tensor | None]:
        return channels[:, : self.image.colours], channels[:, -1:] if self.image.has_alpha else None

    @cached_property
    def _srgb_table(self) -> Tensor | None:
        table = compute_srgb_table(self.image.profile)
        return None if table is None else torch.from_numpy(table).permute(3, 2, 1, 0)[None].to(self.device)

    def _convert(self, colour: Tensor, alpha: Tensor | None, to_srgb: bool) -> Tensor:
        rgb = colour.expand(-1, 3, -1, -1)
        if not to_srgb:
            return rgb
        if self._srgb_table is not None:
            # The batch is the depth axis of one volumetric lookup.
            grid = rgb.clamp(1e-5, 1).sqrt().permute(0, 2, 3, 1)[None] * 2 - 1
            rgb = F.grid_sample(self._srgb_table, grid, align_corners=True)[0].transpose(0, 1)
        return rgb if alpha is None else 1 + (rgb - 1) * alpha

    def to_rgb(self, colour: Tensor, to_srgb: bool) -> Tensor:
        """Stored values of this region as (N, 3, H, W): unchanged, or converted to sRGB and flattened on white."""
        return self._convert(colour, self.alpha, to_srgb)

    def resample_context(self, crop: Box, frame: Box, interpolation: Interpolation, to_srgb: bool) -> Tensor:
        """The (1, 3, H, W) `crop` of the image, which may exceed this region, stretched over `frame`."""
        key = crop, frame, interpolation
        if (channels := self._contexts.pop(key, None)) is None:
            source = crop.relative_to(self.image_bounds)
            row_count = max(1, _STRIP_AREA // source.width)
            tops = range(source.top, source.bottom, row_count)
            strips = (source._replace(top=top, bottom=top + row_count) & source for top in tops)
            parts = (
                resample(
                    to_tensor(self.image.pixels[box.slices], self.device), source, frame, interpolation, source_box=box
                )
                for box in strips
            )
            channels = reduce(torch.add, parts)
        self._contexts[key] = channels
        if len(self._contexts) > _CACHED_CONTEXT_COUNT:
            del self._contexts[next(iter(self._contexts))]
        return self._convert(*self._split_alpha(channels), to_srgb)
