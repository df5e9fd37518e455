"""Real Krita on its own X display, with the docker installed by `markpaint install-plugins`."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

from huggingface_hub import constants

from tests.support import markpaint, wait_until

PROGRAMS = "krita", "Xvfb", "openbox", "xdotool"
SCREEN_SIZE = 1366, 768
_TIMEOUT_SECONDS = 300
_DRIVER_ENTRY = """[Desktop Entry]
Type=Service
ServiceTypes=Krita/PythonPlugin
X-KDE-Library=driver
X-Python-2-Compatible=false
Name=driver
"""


def list_missing_programs():
    return [name for name in PROGRAMS if not shutil.which(name)]


class KritaProxy:
    """An undefined attribute is a remote call of the function of that name in driver/commands.py."""

    def __init__(self, process, connection, environment, log_path):
        self.process, self._connection, self._environment, self._log_path = process, connection, environment, log_path

    def __getattr__(self, name):
        return partial(self._call, name)

    def _call(self, name, /, *arguments, **options):
        self._connection.send((name, arguments, options))
        assert self._connection.poll(_TIMEOUT_SECONDS), f"{name} timed out after {_TIMEOUT_SECONDS} s"
        try:
            result, error = self._connection.recv()
        except EOFError, ConnectionError:
            raise AssertionError(f"Krita exited during {name}:\n{self._log_path.read_text()[-2000:]}") from None
        assert error is None, error
        return result

    def run_xdotool(self, *arguments):
        subprocess.run(["xdotool", *map(str, arguments)], env=self._environment, check=True)

    def click_with_mouse(self, widget_path):
        self.run_xdotool("mousemove", *self.get_widget_centre(widget_path), "click", 1)

    def save_screenshot(self, path):
        subprocess.run(["import", "-window", "root", path], env=self._environment, check=True)

    def copy_home(self, destination):
        """For a second Krita, which then skips indexing its resources. This one is suspended during the copy."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            return shutil.copytree(self._log_path.parent, destination)
        finally:
            self.process.send_signal(signal.SIGCONT)

    def wait_for_panel(self, condition):
        """The panel's state, once it meets `condition`."""
        return wait_until(lambda: condition(state := self.read_panel()) and state, _TIMEOUT_SECONDS)

    def wait_until_idle(self):
        return self.wait_for_panel(lambda state: not state["busy"])

    def run_action(self, widget_path):
        self.click_widget(widget_path)
        return self.wait_until_idle()

    def run_file_action(self, widget_path, path):
        """Press a button that opens a file dialog, and choose `path` there. Also returns the proposed file name."""
        self.click_widget_later(widget_path)
        proposed_name = wait_until(lambda: self.accept_file_dialog(str(path)))[0]
        wait_until(lambda: self.evaluate("not _pending_clicks"))
        return self.wait_until_idle(), proposed_name

    def keep_result(self):
        state = self.wait_until_idle()
        return self.run_action("decisions.keep") if "keep" in state["actions"] else state

    def protect_and_keep(self):
        self.click_widget("protect")
        return self.keep_result()


def install_plugins(home):
    """The docker and the test driver, into a home directory where Krita may never have run."""
    resources = home / ".local/share/krita"
    shutil.copytree(Path(__file__).with_name("driver"), resources / "pykrita/driver", dirs_exist_ok=True)
    (resources / "pykrita/driver.desktop").write_text(_DRIVER_ENTRY)
    config_directory = home / ".config"
    if not config_directory.exists():
        config_directory.mkdir(parents=True)
        (config_directory / "kritarc").write_text("AutoSaveInterval=0\n\n[python]\nenable_driver=true\n")
        (config_directory / "kritadisplayrc").write_text("[General]\nOpenGLRenderer=none\n")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    environment |= {"HOME": str(home), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    markpaint("install-plugins", "--krita", resources, env=environment).check_returncode()


@contextmanager
def _start_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def start_krita(home):
    """In its default layout. `MARKPAINT_TEST_KRITA` is a command that starts another Krita than the one on PATH."""
    install_plugins(home)
    with ExitStack() as stack:
        log_path = home / "krita.log"
        to_log = {"stdout": stack.enter_context(log_path.open("w")), "stderr": subprocess.STDOUT}
        screen = "{}x{}x24".format(*SCREEN_SIZE)
        xvfb = ["Xvfb", "-displayfd", "1", "-screen", "0", screen, "-nolisten", "tcp", "-noreset"]
        display = stack.enter_context(_start_process(xvfb, stdout=subprocess.PIPE, text=True)).stdout.readline().strip()
        # A Unix socket's path is limited to about 100 bytes.
        address = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        listener = stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
        listener.settimeout(_TIMEOUT_SECONDS)
        # A virtual environment on PATH would break Krita's Python.
        environment = {"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", "DISPLAY": f":{display}"}
        environment |= {name: os.environ[name] for name in ("OMP_NUM_THREADS",) if name in os.environ}
        environment |= {"TEST_SOCKET": address, "TMPDIR": str(Path(address).parent)}
        stack.enter_context(_start_process(["openbox"], env=environment, **to_log))
        command = shlex.split(os.environ.get("MARKPAINT_TEST_KRITA", "krita"))
        process = stack.enter_context(_start_process([*command, "--nosplash"], env=environment, **to_log))
        stack.callback(process.kill)
        connection = stack.enter_context(Connection(listener.accept()[0].detach()))
        krita = KritaProxy(process, connection, environment, log_path)
        krita.prepare_window()
        yield krita
