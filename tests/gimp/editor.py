"""Real GIMP 3, in the chroot that .ci/install-gimp creates. The benchmarks use this too."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants

from markpaint.editors import gimp
from markpaint_client.home import get_home_directory

EDITORS_DIRECTORY = Path(os.environ.get("MARKPAINT_TEST_EDITORS", "/opt/markpaint-editors"))
CHROOT = EDITORS_DIRECTORY / f"gimp-{os.environ.get('MARKPAINT_TEST_GIMP', 'trixie')}"
PYTHON2 = EDITORS_DIRECTORY / "python2" / "bin" / "python2.7"
SCRIPTS = Path(__file__).parent / "scripts"
_GIMPRC = '(show-welcome-dialog no) (check-updates no) (config-version "3.2.99") (color-profile-policy keep)\n'
_SYSTEM_PREFIXES = ("/usr", "/lib", "/bin")


def is_available() -> bool:
    return (CHROOT / "ready").exists() and os.geteuid() == 0


@dataclass(frozen=True)
class Gimp:
    """`directory`, this checkout and markpaint's installation are mounted in the chroot at their own paths."""

    directory: Path

    @property
    def profile(self) -> Path:
        return self.directory / "profile"

    def install_plugin(self) -> None:
        self.profile.mkdir(parents=True, exist_ok=True)
        (self.profile / "gimprc").write_text(_GIMPRC)
        gimp.install_plugin(self.profile)

    def build_command(self, *arguments: str, display: str = "") -> list[str]:
        if sys.base_prefix.startswith(_SYSTEM_PREFIXES) and not sys.base_prefix.startswith("/usr/local"):
            raise RuntimeError("The system's Python cannot be mounted in the chroot; use one from pyenv, uv or conda.")
        mounts = [self.directory, SCRIPTS.parents[2], sys.prefix, sys.base_prefix]
        mounts += [get_home_directory(), constants.HF_HUB_CACHE]
        # The mount namespace is private to this command, so nothing stays mounted.
        steps = [["mount", "-t", "proc", "proc", f"{CHROOT}/proc"], ["mount", "--rbind", "/dev", f"{CHROOT}/dev"]]
        for path in sorted(str(path) for path in mounts if Path(path).is_dir()):
            steps += [["mkdir", "-p", f"{CHROOT}{path}"], ["mount", "--bind", path, f"{CHROOT}{path}"]]
        variables = [f"HOME={self.directory}", f"GIMP3_DIRECTORY={self.profile}", f"DISPLAY={display}"]
        variables += ["PATH=/usr/bin:/bin", "LANG=C.UTF-8", "NO_AT_BRIDGE=1", "PYTHONDONTWRITEBYTECODE=1"]
        steps.append(["exec", "chroot", str(CHROOT), "env", "-i", *variables, *arguments])
        return ["unshare", "--mount", "sh", "-c", " && ".join(map(shlex.join, steps))]

    def build_script_options(self, path: Path, function: str, *arguments: object) -> list[str]:
        """GIMP's options to call `function` of the Python file `path`, which may import the files in SCRIPTS."""
        call = f"runpy.run_path({str(path)!r})[{function!r}](*{json.loads(json.dumps(arguments, default=str))!r})"
        code = f"import runpy, sys; sys.path.insert(0, {str(SCRIPTS)!r}); {call}"
        return ["--batch-interpreter", "python-fu-eval", "-b", code]

    def run_script(self, path: Path, function: str, *arguments: object) -> None:
        options = ["--no-interface", "--no-data", "--no-fonts", *self.build_script_options(path, function, *arguments)]
        command = self.build_command("gimp-console", *options, "--quit")
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if process.returncode:
            raise RuntimeError(f"GIMP exited with {process.returncode}:\n{process.stdout}\n{process.stderr}")
