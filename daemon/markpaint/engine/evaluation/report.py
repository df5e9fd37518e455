"""Choose a job's trials, run them, and write the verdict, its claim and its limits into the report."""

from collections.abc import Callable, Iterator

from markpaint.engine.evaluation.evaluator import Evaluation, EvaluationSpec, evaluate, summarise_trials
from markpaint.engine.evaluation.trials import TrialSpec, list_anywhere_trials, list_watermark_trials
from markpaint.engine.roster import Roster
from markpaint.engine.threat.anywhere import MAX_AREA_FRACTION, compute_mask_area
from markpaint.engine.threat.layout import compute_crop_loss, find_watermark_boxes
from markpaint.engine.threat.pipelines import MAX_CROP_MARGIN, MAX_INPUT_AREA, crop_around
from markpaint.imaging.geometry import Box, Mask, boxes_to_mask
from markpaint.imaging.resizing import resize_for_publishing, resize_mask
from markpaint_client.encoding import Encoding
from markpaint_client.options import Options
from markpaint_client.pictures import MIN_SIDE, Picture, Pixels, binarize_mask
from markpaint_client.request import Request
from markpaint_client.results import NO_LAMA, VERDICTS, RemoverReport, Report, Shrunk
from markpaint_client.sites import find_site

_SMALLEST_SITE = "instagram"
_SHRUNK_TRIAL_COUNT = 2
_MAX_CHEAP_CROP_LOSS = 0.2
"""The fraction of an image that someone will give up to crop its watermark off."""
_ImagePair = tuple[Picture, Picture]
"""The unprotected control, and the delivered image."""
_OnProgress = Callable[[int, int], None]


def _list_specs(
    request: Request, pair: _ImagePair, site_encoding: Encoding | None, limit: int | None
) -> list[EvaluationSpec]:
    options, image_bounds = request.options, Box.from_shape(pair[0].pixels.shape)
    is_robust = options.method == "robust"
    if options.anywhere:
        return [
            EvaluationSpec(*pair, boxes_to_mask([box], image_bounds), request.target, [trial], anywhere=True)
            for box, trial in list_anywhere_trials(image_bounds, options.seed, is_robust, site_encoding)[:limit]
        ]
    trials = list_watermark_trials(options.seed, site_encoding) if is_robust else [TrialSpec()]
    return [
        EvaluationSpec(*pair, binarize_mask(resize_mask(request.mask, pair[0].size)), request.target, trials[:limit])
    ]


def count_trials(options: Options) -> int:
    if options.anywhere:
        return len(list_anywhere_trials(Box(0, 0, MIN_SIDE, MIN_SIDE), 0, False, None))
    return len(list_watermark_trials(0, None)) if options.method == "robust" else 1


def _run_specs(
    specs: list[EvaluationSpec], roster: Roster, on_progress: _OnProgress
) -> tuple[list[RemoverReport], Evaluation]:
    """Each model's report over all `specs`, and the first spec's evaluation."""
    evaluations: list[Evaluation] = []
    for spec in specs:
        evaluations.append(
            evaluate(
                spec, roster, lambda count, total: on_progress(len(evaluations) * total + count, len(specs) * total)
            )
        )
    reports = [
        summarise_trials(
            name, index < len(roster.covered), [trial for result in evaluations for trial in result.trials[name]]
        )
        for index, name in enumerate(evaluations[0].trials)
    ]
    return reports, evaluations[0]


def find_worst_verdict(removers: list[RemoverReport]) -> str:
    return min((remover["verdict"] for remover in removers if remover["covered"]), key=VERDICTS.index)


def _format_claim(options: Options, image: Picture) -> str:
    size, is_robust = "{} x {}".format(*image.size), options.method == "robust"
    if options.anywhere:
        side = round(compute_mask_area(Box.from_shape(image.pixels.shape), MAX_AREA_FRACTION) ** 0.5)
        copies = "JPEG and lossless copies" if is_robust else "a lossless copy only"
        return f"Checked at {size} on {copies}, with unseen holes of up to about {side} x {side}."
    if is_robust:
        return (
            f"Checked at {size} as five removal tools would run these models, with masks, crop margins and qualities"
            " that the protection was not tuned on."
        )
    return f"Checked only with the given mask on a lossless copy at {size}; any other may defeat it."


def _list_limits(watermark_mask: Mask) -> Iterator[str]:
    image_bounds, boxes = Box.from_shape(watermark_mask.shape), find_watermark_boxes(watermark_mask)
    if (crop_loss := compute_crop_loss(boxes, image_bounds)) < _MAX_CHEAP_CROP_LOSS:
        yield f"The mark is so near an edge that cropping off {crop_loss:.0%} of the image removes it."
    if any(crop_around(box, MAX_CROP_MARGIN, image_bounds).area > MAX_INPUT_AREA for box in boxes):
        yield "The mark is so large that the removers saw it shrunk; one that works at full size was not checked."


def _evaluate_shrunk(request: Request, pair: _ImagePair, roster: Roster, on_progress: _OnProgress) -> Shrunk | None:
    """A few trials at a site's size, for a larger image that was protected at its own."""
    site, options = find_site(_SMALLEST_SITE), request.options
    size = site.fit_size(*pair[0].size)
    if options.method != "robust" or options.site or size == pair[0].size or min(size) < MIN_SIDE:
        return None
    shrunk_pair = resize_for_publishing(pair[0], size), resize_for_publishing(pair[1], size)
    specs = _list_specs(request, shrunk_pair, site.encoding, _SHRUNK_TRIAL_COUNT)
    return Shrunk(size=list(size), removers=_run_specs(specs, roster, lambda *_: on_progress(1, 1))[0])


def build_report(
    report: Report,
    request: Request,
    pair: _ImagePair,
    roster: Roster,
    site_encoding: Encoding | None,
    on_progress: _OnProgress,
) -> dict[str, Pixels]:
    """Add the evaluation's fields to `report`, and return the previews."""
    options = request.options
    removers, evaluation = _run_specs(_list_specs(request, pair, site_encoding, None), roster, on_progress)
    verdict, box = find_worst_verdict(removers), evaluation.preview_box
    report["verdict"] = NO_LAMA if roster.lama_missing else verdict
    report["protected"] = not roster.lama_missing and verdict != "removed"
    report["method"], report["removers"], report["seed"] = options.method, removers, options.seed
    report["claim"], report["advice"], report["retry"] = _format_claim(options, pair[1]), None, None
    report["preview_box"] = [box.left, box.top, box.width, box.height]
    report["shrunk"] = shrunk = _evaluate_shrunk(request, pair, roster, on_progress)
    if shrunk and find_worst_verdict(shrunk["removers"]) == "removed":
        report["notes"].append(
            "The mark is removed once a site shrinks this image; protect it at the size that will be posted."
        )
    if not options.anywhere:
        report["notes"] += _list_limits(binarize_mask(request.mask))
    return evaluation.previews
