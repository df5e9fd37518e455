"""A file that markpaint did not write is replaced only with --force."""

import os
import stat

import pytest
from PIL import Image

from markpaint_client import Client
from tests.files.tools import create_sample_pixels, run_main

pytestmark = pytest.mark.usefixtures("recorded_jobs")
QUICK = ("--method", "exact", "--steps", 2)
COMMANDS = {
    "protect": (("protect", *QUICK, "-o"), "out.png"),
    "inpaint": (("inpaint", "-o"), "out.png"),
    "protect report": (("protect", *QUICK, "-o", "other.png", "--report"), "out.html"),
    "verify report": (("verify", "--original", "in.png", "--method", "exact", "--report"), "out.html"),
}


@pytest.fixture(params=COMMANDS)
def command(request, tmp_path, monkeypatch):
    """A function that runs one command, and the path that the command writes."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(create_sample_pixels()).save("in.png")
    arguments, name = COMMANDS[request.param]
    return lambda *extra: run_main(*arguments, name, "in.png", "--box", "30,20,30,12", *extra), tmp_path / name


def test_foreign_file_is_refused_before_the_job_and_replaced_with_force(command, recorded_jobs):
    run_command, path = command
    path.write_bytes(b"another photo")
    path.chmod(0o600)
    process = run_command()
    assert (process.returncode, "--force" in process.stderr, recorded_jobs) == (2, True, [])
    assert path.read_bytes() == b"another photo"
    assert run_command("--force").returncode in (0, 3)
    assert path.read_bytes() != b"another photo"
    assert os.name != "posix" or stat.S_IMODE(path.stat().st_mode) == 0o600


def test_own_output_is_replaced_until_the_user_edits_it(command):
    run_command, path = command
    path.touch()
    assert run_command().returncode in (0, 3)
    assert run_command("--box", "32,20,30,12").returncode in (0, 3)
    assert path.suffix == ".html" or b"markpaint" not in path.read_bytes().lower()
    path.write_bytes(path.read_bytes() + b"edit")
    assert run_command().returncode == 2


def test_file_created_during_the_job_is_kept(command, monkeypatch):
    run_command, path = command
    run_job = Client.run

    def create_file_and_run_job(*arguments):
        path.write_bytes(b"another photo")
        return run_job(*arguments)

    monkeypatch.setattr(Client, "run", create_file_and_run_job)
    assert "--force" in run_command().stderr
    assert path.read_bytes() == b"another photo"


def test_force_never_replaces_an_input(tmp_path):
    path = tmp_path / "in.png"
    Image.fromarray(create_sample_pixels()).save(path)
    process = run_main("protect", path, "--box", "30,20,30,12", "-o", path, "--force")
    assert (process.returncode, "never overwritten" in process.stderr) == (2, True)
