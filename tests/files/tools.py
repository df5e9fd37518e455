"""Reference tools, sample images, and an in-process command line."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image
from skimage import data

from markpaint.cli.main import main
from markpaint.imaging.writing import encode_image, get_output_format
from markpaint_client.pictures import get_full_scale


def require_dependency(dependency, name):
    """Return `dependency` if it is truthy. Otherwise skip the test, or fail it in CI."""
    if not dependency:
        abort = pytest.fail if os.environ.get("MARKPAINT_REQUIRE_EDITORS") == "1" else pytest.skip
        abort(f"{name} is not installed; see .ci/batch-packages")
    return dependency


def run_exiftool(*arguments):
    command = [require_dependency(shutil.which("exiftool"), "ExifTool"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout


def read_tags(path):
    """Every field as ExifTool reads it, under `Group:Name`."""
    return json.loads(run_exiftool("-json", "-G0", "-a", path))[0]


def load_ghostscript_profile(name):
    path = Path("/usr/share/color/icc/ghostscript", name)
    return require_dependency(path.exists() and path.read_bytes(), "Ghostscript's ICC profiles")


def create_sample_pixels(width=96, height=64, channels=3, depth="uint8"):
    """scikit-image's coffee cup as (height, width, channels). Deep dtypes use their low bits; alpha is 0.25 to 1."""
    image = Image.fromarray(data.coffee()).resize((width, height), Image.Resampling.LANCZOS)
    values = np.atleast_3d(image.convert("L" if channels < 3 else "RGB")) / 255
    if depth != "uint8":
        values = (values + np.random.default_rng(0).uniform(0, 1 / 255, values.shape)).clip(0, 1)
    if channels in (2, 4):
        values = np.dstack([values, np.linspace(0.25, 1, width)[None].repeat(height, 0)])
    scale = get_full_scale(np.empty(0, depth))
    return (values if scale == 1 else (values * scale).round()).astype(depth)


def compute_mean_difference(first, second):
    """The mean absolute difference."""
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def run_main(*arguments):
    """Like `tests.support.markpaint`, but in this process."""
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["markpaint", *map(str, arguments)]),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        code = main()
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def write_image(path, picture, metadata, encoding):
    path.write_bytes(encode_image(get_output_format(path), picture, metadata, encoding))
