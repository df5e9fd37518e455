"""One job through each of the four interfaces, as a user would start it."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from markpaint.imaging.geometry import Box, boxes_to_mask
from markpaint_client import Client
from markpaint_client.pictures import Pixels
from tests.gimp.editor import SCRIPTS, Gimp
from tests.krita import documents, editor


class Job(NamedTuple):
    feature: str
    photo: Path
    """A JPEG, alone in its directory."""
    boxes: list[Box]
    steps: int

    @property
    def options(self) -> dict[str, Any]:
        method = "exact" if self.feature == "exact" else "robust"
        # A fixed strength always returns a layer, however few the steps.
        options = {"models": "mae", "method": method, "strength": "normal", "steps": self.steps}
        return options | {"anywhere": self.feature == "anywhere"}

    def load_arrays(self) -> tuple[Pixels, Pixels]:
        photo = np.asarray(Image.open(self.photo))
        return photo, boxes_to_mask(self.boxes, Box.from_shape(photo.shape)) * np.uint8(255)


Timer = Callable[[Job], float]
"""Seconds from the start of a job to its result. An editor has opened the image before."""


def _time_call(call: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def _time_python(job: Job) -> float:
    photo, mask = job.load_arrays()
    if job.feature == "verify":
        return _time_call(lambda: Client().verify(photo, photo, mask, models="mae"))
    if job.feature == "inpaint":
        return _time_call(lambda: Client().inpaint(photo, mask, models="mae"))
    return _time_call(lambda: Client().protect(photo, None if job.feature == "anywhere" else mask, **job.options))


def _time_command(directory: Path, job: Job) -> float:
    mask, output = directory / "mask.png", directory / f"output-{time.time_ns()}"
    Image.fromarray(job.load_arrays()[1]).save(mask, compress_level=1)
    method_flags = ["--method", job.options["method"], "--strength", job.options["strength"], "--steps", job.steps]
    arguments = {
        "verify": ["verify", job.photo, "--original", job.photo, "--mask", mask],
        "inpaint": ["inpaint", job.photo, "--mask", mask, "-o", f"{output}.jpg"],
        "batch": ["batch", job.photo.parent, "--text", "markpaint", "--for", "instagram", *method_flags, "-o", output],
        "anywhere": ["protect", job.photo, "--anywhere", *method_flags, "-o", f"{output}.jpg"],
    }.get(job.feature, ["protect", job.photo, "--mask", mask, *method_flags, "-o", f"{output}.jpg"])
    command = [sys.executable, "-m", "markpaint", *map(str, arguments), "--models", "mae"]

    def run_command() -> None:
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode in (0, 3), process.stderr

    return _time_call(run_command)


def _time_gimp(gimp: Gimp, job: Job) -> float:
    boxes = [(box.left, box.top, box.width, box.height) for box in job.boxes if job.feature != "anywhere"]
    gimp.run_script(SCRIPTS / "timing.py", "time_job", job.photo, boxes, job.options, gimp.directory / "seconds")
    return float((gimp.directory / "seconds").read_text())


def _time_krita(krita: Any, job: Job) -> float:
    photo, mask = job.load_arrays()
    documents.open_photo(krita, photo=photo, mask=None if job.feature == "anywhere" else mask)
    settings = job.options | {"steps": str(job.steps)}
    for name, value in settings.items():
        krita.set_field(f"form.options.{name}", value)
    seconds: float = krita.time_protection()[0]
    if job.feature == "verify":
        seconds = _time_call(lambda: krita.run_action("result.check"))
    krita.close_documents()
    return seconds


@contextmanager
def open_timer(interface: str, directory: Path) -> Iterator[Timer]:
    """`directory` holds the jobs' photos."""
    if interface == "Krita":
        with editor.start_krita(directory / "krita") as krita:
            krita.wait_for_panel(lambda state: state["daemon"])
            yield partial(_time_krita, krita)
    elif interface == "GIMP":
        (gimp := Gimp(directory)).install_plugin()
        yield partial(_time_gimp, gimp)
    else:
        yield _time_python if interface == "Python" else partial(_time_command, directory)
