"""Estimate the remaining time of a running task."""

import time
from collections.abc import Callable


class EtaEstimator:
    """Extrapolates the mean rate since the first update, so that start-up time and resumed work do not bias it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._first_sample: tuple[float, float] | None = None

    def update(self, completed: float, total: float) -> float | None:
        """Return the remaining seconds, or None until `completed` has increased since the first call."""
        now = self._clock()
        self._first_sample = self._first_sample or (completed, now)
        first_completed, first_time = self._first_sample
        if completed <= first_completed:
            return None
        return (now - first_time) / (completed - first_completed) * max(total - completed, 0)
