"""install.py, and the package as it installs outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import venv
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

import pytest

import install
from tests.support import ROOT

posix_only = pytest.mark.skipif(os.name != "posix", reason="uses the POSIX layout of a virtual environment")


@pytest.fixture
def checkout(tmp_path):
    ignore_patterns = shutil.ignore_patterns(".*", "__pycache__", "runs", "tests", "docs")
    return Path(shutil.copytree(ROOT, tmp_path / "checkout", ignore=ignore_patterns))


@pytest.fixture
def torch_index(tmp_path, monkeypatch):
    """An empty local package index in place of torch's; return the directory that it serves."""
    directory = tmp_path / "index"
    directory.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as server:
        monkeypatch.setattr(install, "TORCH_INDEX", f"http://127.0.0.1:{server.server_port}/")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield directory
        server.shutdown()


def write_stub_wheels(index_directory, build):
    """Publish wheels of torch and torchvision that hold only their version."""
    for requirement in install.TORCH_REQUIREMENTS:
        name, version = f"{requirement}+{build}".split("==")
        (index_directory / name).mkdir(parents=True)
        with ZipFile(index_directory / name / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}/version.py", f"__version__ = '{version}'\n")
            prefix = f"{name}-{version}.dist-info"
            wheel.writestr(f"{prefix}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
            wheel.writestr(f"{prefix}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{prefix}/RECORD", "")


@posix_only
def test_a_rerun_replaces_the_cpu_fallback_with_the_gpu_build(torch_index, tmp_path, monkeypatch, capsys):
    environment, pip_calls = tmp_path / "environment", []
    write_stub_wheels(torch_index / "pypi", "cpu")

    def run_pip_install(*arguments):
        """Run this environment's pip on the new one. Skip markpaint itself, whose dependencies take minutes."""
        pip_calls.append(arguments)
        command = (sys.executable, "-m", "pip", "--isolated", "--python", environment / "bin" / "python", "install")
        options = ("--disable-pip-version-check", "--no-cache-dir", "--index-url", install.TORCH_INDEX + "pypi")
        return "--editable" in arguments or install.run_command(*command, *options, *arguments)

    monkeypatch.setattr(install, "ENVIRONMENT", environment)
    monkeypatch.setattr(install, "COMMAND", environment / "bin" / "markpaint")
    monkeypatch.setattr(install, "create_environment", lambda: venv.create(environment, symlinks=True))
    monkeypatch.setattr(install, "run_pip_install", run_pip_install)

    install.install_packages(("cu132", "cu134"), "")
    assert install.read_installed_build() == "cpu"
    assert "Could not install the cu132 build" in capsys.readouterr().out

    write_stub_wheels(torch_index / "cu134", "cu134")
    install.install_packages(("cu132", "cu134"), "")
    assert install.read_installed_build() == "cu134"

    pip_calls.clear()
    install.install_packages(("cu132", "cu134"), "")
    assert pip_calls == []


def test_reproduce_names_the_missing_research_extra():
    code = "import sys; sys.modules['pandas'] = None; from markpaint.cli.main import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", code, "reproduce", "stadv"], capture_output=True, text=True)
    assert result.returncode == 1
    assert "`research` extra (pandas not installed)" in result.stderr


def test_a_failed_installation_is_tried_again_and_can_be_removed(checkout, tmp_path):
    offline_environment = os.environ | {
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
        "PIP_CONFIG_FILE": os.devnull,
    }

    def run_installer(*arguments):
        command = [sys.executable, "-S", checkout / "install.py", *arguments]
        return subprocess.run(command, env=offline_environment, capture_output=True, text=True, check=False)

    for _ in range(2):
        result = run_installer("--torch", "pypi")
        assert result.returncode == 1
        assert "Run the same command again" in result.stderr
    assert run_installer("--uninstall").returncode == 0
    assert not (checkout / ".venv").exists()
    assert (checkout / "README.md").exists()


@posix_only
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_the_main_job(source, checkout, tmp_path, photo_files, isolated_home, mae_weights):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    if source == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, checkout], check=True)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for command in ("init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all"):
            subprocess.run(["git", *command.split()], cwd=checkout, check=True, capture_output=True)
        requirement = f"git+{checkout.as_uri()}"
    venv.create(tmp_path / "env", symlinks=True)
    scripts_directory = tmp_path / "env" / "bin"
    subprocess.run([*pip, "--python", scripts_directory / "python", "install", "--no-deps", requirement], check=True)
    shutil.rmtree(checkout)
    # Reuse this environment's dependencies. A directory named in a .pth file does not add its editable install.
    (site_packages,) = (tmp_path / "env").glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    image_path, mask_path = photo_files
    arguments = "-o out.png --report report.html --for x --models mae --method exact --target red --steps 6 --json"
    command = [scripts_directory / "markpaint", "protect", image_path, "--mask", mask_path, *arguments.split()]
    report = json.loads(subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout)
    assert report["removers"][0]["pull"] > 0.5
    assert (tmp_path / "out.png").exists()
    assert (tmp_path / "report.html").exists()
