"""A repeated command processes only what is missing or out of date, and never overwrites a user's file."""

import errno
import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from PIL import Image

from markpaint.batch import runner
from markpaint.batch.result import SHEET_NAME
from markpaint.batch.state import FORMAT, State, lock_output_directory
from tests.batch.support import index_by_input
from tests.files.tools import create_sample_pixels

pytestmark = pytest.mark.usefixtures("backend")
OTHER_IMAGE = Image.fromarray(create_sample_pixels())


@pytest.fixture
def rerun(batch):
    """Run a first batch. Return a function that runs another and returns the names of the outputs that it wrote."""
    batch.run()

    def run_again(*extra_arguments):
        before = batch.get_output_mtimes()
        summary = batch.run(*extra_arguments)
        names = sorted(name for name, _ in batch.get_output_mtimes().items() - before.items())
        assert (summary["made"], summary["failed"]) == (len(names), [])
        return names

    return run_again


def test_unchanged_outputs_are_kept_even_after_directories_move(batch, rerun):
    assert rerun() == []
    (batch.input_directory / "a.jpg").touch()
    assert rerun("--device", "cpu", "--workers", 2, "--size", "25%") == []
    batch.input_directory = batch.input_directory.rename(batch.input_directory.with_name("moved"))
    batch.output_directory = batch.output_directory.rename(batch.output_directory.with_name("moved too"))
    assert rerun() == []
    batch.add_input("a.jpg", OTHER_IMAGE)
    assert rerun() == ["a.jpg"]
    batch.assert_complete()


def test_missing_truncated_and_new_outputs_are_made_deterministically(batch, rerun):
    first = (batch.output_directory / "a.jpg").read_bytes()
    (batch.output_directory / "a.jpg").unlink()
    os.truncate(batch.output_directory / "b.jpg", 900)
    batch.add_input("d.jpg", OTHER_IMAGE)
    assert rerun() == ["a.jpg", "b.jpg", "d.jpg"]
    assert (batch.output_directory / "a.jpg").read_bytes() == first
    batch.assert_complete()


def test_edit_with_unchanged_size_and_mtime_is_detected(batch, rerun):
    path = batch.add_input("d.bmp", OTHER_IMAGE)
    assert rerun() == ["d.jpg"]
    status = path.stat()
    batch.add_input("d.bmp", OTHER_IMAGE.rotate(180))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert rerun() == ["d.jpg"]


@pytest.mark.parametrize(
    "extra_arguments",
    [
        ("--opacity", "50%"),
        ("--text", "Ann"),
        ("--for", "x"),
        ("--quality", 70),
        ("--seed", 1),
        ("--target", "red"),
        ("--keep-gps",),
        ("--keep-personal",),
    ],
    ids=lambda extra_arguments: extra_arguments[0],
)
def test_changed_setting_invalidates_all_outputs(rerun, extra_arguments):
    assert len(rerun(*extra_arguments)) == 3


def test_changed_logo_or_weights_invalidate_all_outputs(batch, backend, rerun):
    OTHER_IMAGE.save(batch.logo_path)
    assert len(rerun()) == 3
    backend.weights = {"stub": "second"}
    assert len(rerun()) == 3


def test_new_input_does_not_take_an_assigned_output_name(batch, rerun):
    batch.add_input("d.png", OTHER_IMAGE)
    assert rerun() == ["d.jpg"]
    batch.add_input("d.jpg", OTHER_IMAGE)
    assert rerun() == ["d-2.jpg"]


def test_second_input_directory_with_the_same_names_replaces_nothing(batch, rerun):
    first, batch.input_directory = batch.input_directory, batch.input_directory.with_name("second")
    batch.add_input("a.jpg", OTHER_IMAGE)
    assert rerun() == ["a-2.jpg"]
    batch.input_directory = first
    assert rerun() == []


def test_outputs_inside_the_input_directory_are_not_inputs(batch):
    for name in ("instagram", "instagram", "other"):
        batch.output_directory = batch.input_directory / name
        assert sorted(index_by_input(batch.run(), "output")) == ["a.jpg", "b.jpg", "c.jpg"]


def test_user_file_in_the_output_directory_is_never_overwritten(batch, rerun):
    batch.add_input("d.png", OTHER_IMAGE)
    for name in ("a.jpg", "d.jpg"):
        OTHER_IMAGE.save(batch.output_directory / name)
    user_data = (batch.output_directory / "a.jpg").read_bytes()
    summary = batch.run("--seed", 1)
    assert [failure["input"] for failure in summary["failed"]] == ["a.jpg", "d.png"]
    assert (
        (batch.output_directory / "a.jpg").read_bytes() == (batch.output_directory / "d.jpg").read_bytes() == user_data
    )


def test_run_resumes_after_a_full_disk(batch, monkeypatch):
    def fail_fsync(descriptor):
        if batch.list_finished_names():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_fsync)
        summary = batch.run()
    assert (summary["code"], summary["error"], len(batch.get_output_mtimes())) == (1, "cannot_write", 1)
    assert batch.run()["made"] == 2
    batch.assert_complete()


@pytest.mark.parametrize(("owner", "step"), [(State, "save"), (runner, "write_atomically")])
def test_run_resumes_after_an_interrupt_while_replacing_an_output(batch, rerun, monkeypatch, owner, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(owner, step, interrupt)
        assert batch.run("--seed", 1)["code"] == 130
    assert not (batch.report_directory / SHEET_NAME).exists()
    (batch.output_directory / ".markpaint-0123456789ab.part").write_bytes(b"half a picture")
    assert len(rerun()) == 1
    batch.assert_complete()


def test_output_directory_is_locked_against_other_batches(batch):
    with lock_output_directory(batch.output_directory):
        assert batch.run()["error"] == "busy"


def test_newer_or_corrupt_state_is_rejected_unchanged(batch, rerun, isolated_home):
    path, before = isolated_home / "batches" / "state.sqlite", batch.get_output_mtimes()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (FORMAT,)
        database.execute(f"PRAGMA user_version = {FORMAT + 1}")
    assert "newer markpaint" in batch.run()["message"]
    shutil.copy(batch.logo_path, path)
    assert "damaged" in batch.run()["message"]
    assert batch.get_output_mtimes() == before


def test_changed_sidecar_invalidates_its_image(batch, rerun):
    (batch.input_directory / "b.xmp").write_text("<x:xmpmeta xmlns:x='adobe:ns:meta/'/>")
    assert rerun() == ["b.jpg"]


def test_copied_output_directory_and_its_source_both_resume(batch, rerun):
    source_directory = batch.output_directory
    batch.output_directory = shutil.copytree(source_directory, source_directory.with_name("copy"))
    assert rerun() == []
    assert len(rerun("--seed", 1)) == 3
    batch.output_directory = source_directory
    assert rerun() == []


def test_deleting_the_output_directory_releases_its_names(batch, rerun):
    shutil.rmtree(batch.output_directory)
    batch.input_directory = batch.input_directory.with_name("second")
    batch.add_input("a.jpg", OTHER_IMAGE)
    assert rerun() == ["a.jpg"]


def test_assets_of_replaced_outputs_are_deleted(batch, rerun, isolated_home):
    digests = index_by_input(batch.run("--seed", 1), "sha256").values()
    assert {path.name for path in (isolated_home / "batches" / "assets").iterdir()} == set(digests)
