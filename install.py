"""Install markpaint into .venv beside this file, with LaMa and the editors' plug-ins. It is safe to run again."""

from __future__ import annotations

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS_DIRECTORY = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
PYTHON, COMMAND = SCRIPTS_DIRECTORY / "python", SCRIPTS_DIRECTORY / "markpaint"
COMMAND_LINK = Path.home() / ".local" / "bin" / "markpaint"
TORCH_VERSION = "2.16.0"
TORCH_REQUIREMENTS = (f"torch=={TORCH_VERSION}", "torchvision==0.29.2")
TORCH_INDEX = "https://download.pytorch.org/whl/"
INDEX_TIMEOUT_SECONDS = 10


def run_command(*command: object) -> bool:
    """Return whether the command exits with 0."""
    return subprocess.call([str(argument) for argument in command]) == 0


def run_markpaint(*arguments: str) -> bool:
    return run_command(PYTHON, "-m", "markpaint", *arguments)


def run_pip_install(*arguments: str) -> bool:
    return run_command(PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--prefer-binary", *arguments)


def select_torch_builds() -> tuple[str, ...]:
    """Return the builds for this machine's best GPU, most preferred first, and print why any GPU is unsupported."""
    if sys.platform == "darwin":
        return ("pypi",)
    # This module needs Python 3.15, so it is imported after the version check.
    from markpaint.gpus import detect_gpus

    for gpu in detect_gpus():
        if gpu.torch_builds:
            return gpu.torch_builds
        print(f"{gpu.name} will not be used: {gpu.unsupported_reason}.")
    return ("cpu",)


def read_installed_build() -> str | None:
    """Return the local version label of the environment's torch (`cu132`; `pypi` if none), if it is `TORCH_VERSION`."""
    site_packages = sysconfig.get_path("platlib", "venv", {"platbase": str(ENVIRONMENT)})
    path = Path(site_packages, "torch", "version.py")
    source = path.read_text() if path.exists() else ""
    match = re.search(rf"__version__ = .{re.escape(TORCH_VERSION)}\+?([\w.]*)", source)
    return (match[1] or "pypi") if match else None


def is_index_reachable(index_url: str) -> bool:
    """pip would retry an unreachable index for minutes."""
    try:
        urllib.request.urlopen(f"{index_url}/torch/", timeout=INDEX_TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True


def install_torch(builds: tuple[str, ...]) -> bool:
    """Install the first available of `builds`, unless one is installed. Return whether one is installed afterwards."""
    installed_build = read_installed_build()
    if installed_build and installed_build.startswith(builds):
        return True
    # pip regards every build of a version as satisfying the requirement.
    options = ["--force-reinstall"] if installed_build else []
    for build in builds:
        index_options = [] if build == "pypi" else ["--index-url", TORCH_INDEX + build]
        is_available = build == "pypi" or is_index_reachable(TORCH_INDEX + build)
        if is_available and run_pip_install(*options, *index_options, *TORCH_REQUIREMENTS):
            return True
    return False


def create_environment() -> None:
    try:
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Cannot create the environment ({error}). On Debian and Ubuntu, install python3-venv.")


def get_stamp_path(builds: tuple[str, ...], extras: str) -> Path:
    """Return the path of the file whose existence records a complete installation with these inputs."""
    inputs = f"{ROOT} {sys.version} {builds} {read_installed_build()} {TORCH_REQUIREMENTS} {extras}"
    digest = hashlib.sha256(inputs.encode() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    return ENVIRONMENT / f"installed-{digest[:16]}"


def install_packages(builds: tuple[str, ...], extras: str) -> None:
    """The stamp is written last, so a rerun repeats an interrupted installation, or one that lacks its GPU build."""
    if get_stamp_path(builds, extras).exists():
        return
    print(f"Installing into {ENVIRONMENT}, with the {builds[0]} build of torch.")
    for stale_stamp_path in ENVIRONMENT.glob("installed-*"):
        stale_stamp_path.unlink()
    if shutil.which(str(COMMAND)):
        # A running daemon would keep the old torch build in use and, on Windows, lock its files.
        run_markpaint("stop")
    create_environment()
    has_requested_build = install_torch(builds)
    has_torch = has_requested_build or run_pip_install(*TORCH_REQUIREMENTS)
    if not (has_torch and run_pip_install("--editable", f"{ROOT}{extras}")):
        sys.exit("The installation failed; pip gives the cause above. Run the same command again once it is fixed.")
    # Every build runs on the CPU.
    if has_requested_build or builds == ("cpu",):
        get_stamp_path(builds, extras).touch()
    else:
        print(
            f"Could not install the {builds[0]} build of torch, so the {read_installed_build()} build is in use."
            " Run the same command again to retry; `markpaint doctor` shows whether the GPU works."
        )


def link_command() -> None:
    if os.name == "posix" and str(COMMAND_LINK.parent) in os.get_exec_path() and not os.path.lexists(COMMAND_LINK):
        COMMAND_LINK.parent.mkdir(parents=True, exist_ok=True)
        COMMAND_LINK.symlink_to(COMMAND)
    command_path = shutil.which("markpaint")
    if command_path and Path(command_path).resolve().parent == SCRIPTS_DIRECTORY:
        print("markpaint is installed; try `markpaint --help`.")
    else:
        print(f"markpaint is installed as {COMMAND}; add that directory to PATH to call it by name.")


def uninstall_markpaint() -> None:
    if COMMAND_LINK.is_symlink() and COMMAND_LINK.readlink() == COMMAND:
        COMMAND_LINK.unlink()
    if shutil.which(str(COMMAND)):
        run_markpaint("stop")
        run_markpaint("install-plugins", "--remove")
        code = "from markpaint_client import home; print('Your models and settings stay in', home.get_home_directory())"
        run_command(PYTHON, "-c", code)
    if (ENVIRONMENT / "pyvenv.cfg").exists():
        shutil.rmtree(ENVIRONMENT)
    print("markpaint is uninstalled.")


def run_tests() -> int:
    # Two processes, each with its own daemon, share the cores.
    thread_limit = {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // 2))}
    command = [str(PYTHON), "-m", "pytest", "--numprocesses=2", "--dist=loadgroup"]
    return subprocess.call(command, cwd=ROOT, env=thread_limit | dict(os.environ))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--demo", action="store_true", help="then protect a sample photo, and draw the result")
    action.add_argument("--test", action="store_true", help="install only what the tests need, and run them")
    action.add_argument("--uninstall", action="store_true", help="remove the environment and the plug-ins")
    parser.add_argument("--research", action="store_true", help="also install what `markpaint reproduce` needs")
    torch_help = "cpu, cu132, cu134, rocm10.1, xpu or pypi (default: the build for this machine's GPU)"
    parser.add_argument("--torch", metavar="BUILD", help=torch_help)
    arguments = parser.parse_args()
    if sys.version_info < (3, 15):
        sys.exit("markpaint needs Python 3.15 or newer, and this is " + sys.version.split()[0] + ".")
    if arguments.uninstall:
        uninstall_markpaint()
        return 0
    sys.path.insert(0, str(ROOT / "daemon"))
    builds = (arguments.torch,) if arguments.torch else select_torch_builds()
    install_packages(builds, "[test]" if arguments.test else "[research]" if arguments.research else "")
    if arguments.test:
        return run_tests()
    are_plugins_installed = run_markpaint("install-plugins")
    if not arguments.demo and not run_markpaint("models", "fetch", "lama"):
        print("LaMa is not installed yet; `markpaint models --help` shows the ways to get it.")
    link_command()
    return int(not ((not arguments.demo or run_markpaint("demo")) and are_plugins_installed))


if __name__ == "__main__":
    # Keep this script's output in order with that of its child processes.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    sys.exit(main())
