"""Attack each ROI of an image in turn, escalating from an additive delta to a frame where the strength allows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from markpaint.engine.attack import stopping
from markpaint.engine.attack.configs import EXACT, FRAMED, AttackConfig, select_config
from markpaint.engine.attack.frame import Frame, compute_frame_width
from markpaint.engine.attack.paper_loss import DEFAULT_ALPHA
from markpaint.engine.attack.pgd import run_pgd
from markpaint.engine.attack.problems import ProblemBuilder, count_steps
from markpaint.engine.roster import Roster
from markpaint.engine.threat.anywhere import split_into_tiles
from markpaint.engine.threat.layout import RoiSpec, find_rois
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.imaging.geometry import Box
from markpaint_client.encoding import Encoding
from markpaint_client.pictures import Picture, binarize_mask, get_full_scale
from markpaint_client.request import Request
from markpaint_client.results import FrameReport


@dataclass(frozen=True, eq=False)
class AttackResult:
    image: Picture
    step_count: int
    frame: FrameReport | None
    """The most opaque frame, if one was drawn."""


class _Attack:
    def __init__(self, request: Request, roster: Roster, on_progress: Callable[[int, int], None]) -> None:
        self._request, self._roster, self._on_progress = request, roster, on_progress
        self._config = select_config(request.options)
        self.completed_count = 0
        self.frames: list[FrameReport] = []
        self.later_step_count = 0
        """The expected steps of the ROIs after the current one."""

    def _count_steps(self, spec: RoiSpec, config: AttackConfig) -> int:
        return count_steps(spec, self._request, config, len(self._roster.covered))

    def estimate_steps(self, spec: RoiSpec) -> int:
        """For `auto`, assumes the usual case: a short probe, then a frame."""
        options, step_count = self._request.options, self._count_steps(spec, self._config)
        if not options.allows_frame:
            return step_count
        probe_count = min(stopping.MIN_PROBE_STEPS, step_count) if options.strength == "auto" else 0
        return probe_count + self._count_steps(spec, FRAMED)

    def _create_step_callback(self, *step_counts: int) -> Callable[[], None]:
        """Reports the first of `step_counts` that has not been reached as the ROI's remaining steps."""
        first_count = self.completed_count

        def on_step() -> None:
            self.completed_count += 1
            total = next(first_count + count for count in step_counts if first_count + count >= self.completed_count)
            self._on_progress(self.completed_count, total + self.later_step_count)

        return on_step

    def run_additive(self, builder: ProblemBuilder, spec: RoiSpec, alpha: float) -> Tensor:
        config, step_count = self._config, self._count_steps(spec, self._config)
        if config.is_published:
            problem = builder.create_problem(config, step_count, builder.create_paper_objective(config, alpha))
            return run_pgd(problem, self._create_step_callback(step_count))
        objective = builder.create_eot_objective(config)
        problem = builder.create_problem(config, step_count, objective)
        if config is EXACT and not self._request.options.steps:
            models = self._roster.covered
            pass_count = len(RemovalScenario.with_known_mask(builder.roi, models[0]).plan_passes())
            problem = replace(
                problem, on_sync=lambda _: stopping.has_reached_target(objective.observations, pass_count, len(models))
            )
        return run_pgd(problem, self._create_step_callback(step_count))

    def run_probe(self, builder: ProblemBuilder, spec: RoiSpec) -> Tensor | None:
        """The additive stage's delta, or None if its samples show that it does not protect."""
        config = replace(self._config, loss=replace(self._config.loss, records_scar=True))
        step_count, objective = self._count_steps(spec, config), builder.create_eot_objective(config)
        observations = objective.observations
        problem = replace(
            builder.create_problem(config, step_count, objective),
            on_sync=lambda completed_count: stopping.is_hopeless(observations, completed_count / step_count),
        )
        delta = run_pgd(problem, self._create_step_callback(self.estimate_steps(spec), step_count))
        return delta if len(observations) == step_count and stopping.is_protected(observations) else None

    def run_framed(self, builder: ProblemBuilder, spec: RoiSpec) -> Tensor:
        width = compute_frame_width(builder.roi.image.size, any(model.size for model in self._roster.covered))
        frame = Frame(builder.roi, builder.exclusion_mask, width)
        step_count, objective = self._count_steps(spec, FRAMED), builder.create_eot_objective(FRAMED)
        problem = builder.create_problem(FRAMED, step_count, objective, frame)
        controller = stopping.OpacityController(
            frame, objective.observations, self._request.options.strength == "frame"
        )
        delta = run_pgd(replace(problem, on_sync=controller.update), self._create_step_callback(step_count))
        self.frames.append(frame.describe())
        return delta


def _add_delta(image: Picture, box: Box, delta: Tensor) -> None:
    """Add the (1, C, H, W) `delta` to `box` in place, rounded to the image's depth."""
    stored = image.pixels[box.slices][..., : image.colours]
    full_scale = get_full_scale(stored)
    levels = delta[0].permute(1, 2, 0).cpu().numpy() * full_scale
    # Several perturbations can add up to a value out of range.
    perturbed = (stored + (levels if stored.dtype.kind == "f" else np.rint(levels))).clip(0, full_scale)
    np.copyto(stored, perturbed, "unsafe", where=levels != 0)


def run_attack(
    request: Request,
    roster: Roster,
    site_encoding: Encoding | None = None,
    on_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
    alpha: float = DEFAULT_ALPHA,
) -> AttackResult:
    """Perturb the request's image. `on_progress` gets the completed steps and the expected total, which can change."""
    options, watermark_mask = request.options, binarize_mask(request.mask)
    image = Picture(request.picture.pixels.copy(), request.picture.profile)
    specs = split_into_tiles(Box.from_shape(watermark_mask.shape)) if options.anywhere else find_rois(watermark_mask)
    attack = _Attack(request, roster, on_progress)
    attack.later_step_count = sum(map(attack.estimate_steps, specs))
    on_progress(0, attack.later_step_count)
    for spec in specs:
        attack.later_step_count -= attack.estimate_steps(spec)
        builder = ProblemBuilder(Roi(image, watermark_mask, spec, roster.device), request, roster, site_encoding)
        if not options.allows_frame:
            delta = attack.run_additive(builder, spec, alpha)
        elif options.strength == "auto" and (probe_delta := attack.run_probe(builder, spec)) is not None:
            delta = probe_delta
        else:
            delta = attack.run_framed(builder, spec)
        _add_delta(image, spec.box, delta)
    return AttackResult(
        image, attack.completed_count, max(attack.frames, key=lambda frame: frame["opacity"], default=None)
    )
