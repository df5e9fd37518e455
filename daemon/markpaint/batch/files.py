"""File name and file content identity."""

import hashlib
import json
import unicodedata
from pathlib import Path

from markpaint_client.errors import InputError


def fold_name(name: object) -> str:
    """Return a key that is equal for two names which Windows or macOS treats as the same file."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def hash_json(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def get_stat_signature(path: Path) -> list[int]:
    """Return size, mtime and ctime. While they are unchanged, the file need not be hashed again."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
