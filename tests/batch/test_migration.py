"""Resuming from state format 1.

Release 0.1.0 wrote data/format-1/proofs, with the command
`markpaint batch shoot --logo logo.png --for instagram -o proofs --steps 1 --method exact --models mae`.
"""

import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from markpaint.batch.lookup import find_original
from markpaint.batch.result import REPORT_NAME, SHEET_NAME
from markpaint.imaging.reading import read_image
from markpaint_client import InputError
from tests.batch.support import BatchFixture, index_by_input

DATA_DIRECTORY = Path(__file__).parent / "data" / "format-1"
OLD_REPORT = json.loads((DATA_DIRECTORY / "proofs" / REPORT_NAME).read_bytes())


@pytest.fixture
def batch(tmp_path, isolated_home, backend):
    backend.weights = OLD_REPORT["settings"]["weights"]
    directory = shutil.copytree(DATA_DIRECTORY, tmp_path / "work")
    return BatchFixture(directory / "shoot", directory / "proofs", directory / "logo.png")


def test_old_batch_resumes_and_its_private_files_leave_the_output_directory(batch):
    for _ in range(2):
        summary = batch.run()
        assert (summary["made"], summary["kept"]) == (0, 2)
    for entry, old_entry in zip(summary["pictures"], OLD_REPORT["pictures"], strict=True):
        assert entry.items() >= old_entry.items()
    assert sorted(path.name for path in batch.output_directory.iterdir()) == ["a.jpg", "b.jpg"]
    assert json.loads((batch.report_directory / "format-1" / REPORT_NAME).read_bytes()) == OLD_REPORT
    batch.assert_complete()


def test_interrupted_old_batch_makes_only_the_missing_output(batch):
    for name in ("b.jpg", REPORT_NAME, SHEET_NAME):
        (batch.output_directory / name).unlink()
    summary = batch.run()
    assert (summary["made"], summary["kept"]) == (1, 1)
    batch.assert_complete()


@pytest.mark.parametrize(
    ("arguments", "made_count"),
    [
        (("--position", "centre", "--strength", "normal"), 0),
        (("--position", "auto"), 2),
        (("--strength", "auto"), 2),
        (("--size", "30%"), 2),
        (("--retry",), 2),
    ],
)
def test_old_outputs_are_replaced_only_for_other_settings_or_a_retry(batch, arguments, made_count):
    assert batch.run(*arguments)["made"] == made_count
    batch.assert_complete()


def test_user_file_with_a_report_name_stays(batch):
    (batch.output_directory / REPORT_NAME).write_text("mine")
    assert batch.run()["kept"] == 2
    assert (batch.output_directory / REPORT_NAME).read_text() == "mine"


def test_running_old_batch_blocks_the_migration(batch):
    with FileLock(batch.output_directory / ".markpaint-batch" / "lock"):
        assert batch.run()["error"] == "busy"


def test_outputs_of_an_unmigrated_batch_are_not_inputs(batch, tmp_path):
    batch.input_directory, batch.output_directory = batch.input_directory.parent, tmp_path / "new"
    assert sorted(index_by_input(batch.run(), "output")) == ["shoot/a.png", "shoot/b.png"]


def test_lookup_explains_that_old_records_hold_no_original(batch):
    batch.run()
    with pytest.raises(InputError, match="--original"):
        find_original(read_image(batch.output_directory / "a.jpg").picture, batch.output_directory)
