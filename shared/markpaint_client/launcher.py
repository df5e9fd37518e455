"""Start the daemon as a detached process."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from markpaint_client.home import get_home_directory, get_log_path

_PATH_VARIABLES = ("PYTHONPATH", "HF_HOME", "HF_HUB_CACHE")
_MAX_LOG_BYTES = 1_000_000
_IDLE_TIMEOUT_SECONDS = 1800


def _build_environment() -> dict[str, str]:
    """This process's environment with absolute paths, as the daemon has another working directory."""
    environment = os.environ | {"MARKPAINT_HOME": str(get_home_directory())}
    for name in filter(environment.get, _PATH_VARIABLES):
        entries = environment[name].split(os.pathsep) if name == "PYTHONPATH" else [environment[name]]
        environment[name] = os.pathsep.join(str(Path(entry).expanduser().absolute()) for entry in entries)
    return environment


def launch_daemon() -> subprocess.Popen[bytes]:
    # On Windows the daemon must get neither a console window nor this console's Ctrl-C.
    flags = 0
    if sys.platform == "win32":
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
    with get_log_path().open("ab") as log:
        if log.tell() > _MAX_LOG_BYTES:
            log.truncate(0)
        process = subprocess.Popen(
            # -P keeps the working directory off the import path.
            [sys.executable, "-P", "-m", "markpaint", "serve", "--exit-when-idle", str(_IDLE_TIMEOUT_SECONDS)],
            # A working directory cannot be deleted or renamed on Windows, nor unmounted elsewhere.
            cwd=get_home_directory(),
            env=_build_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=flags,
        )
    # Reap it, or a daemon that stops before this program does would stay a zombie.
    threading.Thread(target=process.wait, daemon=True).start()
    return process
