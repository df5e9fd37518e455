"""The inputs that the batch benchmarks share: 24-megapixel JPEGs and a logo."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw
from skimage import data

RUNS_DIRECTORY = Path(__file__).parent / "runs"
_SIZE = (6000, 4000)
_SAMPLE_NAMES = ("coffee", "chelsea", "rocket", "astronaut")


def _write_camera_file(path: Path, index: int) -> None:
    """Upscale a sample photo. Added noise makes it as large, and as slow to decode, as a camera's file."""
    image = getattr(data, _SAMPLE_NAMES[index])()
    noise = np.random.default_rng(index).integers(0, 13, (*_SIZE[::-1], 1), np.uint8).repeat(3, 2)
    pixels = cv2.add(cv2.resize(image, _SIZE, interpolation=cv2.INTER_CUBIC), noise)
    Image.fromarray(pixels).save(path.with_suffix(".part"), "JPEG", quality=95, subsampling="4:2:2")
    path.with_suffix(".part").replace(path)


def create_inputs(work_directory: Path, file_count: int) -> tuple[Path, Path]:
    """Return a directory of `file_count` hard links to four photos, and a logo's path."""
    input_directory, logo_path = work_directory / "inputs", work_directory / "logo.png"
    input_directory.mkdir(parents=True, exist_ok=True)
    for index in range(file_count):
        sample_index = index % len(_SAMPLE_NAMES)
        sample_path, link_path = RUNS_DIRECTORY / f"camera-{sample_index}.jpg", input_directory / f"IMG_{index:04}.JPG"
        if not sample_path.exists():
            _write_camera_file(sample_path, sample_index)
        if not link_path.exists():
            os.link(sample_path, link_path)
    logo = Image.new("RGBA", (900, 300))
    ImageDraw.Draw(logo).line([(20 + 86 * step, 20 + 260 * (step % 2)) for step in range(11)], "white", 36, "curve")
    logo.save(logo_path)
    return input_directory, logo_path
