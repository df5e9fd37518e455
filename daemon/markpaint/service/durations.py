"""Predict a protect job's duration from the measured durations of earlier jobs on this machine, without torch.

A job's work is its step count times the area that the networks see, in units of one step on a typical text watermark.
The seconds per unit are the median over the latest jobs with the same method, models and device.
"""

import json
import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from markpaint.imaging.geometry import Box, dilate_mask
from markpaint.inpainters.choice import load_model_choice
from markpaint_client.home import atomic_replace, get_home_directory
from markpaint_client.options import Options
from markpaint_client.pictures import Pixels, binarize_mask
from markpaint_client.request import Request
from markpaint_client.sites import find_site

_SAMPLE_COUNT = 7
_TYPICAL_STEP_COUNTS = {"robust": 40, "exact": 72, "paper": 100}
_EVALUATION_STEP_COUNTS = {"robust": 30, "exact": 1, "paper": 1}
"""The cost of the check, in optimisation steps."""
_CONTEXT_MARGIN = 128
_CONTEXT_CELL_SIZE = 16
_TYPICAL_CONTEXT_AREA = 530 * 320
_PRIOR_SECONDS_PER_UNIT = {"gpu": 0.02, "cpu": 2.0}
"""Orders of magnitude for LaMa. The CPU's is for one core, and is divided by the square root of the core count."""


@dataclass(frozen=True)
class DurationEstimate:
    seconds: float
    is_measured: bool
    """False if no comparable job has run on this machine yet."""

    def __str__(self) -> str:
        unit, unit_seconds = next(
            (unit, length)
            for unit, length in (("hour", 3600), ("minute", 60), ("second", 1))
            if self.seconds >= 1.5 * length or length == 1
        )
        count = max(1, round(self.seconds / unit_seconds))
        return f"{'about' if self.is_measured else 'very roughly'} {count} {unit}{'s' * (count != 1)}"


def _get_history_path() -> Path:
    return get_home_directory() / "durations.json"


def _load_history() -> dict[str, list[float]]:
    """Return seconds per work unit by job key. The file is a cache, so a damaged one counts as empty."""
    try:
        return {key: list(map(float, rates)) for key, rates in json.loads(_get_history_path().read_bytes()).items()}
    except OSError, ValueError, TypeError, AttributeError:
        return {}


def _list_models(options: Options) -> list[str]:
    return sorted(options.models or load_model_choice() or ["lama"])


def _get_job_key(options: Options) -> str:
    return " ".join([options.method, options.device, *_list_models(options), *["anywhere"] * options.anywhere])


def _compute_work(options: Options, size: tuple[int, int], mask: Pixels | None) -> float:
    width, height = find_site(options.site).fit_size(*size) if options.site else size
    context_area: float = width * height if options.anywhere else min(width * height, _TYPICAL_CONTEXT_AREA)
    if mask is not None and not options.anywhere:
        grid = Box(0, 0, width, height).scale_size(1 / _CONTEXT_CELL_SIZE)
        cells = cv2.resize(binarize_mask(mask) * np.uint8(255), grid[2:], interpolation=cv2.INTER_AREA) > 0
        context_area = float(dilate_mask(cells, _CONTEXT_MARGIN // _CONTEXT_CELL_SIZE).mean()) * width * height
    step_count = (options.steps or _TYPICAL_STEP_COUNTS[options.method]) + _EVALUATION_STEP_COUNTS[options.method]
    # Per-step overhead dominates on a tiny image.
    return step_count * max(context_area / _TYPICAL_CONTEXT_AREA, 0.25)


def estimate_job_duration(options: Options, size: tuple[int, int], mask: Pixels | None = None) -> DurationEstimate:
    """`size` is the image's (width, height). Without `mask`, one typical text watermark is assumed."""
    work = _compute_work(options, size, mask)
    if rates := _load_history().get(_get_job_key(options)):
        return DurationEstimate(work * median(rates), True)
    has_gpu = shutil.which("nvidia-smi") if options.device == "auto" else options.device != "cpu"
    cpu_rate = _PRIOR_SECONDS_PER_UNIT["cpu"] / math.sqrt(os.process_cpu_count() or 1)
    rate = _PRIOR_SECONDS_PER_UNIT["gpu"] if has_gpu else cpu_rate
    return DurationEstimate(work * rate * len(_list_models(options)), False)


def record_job_duration(request: Request, seconds: float) -> None:
    """Add a finished job to the history. A failure to write it must not fail the job."""
    history, key = _load_history(), _get_job_key(request.options)
    rate = seconds / _compute_work(request.options, request.picture.size, request.mask)
    history[key] = [*history.get(key, []), rate][-_SAMPLE_COUNT:]
    with suppress(OSError), atomic_replace(_get_history_path()) as partial_path:
        partial_path.write_text(json.dumps(history))
