"""The state directories, and atomic file replacement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from markpaint_client.errors import MarkpaintError


def get_home_directory() -> Path:
    """The directory of all stored state; `MARKPAINT_HOME` overrides it."""
    override = os.environ.get("MARKPAINT_HOME")
    return (
        Path(override).expanduser().absolute()
        if override
        else platformdirs.user_data_path("markpaint", appauthor=False)
    )


def get_run_directory() -> Path:
    """The directory of the keys, the lock and the log. It is created with mode 0700."""
    directory = get_home_directory() / "run"
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.name == "posix":
        if directory.stat().st_uid != os.getuid():
            raise MarkpaintError(f"{directory} belongs to another user; set MARKPAINT_HOME to a directory of your own.")
        directory.chmod(0o700)
    return directory


def get_log_path() -> Path:
    return get_run_directory() / "daemon.log"


@contextmanager
def atomic_replace(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` unless the block raises."""
    temporary_path = path.with_name(f".markpaint-{secrets.token_hex(6)}.part")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
