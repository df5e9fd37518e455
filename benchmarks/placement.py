"""Removal damage at `--position auto` and at the centre, by inpainters that take no part in the choice.

The inpainter fills the watermark's bounding box in a 512 x 512 crop. Damage is the low-pass RMSE against the unmarked
photo inside that box. No placement constant was tuned on BSDS500.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file

from markpaint.imaging.geometry import Box, boxes_to_mask
from markpaint.inpainters.contract import Inpainter
from markpaint.inpainters.hifill import HiFill
from markpaint.inpainters.loading import as_inpainter
from markpaint.inpainters.state import Weights
from markpaint.stamping.damage import compute_damage
from markpaint.stamping.stamp import Layout, Position, Watermark, apply_watermark
from markpaint.stamping.text import render_text
from markpaint_client import Picture
from markpaint_client.pictures import Pixels, binarize_mask
from tests.reference.small_lama import load_small_lama

_SHORT_SIDE = 512
_FIRST_PHOTO_INDEX = 300
_POSITIONS: dict[str, Position] = {"centre": (0.5, 0.5), "auto": "auto"}


@torch.no_grad()
def _measure_damage(inpainter: Inpainter, unmarked: Pixels, box: Box) -> float:
    left, top = (
        int(np.clip((start + end - _SHORT_SIDE) // 2, 0, side - _SHORT_SIDE))
        for start, end, side in ((box.left, box.right, unmarked.shape[1]), (box.top, box.bottom, unmarked.shape[0]))
    )
    crop_box = Box(0, 0, _SHORT_SIDE, _SHORT_SIDE).translate(left, top)
    crop, hole = unmarked[crop_box.slices], boxes_to_mask([box.relative_to(crop_box)], crop_box)
    fill = inpainter.fill(torch.tensor(crop).permute(2, 0, 1)[None] / 255, torch.tensor(hole)[None, None].float())
    return compute_damage((fill[0].clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy(), crop, hole)


def _load_photo(path: Path) -> Pixels:
    image = Image.open(path).convert("RGB")
    box = Box(0, 0, *image.size).scale_size(_SHORT_SIDE / min(image.size))
    return np.asarray(image.resize((box.width, box.height), Image.Resampling.LANCZOS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds bsds500/")
    parser.add_argument(
        "--hifill", type=Path, help="HiFill's safetensors file, in place of the small LaMa-shaped network"
    )
    parser.add_argument("--count", type=int, default=60)
    arguments = parser.parse_args()
    inpainter = load_small_lama()
    if arguments.hifill:
        inpainter = as_inpainter("hifill", HiFill(Weights(load_file(arguments.hifill))), torch.device("cpu"))
    artwork = render_text("Ann Lee")
    damages: dict[str, list[float]] = {name: [] for name in _POSITIONS}
    seconds: dict[str, list[float]] = {name: [] for name in _POSITIONS}
    for path in sorted((arguments.data / "bsds500").glob("*.jpg"))[_FIRST_PHOTO_INDEX:][: arguments.count]:
        unmarked = _load_photo(path)
        for name, position in _POSITIONS.items():
            start = time.process_time()
            mask = apply_watermark(Picture(unmarked), Watermark(artwork, Layout(position)), 0).mask
            seconds[name].append(time.process_time() - start)
            damages[name].append(_measure_damage(inpainter, unmarked, Box.from_mask(binarize_mask(mask))))
    for name in _POSITIONS:
        print(
            f"{inpainter.name}, {name}: mean damage {fmean(damages[name]):.3f}, {median(seconds[name]):.3f} s to stamp"
        )
    win_count = int(np.greater(damages["auto"], damages["centre"]).sum())
    ratio = fmean(damages["auto"]) / fmean(damages["centre"])
    print(f"ratio {ratio:.2f}, higher on {win_count} of {len(damages['auto'])}")


if __name__ == "__main__":
    main()
