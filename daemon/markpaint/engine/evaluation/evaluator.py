"""Run removals on the delivered image and on an unprotected control, and compare their fills."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from markpaint.engine.evaluation.metrics import Metrics, compute_colour_cast
from markpaint.engine.evaluation.targets import TargetImage, render_target
from markpaint.engine.evaluation.trials import TrialSpec
from markpaint.engine.ops.tensors import crop_tensor, to_pixels, to_tensor
from markpaint.engine.roster import Roster
from markpaint.engine.threat.layout import find_rois
from markpaint.engine.threat.pipelines import crop_around
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import NetworkPass, RemovalScenario
from markpaint.imaging.geometry import Box, Mask
from markpaint_client.pictures import Picture, Pixels
from markpaint_client.request import Target
from markpaint_client.results import VERDICTS, RemoverReport, ToolReport, Trial

_PREVIEW_MARGIN, _MAX_PREVIEW_SIDE = 96, 1024
_MAX_PASSES_PER_WATERMARK = 2
"""Of a watermark that a tool fills in more passes, all trials but the first score only the largest ones."""


@dataclass(frozen=True, eq=False)
class EvaluationSpec:
    control: Picture
    """The unprotected image, in the delivered one's size and encoding."""
    delivered: Picture
    watermark_mask: Mask
    target: Target
    trials: Sequence[TrialSpec]
    anywhere: bool = False


@dataclass
class Evaluation:
    trials: dict[str, list[Trial]] = field(default_factory=lambda: defaultdict(list))
    """By model name."""
    previews: dict[str, Pixels] = field(default_factory=dict)
    """Of the first trial on the first watermark; see `Result.previews`."""
    preview_box: Box = field(default=Box(0, 0, 0, 0))


def _rank_trial(trial: Trial) -> tuple[int, float]:
    return VERDICTS.index(trial["verdict"]), trial["pull"]


def _count_held(trials: Iterable[Trial]) -> int:
    return sum(trial["verdict"] != "removed" for trial in trials)


def summarise_trials(name: str, is_covered: bool, trials: list[Trial]) -> RemoverReport:
    """The verdict is the best that over three quarters of the trials reach, and at least one trial of each tool."""
    trials_by_tool = defaultdict(list)
    for trial in trials:
        trials_by_tool[trial["tool"]].append(trial)
    tools = [
        ToolReport(
            name=tool, verdict=max(group, key=_rank_trial)["verdict"], held=_count_held(group), trial_count=len(group)
        )
        for tool, group in trials_by_tool.items()
    ]
    lower_quartile = sorted(trials, key=_rank_trial)[(len(trials) - 1) // 4]
    return RemoverReport(
        name=name,
        covered=is_covered,
        verdict=min(lower_quartile["verdict"], *(tool["verdict"] for tool in tools), key=VERDICTS.index),
        pull=round(fmean(trial["pull"] for trial in trials), 3),
        scar=round(fmean(trial["scar"] for trial in trials), 3),
        held=_count_held(trials),
        tools=tools,
        trials=trials,
    )


def _select_passes(scenario: RemovalScenario, max_count: int | None) -> list[NetworkPass]:
    passes, selected = scenario.plan_passes(), set[int]()
    for box in scenario.roi.watermark_boxes:
        counts = np.array([scenario.count_watermark_pixels(network_pass, box) for network_pass in passes])
        selected.update(int(index) for index in np.argsort(-counts, stable=True)[:max_count] if counts[index])
    return [passes[index] for index in sorted(selected)]


def _score_watermarks(
    scenario: RemovalScenario, target: TargetImage, passes: list[NetworkPass], inputs: Tensor, outputs: Tensor
) -> Iterable[Metrics]:
    """`inputs` and `outputs` hold the control's ROI and then the delivered one's, before and after the removal."""
    roi, targets = scenario.roi, scenario.transform_target(target.colour)
    filled_mask = np.zeros_like(scenario.inpaint_mask)
    for network_pass in passes:
        filled_mask[network_pass.output_box.slices] |= network_pass.output_mask
    for box in roi.watermark_boxes:
        controls, fills = crop_tensor(outputs, box).chunk(2)
        casts = compute_colour_cast(inputs.diff(dim=0), scenario.inpaint_mask, box)
        filled = to_tensor(filled_mask[box.slices], roi.device)
        watermark_weights = crop_tensor(roi.watermark_weights, box) * filled
        yield Metrics(
            fills, controls, crop_tensor(targets, box), watermark_weights, filled, casts=casts, is_flat=target.is_flat
        )


def _to_trial(spec: TrialSpec, scenario: RemovalScenario, metrics: Metrics) -> Trial:
    verdict_index, pull, scar, likeness = torch.cat(
        [metrics.verdict_index, metrics.pull, metrics.scar, metrics.likeness]
    ).tolist()
    return Trial(
        tool=spec.pipeline.name,
        mask=spec.mask_label,
        view=str(scenario.pipeline),
        copy=str(scenario.transform),
        verdict=VERDICTS[int(verdict_index)],
        pull=round(pull, 3),
        scar=round(scar, 3),
        likeness=round(likeness, 3),
    )


def _compute_preview_box(roi: Roi) -> Box:
    box = crop_around(roi.watermark_boxes[0], _PREVIEW_MARGIN, roi.bounds)
    width, height = min(box.width, _MAX_PREVIEW_SIDE), min(box.height, _MAX_PREVIEW_SIDE)
    return Box(0, 0, width, height).translate(box.left + (box.width - width) // 2, box.top + (box.height - height) // 2)


@torch.no_grad()
def evaluate(spec: EvaluationSpec, roster: Roster, on_progress: Callable[[int, int], None]) -> Evaluation:
    """`on_progress` gets the completed and the total number of removals. A trial counts as its weakest watermark."""
    models, roi_specs = [*roster.covered, *roster.held_out_models], find_rois(spec.watermark_mask)
    candidates: dict[tuple[int, str], list[Trial]] = defaultdict(list)
    evaluation, completed_count = Evaluation(), 0

    def add_previews(names: tuple[str, str], images: Tensor) -> None:
        if names[0] not in evaluation.previews:
            box = _compute_preview_box(roi)
            evaluation.previews |= zip(names, to_pixels(crop_tensor(images, box)), strict=True)
            evaluation.preview_box = box.relative_to(roi.image_bounds)

    for roi_spec in roi_specs:
        roi, delivered = (
            Roi(image, spec.watermark_mask, roi_spec, roster.device) for image in (spec.control, spec.delivered)
        )
        colours, target = torch.cat([roi.colour, delivered.colour]), render_target(roi, spec.target, spec.anywhere)
        add_previews(("before", "after"), roi.to_rgb(colours, to_srgb=True))
        for index, trial in enumerate(spec.trials):
            inputs = None
            for model in models:
                on_progress(completed_count, len(roi_specs) * len(spec.trials) * len(models))
                scenario = trial.create_scenario(roi, model)
                inputs = scenario.transform_image(colours) if inputs is None else inputs
                passes = _select_passes(scenario, _MAX_PASSES_PER_WATERMARK if index else None)
                outputs = scenario.remove(inputs, passes)
                scores = _score_watermarks(scenario, target, passes, inputs, outputs)
                candidates[index, model.name] += (_to_trial(trial, scenario, metrics) for metrics in scores)
                add_previews((f"{model.name}/unprotected", f"{model.name}/protected"), outputs)
                completed_count += 1
    for (_, name), trials in candidates.items():
        evaluation.trials[name].append(min(trials, key=_rank_trial))
    return evaluation
