"""Images, weights and processes that several test files need."""

import json
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data
from torch import nn
from torch.nn import functional as F

from markpaint.engine.roster import Roster
from markpaint.imaging.sample_text import stamp_text
from markpaint.inpainters.contract import Inpainter

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"


def get_reference_directory(name):
    """A public data set that may not be committed, from `shared/data` beside the checkout."""
    directory = ROOT.parent / "shared" / "data" / name
    if not directory.is_dir():
        pytest.skip(f"the {name} files are not in {directory.parent}")
    return directory


def create_marked_photo(size=(300, 200), text="markpaint", height=28, centre=None):
    """scikit-image's coffee cup with a text mark, and the mark's mask, as Pillow images."""
    photo = Image.fromarray(data.coffee()).resize(size, Image.Resampling.LANCZOS)
    return stamp_text(photo, text, height, centre or (size[0] / 2, size[1] * 0.7))


def compute_input_gradient(inpainter, image, hole):
    image = image.clone().requires_grad_()
    return torch.autograd.grad((inpainter.fill(image, hole) * hole).square().sum() / 2, image)[0]


def create_image_and_mask(width, height):
    image = torch.from_numpy(np.array(create_marked_photo((width, height))[0])).permute(2, 0, 1)[None] / 255
    hole = torch.zeros(1, 1, height, width)
    hole[..., height // 3 : height // 2, width // 4 : width // 2] = 1
    return image, hole


def synthetic_lama():
    return synthetic_state("lama", 1.03)


def synthetic_state(name, gain):
    """The weights that a file of tests/data/parity was made with: each tensor is seeded by its key."""
    state = {}
    for key, shape in json.loads((DATA / "keys" / f"{name}.json").read_bytes()).items():
        leaf = key.rpartition(".")[2]
        values = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape)
        if leaf == "num_batches_tracked":
            state[key] = torch.tensor(0)
            continue
        if key.endswith("sample.filter.weight"):
            values = np.ones(shape) * np.outer(*[(1, 3, 3, 1)] * 2) / (16 if "upsample" in key else 64)
        elif len(shape) == 4:
            values = values - values.mean((2, 3), keepdims=True) if name == "lama" and shape[2] > 1 else values
            values = values * gain * np.sqrt(3 / np.prod(shape[1:]))
        elif leaf != "noise_const":
            values = 1 + 0.25 * values if leaf in ("weight", "running_var", "ratio") else 0.02 * values
        state[key] = torch.tensor(values).float()
    return state


class MeanFillStub(nn.Module):
    """Fills the mask with a local mean of the known pixels."""

    def forward(self, image, hole):
        known = F.adaptive_avg_pool2d(torch.cat([image, 1 - hole], 1), 12)
        known = F.avg_pool2d(known, 5, 1, 2) + 1e-3 * known.mean((2, 3), keepdim=True)
        known = F.interpolate(known, image.shape[-2:], mode="bilinear")
        return known[:, :3] / (known[:, 3:] + 1e-9)


class SteerableStub(MeanFillStub):
    """Can be steered without a tint: it adds the colour whose channel has the most high-frequency energy."""

    def forward(self, image, hole):
        smooth = super().forward(image, hole)
        energy = ((image - smooth) * (1 - hole)).abs().mean((2, 3), keepdim=True)
        return smooth + 12 * (energy - energy.mean(1, keepdim=True))


class ConstantFillStub(MeanFillStub):
    """Cannot be steered: its fill is grey whatever the input."""

    def forward(self, image, hole):
        return 0.5 + 1e-3 * super().forward(image, hole)


def create_steerable_roster():
    return Roster([Inpainter("steerable", SteerableStub())])


def create_mean_fill_roster():
    return Roster([Inpainter("mean-fill", MeanFillStub())])


def markpaint(*arguments, **options):
    """Run the command line to its end."""
    command = [sys.executable, "-m", "markpaint", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False, **options)


def wait_until(condition, timeout_seconds=120):
    """The first true value of `condition()`. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value
