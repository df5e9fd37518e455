"""Each feature through each interface, on MAE: seconds, and the peak memory of all the processes together.

It needs what the editors' tests need. Each row differs from a warm, small job in one or two ways.
"""

import argparse
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
from PIL import Image

from benchmarks.cases import list_kodak_paths
from benchmarks.harness import RUNS, Row, collect_rows, print_table
from benchmarks.interfaces import Job, open_timer
from markpaint.imaging.geometry import Box
from markpaint_client import Client
from markpaint_client.connection import Connection

_SIZES = {0.3: (672, 448), 1: (1224, 816), 24: (6000, 4000), 100: (12240, 8160)}
_PROTECTING = ("exact", "robust", "anywhere")


class _Interface(NamedTuple):
    name: str
    features: tuple[str, ...]


_INTERFACES = (
    _Interface("Python", (*_PROTECTING, "verify", "inpaint")),
    _Interface("Command line", (*_PROTECTING, "verify", "inpaint", "batch")),
    _Interface("GIMP", _PROTECTING),
    _Interface("Krita", (*_PROTECTING, "verify")),
)
_ROWS = [
    ("exact", 0.3, "small", "cold"),
    *((feature, 0.3, "small", "warm") for feature in (*_PROTECTING, "verify", "inpaint", "batch")),
    *(("exact", megapixels, "small", "warm") for megapixels in (1, 24, 100)),
    *(("exact", 24, kind, "warm") for kind in ("large", "12 blobs")),
    *(("robust", megapixels, "small", "warm") for megapixels in (1, 24)),
    *((feature, 24, "small", "warm") for feature in ("verify", "inpaint", "batch")),
]
"""The feature, the megapixels, the selection and the daemon's state."""


def _create_boxes(kind: str, width: int, height: int) -> list[Box]:
    if kind == "large":
        return [Box(width // 3, height // 3, 2 * width // 3, 2 * height // 3)]
    if kind == "small":
        return [Box(-100, -20, 100, 20).translate(width // 2, height // 2)]
    return [Box(0, 0, 60, 20).translate(width * x // 5, height * y // 4) for x in (1, 2, 3, 4) for y in (1, 2, 3)]


def _measure_rss() -> int:
    """Of this process, the daemon, and all that they started."""
    roots = [psutil.Process()]
    with suppress(psutil.Error):
        if connection := Connection.read():
            roots.append(psutil.Process(connection.pid))
        return sum(process.memory_info().rss for process in {*(root, *root.children(True)) for root in roots})
    return 0


def _measure_cell(run: Callable[[], float]) -> str:
    samples, finished = [0], threading.Event()

    def sample_memory() -> None:
        while not finished.wait(0.25):
            samples.append(_measure_rss())

    threading.Thread(target=sample_memory, daemon=True).start()
    seconds = run()
    finished.set()
    return f"{seconds:.1f} s, {max(*samples, _measure_rss()) / 1e9:.1f} GB"


def _measure(data: Path, steps: int, interface: _Interface) -> Row:
    cells = []
    with tempfile.TemporaryDirectory() as name, open_timer(interface.name, Path(name)) as seconds:
        for feature, megapixels, kind, state in _ROWS:
            if not (photo := Path(name, str(megapixels), "photo.jpg")).exists():
                photo.parent.mkdir()
                Image.open(list_kodak_paths(data)[0]).resize(_SIZES[megapixels]).save(photo, quality=92)
            if state == "cold":
                Client().stop()
            job = Job(feature, photo, _create_boxes(kind, *_SIZES[megapixels]), steps)
            cells.append(_measure_cell(partial(seconds, job)) if feature in interface.features else "")
    return {"cells": cells}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds kodak/")
    parser.add_argument("--steps", type=int, default=2, help="few, so that all else shows (default: %(default)s)")
    arguments = parser.parse_args()
    # One daemon serves all four, though Krita is given another home directory.
    os.environ["MARKPAINT_HOME"] = str(RUNS / "speed-home")
    results = collect_rows(f"speed-{arguments.steps}", _INTERFACES, partial(_measure, arguments.data, arguments.steps))
    Client().stop()
    table = ([*row, *(result["cells"][index] for result in results)] for index, row in enumerate(_ROWS))
    print_table(["Feature", "MP", "Selection", "Daemon", *(interface.name for interface in _INTERFACES)], table)


if __name__ == "__main__":
    main()
