"""GIMP's window on a virtual display, with keyboard and mouse input."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.gimp.editor import SCRIPTS, Gimp
from tests.support import wait_until

SCREEN_SIZE = 1366, 768


@dataclass(frozen=True)
class Desktop:
    display: str
    directory: Path

    def run_command(self, *command):
        environment = os.environ | {"DISPLAY": self.display, "LC_ALL": "C.UTF-8"}
        return subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True).stdout.strip()

    def run_xdotool(self, *arguments):
        return self.run_command("xdotool", *arguments)

    def press_keys(self, *keys):
        self.run_xdotool("key", "--delay", 150, *keys)

    def find_window(self, title):
        return self.run_xdotool("search", "--onlyvisible", "--name", title).partition("\n")[0]

    def focus_window(self, title):
        window = wait_until(lambda: self.find_window(title))
        self.run_xdotool("windowactivate", "--sync", window)
        return window

    def get_window_size(self, window):
        lines = self.run_xdotool("getwindowgeometry", "--shell", window).splitlines()
        geometry = dict(line.split("=") for line in lines)
        return int(geometry["WIDTH"]), int(geometry["HEIGHT"])

    def read_state(self):
        """The image's state, from scripts/state_server.py."""
        request = self.directory / "request"
        request.touch()
        wait_until(lambda: not request.exists())
        return json.loads((self.directory / "response").read_text())


@contextmanager
def _start_process(command, **options):
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            # The process group holds GIMP's plug-ins too.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def start_desktop(gimp: Gimp, image_path, selection_xywh):
    with ExitStack() as stack, (gimp.directory / "desktop.log").open("w") as log:
        xvfb = ["Xvfb", "-displayfd", "1", "-screen", "0", "{}x{}x24".format(*SCREEN_SIZE), "-nolisten", "tcp"]
        server = stack.enter_context(_start_process(xvfb, stdout=subprocess.PIPE, stderr=log, text=True))
        display = f":{server.stdout.readline().strip()}"
        stack.enter_context(_start_process(["openbox"], env=os.environ | {"DISPLAY": display}, stdout=log, stderr=log))
        arguments = gimp.directory, image_path, selection_xywh
        script = gimp.build_script_options(SCRIPTS / "state_server.py", "serve_state", *arguments)
        command = gimp.build_command("gimp", "--new-instance", "--no-splash", "--no-fonts", *script, display=display)
        stack.enter_context(_start_process(command, stdout=log, stderr=log))
        yield Desktop(display, gimp.directory)
