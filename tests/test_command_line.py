"""The commands, as a user types them."""

import json
import os
import shlex
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from markpaint_client import Client
from markpaint_client.pictures import binarize_mask
from tests.files.tools import run_main
from tests.support import create_marked_photo, markpaint

pytestmark = pytest.mark.usefixtures("mae_weights")


@pytest.fixture
def run_command(photo_files, tmp_path):
    """Runs a command line in the directory of photo.png and mask.png."""
    return lambda line, **options: markpaint(*shlex.split(line), cwd=tmp_path, **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("photo.png --mask black.png -o out.png", "selection is empty"),
        ("photo.png --box 0,0,300,200 -o out.png", "whole image"),
        ("photo.png --box 290,0,20,20 -o out.png", "outside the image"),
        ("photo.png --box 1,2,3 -o out.png", "X,Y,W,H"),
        ("photo.png --mask small.png -o out.png", "30 x 20, but the image is 300 x 200"),
        ("absent.png --mask mask.png -o out.png", "absent.png"),
        ("words.png --mask mask.png -o out.png", "words.png"),
        ("photo.png --mask mask.png -o ./photo.png", "never overwritten"),
        ("photo.png --mask mask.png -o link.png", "never overwritten"),
        ("photo.png --mask mask.png -o nowhere/out.png", "nowhere"),
        ("photo.png --mask mask.png -o out.xyz", "must end in"),
        ("photo.png --mask mask.png -o out.png --epsilon 8", "epsilon"),
        ("photo.png --mask mask.png -o out.png --target '#12'", "target"),
        ("photo.png --mask mask.png -o out.png --for myspace", "myspace"),
        ("photo.png --mask mask.png -o out.png --models dalle", "dalle"),
        ("photo.png -o out.png", "--mask"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_2(photo_files, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (300, 200)).save(tmp_path / "black.png")
    Image.new("L", (30, 20), 255).save(tmp_path / "small.png")
    (tmp_path / "words.png").write_text("not a picture")
    (tmp_path / "link.png").hardlink_to(tmp_path / "photo.png")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    process = run_main("protect", *shlex.split(line))
    (message,) = (text for text in process.stderr.splitlines() if text != "loading")
    assert process.returncode == 2
    assert cause in message
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_inpaint_of_protected_output_approaches_the_target(run_command, tmp_path):
    options = "--method exact --strength normal --target '#00ff00' --models mae --json"
    process = run_command(f"protect photo.png --mask mask.png -o out.png {options}")
    report = json.loads(process.stdout)
    assert (process.returncode, report["verdict"], report["models"]) == (0, "redrawn", ["mae"])
    assert "only with the given mask" in report["claim"]
    watermark_mask = binarize_mask(np.asarray(Image.open(tmp_path / "mask.png")))
    greenness = []
    for name in ("photo", "out"):
        assert run_command(f"inpaint {name}.png --mask mask.png --models mae -o filled.png").returncode == 0
        red, green, _ = np.asarray(Image.open(tmp_path / "filled.png"))[watermark_mask].mean(0)
        greenness.append(green - red)
    assert greenness[0] < 0 < 100 < greenness[1]


def test_default_job_without_lama_exits_with_3(run_command, tmp_path):
    process = run_command("protect photo.png --mask mask.png -o out.png --method exact --target red --steps 8")
    assert process.returncode == 3
    assert "Verdict: not protected against LaMa" in process.stdout
    assert "markpaint models fetch lama" in process.stdout
    assert (tmp_path / "out.png").exists()


def test_a_named_model_or_device_never_falls_back(run_command, tmp_path):
    absent = "mps" if torch.cuda.is_available() else "cuda"
    for option, code in (("--models lama", "no_model"), (f"--device {absent}", "no_device")):
        process = run_command(f"protect photo.png --mask mask.png -o out.png --json {option}")
        assert (process.returncode, json.loads(process.stdout)["error"]) == (1, code)
    assert not (tmp_path / "out.png").exists()


def test_site_output_is_resized_and_verify_reproduces_its_report(run_command, tmp_path):
    for image, name in zip(create_marked_photo((2400, 1600), "©", 150), ("large.png", "large-mask.png"), strict=True):
        image.save(tmp_path / name)
    common_arguments = "--mask large-mask.png --method exact --models mae --target blue --json"
    protect_report = json.loads(
        run_command(
            f"protect large.png -o out.jpg --for instagram --steps 4 --strength normal {common_arguments}"
        ).stdout
    )
    verify_report = json.loads(run_command(f"verify out.jpg --original large.png {common_arguments}").stdout)
    assert list(Image.open(tmp_path / "out.jpg").size) == protect_report["size"] == [1080, 720]
    assert verify_report["removers"] == protect_report["removers"]


def test_verify_reports_removed_for_an_unprotected_image(run_command):
    process = run_command("verify photo.png --original photo.png --mask mask.png --models mae --classical --json")
    removers = json.loads(process.stdout)["removers"]
    assert process.returncode == 3
    assert [(remover["name"], remover["covered"], remover["verdict"]) for remover in removers] == [
        ("mae", True, "removed"),
        ("opencv", False, "removed"),
    ]


def test_demo_falls_back_to_mae_when_the_lama_download_fails(run_command, tmp_path):
    with socket.socket() as closed_socket:
        # A proxy that refuses every connection simulates a machine without a network.
        closed_socket.bind(("127.0.0.1", 0))
        proxy = {"https_proxy": f"http://127.0.0.1:{closed_socket.getsockname()[1]}", "no_proxy": ""}
        process = run_command("demo --steps 2", env=os.environ | proxy)
    assert process.returncode == 0
    assert "ViT-MAE, not LaMa" in process.stdout
    assert np.asarray(Image.open(tmp_path / "markpaint-demo.png")).std() > 30


def test_doctor_covers_the_installation(run_command):
    process = run_command("doctor")
    assert process.returncode == 0
    assert "mae: its fill is plausible" in process.stdout
    assert all(
        word in process.stdout for word in (torch.__version__, "Device:", "ViT-MAE", "GIMP", "Krita", "daemon.log")
    )


@pytest.mark.parametrize("command", ["--help", "status"])
def test_light_commands_import_no_torch(command):
    imports = subprocess.run([sys.executable, "-Ximporttime", "-m", "markpaint", command], capture_output=True).stderr
    assert b"markpaint_client" in imports
    assert b" torch" not in imports


def test_daemon_does_not_hold_the_working_directory(isolated_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HOME", "relative")
    daemon = psutil.Process(Client().start().pid)
    assert (daemon.cwd(), daemon.environ()["HF_HOME"]) == (str(isolated_home), str(tmp_path / "relative"))


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced on Linux only")
def test_client_reports_out_of_memory_where_libzmq_would_abort():
    """The limit leaves less free address space than encrypting the 300 MB image takes."""
    code = """
import resource, numpy, psutil, markpaint_client
client = markpaint_client.connect()
pixels, mask = numpy.zeros((10_000, 10_000, 3), "uint8"), numpy.zeros((10_000, 10_000), "uint8")
mask[9:20, 9:20] = 255
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 400_000_000,) * 2)
try:
    client.inpaint(pixels, mask)
except markpaint_client.MarkpaintError as error:
    print(error.code)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "out_of_memory\n"
