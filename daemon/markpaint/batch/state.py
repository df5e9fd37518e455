"""The records of all batches' outputs. They are private, so they live in the home directory and not beside the outputs.

docs/batch-reference.md describes the format.
"""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import quote

from filelock import FileLock, Timeout

from markpaint.batch.files import hash_file, hash_json
from markpaint.imaging.writing import write_atomically
from markpaint_client import InputError, MarkpaintError, Report
from markpaint_client.home import get_home_directory

FORMAT = 2
_BUSY_TIMEOUT_SECONDS = 60
_DETACHED = "null"
"""The `directory` of records whose output directory was moved, deleted or emptied."""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS outputs (
    directory TEXT NOT NULL, name TEXT NOT NULL, byte_count INTEGER NOT NULL, sha256 TEXT NOT NULL, record TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS outputs_by_name ON outputs (directory, name);
CREATE INDEX IF NOT EXISTS outputs_by_size ON outputs (byte_count);
CREATE INDEX IF NOT EXISTS outputs_by_digest ON outputs (sha256);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

type Overrides = dict[str, str | int | None]
"""Option values by name. None resets an option."""


class Record(TypedDict):
    input: str
    folder: str
    """`InputFile.root_key`."""
    input_stamp: list[int]
    """`get_stat_signature` of the input."""
    input_sha256: str
    settings: str
    """A hash of the settings, the models' weights and this image's masks."""
    output: str
    output_sha256: str
    mark: list[int]
    """x, y, width and height in the output."""
    report: Report
    # Records that were migrated from format 1 lack the remaining keys.
    damage: NotRequired[float | None]
    overrides: NotRequired[Overrides]
    """The options that retries have changed."""
    target: NotRequired[str | None]
    """None for a target image, which is an asset."""
    control_origin: NotRequired[list[int]]
    """x and y of the control asset in the output."""


def _get_state_directory() -> Path:
    return get_home_directory() / "batches"


def _get_asset_directory(output_sha256: str) -> Path:
    return _get_state_directory() / "assets" / output_sha256


def get_asset_path(record: Record, name: str) -> Path:
    """Assets are the images that belong to an output: its mask, its unprotected pixels and the removers' fills."""
    return _get_asset_directory(record["output_sha256"]) / quote(name, safe="")


def create_private_directory(output_directory: Path) -> Path:
    """Return the directory for the lock and the reports of the batch that writes to `output_directory`."""
    real_path = output_directory.resolve()
    _get_state_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = _get_state_directory() / "reports" / f"{real_path.name[:40]}-{hash_json(str(real_path))[:8]}"
    directory.mkdir(parents=True, exist_ok=True)
    return directory


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Create `output_directory`, and exclude this user's other batches from it."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"Cannot create the directory {output_directory}: {error.strerror}.") from error
    with acquire_batch_lock(create_private_directory(output_directory) / "lock", output_directory):
        yield


@contextmanager
def acquire_batch_lock(lock_path: Path, output_directory: Path) -> Iterator[None]:
    try:
        lock = FileLock(lock_path, timeout=0).acquire()
    except Timeout:
        raise MarkpaintError(f"Another batch is writing to {output_directory}; wait for it to end.", "busy") from None
    with lock:
        yield


class State:
    """The records of one output directory. Paths and names are stored as JSON, which can hold invalid Unicode."""

    def __init__(self, database: sqlite3.Connection, output_directory: Path) -> None:
        self._database, self._output_directory = database, output_directory.resolve()
        self._directory_key = json.dumps(str(self._output_directory))

    def load_records(self) -> list[Record]:
        rows = self._database.execute("SELECT record FROM outputs WHERE directory = ?", (self._directory_key,))
        return [json.loads(record) for (record,) in rows]

    def save(self, record: Record, byte_count: int, assets: Mapping[str, bytes] = {}) -> None:
        """Store the record of an output of `byte_count` bytes, and delete the assets of the one that it replaces."""
        for name, data in assets.items():
            get_asset_path(record, name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(get_asset_path(record, name), data)
        key = (self._directory_key, json.dumps(record["output"]))
        with self._database:
            replaced_rows = self._database.execute(
                "DELETE FROM outputs WHERE directory = ? AND name = ? RETURNING sha256", key
            ).fetchall()
            row = (*key, byte_count, record["output_sha256"], json.dumps(record))
            self._database.execute("INSERT INTO outputs VALUES (?, ?, ?, ?, ?)", row)
        for (sha256,) in replaced_rows:
            if not self._database.execute("SELECT 1 FROM outputs WHERE sha256 = ?", (sha256,)).fetchone():
                shutil.rmtree(_get_asset_directory(sha256), ignore_errors=True)

    def _find_records_by_content(self, path: Path) -> list[Record]:
        """Search all directories' records. The file is hashed only if an output has its size."""
        with suppress(OSError, InputError):
            query = "SELECT 1 FROM outputs WHERE byte_count = ?"
            if self._database.execute(query, (path.stat().st_size,)).fetchone() and path.is_file():
                query = "SELECT record FROM outputs WHERE sha256 = ? ORDER BY rowid DESC"
                return [json.loads(record) for (record,) in self._database.execute(query, (hash_file(path),))]
        return []

    def _get_byte_count(self, name: str) -> int | None:
        query = "SELECT byte_count FROM outputs WHERE directory = ? AND name = ?"
        row = self._database.execute(query, (self._directory_key, json.dumps(name))).fetchone()
        return int(row[0]) if row else None

    def is_own_output(self, path: Path) -> bool:
        """Whether `path` has the content of any batch's output, or is one of this batch's, possibly edited."""
        real_path = path.resolve()
        if real_path.is_relative_to(self._output_directory):
            name = real_path.relative_to(self._output_directory).as_posix()
            if self._get_byte_count(name) is not None:
                return True
        return bool(self._find_records_by_content(path))

    def synchronise(self) -> None:
        """Follow a move or copy of the output directory, by adopting the records that match its files' contents."""
        directory = self._output_directory
        if not any(os.path.lexists(directory / record["output"]) for record in self.load_records()):
            with self._database:
                query = "UPDATE outputs SET directory = ? WHERE directory = ?"
                self._database.execute(query, (_DETACHED, self._directory_key))
        for path in filter(Path.is_file, directory.rglob("*")):
            name, byte_count = path.relative_to(directory).as_posix(), path.stat().st_size
            if self._get_byte_count(name) != byte_count:
                matches = [record for record in self._find_records_by_content(path) if record["output"] == name]
                if matches:
                    self.save(matches[0], byte_count)


@contextmanager
def connect_database(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a state database of this format or an earlier one, and translate SQLite's errors."""
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise InputError(f"{path} was written by a newer markpaint; upgrade.")
            yield database
    except sqlite3.OperationalError as error:
        raise MarkpaintError(f"Cannot write {path}: {error}.", "cannot_write") from error
    except sqlite3.DatabaseError as error:
        raise InputError(f"{path} is damaged; move it away, and choose a new output directory.") from error


@contextmanager
def open_state(output_directory: Path) -> Iterator[State]:
    _get_state_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    with connect_database(_get_state_directory() / "state.sqlite") as database:
        if database.execute("PRAGMA user_version").fetchone()[0] < FORMAT:
            database.executescript(_SCHEMA)
        yield State(database, output_directory)
