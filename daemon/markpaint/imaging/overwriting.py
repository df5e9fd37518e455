"""The overwrite guard: a file that markpaint did not write is replaced only on request.

Outputs are recognised by their SHA-256 digests, which are recorded in the home directory. A tag inside the file would
tell a remover which protection to expect.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from markpaint.imaging.writing import write_atomically
from markpaint_client.errors import InputError
from markpaint_client.home import get_home_directory


def _get_record_path(hex_digest: str) -> Path:
    """One empty file per digest, so that concurrent commands need no lock."""
    return get_home_directory() / "outputs" / hex_digest


def is_recorded_output(path: Path) -> bool:
    """Whether `write_output` wrote this file's exact content. An output that was edited since is the user's."""
    try:
        with path.open("rb") as file:
            return _get_record_path(hashlib.file_digest(file, "sha256").hexdigest()).exists()
    except OSError:
        return False


def check_not_an_input(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise InputError if `path` is one of `input_paths`, under any name or link. No option overrides this."""
    for input_path in input_paths:
        if path.resolve() == input_path.resolve() or (
            path.exists() and input_path.exists() and path.samefile(input_path)
        ):
            raise InputError(f"The output {path} is a file that this job also uses; originals are never overwritten.")


def check_output_path(path: Path, *, force: bool = False) -> None:
    """Raise InputError unless `path` can be written without losing data. Call it before a long job."""
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: its directory is missing or read-only.")
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"Cannot write {path}: it is a directory or a special file.")
    # Scripts reserve a name with an empty file, as mktemp does.
    if not force and path.stat().st_size and not is_recorded_output(path):
        raise InputError(
            f"{path} exists and is not an unmodified markpaint output; choose another name, or replace it with --force."
        )


def write_output(path: Path, data: bytes, *, force: bool = False) -> None:
    """Write `data` atomically and record its digest. The check is repeated, as a file can appear during a job."""
    check_output_path(path, force=force)
    record_path = _get_record_path(hashlib.sha256(data).hexdigest())
    # A missing record costs one --force later, which is no reason to discard a finished job.
    with suppress(OSError):
        record_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record_path.touch()
    write_atomically(path, data)
