"""Job duration estimates, and what a worker does around a job."""

from types import SimpleNamespace

import numpy as np
import pytest

from markpaint.inpainters import store
from markpaint.inpainters.registry import VGG
from markpaint.service import worker
from markpaint.service.durations import DurationEstimate, estimate_job_duration, record_job_duration
from markpaint.service.worker import execute_job
from markpaint_client import CancelledError, Options, Picture, Result
from markpaint_client.request import Request

SIZE = (1080, 720)


@pytest.fixture(autouse=True)
def home(isolated_home):
    isolated_home.mkdir()
    return isolated_home


def create_request(**options):
    mask = np.zeros(SIZE[::-1], np.uint8)
    mask[300:360, 400:670] = 255
    return Request("protect", Picture(np.zeros((*mask.shape, 3), np.uint8)), mask, options=Options(**options))


def test_estimate_is_the_median_of_comparable_jobs():
    request = create_request()
    assert not estimate_job_duration(request.options, SIZE).is_measured
    for seconds in (100, 5000, 120):
        record_job_duration(request, seconds)
    assert estimate_job_duration(request.options, SIZE, request.mask) == DurationEstimate(pytest.approx(120), True)
    assert estimate_job_duration(request.options, SIZE).seconds == pytest.approx(120, rel=0.15)
    assert not estimate_job_duration(Options(models="mae"), SIZE).is_measured


def test_estimate_scales_with_steps_and_area_after_resizing():
    request = create_request(method="exact", steps=99)
    record_job_duration(request, 10)
    assert estimate_job_duration(Options(method="exact", steps=199), SIZE, request.mask).seconds == pytest.approx(20)
    large_mask = request.mask.repeat(4, 0).repeat(4, 1)
    assert estimate_job_duration(request.options, (4320, 2880), large_mask).seconds > 30
    resizing_options = Options(method="exact", steps=99, site="instagram")
    assert estimate_job_duration(resizing_options, (4320, 2880), large_mask).seconds == pytest.approx(10)


@pytest.mark.parametrize("content", ["{", "[1]", '{"a": 1}'])
def test_damaged_history_is_ignored(home, content):
    (home / "durations.json").write_text(content)
    assert not estimate_job_duration(Options(), SIZE).is_measured


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0.2, "1 second"), (80, "80 seconds"), (170, "3 minutes"), (30_000, "8 hours")]
)
def test_estimate_is_formatted_in_one_unit(seconds, expected):
    assert str(DurationEstimate(seconds, True)) == f"about {expected}"


def test_worker_records_each_protect_job(monkeypatch):
    monkeypatch.setattr(worker, "run", lambda request, *_: Result({"seconds": 42}, request.picture))
    request = create_request()
    execute_job(request, SimpleNamespace(roster=lambda _: None), lambda _: None)
    assert estimate_job_duration(request.options, SIZE, request.mask).seconds == pytest.approx(42)


def test_worker_downloads_vgg_for_the_paper_method_and_can_be_cancelled(monkeypatch):
    def cancel(progress):
        assert (progress.stage, progress.done, progress.total) == ("loading", 5, VGG.size)
        raise CancelledError

    monkeypatch.setattr(store, "get_installed_path", lambda _: None)
    monkeypatch.setattr(store, "fetch", lambda _, on_progress: on_progress(5))
    with pytest.raises(CancelledError):
        execute_job(create_request(method="paper"), None, cancel)
