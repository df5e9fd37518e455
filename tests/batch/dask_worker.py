"""Preloaded by the test cluster's workers: a stub inpainter, and one SIGKILL in the middle of the run."""

import os
import signal
from pathlib import Path
from types import SimpleNamespace

from markpaint.batch import worker
from tests.support import create_mean_fill_roster


def _create_roster(request):
    marker_path = Path(os.environ["KILLED_FILE"])
    if request.picture.size[0] == 272 and not marker_path.exists():
        marker_path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return create_mean_fill_roster()


def dask_setup(_):
    worker._get_model_cache = lambda: SimpleNamespace(roster=_create_roster)
