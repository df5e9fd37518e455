"""Progress over a whole job, from the counts of its stages."""

from collections.abc import Callable

from markpaint_client.eta import EtaEstimator
from markpaint_client.results import Progress


class ProgressReporter:
    def __init__(self, on_progress: Callable[[Progress], None], device_type: str) -> None:
        self._on_progress, self._device_type = on_progress, device_type
        self._eta, self._fraction = EtaEstimator(), 0.0

    def start_stage(self, name: str, later_cost: float = 0) -> Callable[[int, int], None]:
        """Return the callback for the stage's counts. `later_cost` is the work after the stage, in the same unit."""
        initial_fraction = self._fraction

        def report_counts(completed_count: int, total_count: int) -> None:
            fraction = initial_fraction + (1 - initial_fraction) * completed_count / (total_count + later_cost or 1)
            # A stage's total can grow.
            self._fraction = max(self._fraction, fraction)
            remaining_seconds = self._eta.update(fraction, 1)
            self._on_progress(
                Progress(name, completed_count, total_count, remaining_seconds, self._device_type, self._fraction)
            )

        return report_counts
