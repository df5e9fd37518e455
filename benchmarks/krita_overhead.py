"""The docker's overhead on a 24 MP document, beside Krita's own time to read and write that layer.

    python -m benchmarks.krita_overhead [--repeats N] [--home DIRECTORY]

It needs what the tests marked `krita` need. Each figure is the minimum of its repeats. The first two are CPU time on
Krita's thread; the last two are wall time, less the engine's own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import print_table
from markpaint_client import connect
from markpaint_client.pictures import Pixels
from tests.krita import documents, editor
from tests.support import create_marked_photo

_COLOUR_SPACES = {"8-bit sRGB": documents.SRGB_U8, "16-bit linear": ("RGBA", "U16", documents.LINEAR)}
_COLUMN_TITLES = [
    "Document",
    "Krita reads and writes",
    "Docker, on Krita's thread",
    "Click to layer",
    "A Python client",
]


def _time_client(photo: Pixels, mask: Pixels) -> float:
    """Seconds that any client spends, outside the engine, to get this image to the daemon and back."""
    start_time = time.perf_counter()
    result = connect().protect(photo, mask, method="exact", models="mae", strength="normal", steps=1)
    return time.perf_counter() - start_time - result.report["seconds"]


def _measure_times(krita: Any, photo: Pixels, mask: Pixels) -> list[float]:
    krita_seconds = krita.time_read_and_write("art")
    wall_seconds, cpu_seconds, engine_seconds = krita.time_protection()
    krita.trigger_action("edit_undo")
    documents.activate_layer(krita, "art")
    seconds = [krita_seconds, cpu_seconds, wall_seconds - engine_seconds, _time_client(photo, mask)]
    print(np.round(seconds, 2), file=sys.stderr)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=4)
    parser.add_argument("--home", type=Path, help="a home directory to keep for Krita, whose first start is slow")
    arguments = parser.parse_args()
    photo, mask = (np.asarray(image) for image in create_marked_photo((6000, 4000), height=40))
    rows = []
    with tempfile.TemporaryDirectory() as temporary, editor.start_krita(arguments.home or Path(temporary)) as krita:
        krita.wait_for_panel(lambda state: state["daemon"])
        for name, value in {"method": "exact", "models": "mae", "strength": "normal", "steps": "1"}.items():
            krita.set_field(f"form.options.{name}", value)
        for title, colour_space in _COLOUR_SPACES.items():
            documents.open_photo(krita, colour_space, photo=photo, mask=mask)
            client_photo = photo if colour_space == documents.SRGB_U8 else photo * np.uint16(257)
            minima = np.min([_measure_times(krita, client_photo, mask) for _ in range(arguments.repeats)], 0)
            rows.append([title, *(f"{seconds:.2f} s" for seconds in minima)])
            krita.close_documents()
    print_table(_COLUMN_TITLES, rows)


if __name__ == "__main__":
    main()
