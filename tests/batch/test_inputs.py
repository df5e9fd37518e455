"""Every input is accounted for, and only public files reach the output directory."""

import json
import shutil

import pytest
from PIL import Image

from markpaint.batch.result import REPORT_NAME, SHEET_NAME
from tests.batch.support import get_ignore_reasons, index_by_input
from tests.files.tools import create_sample_pixels, run_main

pytestmark = pytest.mark.usefixtures("backend")
IMAGE = Image.fromarray(create_sample_pixels())


def test_system_directories_and_other_files_are_listed_with_a_reason(batch):
    expected_reasons = {
        "#recycle": "deleted",
        "$RECYCLE.BIN": "deleted",
        "day/@eaDir": "thumbnails",
        "Catalog Previews.lrdata": "previews",
        "#snapshot": "snapshots",
        ".Trash-1000": "hidden",
    }
    for directory in expected_reasons:
        batch.add_input(f"{directory}/photo.jpg/x.jpg", IMAGE)
    for name in ("a.NEF", "notes.pdf"):
        (batch.input_directory / name).write_text("private")
    (batch.input_directory / "loop").symlink_to(batch.input_directory)
    batch.logo_path = shutil.copy(batch.logo_path, batch.input_directory)
    expected_reasons |= {"a.NEF": "raw", "notes.pdf": "format", "loop": "link", "logo.png": "logo"}

    reasons = get_ignore_reasons(batch.run())
    assert reasons.keys() == expected_reasons.keys()
    assert all(word in reasons[name] for name, word in expected_reasons.items())
    assert sorted(batch.get_output_mtimes()) == ["a.jpg", "b.jpg", "c.jpg"]
    assert "it holds snapshots or system files: #snapshot" in run_main(*batch.build_arguments()).stdout


def test_originals_inside_an_output_directory_are_processed(batch, tmp_path):
    batch.add_input("2026/raw/one.jpg", IMAGE)
    batch.output_directory = batch.input_directory / "2026"
    assert batch.run(inputs=[batch.output_directory / "raw"])["made"] == 1
    batch.add_input("2026/two.png", IMAGE)
    expected_inputs = {"a.jpg", "b.jpg", "c.jpg", "2026/raw/one.jpg", "2026/two.png"}
    for output_directory in (tmp_path / "elsewhere", batch.input_directory / "2026"):
        batch.output_directory = output_directory
        summary = batch.run()
        assert index_by_input(summary, "output").keys() == expected_inputs
        assert get_ignore_reasons(summary) == {"2026/one.jpg": "is an output of markpaint"}


def test_files_and_directories_can_be_mixed(batch):
    batch.add_input("day/a.jpg", IMAGE)
    batch.add_input("#recycle/deleted.jpg", IMAGE)
    (batch.input_directory / "a.pdf").write_text("private")
    first_file = batch.input_directory / "a.jpg"
    assert batch.run(inputs=[first_file])["made"] == 1

    summary = batch.run(inputs=[*sorted(batch.input_directory.iterdir()), first_file])
    assert (summary["made"], summary["kept"]) == (3, 1)
    assert summary["ignored"] == ["#recycle", "a.pdf", "a.jpg"]
    assert sorted(batch.get_output_mtimes()) == ["a-2.jpg", "a.jpg", "b.jpg", "c.jpg"]


def test_named_file_is_never_overwritten_by_its_output(batch):
    path, batch.output_directory = batch.input_directory / "a.jpg", batch.input_directory
    original_data = path.read_bytes()
    assert "never overwritten" in batch.run("--force", inputs=[path])["failed"][0]["message"]
    assert path.read_bytes() == original_data


def test_avif_is_an_input(batch):
    batch.add_input("phone.AVIF", IMAGE, format="AVIF")
    assert index_by_input(batch.run(), "output")["phone.AVIF"] == "phone.jpg"


def test_output_directory_holds_only_the_images(batch):
    (batch.input_directory / "broken.jpg").write_bytes(b"\xff\xd8")
    (batch.input_directory / "contract.pdf").write_text("private")
    summary = batch.run()
    assert sorted(path.name for path in batch.output_directory.iterdir()) == ["a.jpg", "b.jpg", "c.jpg"]
    assert summary["report"] == str(batch.report_directory / REPORT_NAME)
    assert batch.report_directory.parents[1].stat().st_mode & 0o077 == 0


def test_user_file_in_the_report_directory_is_replaced_only_with_force(batch, backend, tmp_path):
    report_path = tmp_path / REPORT_NAME
    report_path.write_text("mine")
    assert "--force" in batch.run("--report", tmp_path)["message"]
    assert (report_path.read_text(), backend.requests) == ("mine", [])
    assert batch.run("--report", tmp_path, "--force")["made"] == 3
    assert batch.run("--report", tmp_path)["sheet"] == str(tmp_path / SHEET_NAME)
    assert json.loads(report_path.read_bytes())["kept"] == 3
