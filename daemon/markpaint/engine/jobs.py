"""The engine's entry point: protect, verify and inpaint, for the worker and for use in process."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from markpaint.engine.advice import suggest_retry
from markpaint.engine.attack.runner import run_attack
from markpaint.engine.evaluation.report import build_report, count_trials, find_worst_verdict
from markpaint.engine.ops.tensors import to_pixels
from markpaint.engine.progress import ProgressReporter
from markpaint.engine.roster import Roster
from markpaint.engine.threat.anywhere import DEFAULT_TARGET
from markpaint.engine.threat.layout import find_rois
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.engine.verification import describe_missing_mark, match_copy
from markpaint.imaging.geometry import boxes_to_mask
from markpaint.imaging.lossy import round_trip
from markpaint.imaging.resizing import fit_to_site
from markpaint.imaging.visibility import measure_visibility
from markpaint.inpainters.registry import LAMA
from markpaint.inpainters.store import format_install_hint
from markpaint_client.options import STRENGTHS, Options
from markpaint_client.pictures import Picture, Pixels, binarize_mask
from markpaint_client.request import Request
from markpaint_client.results import FrameReport, Progress, Report, Result
from markpaint_client.sites import find_site

_FRAME_STEPS_PER_TRIAL = 2.5
"""A trial runs a convolutional network on its whole input, and a frame's step only on a small window."""


def _estimate_evaluation_steps(options: Options, roster: Roster) -> float:
    """The evaluation's duration, in attack steps."""
    is_windowed = options.allows_frame and roster.covered[0].accepts_any_size
    model_count = len(roster.covered) + len(roster.held_out_models)
    return count_trials(options) * model_count * (_FRAME_STEPS_PER_TRIAL if is_windowed else 1)


def _describe_strength(report: Report, options: Options, frame: FrameReport | None) -> None:
    report["frame"], report["epsilon"] = frame, options.linf_bound + (frame["opacity"] if frame else 0)
    names = {epsilon: name for name, epsilon in STRENGTHS.items()}
    report["strength"] = "frame" if frame else names.get(options.linf_bound, "custom")
    if frame:
        report["notes"].append(
            "A remover's mask that also covers the frame leaves no scar, but erases more of the photo."
        )
    if options.perturbation != "pixels":
        report["notes"].append("Pixels were moved, so a sharp edge may have changed by more than epsilon.")


def _discard_attempt(report: Report, previews: dict[str, Pixels]) -> None:
    """Make the report and the previews describe an unchanged image."""
    report["strength"], report["frame"], report["epsilon"], report["visibility"] = None, None, 0, None
    report["claim"] += " The figures are those of the discarded attempt."
    previews["after"] = previews["before"]
    for remover in report["removers"]:
        previews[f"{remover['name']}/protected"] = previews[f"{remover['name']}/unprotected"]


def _protect(request: Request, roster: Roster, reporter: ProgressReporter, report: Report) -> Result:
    options, site_encoding = request.options, None
    if options.site:
        site = find_site(options.site)
        fitted, site_encoding = fit_to_site(request.picture, site, request.mask, request.keep_out), site.encoding
        assert fitted.mask is not None
        request = replace(request, picture=fitted.picture, mask=fitted.mask, keep_out=fitted.keep_out)
        report["notes"] += fitted.notes
    elif request.encoding:
        request = replace(request, picture=request.picture.to_8_bits())
    on_step = reporter.start_stage("protecting", _estimate_evaluation_steps(options, roster))
    attack = run_attack(request, roster, site_encoding, on_step)
    on_trial = reporter.start_stage("checking")
    control, delivered = (round_trip(image, request.encoding) for image in (request.picture, attack.image))
    previews = build_report(report, request, (control, delivered), roster, site_encoding, on_trial)
    report["size"], report["steps"] = list(attack.image.size), attack.step_count
    if find_worst_verdict(report["removers"]) == "removed":
        report["advice"], report["retry"] = suggest_retry(options, attack.frame)
        if options.strength == "auto" and options.allows_frame:
            _discard_attempt(report, previews)
            return Result(report, request.picture, previews)
    _describe_strength(report, options, attack.frame)
    report["visibility"] = measure_visibility(control, delivered)
    return Result(report, attack.image, previews)


def _verify(request: Request, original: Picture, roster: Roster, reporter: ProgressReporter, report: Report) -> Result:
    matched = match_copy(request, original)
    if matched is None:
        describe_missing_mark(report, request.options)
        return Result(report, request.picture)
    request, control = matched.request, matched.control
    report["notes"] += matched.notes
    previews = build_report(report, request, (control, request.picture), roster, None, reporter.start_stage("checking"))
    report["visibility"] = measure_visibility(control, request.picture)
    return Result(report, Picture(previews["after"]), previews)


@torch.no_grad()
def _inpaint(request: Request, roster: Roster, reporter: ProgressReporter, report: Report) -> Result:
    image, mask = request.picture, binarize_mask(request.mask)
    pixels, specs, on_progress = image.pixels.copy(), find_rois(mask), reporter.start_stage("inpainting")
    for index, spec in enumerate(specs):
        on_progress(index, len(specs))
        roi = Roi(image, mask, spec, roster.device)
        scenario = RemovalScenario.with_known_mask(roi, roster.covered[0])
        filled = scenario.remove(scenario.transform_image(roi.colour), scenario.plan_passes())
        filled = filled.mean(1, keepdim=True) if image.colours == 1 else filled
        # The ROI can also hold parts of watermarks that belong to another.
        roi_mask = roi.watermark_mask & boxes_to_mask(roi.watermark_boxes, roi.bounds)
        np.copyto(
            pixels[spec.box.slices][..., : image.colours], to_pixels(filled, pixels)[0], where=roi_mask[..., None]
        )
    return Result(report, Picture(pixels, image.profile))


def run(request: Request, roster: Roster, progress: Callable[[Progress], None] = lambda _: None) -> Result:
    """Run one job. `progress` may raise to cancel it."""
    start_time, reporter = time.monotonic(), ProgressReporter(progress, roster.device.type)
    report = Report(
        models=[inpainter.name for inpainter in roster.covered],
        device=roster.device.type,
        size=list(request.picture.size),
        seconds=0,
        notes=[],
        lama_missing=roster.lama_missing,
    )
    if roster.lama_missing:
        report["notes"].append(f"LaMa, which real removers run, is not installed; {format_install_hint(LAMA)}.")
    if request.options.anywhere and request.target == "original":
        request = replace(request, target=DEFAULT_TARGET)
        report["notes"].append("With no mark to keep, the target is red.")
    if request.original:
        result = _verify(request, request.original, roster, reporter, report)
    else:
        result = (_protect if request.kind == "protect" else _inpaint)(request, roster, reporter, report)
    report["seconds"] = round(time.monotonic() - start_time, 2)
    return result
