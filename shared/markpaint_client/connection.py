"""The connection file: the daemon's endpoint and the CURVE keys."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from markpaint_client.home import atomic_replace, get_run_directory


def get_connection_path() -> Path:
    return get_run_directory() / "connection.json"


def create_instance_lock() -> FileLock:
    """The daemon holds this lock while it runs; the operating system releases it if the process is killed."""
    return FileLock(get_run_directory() / "daemon.lock")


def is_daemon_running() -> bool:
    try:
        with create_instance_lock().acquire(blocking=False):
            return False
    except Timeout:
        return True


@dataclass(frozen=True)
class Connection:
    endpoint: str
    pid: int
    server_key: str
    client_key: str
    client_secret: str

    def publish(self) -> None:
        with atomic_replace(get_connection_path()) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(json.dumps(asdict(self)))

    @classmethod
    def read(cls) -> Connection | None:
        """None if no daemon has published a valid file."""
        try:
            return cls(**json.loads(get_connection_path().read_bytes()))
        except FileNotFoundError, ValueError, TypeError:
            return None
