"""The default job against big-lama, on synthetic weights: its time, and the GPU memory that it takes."""

import time

import numpy as np
import torch
from PIL import Image

from benchmarks import cases
from benchmarks.harness import create_parser, print_table
from markpaint.engine import jobs
from markpaint.engine.roster import Roster
from markpaint.inpainters.lama import Lama
from markpaint.inpainters.loading import as_inpainter
from markpaint.inpainters.state import Weights
from markpaint_client import Options, Picture
from markpaint_client.request import Request
from tests.reference.device import DEVICE
from tests.reference.lama import build_reference_lama

_SIDES = (768, 1152, 2048, 6000)
_BOXES = ((500, 500), (1200, 1200), (2000, 1500), (3000, 2500), (5900, 3900))
"""Selections on a 24 MP photo. Two steps and the check show their memory."""


def _measure_job(roster: Roster, image: Image.Image, mask: np.ndarray, options: Options) -> list[str]:
    torch.cuda.reset_peak_memory_stats()
    start_time = time.perf_counter()
    jobs.run(Request("protect", Picture(np.asarray(image)), mask, "original", options), roster)
    return [f"{time.perf_counter() - start_time:.1f}", f"{torch.cuda.max_memory_reserved() / 1e9:.1f}"]


def main() -> None:
    photos = cases.list_kodak_paths(create_parser(__doc__).parse_args().data)
    roster = Roster([as_inpainter("lama", Lama(Weights(build_reference_lama().state_dict())), DEVICE)], DEVICE)
    table = []
    for side in _SIDES:
        for index, path in enumerate(photos[:5]):
            case = cases.create_case(path.stem, Image.open(path), side, ("middle", "corner")[index % 2], index)
            table.append([case.name, *_measure_job(roster, case.image, case.mask, Options())])
    print_table(["Job, in the order run", "Seconds", "GB"], table)
    image, table = Image.open(photos[0]).convert("RGB").resize((6000, 4000)), []
    for width, height in _BOXES:
        mask = np.pad(np.full((height, width), 255, np.uint8), ((50, 3950 - height), (50, 5950 - width)))
        table.append([f"{width} x {height}", _measure_job(roster, image, mask, Options(steps=2))[1]])
    print_table(["Selection", "GB"], table)


if __name__ == "__main__":
    main()
