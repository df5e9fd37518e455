import pytest

from markpaint.engine.jobs import run
from markpaint_client import Client
from tests.support import create_mean_fill_roster


@pytest.fixture
def recorded_jobs(monkeypatch):
    """Replace the daemon by the engine in this process, with a stub inpainter. Returns (request, result) pairs."""
    jobs = []

    def run_in_process(self, request, progress=None, cancel=None):
        jobs.append((request, run(request, create_mean_fill_roster())))
        return jobs[-1][1]

    monkeypatch.setattr(Client, "run", run_in_process)
    monkeypatch.setattr(Client, "start", lambda _: None)
    return jobs
