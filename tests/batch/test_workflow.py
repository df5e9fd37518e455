"""--preview before a run, --find, and --retry and the lookup of a downloaded copy after it."""

import base64
import io
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data

from markpaint.batch.lookup import find_original
from markpaint.imaging.lossy import round_trip
from markpaint_client import Encoding, InputError, Picture
from tests.batch.support import index_by_input, set_verdict
from tests.files.tools import compute_mean_difference, run_main
from tests.stamping.support import DATA_DIRECTORY

pytestmark = pytest.mark.usefixtures("backend")


def test_preview_shows_the_real_placement_under_a_banner_and_writes_no_image(batch, backend):
    summary = batch.run("--preview")
    assert (summary["code"], summary["previewed"], summary["estimated_seconds"] > 0) == (0, 3, True)
    assert (backend.requests, batch.output_directory.exists()) == ([], False)
    assert not list(batch.report_directory.rglob("*.jpg"))

    batch.run()
    first_image = re.search(r"base64,([^\"]+)", Path(summary["preview"]).read_text())[1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(first_image))))
    request = next(request for request in backend.requests if request.picture.size == (240, 160))
    assert compute_mean_difference(pixels[:4], (179, 38, 30)) < 8
    assert (
        compute_mean_difference(pixels[-160:, 40:280][request.mask > 127], request.picture.pixels[request.mask > 127])
        < 15
    )


def test_automatic_position_respects_keep_out(batch, tmp_path):
    inputs = [batch.input_directory / "a.jpg"]
    left, top, width, height = batch.run(inputs=inputs)["pictures"][0]["mark"]
    keep_out = Image.new("1", (240, 160))
    keep_out.paste(1, (left, top, left + width, top + height))
    keep_out.save(tmp_path / "face.png")
    new_left, new_top, *_ = batch.run("--keep-out", tmp_path / "face.png", inputs=inputs)["pictures"][0]["mark"]
    assert abs(new_left - left) > width + 25 or abs(new_top - top) > height + 25


def test_find_locates_each_existing_logo_and_fails_an_unmarked_image(batch, tmp_path):
    batch.logo_path = DATA_DIRECTORY / "logo.svg"
    stamped = batch.run("--size", "40%", inputs=[batch.input_directory / "a.jpg"])["pictures"][0]
    batch.add_input("marked.png", Image.open(batch.output_directory / "a.jpg"))
    batch.output_directory = tmp_path / "second"
    summary = batch.run(
        "--find", batch.logo_path, inputs=[batch.input_directory / name for name in ("b.jpg", "marked.png")]
    )
    assert index_by_input(summary, "mark") == {"marked.png": pytest.approx(stamped["mark"], abs=3)}
    assert (stamped["damage"] > 0.05, summary["pictures"][0]["damage"]) == (True, None)
    assert "not found" in summary["failed"][0]["message"]


def test_printed_command_retries_only_the_unprotected_images(batch, backend):
    def override_report(request, report):
        width, steps = request.picture.size[0], request.options.steps
        set_verdict(report, "scarred" if width == 240 or (width, steps) == (256, 3) else "removed")
        report["retry"] = {"steps": steps + 1} if width == 256 else None

    backend.on_report = override_report
    stdout = run_main(*batch.build_arguments()).stdout
    assert re.findall(r"^  (\w\.jpg)", stdout, re.MULTILINE) in (["b.jpg", "c.jpg"], ["c.jpg", "b.jpg"])
    for expected_steps in (2, 3):
        backend.requests.clear()
        stdout = run_main(*shlex.split(re.search(r"^  markpaint (.*)", stdout, re.MULTILINE)[1])).stdout
        assert [(request.picture.size[0], request.options.steps) for request in backend.requests] == [
            (256, expected_steps)
        ]
    assert "--retry" not in stdout
    summary = batch.run()
    assert (summary["made"], index_by_input(summary, "protected")) == (
        0,
        {"a.jpg": True, "b.jpg": True, "c.jpg": False},
    )


def test_lookup_restores_the_original_of_a_downloaded_copy_from_a_burst(batch, backend):
    shutil.rmtree(batch.input_directory)
    for index in range(3):
        batch.add_input(f"burst-{index}.png", Image.fromarray(data.chelsea()[: 280 + index, index:]))
    batch.add_input("other.png", Image.fromarray(data.coffee()[::2, ::2]))
    batch.run("--target", "red", "--steps", 3, "--strength", "normal")
    shutil.rmtree(batch.input_directory)
    directory = batch.output_directory.rename(batch.output_directory.with_name("moved"))

    request = next(request for request in backend.requests if request.picture.size == (450, 281))
    output = Image.open(directory / "burst-1.jpg")
    original = find_original(
        round_trip(Picture(np.asarray(output.resize((300, 187)))), Encoding("JPEG", 60)), directory
    )
    assert (original.name, original.target, original.method) == ("burst-1.jpg", "red", "exact")
    assert np.array_equal(original.picture.pixels, round_trip(request.picture, request.encoding).pixels)
    assert not np.array_equal(original.picture.pixels, output)
    assert np.array_equal(original.mask > 127, request.mask > 127)

    cropped_copy = Picture(np.asarray(Image.open(directory / "other.jpg"))[5:-5, 10:-5])
    assert find_original(cropped_copy, directory).name == "other.jpg"
    with pytest.raises(InputError, match="matches none of the 4"):
        find_original(Picture(data.astronaut()), directory)
    with pytest.raises(InputError, match="no records"):
        find_original(cropped_copy, directory / "missing")
