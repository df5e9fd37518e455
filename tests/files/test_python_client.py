"""`markpaint.FileClient`: paths, stamping, and saving with credits."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from markpaint import FileClient
from markpaint.stamping.text import render_text
from markpaint_client import Client, Encoding, InputError
from tests.files.tools import create_sample_pixels, run_main

pytestmark = pytest.mark.usefixtures("recorded_jobs")
QUICK = {"method": "exact", "steps": 1}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exif = Image.Exif()
    exif.update({ExifTags.Base.Copyright: "Ann", ExifTags.IFD.GPSInfo: {1: "N"}})
    for name in ("in.jpg", "in.png"):
        Image.fromarray(create_sample_pixels(300, 200)).save(name, quality=88, exif=exif)
    Image.fromarray(create_sample_pixels(300, 200)).save("in.tif", exif=exif.tobytes())
    render_text("Ann").save("logo.png")


def test_client_and_command_line_write_the_same_file(recorded_jobs):
    result = FileClient().protect("in.jpg", logo="logo.png", size=0.4, position="bottom-right", site="240", **QUICK)
    result.save("client.jpg")
    assert len(recorded_jobs) == 1
    flags = "--logo logo.png --size 40% --position bottom-right --for 240 --method exact --steps 1"
    run_main("protect", "in.jpg", "-o", "command.jpg", *flags.split())
    assert Path("client.jpg").read_bytes() == Path("command.jpg").read_bytes()


@pytest.mark.parametrize(
    ("open_source", "name"), [(str, "in.jpg"), (Path, "in.png"), (Image.open, "in.jpg"), (Image.open, "in.tif")]
)
def test_save_keeps_credits_and_drops_gps(open_source, name):
    FileClient().protect(open_source(name), text="Ann", **QUICK).save("out.png")
    assert dict(Image.open("out.png").getexif()) == {ExifTags.Base.Copyright: "Ann"}


def test_save_in_another_encoding_evaluates_the_saved_pixels(recorded_jobs):
    result = FileClient().protect("in.png", box=(100, 80, 60, 20), **QUICK)
    result.save("out.png")
    assert len(recorded_jobs) == 1
    result.save("out.jpg", quality=90)
    request, verify_result = recorded_jobs[1]
    assert (request.kind, request.encoding) == ("verify", Encoding("JPEG", 90))
    assert np.array_equal(request.picture.pixels, Image.open("out.jpg"))
    assert result.report["removers"] is verify_result.report["removers"]


def test_save_replaces_neither_inputs_nor_foreign_files():
    result = FileClient().inpaint("in.png", box="10%,10%,20%,10%")
    with pytest.raises(InputError, match="never overwritten"):
        result.save("in.png", force=True)
    with pytest.raises(InputError, match="force"):
        result.save("logo.png")
    result.save("logo.png", force=True)
    assert np.array_equal(Image.open("logo.png"), result.pixels)


def test_verify_takes_paths_and_the_copys_encoding(recorded_jobs):
    mask = np.zeros((200, 300), np.uint8)
    mask[80:100, 100:160] = 255
    Image.fromarray(mask).save("mask.png")
    assert FileClient().verify("in.jpg", "in.png", "mask.png", method="exact").verdict == "removed"
    assert recorded_jobs[0][0].encoding == Encoding("JPEG", 88)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "exactly one"),
        ({"text": "Ann", "box": "1,1,9,9"}, "exactly one"),
        ({"text": "Ann", "size": 40}, "size"),
        ({"text": "Ann", "szie": 0.4}, "szie"),
    ],
)
def test_invalid_keywords_raise_input_error(keywords, message):
    with pytest.raises(InputError, match=message):
        FileClient().protect("in.jpg", **keywords)


def test_pixel_client_names_the_file_client_for_a_path():
    with pytest.raises(InputError, match=r"markpaint\.connect"):
        Client().protect("in.jpg", anywhere=True)


def test_file_client_imports_no_torch():
    code = "import sys, markpaint; markpaint.FileClient(); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
