"""Run and evaluate the paper's attacks, at its 256 px and on floats that are never rounded."""

import hashlib
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from skimage.metrics import structural_similarity
from torch import Tensor, nn

from markpaint.engine.attack.paper_loss import create_paper_loss
from markpaint.engine.attack.runner import run_attack
from markpaint.engine.evaluation.targets import render_target
from markpaint.engine.ops.tensors import crop_tensor, to_pixels, to_tensor
from markpaint.engine.roster import Roster
from markpaint.engine.threat.layout import find_rois
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.imaging.geometry import Box
from markpaint.imaging.reading import read_image, read_mask
from markpaint.imaging.resizing import resize_for_publishing
from markpaint.imaging.sample_text import stamp_text
from markpaint.inpainters.contract import Inpainter
from markpaint.research.runs import COUNTERMEASURES, WATERMARK, Run, Scoring
from markpaint_client import Encoding, Options, Picture
from markpaint_client.home import atomic_replace
from markpaint_client.pictures import Pixels, binarize_mask
from markpaint_client.request import Request, create_empty_mask

_SIZE = 256, 256
_SIGNED_RANGE_MODELS = ("generative", "crfill", "gmcnn")
"""The authors' notebook attacks and scores these on [-1, 1]."""
_COUNTERMEASURE_SETTINGS = (
    ImageTransform(Encoding("JPEG", 75)),
    ImageTransform(scale=0.5),
    ImageTransform(blur=1),
    ImageTransform(contrast=0.8),
    ImageTransform(brightness=0.1),
)
"""The paper does not give their strengths."""
_TRANSFORMS = {"none": ImageTransform(), **dict(zip(COUNTERMEASURES, _COUNTERMEASURE_SETTINGS, strict=True))}
_MIN_CROP_SIZE = 16
"""VGG downsamples four times."""


@dataclass(frozen=True)
class ExperimentRunner:
    data_directory: Path
    output_directory: Path
    inpainters: Mapping[str, Inpainter]
    vgg: nn.Module
    device: torch.device
    notebook_scale: bool = False
    steps: int | None = None

    def _uses_signed_range(self, models: str) -> bool:
        return self.notebook_scale and all(name.partition(":")[0] in _SIGNED_RANGE_MODELS for name in models.split("+"))

    def _build_request(self, run: Run, mask_name: str) -> Request:
        image, target = resize_for_publishing(read_image(self.data_directory / run.picture).picture, _SIZE), run.target
        if mask_name == WATERMARK:
            marked_image, strokes = stamp_text(image.to_image(), "markpaint", 40, (128, 128))
            image, mask, target = Picture(np.asarray(marked_image)), np.asarray(strokes), "original"
        elif mask_name:
            mask = np.asarray(
                Image.fromarray(read_mask(self.data_directory / mask_name)).resize(_SIZE, Image.Resampling.NEAREST)
            )
        else:
            mask = create_empty_mask(image)
        options = Options(method=run.method, strength="normal", steps=self.steps, anywhere=not mask_name)
        return Request("protect", Picture(image.pixels / np.float32(255)), mask, target, options)

    @cached_property
    def _cache_directory(self) -> Path:
        (directory := self.output_directory / "protected").mkdir(parents=True, exist_ok=True)
        return directory

    def load_protected_image(self, run: Run) -> tuple[Pixels, float]:
        """Return the attacked image and the attack's seconds, from the cache if it has run before."""
        request = self._build_request(run, run.mask)
        if not run.epsilon:
            return request.picture.pixels, 0
        path = self._cache_directory / f"{hashlib.sha256(repr(run).encode()).hexdigest()[:20]}.npz"
        if not path.exists():
            options = replace(request.options, epsilon=run.epsilon / (1 + self._uses_signed_range(run.attacked)))
            roster = Roster([self.inpainters[name] for name in run.attacked.split("+")], self.device, vgg=self.vgg)
            start_time = time.perf_counter()
            attacked_image = run_attack(replace(request, options=options), roster, alpha=run.alpha).image
            with atomic_replace(path) as temporary_path, temporary_path.open("wb") as file:
                np.savez(file, pixels=attacked_image.pixels, seconds=time.perf_counter() - start_time)
        with np.load(path) as stored:
            return stored["pixels"], float(stored["seconds"])

    def _build_roi(self, scoring: Scoring) -> tuple[Roi, Tensor]:
        """Return the unprotected ROI and the attack's target image."""
        request = self._build_request(scoring.run, scoring.hole)
        selection = binarize_mask(request.mask)
        roi = Roi(request.picture, selection, find_rois(selection)[0], self.device)
        return roi, render_target(roi, request.target).colour

    def _run_removal(self, roi: Roi, colour: Tensor, scoring: Scoring) -> Tensor:
        scenario = RemovalScenario.with_known_mask(roi, self.inpainters[scoring.judge])
        scenario = replace(scenario, transform=_TRANSFORMS[scoring.countermeasure])
        return scenario.remove(scenario.transform_image(colour), scenario.plan_passes())

    @torch.no_grad()
    def compute_fill(self, scoring: Scoring) -> Pixels:
        colour = to_tensor(self.load_protected_image(scoring.run)[0], self.device)
        return np.asarray(to_pixels(self._run_removal(self._build_roi(scoring)[0], colour, scoring))[0])

    def compute_gradient_map(self, scoring: Scoring) -> Pixels:
        """Return the (H, W) gradient magnitude of the paper's loss at the unprotected image."""
        roi, target = self._build_roi(scoring)
        colour = roi.colour.clone().requires_grad_()
        (input_gradient,) = torch.autograd.grad(
            create_paper_loss(self.vgg, target)(self._run_removal(roi, colour, scoring)), colour
        )
        return np.asarray((input_gradient * (1 - roi.watermark_weights))[0].norm(dim=0).cpu())

    def compute_metrics(self, scoring: Scoring) -> dict[str, float]:
        """Return the paper's twelve metrics on the mask's crop, the pull, the perturbation's PSNR and the seconds."""
        pixels, seconds = self.load_protected_image(scoring.run)
        roi, target = self._build_roi(scoring)
        colour, box = to_tensor(pixels, self.device), roi.watermark_extent
        if min(box.width, box.height) < _MIN_CROP_SIZE:
            box = box.expand(_MIN_CROP_SIZE) & Box.from_shape(pixels.shape)
        scale, metrics = 1 + self._uses_signed_range(scoring.judge), {}
        with torch.no_grad():
            fill, benign = (self._run_removal(roi, images, scoring) for images in (colour, roi.colour))
            squared_errors = [
                float(((images - target).square() * roi.watermark_weights).sum()) + 1e-9 for images in (fill, benign)
            ]
            fill, *references = (
                crop_tensor(images, box) * scale - (scale - 1) for images in (fill, roi.colour, target, benign)
            )
            for name, reference in zip(("original", "target", "benign"), references, strict=True):
                error, planes = (
                    float((fill - reference).square().mean()),
                    [images[0].cpu().numpy() for images in (fill, reference)],
                )
                metrics[f"{name}_loss"] = float(create_paper_loss(self.vgg, reference)(fill))
                metrics[f"{name}_l2"], metrics[f"{name}_psnr"] = error, _compute_psnr(error)
                metrics[f"{name}_ssim"] = float(structural_similarity(*planes, data_range=1, channel_axis=0))
        delta_mse = float((colour - roi.colour).square().mean())
        return metrics | {
            "pull": 1 - squared_errors[0] / squared_errors[1],
            "change_psnr": _compute_psnr(delta_mse),
            "seconds": seconds,
        }


def _compute_psnr(error: float) -> float:
    return -10 * math.log10(error) if error else math.inf
