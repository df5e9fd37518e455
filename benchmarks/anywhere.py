"""`--anywhere` beside the paper's Algorithm 2 at epsilon 0.05, on places16, with masks that neither has met.

It shares its protections with benchmarks/reproduce.py, and rounds them to 8 bits.
"""

from dataclasses import replace
from itertools import cycle
from random import Random
from statistics import fmean

import cv2
import numpy as np
from PIL import Image

from benchmarks.harness import create_parser, print_table
from benchmarks.reproduce import create_runner
from markpaint.research.runner import ExperimentRunner
from markpaint.research.runs import COLOURS, Run
from tests.reference import remover as reference_remover

_AREA_FRACTIONS = (0.025, 0.05, 0.1)
_POSITION_COUNT = 10
_ENCODINGS = ("lossless", "JPEG")


def _measure_pull(pair: list[Image.Image], run: Run, area_fraction: float, encoding: str) -> float:
    """The mean over squares at random positions. `pair` is the protected image and the original."""
    target = np.asarray(Image.new("RGB", pair[0].size, run.target)) / 255
    pair = [image if encoding == "lossless" else reference_remover.recompress(image, encoding, 81) for image in pair]
    shape = target.shape[:2]
    random, side, pulls = Random(area_fraction), round((area_fraction * shape[0] * shape[1]) ** 0.5), []
    for _ in range(_POSITION_COUNT):
        top, left = (random.randrange(length - side) for length in shape)
        mask = np.zeros(shape, bool)
        mask[top : top + side, left : left + side] = True
        error, control_error = (
            reference_remover.compute_mse(
                reference_remover.remove_watermark(image, mask, None, run.attacked), target, mask
            )
            for image in pair
        )
        pulls.append(1 - error / control_error)
    return fmean(pulls)


def _measure(runner: ExperimentRunner, run: Run) -> list[float]:
    (protected, seconds), (original, _) = (
        runner.load_protected_image(run),
        runner.load_protected_image(replace(run, epsilon=0)),
    )
    pair = [Image.fromarray(np.rint(pixels * 255).astype(np.uint8)) for pixels in (protected, original)]
    pulls = [
        _measure_pull(pair, run, area_fraction, encoding)
        for encoding in _ENCODINGS
        for area_fraction in _AREA_FRACTIONS
    ]
    return [*pulls, cv2.PSNR(protected, original, 1), seconds]


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    runner, design = create_runner(arguments.data, None)
    selected_cases, table = list(zip(design.images[: arguments.count], cycle(COLOURS))), []
    for method in ("robust", "paper"):
        runs = [Run(picture, "", colour, arguments.network, method, 0.05) for picture, colour in selected_cases]
        *pulls, psnr, seconds = np.mean([_measure(runner, run) for run in runs], 0)
        table.append([method, len(runs), *(f"{pull:.3f}" for pull in pulls), f"{psnr:.1f}", f"{seconds:.0f}"])
    masks = (f"{area_fraction:.1%}, {encoding}" for encoding in _ENCODINGS for area_fraction in _AREA_FRACTIONS)
    print_table(["Method", "Images", *masks, "PSNR", "Seconds"], table)


if __name__ == "__main__":
    main()
