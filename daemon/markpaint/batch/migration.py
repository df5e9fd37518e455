"""Migration from state format 1, which kept its database and its reports inside the output directory."""

import json
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from markpaint.batch.files import hash_file
from markpaint.batch.result import REPORT_NAME, SHEET_NAME
from markpaint.batch.state import Record, State, acquire_batch_lock, connect_database, create_private_directory
from markpaint_client import InputError

_STATE_DIRECTORY_NAME = ".markpaint-batch"
_REPORT_SIGNATURES = {REPORT_NAME: b'{\n "format": 1,\n "release": ', SHEET_NAME: b"<title>markpaint: "}
_SIGNATURE_SEARCH_BYTES = 1024


def _load_records(output_directory: Path) -> list[Record]:
    path = output_directory / _STATE_DIRECTORY_NAME / "state.sqlite"
    if not path.is_file():
        return []
    with connect_database(path) as database:
        # The version is 0 if the batch was killed before it had created the table.
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            return []
        return [json.loads(record) for (record,) in database.execute("SELECT record FROM outputs")]


def create_output_test(state: State) -> Callable[[Path], bool]:
    """Return `state.is_own_output`, extended to the outputs of batches that have not been migrated."""

    @cache
    def load_digests(directory: Path) -> dict[Path, str]:
        return {directory / record["output"]: record["output_sha256"] for record in _load_records(directory)}

    def is_own_output(path: Path) -> bool:
        for directory in path.absolute().parents:
            with suppress(InputError):
                if (digest := load_digests(directory).get(path.absolute())) and digest == hash_file(path):
                    return True
        return state.is_own_output(path)

    return is_own_output


def migrate_output_directory(output_directory: Path, state: State) -> Path | None:
    """Import format 1 records, and move the private files away. Return their new directory, if there were any.

    The database goes last, so an interrupted migration is repeated by the next run.
    """
    old_directory = output_directory / _STATE_DIRECTORY_NAME
    if not old_directory.is_dir():
        return None
    backup_directory = create_private_directory(output_directory) / "format-1"
    backup_directory.mkdir(exist_ok=True)
    with acquire_batch_lock(old_directory / "lock", output_directory):
        for record in _load_records(output_directory):
            path = output_directory / record["output"]
            state.save(record, path.stat().st_size if path.is_file() else 0)
        for name, signature in _REPORT_SIGNATURES.items():
            path = output_directory / name
            if path.is_file() and signature in path.read_bytes()[:_SIGNATURE_SEARCH_BYTES]:
                shutil.move(path, backup_directory / name)
        if (old_directory / "state.sqlite").exists():
            shutil.move(old_directory / "state.sqlite", backup_directory / "state.sqlite")
    shutil.rmtree(old_directory)
    return backup_directory


def to_format_1_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that the same command line had in format 1, before `auto` became the default."""
    mark = settings["mark"]
    return settings | {
        "strength": "normal" if settings["strength"] == "auto" else settings["strength"],
        "mark": mark | {"position": (0.5, 0.5)} if mark and mark.get("position") == "auto" else mark,
        "limits": {key: settings["limits"][key] for key in ("encoding", "width", "height")},
    }
