"""Decisions that follow from the attack's own samples. None of them consults a held-out trial."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from markpaint.engine.attack.frame import MAX_RMS_OPACITY, MIN_RMS_OPACITY, Frame
from markpaint.engine.attack.losses import Observation
from markpaint.engine.evaluation.metrics import SCAR_THRESHOLD

MIN_PROBE_STEPS = 8
_PROBE_SCAR_FRACTION = 0.8
_WINDOW_SIZE = 32
"""The most recent observations of each model that a decision rests on."""
_SCAR_QUANTILE = 0.3
"""The samples include harder masks than the trials, of which a verdict allows 2 in 12 to fail."""
_SAFETY_FACTOR, _MIN_SAFETY_FACTOR = 1.35, 1.1
"""The margin over the threshold that the opacity aims at, and the least that keeps the plate's first colour."""
_MAX_OPACITY_GROWTH = 3
_PLATE_DECISION_STEP = 16
_SUFFICIENT_PULL, _ACCEPTABLE_PULL, _ACCEPTABLE_AFTER_STEPS = 0.98, 0.92, 16


def _group_by_model(observations: Sequence[Observation], count: int) -> list[list[float]]:
    """The last `count` values of each sampled model."""
    groups: dict[int, list[float]] = {}
    for model_index, value in observations:
        groups.setdefault(model_index, []).append(value)
    return [group[-count:] for group in groups.values()]


def has_reached_target(observations: Sequence[Observation], pass_count: int, model_count: int) -> bool:
    """For a known mask with `pass_count` network passes: whether more steps would add change for little pull."""
    groups = _group_by_model(observations, pass_count)
    if len(groups) < model_count or min(map(len, groups)) < pass_count:
        return False
    is_late = len(observations) >= _ACCEPTABLE_AFTER_STEPS * pass_count * model_count
    return min(map(fmean, groups)) >= (_ACCEPTABLE_PULL if is_late else _SUFFICIENT_PULL)


def is_hopeless(observations: Sequence[Observation], completed_fraction: float) -> bool:
    """Whether a model's scar, which grows about as the root of the steps, is too small to reach the threshold."""
    if len(observations) < MIN_PROBE_STEPS:
        return False
    groups = _group_by_model(observations, max(MIN_PROBE_STEPS, len(observations) // 2))
    return min(map(fmean, groups)) < _PROBE_SCAR_FRACTION * SCAR_THRESHOLD * math.sqrt(completed_fraction)


def is_protected(observations: Sequence[Observation]) -> bool:
    groups = _group_by_model(observations, _WINDOW_SIZE)
    return all(np.quantile(scars, _SCAR_QUANTILE) >= SCAR_THRESHOLD for scars in groups)


class OpacityController:
    """Sets a frame to the least opacity at which the samples hold, given that the scar is about proportional to it."""

    def __init__(self, frame: Frame, observations: Sequence[Observation], stays_at_cap: bool) -> None:
        """`observations` is the objective's growing list."""
        self._frame, self._observations, self._read_count = frame, observations, 0
        self._gains: list[Observation] = []
        self._min_opacity = frame.rms_opacity = MAX_RMS_OPACITY if stays_at_cap else MIN_RMS_OPACITY

    def update(self, completed_count: int) -> bool:
        """An `AttackProblem.on_sync` that never stops the run."""
        frame, unread = self._frame, self._observations[self._read_count :]
        self._read_count += len(unread)
        self._gains += (Observation(index, scar / frame.rms_opacity) for index, scar in unread)
        gain = min(float(np.quantile(gains, _SCAR_QUANTILE)) for gains in _group_by_model(self._gains, _WINDOW_SIZE))
        required = _SAFETY_FACTOR * SCAR_THRESHOLD / max(gain, 1e-6)
        falls_short = gain * MAX_RMS_OPACITY < _MIN_SAFETY_FACTOR * SCAR_THRESHOLD
        if completed_count == _PLATE_DECISION_STEP and falls_short and frame.maximise_headroom():
            self._gains.clear()
            return False
        frame.rms_opacity = min(
            max(required, self._min_opacity), _MAX_OPACITY_GROWTH * frame.rms_opacity, MAX_RMS_OPACITY
        )
        return False
