"""The distributions of removals that the attack takes its expectation over (EOT)."""

from dataclasses import dataclass, replace
from itertools import cycle
from random import Random
from typing import Any, NamedTuple

from markpaint.engine.threat import masks, pipelines
from markpaint.engine.threat.layout import MAX_MASK_OVERSHOOT, is_small_image
from markpaint.engine.threat.pipelines import Pipeline
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import NetworkPass, RemovalScenario
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.engine.threat.weighted_choice import LossWeightedChoice
from markpaint.imaging.geometry import Mask
from markpaint.inpainters.contract import Inpainter
from markpaint_client.encoding import Encoding

HELD_OUT_MARGINS = (64, 84, 100, 128)
"""Crop margins that only the evaluator uses."""
_MARGIN_RANGE = range(48, 145)
_MASK_PRIORS = {"strokes": 4, "box": 5, "brush": 2}
_PIPELINE_PRIORS = {
    pipelines.IOPAINT: 7,
    pipelines.WATERMARK_REMOVER_AI: 5,
    pipelines.SIMPLE_LAMA: 2,
    pipelines.COMFYUI: 3,
    pipelines.OPENCV_ZOO: 3,
}
_STRATUM_LOSS_EXPONENT = 0.5
_EDIT_PROBABILITY = 0.12
_TRIM_PROBABILITY = 0.5
_SMALL_IMAGE_CROP_PROBABILITY = 0.4


class Sample(NamedTuple):
    scenario: RemovalScenario
    network_pass: NetworkPass
    """The part of the removal that one step differentiates."""
    stratum: Any = None
    """A hashable key of the sample within its sampler."""


@dataclass
class ScenarioSampler:
    roi: Roi
    inpainter: Inpainter
    random: Random

    def sample(self, completed_fraction: float) -> Sample:
        raise NotImplementedError

    def record_loss(self, sample: Sample, loss: float) -> None:
        """Feedback for samplers that adapt."""


def sample_transform(random: Random, site_encoding: Encoding | None) -> ImageTransform:
    """Qualities are even and never the site's own; the evaluator uses odd ones and the site's."""

    def sample_edit(low: float, high: float, identity: float) -> float:
        return random.uniform(low, high) if random.random() < _EDIT_PROBABILITY else identity

    def sample_encoding(format: str, qualities: range) -> Encoding:
        encodings = (Encoding(format, quality) for quality in qualities)
        return random.choice([encoding for encoding in encodings if encoding != site_encoding])

    jpeg, webp = sample_encoding("JPEG", range(70, 95, 2)), sample_encoding("WEBP", range(76, 91, 2))
    (encoding,) = random.choices([None, jpeg, webp], [22, 70, 8])
    return ImageTransform(
        encoding,
        scale=sample_edit(0.75, 1, 1),
        blur=sample_edit(0.4, 1.2, 0),
        brightness=sample_edit(-0.1, 0.1, 0),
        contrast=sample_edit(0.8, 1.2, 1),
        to_srgb=encoding is not None,
    )


@dataclass
class EotSampler(ScenarioSampler):
    """Random masks, pipelines and transforms, in favour of the strata whose loss is still high."""

    site_encoding: Encoding | None = None
    isolates_watermarks: bool = False
    """Restrict each pass to one watermark, even if it fills several."""

    def __post_init__(self) -> None:
        self._watermark_boxes = cycle(self.roi.watermark_boxes)
        priors = {
            (kind, pipeline): mask_prior * pipeline_prior
            for kind, mask_prior in _MASK_PRIORS.items()
            for pipeline, pipeline_prior in _PIPELINE_PRIORS.items()
        }
        self._strata = LossWeightedChoice(priors, _STRATUM_LOSS_EXPONENT, self.random)

    def _sample_mask(self, kind: str) -> Mask:
        if kind == "strokes":
            return masks.sample_stroke_mask(self.roi, self.random.choice(masks.TRAINING_DILATIONS), self.random)
        if kind == "box":
            return masks.sample_box_mask(self.roi, masks.TRAINING_DILATIONS, self.random)
        return masks.sample_brush_mask(self.roi, self.random.choice(masks.TRAINING_BRUSH_WIDTHS), self.random)

    def _sample_margin(self, tool_margin: int) -> int:
        def compute_weight(margin: int) -> float:
            # To a fixed-size network a similar margin means a similar scale; to the others, the same stride phase.
            is_similar = abs(margin - tool_margin) <= 4 if self.inpainter.size else margin % 8 == 0
            return 0 if margin in HELD_OUT_MARGINS else 24 if is_similar else 1

        return self.random.choices(_MARGIN_RANGE, [*map(compute_weight, _MARGIN_RANGE)])[0]

    def _vary_pipeline(self, pipeline: Pipeline) -> Pipeline:
        if pipeline.crop_margin is not None:
            pipeline = replace(pipeline, crop_margin=self._sample_margin(pipeline.crop_margin))
            if self.random.random() < _SMALL_IMAGE_CROP_PROBABILITY:
                pipeline = replace(pipeline, crop_trigger_size=0)
        return pipeline.resolve(self.roi.image_bounds, self.inpainter.name)

    def sample(self, completed_fraction: float) -> Sample:
        roi, random = self.roi, self.random
        kind, pipeline = stratum = self._strata.sample()
        transform = sample_transform(random, self.site_encoding)
        if is_small_image(roi.image_bounds) and random.random() < _TRIM_PROBABILITY:
            left, top, right, bottom = random.choices(range(13), k=4)
            transform = replace(transform, trim=(left, top, right, bottom))
        scenario = RemovalScenario(
            roi, self.inpainter, self._sample_mask(kind), self._vary_pipeline(pipeline), transform
        )
        passes, watermark_box = scenario.plan_passes(), next(self._watermark_boxes)
        weights = [scenario.count_watermark_pixels(network_pass, watermark_box) for network_pass in passes]
        (network_pass,) = random.choices(passes, weights)
        if self.isolates_watermarks:
            network_pass = network_pass.restrict(watermark_box.expand(MAX_MASK_OVERSHOOT))
        return Sample(scenario, network_pass, stratum)

    def record_loss(self, sample: Sample, loss: float) -> None:
        self._strata.record_loss(sample.stratum, loss)


@dataclass
class KnownMaskSampler(ScenarioSampler):
    """IOPaint with the watermark's own mask on the delivered file: each of its passes in turn."""

    def __post_init__(self) -> None:
        scenario = RemovalScenario.with_known_mask(self.roi, self.inpainter)
        samples = [
            Sample(scenario, network_pass, index)
            for index, network_pass in enumerate(scenario.plan_passes())
            if (network_pass.output_box & self.roi.watermark_extent).area
        ]
        self._cycle = cycle(samples)

    def sample(self, completed_fraction: float) -> Sample:
        return next(self._cycle)
