"""The contact sheet and the preview page, in Chromium."""

import os
import sys

import pytest
from PIL import Image

from markpaint.batch.preview import PREVIEW_NAME
from markpaint.batch.result import SHEET_NAME
from tests.batch.support import set_verdict
from tests.files.tools import create_sample_pixels

MARKUP = "<img src=x onerror=alert(1)><b>&amp;\"'"
NAMES = [f"{MARKUP}.jpg", "javascript:alert(1).jpg", "50% #1?.jpg", "写真/صورة {{ 7 }}.jpg", "w" * 200 + ".jpg"]


def get_texts(browser, selector):
    return [element.get_property("textContent") for element in browser.find_elements("css selector", selector)]


def open_page(browser, path):
    """Return the widths of the page's images once they have loaded, with 0 for a broken one."""
    browser.set_window_size(1400, 1000)
    browser.get(path.as_uri())
    widths = browser.execute_script(
        "return Promise.all([...document.images].map(image => {"
        " image.loading = 'eager'; return image.decode().then(() => image.naturalWidth, () => 0) }))"
    )
    browser.save_screenshot(path.with_name("screenshot.png"))
    assert browser.get_log("browser") == []
    browser.set_window_size(500, 800)
    assert browser.execute_script("const page = document.documentElement; return page.scrollWidth <= page.clientWidth")
    return widths


def test_sheet_is_sorted_weakest_first_and_shows_fills(browser, batch, backend):
    verdicts = {240: ("redrawn", 0.6), 256: ("scarred", 0.3), 272: ("removed", 0.4), 96: ("scarred", 0.1)}

    def override_report(request, report):
        verdict, pull = verdicts[request.picture.size[0]]
        set_verdict(report, verdict, pull=pull)

    backend.on_report = override_report
    batch.add_input("d.png", Image.fromarray(create_sample_pixels()))
    batch.run()
    batch.output_directory = batch.output_directory.rename(batch.output_directory.with_name("moved"))
    assert batch.run()["kept"] == 4
    widths = open_page(browser, batch.report_directory / SHEET_NAME)
    assert (widths[::3], len(widths), all(widths)) == ([272, 96, 256, 240], 12, True)
    assert get_texts(browser, ".name") == ["c.jpg", "d.jpg", "b.jpg", "a.jpg"]
    assert get_texts(browser, ".verdict") == ["removed", "scarred", "scarred", "redrawn"]
    assert [text.startswith("Not protected") for text in get_texts(browser, ".headline")] == [True, False, False, False]
    assert len(get_texts(browser, ".damage")) == 4
    browser.find_elements("css selector", "figure summary")[1].click()
    assert f"From {batch.input_directory / 'd.png'}" in browser.find_element("tag name", "main").text
    browser.find_element("css selector", "figure a").click()
    assert browser.current_url == (batch.output_directory / "c.jpg").as_uri()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow these names")
@pytest.mark.usefixtures("backend")
def test_file_names_are_escaped_on_the_sheet_and_the_preview(browser, batch):
    for name in (*NAMES, os.fsdecode(b"latin \xe9.jpg")):
        batch.add_input(name, Image.fromarray(create_sample_pixels()))
    for name in (f"{MARKUP}.png", f"{MARKUP}.txt"):
        (batch.input_directory / name).write_text("no picture")
    batch.output_directory = batch.output_directory.with_name(MARKUP)
    batch.run("--text", MARKUP)
    widths = open_page(browser, batch.report_directory / SHEET_NAME)
    assert (len(widths), all(widths)) == (27, True)
    assert set(NAMES) < set(get_texts(browser, ".name"))
    assert get_texts(browser, "h1, #failed b, #ignored bdi") == [MARKUP, f"{MARKUP}.png", f"{MARKUP}.txt"]

    batch.run("--text", MARKUP, "--preview")
    widths = open_page(browser, batch.report_directory / PREVIEW_NAME)
    assert (len(widths), all(widths)) == (9, True)
    assert set(NAMES) < set(get_texts(browser, ".name"))
    assert get_texts(browser, "#failed li")[0].startswith(f"{MARKUP}.png: ")
    assert get_texts(browser, "#duration")[0].startswith("very roughly")
