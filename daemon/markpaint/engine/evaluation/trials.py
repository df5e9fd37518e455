"""The held-out removals that a verdict is measured on. The attack samples none of their masks or encodings."""

from dataclasses import dataclass, field
from itertools import product
from random import Random
from typing import Any

from markpaint.engine.threat import masks
from markpaint.engine.threat.anywhere import compute_mask_area, sample_rectangle
from markpaint.engine.threat.pipelines import COMFYUI, IOPAINT, OPENCV_ZOO, SIMPLE_LAMA, WATERMARK_REMOVER_AI, Pipeline
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.imaging.geometry import Box, Mask
from markpaint.inpainters.contract import Inpainter
from markpaint_client.encoding import Encoding

_ANYWHERE_AREA_FRACTIONS = (0.05, 0.025, 0.1)
_OTHER_CROPS = "other crops"


@dataclass(frozen=True)
class TrialSpec:
    pipeline: Pipeline = IOPAINT
    mask_kind: str = "as given"
    mask_size: int = 0
    """The dilation of `strokes`, or the width of a `brush`, in pixels."""
    transform: ImageTransform = field(default=ImageTransform())
    seed: str = ""

    @property
    def mask_label(self) -> str:
        labels = {"strokes": f"strokes + {self.mask_size} px", "brush": f"brush {self.mask_size} px"}
        return labels.get(self.mask_kind, self.mask_kind)

    def _create_mask(self, roi: Roi) -> Mask:
        random = Random(self.seed)
        match self.mask_kind:
            case "strokes":
                return masks.sample_stroke_mask(roi, self.mask_size, random)
            case "brush":
                return masks.sample_brush_mask(roi, self.mask_size, random)
            case "box":
                return masks.sample_box_mask(roi, masks.HELD_OUT_DILATIONS, random)
        return roi.watermark_mask

    def create_scenario(self, roi: Roi, inpainter: Inpainter) -> RemovalScenario:
        pipeline = self.pipeline.resolve(roi.image_bounds, inpainter.name)
        return RemovalScenario(roi, inpainter, self._create_mask(roi), pipeline, self.transform)


def _jpeg(quality: int, **edits: Any) -> ImageTransform:
    return ImageTransform(Encoding("JPEG", quality), to_srgb=True, **edits)


def list_watermark_trials(seed: int, site_encoding: Encoding | None) -> list[TrialSpec]:
    """Two trials for each tool, and two with crops that no tool is known to use."""
    trials = [
        (IOPAINT, "strokes", 9, ImageTransform(site_encoding, to_srgb=True) if site_encoding else _jpeg(81)),
        (WATERMARK_REMOVER_AI, "box", 0, _jpeg(75)),
        (IOPAINT, "brush", 41, ImageTransform()),
        (WATERMARK_REMOVER_AI, "box", 0, ImageTransform(Encoding("WEBP", 85), to_srgb=True)),
        (SIMPLE_LAMA, "strokes", 3, _jpeg(85, trim=(5, 3, 1, 7))),
        (SIMPLE_LAMA, "box", 0, _jpeg(83, scale=0.9, blur=0.6)),
        (COMFYUI, "strokes", 15, ImageTransform()),
        (COMFYUI, "box", 0, _jpeg(91)),
        (OPENCV_ZOO, "brush", 71, _jpeg(71)),
        (OPENCV_ZOO, "box", 0, _jpeg(79, brightness=0.05, contrast=0.9)),
        (Pipeline(_OTHER_CROPS, crop_margin=100, crop_trigger_size=0), "box", 0, _jpeg(77)),
        (Pipeline(_OTHER_CROPS, crop_margin=84, crop_trigger_size=0), "strokes", 7, _jpeg(87)),
    ]
    return [TrialSpec(*trial, seed=f"check {seed} {index}") for index, trial in enumerate(trials)]


def list_anywhere_trials(
    image_bounds: Box, seed: int, applies_transforms: bool, site_encoding: Encoding | None
) -> list[tuple[Box, TrialSpec]]:
    """Nine rectangles, each with the trial that removes it."""
    random, trials = Random(f"check {seed}"), []
    lossy_encodings = site_encoding or Encoding("JPEG", 85), None, Encoding("JPEG", 75)
    for encoding, fraction in product(lossy_encodings if applies_transforms else [None] * 3, _ANYWHERE_AREA_FRACTIONS):
        box = sample_rectangle(compute_mask_area(image_bounds, fraction), image_bounds, image_bounds, random)
        label = f"{box.width} x {box.height} at {box.left},{box.top}"
        trials.append((box, TrialSpec(mask_kind=label, transform=ImageTransform(encoding, to_srgb=bool(encoding)))))
    return trials
