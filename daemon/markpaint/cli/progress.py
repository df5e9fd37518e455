"""Progress on stderr: a bar in a terminal, and periodic log lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from markpaint_client import Client, Progress, Result
from markpaint_client.request import Request

_LOG_INTERVAL_SECONDS = 10


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float, float, float | None], None]]:
    """Yields `update(stage, completed, total, remaining_seconds)`."""
    logged_stage, last_log_time = "", 0.0
    with tqdm(bar_format="{desc} |{bar}|", total=1, leave=False, disable=None) as bar:

        def update_progress(stage: str, completed: float, total: float, remaining_seconds: float | None) -> None:
            nonlocal logged_stage, last_log_time
            fraction = completed / (total or 1)
            text = (
                stage
                + f" {fraction:.0%}" * bool(total)
                + ("" if remaining_seconds is None else f", {tqdm.format_interval(remaining_seconds)} left")
            )
            if not bar.disable:
                bar.n = fraction
                bar.set_description_str(text)
            elif stage != logged_stage or time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                logged_stage, last_log_time = stage, time.monotonic()
                print(text, file=sys.stderr)

        yield update_progress


def run_job(request: Request) -> Result:
    with progress_bar() as update_progress:

        def on_progress(progress: Progress) -> None:
            stage = progress.stage + (f" on {progress.device}" if progress.device else "")
            # While loading, `done` and `total` count the bytes of a download.
            is_running = progress.stage not in ("queued", "loading")
            completed, total = (progress.fraction, 1) if is_running else (progress.done, progress.total)
            update_progress(stage, completed, total, progress.seconds_left)

        return Client().run(request, on_progress)
