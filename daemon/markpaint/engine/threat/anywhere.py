"""The threat model of an image without a watermark: rectangular masks at any position, attacked tile by tile."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, product
from random import Random

import numpy as np

from markpaint.engine.ops.jpeg import MCU_SIZE
from markpaint.engine.threat.layout import RoiSpec, is_small_image
from markpaint.engine.threat.pipelines import MAX_CROP_MARGIN
from markpaint.engine.threat.samplers import Sample, ScenarioSampler, sample_transform
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.imaging.geometry import Box
from markpaint_client.encoding import Encoding

DEFAULT_TARGET = "#ff0000"
MIN_AREA_FRACTION, MAX_AREA_FRACTION = 0.01, 0.1
_MAX_REFERENCE_AREA = 1_000_000
"""In a larger image, masks keep the size that they have in one of this many pixels."""
_TILE_SIZE = 768
_MAX_MASKS_PER_PASS = 8
_UNTRANSFORMED_PROBABILITY = 0.35
_WARMUP_FRACTION = 0.5
"""JPEG's quality decays from 100 over this fraction of the run: full quantisation would discard the first steps."""


def compute_mask_area(image_bounds: Box, fraction: float) -> float:
    return fraction * min(image_bounds.area, _MAX_REFERENCE_AREA)


def split_into_tiles(image_bounds: Box) -> list[RoiSpec]:
    """Each tile is its ROI's only watermark box. The ROI holds the crop around any mask centred in the tile."""
    if is_small_image(image_bounds):
        return [RoiSpec(image_bounds, (image_bounds,))]
    columns, rows = (
        pairwise(np.linspace(0, side, math.ceil(side / _TILE_SIZE) + 1).astype(int).tolist())
        for side in (image_bounds.width, image_bounds.height)
    )
    margin = MAX_CROP_MARGIN + round(compute_mask_area(image_bounds, MAX_AREA_FRACTION) ** 0.5 / 2)
    tiles = (Box(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns))
    return [RoiSpec(tile.expand(margin).align(MCU_SIZE) & image_bounds, (tile,)) for tile in tiles]


def sample_rectangle(area: float, centre_bounds: Box, bounds: Box, random: Random) -> Box:
    """A box inside `bounds` with an aspect ratio of up to 2, unless `bounds` is too narrow for that."""
    width = min(round((area * 2 ** random.uniform(-1, 1)) ** 0.5), bounds.width - 1)
    height = min(round(area / width), bounds.height - 1)
    left = random.randrange(centre_bounds.left, centre_bounds.right) - width // 2
    top = random.randrange(centre_bounds.top, centre_bounds.bottom) - height // 2
    left, top = min(max(left, bounds.left), bounds.right - width), min(max(top, bounds.top), bounds.bottom - height)
    return Box(left, top, left + width, top + max(height, 1))


@dataclass
class RandomMaskSampler(ScenarioSampler):
    """Rectangles at random positions in a tile."""

    applies_transforms: bool = False
    site_encoding: Encoding | None = None
    pool_size: int = 0
    """If positive, each sample is one of this many fixed rectangles."""

    def __post_init__(self) -> None:
        self._pool = [self._sample_box() for _ in range(self.pool_size)]

    def _sample_box(self) -> Box:
        area = compute_mask_area(self.roi.image_bounds, self.random.uniform(MIN_AREA_FRACTION, MAX_AREA_FRACTION))
        return sample_rectangle(area, self.roi.watermark_boxes[0], self.roi.bounds, self.random)

    def _sample_transform(self, completed_fraction: float) -> ImageTransform:
        if not self.applies_transforms or self.random.random() < _UNTRANSFORMED_PROBABILITY:
            return ImageTransform()
        transform = sample_transform(self.random, self.site_encoding)
        if completed_fraction >= _WARMUP_FRACTION:
            return transform
        quality_drop = 100 - transform.encoding.quality if transform.encoding else 0
        quality = 100 - 2 * round(quality_drop * completed_fraction / _WARMUP_FRACTION / 2)
        encoding = Encoding("JPEG", quality)
        return ImageTransform(None if encoding == self.site_encoding else encoding, to_srgb=transform.to_srgb)

    def sample(self, completed_fraction: float) -> Sample:
        # A pass over the whole image costs the same with more masks, and gives more gradient.
        count = self.random.randint(1, _MAX_MASKS_PER_PASS) if is_small_image(self.roi.image_bounds) else 1
        boxes = [self.random.choice(self._pool)] if self._pool else [self._sample_box() for _ in range(count)]
        scenario = RemovalScenario.with_known_mask(self.roi.with_watermarks(boxes), self.inpainter)
        scenario = replace(scenario, transform=self._sample_transform(completed_fraction))
        return Sample(scenario, self.random.choice(scenario.plan_passes()))
