import os
import shutil

import pytest
from PIL import Image, ImageDraw

from markpaint.cli import batch as command
from tests.batch.support import BatchFixture, StubBackend
from tests.files.tools import create_sample_pixels, require_dependency


@pytest.fixture
def batch(tmp_path, isolated_home):
    """Three small photos and a logo."""
    batch = BatchFixture(tmp_path / "shoot", tmp_path / "proofs", tmp_path / "logo.png")
    for index, name in enumerate(("a.jpg", "b.jpg", "c.jpg")):
        batch.add_input(name, Image.fromarray(create_sample_pixels(240 + 16 * index, 160)))
    logo = Image.new("RGBA", (220, 120), (0, 255, 0, 0))
    ImageDraw.Draw(logo).ellipse((10, 10, 209, 109), outline="white", width=16)
    logo.save(batch.logo_path)
    return batch


@pytest.fixture
def backend(monkeypatch):
    backend = StubBackend()
    monkeypatch.setattr(command, "_create_backend", lambda *_: backend)
    return backend


@pytest.fixture(scope="session")
def browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = require_dependency(shutil.which("chromium"), "Chromium")
    for flag in (
        "headless",
        "disable-gpu",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Given the driver's path, Selenium downloads nothing and reports nothing.
    service = webdriver.ChromeService(require_dependency(shutil.which("chromedriver"), "ChromeDriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver
