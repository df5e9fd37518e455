"""The small LaMa-shaped network that benchmarks/train_small.py trains: for tests and benchmarks only."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from markpaint.inpainters.contract import Inpainter
from markpaint.inpainters.lama import Lama
from markpaint.inpainters.loading import as_inpainter
from markpaint.inpainters.state import Weights

FILE = Path(__file__).parents[1] / "data" / "small-lama.safetensors"
WIDTH, BLOCKS = 16, 7


def load_small_lama(device: str = "cpu") -> Inpainter:
    return as_inpainter("small", Lama(Weights(load_file(FILE)), WIDTH, BLOCKS), torch.device(device))
