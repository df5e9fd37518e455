"""Compare `inpaint` and the verdicts with IOPaint itself, run on the same LaMa-shaped weights.

IOPaint needs an environment of its own, with a torch that still loads TorchScript:

    uv venv -p 3.11 iopaint-env && uv pip install -p iopaint-env iopaint==1.6.0 "torch==2.13.*" torchvision
    python -m benchmarks.iopaint DATA iopaint-env/bin/python
"""

import argparse
import io
import os
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from tabulate import tabulate

from benchmarks.cases import list_kodak_paths
from markpaint.engine import jobs
from markpaint.engine.evaluation.metrics import SCAR_THRESHOLD
from markpaint.engine.roster import Roster
from markpaint.imaging.geometry import Box, Mask, boxes_to_mask, dilate_mask
from markpaint.imaging.sample_text import stamp_text
from markpaint_client import Options
from markpaint_client.pictures import Picture, Pixels, as_mask, binarize_mask
from markpaint_client.request import Request
from tests.reference import small_lama

_TRACE_SCRIPT = """
import sys, torch
from safetensors.torch import load_file
from tests.reference.lama import build_reference_lama

class Composite(torch.nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.generator = generator

    def forward(self, image, mask):
        mask = mask.float()
        known = image * (1 - mask)
        return known + mask * self.generator(torch.cat([known, mask], 1))

weights_path, width, block_count, output_path = sys.argv[1:]
generator = build_reference_lama(int(width), int(block_count))
generator.load_state_dict(load_file(weights_path))
torch.jit.trace(Composite(generator).eval(), (torch.rand(1, 3, 64, 80), torch.zeros(1, 1, 64, 80))).save(output_path)
"""
_LONG_SIDES = (573, 831)
"""Below and above IOPaint's crop trigger. Odd, so that padding matters."""
_STRENGTHS = ("auto", "auto", "auto", "normal")
"""Cycled over the files. `normal` is expected to fail, so that both outcomes are predicted."""
_JPEG_QUALITY = 80
_SCAR_SIGMA, _CAST_RING_WIDTH = 4, 32


@dataclass(frozen=True, eq=False)
class IopaintRunner:
    python: Path
    directory: Path

    def trace_network(self) -> None:
        """Write the small network where IOPaint looks for big-lama.pt, so that it downloads nothing."""
        path = self.directory / "torch" / "hub" / "checkpoints" / "big-lama.pt"
        path.parent.mkdir(parents=True)
        self._run_python("-c", _TRACE_SCRIPT, small_lama.FILE, small_lama.WIDTH, small_lama.BLOCKS, path)

    def _run_python(self, *arguments: object) -> None:
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONWARNINGS": "ignore"}
        # The paths are absolute, and `benchmarks` has to be importable.
        command, root = [str(self.python), *map(str, arguments)], Path(__file__).parents[1]
        process = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True, check=False)
        if process.returncode:
            raise RuntimeError(f"IOPaint's Python exited with {process.returncode}:\n{process.stderr}")

    def inpaint_images(self, pairs: Sequence[tuple[Pixels, Mask]]) -> list[Pixels]:
        """Run `iopaint run` with its default settings on each (image, mask)."""
        run_directory = Path(tempfile.mkdtemp(dir=self.directory))
        directories = {name: run_directory / name for name in ("image", "mask", "output")}
        for name, arrays in zip(("image", "mask"), zip(*pairs, strict=True), strict=True):
            directories[name].mkdir()
            for index, array in enumerate(arrays):
                Image.fromarray(array).save(directories[name] / f"{index}.png", compress_level=1)
        options = [f"--{name}={path}" for name, path in directories.items()]
        self._run_python("-m", "iopaint", "run", "--model=lama", f"--model-dir={self.directory}", *options)
        return [np.asarray(Image.open(directories["output"] / f"{index}.png")) for index in range(len(pairs))]


def generate_marked_images(data_directory: Path, count: int) -> Iterator[tuple[str, Pixels, Mask]]:
    """Yield each case's name, image and stroke mask. Sizes and positions alternate."""
    paths = list_kodak_paths(data_directory)
    for index in range(count):
        path, long_side = paths[index % len(paths)], _LONG_SIDES[(index + index // len(paths)) % 2]
        photo = Image.open(path).convert("RGB")
        size = Box(0, 0, *photo.size).scale_size(long_side / max(photo.size))[2:]
        position = (size[0] / 2, size[1] / 2) if index % 3 else (size[0] * 0.72, size[1] * 0.85)
        image, mask = stamp_text(photo.resize((size[0], size[1])), "© North Light", long_side // 28, position)
        yield f"{path.stem} {long_side} px", np.asarray(image), binarize_mask(np.asarray(mask))


def create_box_mask(strokes: Mask, margin: int) -> Mask:
    frame = Box.from_shape(strokes.shape)
    return boxes_to_mask([Box.from_mask(strokes).expand(margin) & frame], frame)


def compare_inpainting(iopaint: IopaintRunner, roster: Roster, data_directory: Path, count: int) -> None:
    cases = [
        (name, mask_name, image, mask)
        for name, image, strokes in generate_marked_images(data_directory, count)
        for mask_name, mask in (("strokes", dilate_mask(strokes, 1)), ("box", create_box_mask(strokes, 3)))
    ]
    expected_images = iopaint.inpaint_images([(image, mask) for _, _, image, mask in cases])
    rows = []
    for (name, mask_name, image, mask), expected in zip(cases, expected_images, strict=True):
        actual = jobs.run(Request("inpaint", Picture(image), as_mask(mask)), roster).pixels
        errors = np.abs(actual.astype(int) - expected)
        rows.append((name, mask_name, errors[mask].mean(), errors[mask].max(), errors[~mask].max()))
    headers = ("Image", "Mask", "Mean error in the mask (levels)", "Largest", "Largest outside")
    print(tabulate(rows, headers, "pipe", floatfmt=".2f"), flush=True)


def encode_jpeg(image: Pixels) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=_JPEG_QUALITY)
    return np.asarray(Image.open(file))


def measure_scar(protected_fill: Pixels, control_fill: Pixels, strokes: Mask, mask: Mask) -> float:
    """The scar of docs/verdicts.md on IOPaint's two outputs, computed without the engine."""
    difference = (protected_fill.astype(float) - control_fill) / 255
    blurred = ndimage.gaussian_filter(difference * strokes[..., None], _SCAR_SIGMA, axes=(0, 1))[strokes]
    blurred /= ndimage.gaussian_filter(strokes.astype(float), _SCAR_SIGMA)[strokes][:, None]
    cast = difference[dilate_mask(mask, _CAST_RING_WIDTH) & ~mask].mean(0)
    return min(float(np.sqrt(np.square(values).mean())) for values in (blurred, blurred - cast))


def compare_verdicts(iopaint: IopaintRunner, roster: Roster, data_directory: Path, count: int) -> None:
    """IOPaint's outcome is the median scar over three masks, after JPEG."""
    rows = []
    for index, (name, image, strokes) in enumerate(generate_marked_images(data_directory, count)):
        strength = _STRENGTHS[index % len(_STRENGTHS)]
        request = Request("protect", Picture(image), as_mask(strokes), options=Options(strength=strength))
        result = jobs.run(request, roster)
        masks = [dilate_mask(strokes, 6), create_box_mask(strokes, 4), create_box_mask(strokes, 10)]
        copies = [encode_jpeg(pixels) for pixels in (result.pixels, image)]
        fills = iter(iopaint.inpaint_images([(copy, mask) for mask in masks for copy in copies]))
        scars = [measure_scar(next(fills), next(fills), strokes, mask) for mask in masks]
        is_predicted = result.report["protected"] == (np.median(scars) >= SCAR_THRESHOLD)
        is_changed = not np.array_equal(result.pixels, image)
        rows.append((name, strength, is_changed, result.verdict, *scars, bool(is_predicted)))
        print(*rows[-1], flush=True)
    headers = ("Image", "Strength", "Changed", "Verdict", "Strokes + 6 px", "Box + 4 px", "Box + 10 px", "Predicted")
    print(tabulate(rows, headers, "pipe", floatfmt=".3f"))
    print(f"The verdict predicts IOPaint's outcome on {sum(bool(row[-1]) for row in rows)} of {len(rows)} files.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory that holds kodak/")
    parser.add_argument("python", type=Path, help="the Python of IOPaint's environment")
    parser.add_argument("--count", type=int, default=10, help="images (default: 10)")
    parser.add_argument("--only", choices=("inpaint", "verdict"))
    arguments = parser.parse_args()
    roster = Roster([small_lama.load_small_lama()])
    with tempfile.TemporaryDirectory() as directory:
        iopaint = IopaintRunner(arguments.python.absolute(), Path(directory))
        iopaint.trace_network()
        for name, compare in (("inpaint", compare_inpainting), ("verdict", compare_verdicts)):
            if arguments.only in (None, name):
                compare(iopaint, roster, arguments.data, arguments.count)


if __name__ == "__main__":
    main()
