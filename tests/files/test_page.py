"""The --report page, in Chromium."""

import errno
import json
import os
import sys

import pytest
from PIL import Image

from markpaint_client.summary import format_headline
from tests.batch.conftest import browser  # noqa: F401 (a fixture)
from tests.files.tools import create_sample_pixels, run_main

pytestmark = pytest.mark.usefixtures("recorded_jobs")
MARKUP = "<img src=x onerror=alert(1)> & co" if sys.platform != "win32" else "&lt; & co"


@pytest.fixture
def run_protect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(create_sample_pixels(240, 160)).save("in.png")
    return lambda *extra: run_main("protect", "in.png", "--text", "Ann", "--steps", 1, "--report", "r.html", *extra)


def test_page_leads_with_the_outcome_and_explains_each_figure(request, run_protect, tmp_path):
    driver = request.getfixturevalue("browser")

    def get_texts(selector):
        return [element.text for element in driver.find_elements("css selector", selector)]

    report = json.loads(run_protect("-o", f"{MARKUP}.png", "--strength", "subtle", "--json").stdout)
    assert not report["protected"]
    driver.get((tmp_path / "r.html").as_uri())
    assert get_texts("body > :nth-child(-n + 2)") == [format_headline(report), report["advice"]]
    assert get_texts("#name") == [f"{MARKUP}.png"]
    image_widths = driver.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert (len(image_widths), all(image_widths), driver.get_log("browser")) == (5, True, [])
    assert f"{report['damage']:.2f}" in get_texts("#damage")[0]
    assert f"PSNR {report['visibility']['psnr']:.1f} dB" in get_texts("#visibility dt")
    assert len(get_texts("#visibility dt + dd")) == len(get_texts("#visibility dt"))

    tools = report["removers"][0]["tools"]
    assert get_texts(".tools b") == [tool["name"] for tool in tools] != []

    driver.find_element("tag name", "summary").click()
    trials = report["removers"][0]["trials"]
    assert get_texts("td:last-child") == [trial["verdict"] for trial in trials]
    assert len(list(filter(None, get_texts("th small")))) == len(get_texts("th"))
    assert "protected" not in get_texts("body")[0].lower().replace("not protected", "").replace("unprotected", "")

    driver.set_window_size(500, 800)
    assert driver.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
def test_verdict_is_printed_when_the_page_cannot_be_written(run_protect, tmp_path, monkeypatch, flags):
    def fail_after_the_image(_descriptor):
        if (tmp_path / "out.png").exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail_after_the_image)
    process = run_protect("-o", "out.png", "--method", "exact", *flags)
    assert (process.returncode, "Cannot write r.html: No space" in process.stderr) == (1, True)
    if flags:
        assert {"verdict", "error", "output"} <= json.loads(process.stdout).keys()
    else:
        assert "Verdict: " in process.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.png", "out.png"]
