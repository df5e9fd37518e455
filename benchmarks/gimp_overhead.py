"""The GIMP plug-in's overhead on a 24 MP image, beside GIMP's own time to read and write that layer.

    python -m benchmarks.gimp_overhead [--runs N]

It needs the GIMP of .ci/install-gimp, root, and ViT-MAE. "The plug-in" is its own work, without its waits for the
bridge. "The round trip" is a call from a batch script less only the engine's computing: it adds the start of two
Pythons, the bridge's conversions, and the encrypted transfer to the daemon and back.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

from markpaint.imaging.sample_text import stamp_text
from markpaint_client import connect
from tests.gimp.editor import SCRIPTS, Gimp

SIZE = 6000, 4000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    run_count = parser.parse_args().runs
    connect()
    with tempfile.TemporaryDirectory() as directory:
        gimp = Gimp(Path(directory))
        gimp.install_plugin()
        photo, mask = stamp_text(Image.fromarray(data.coffee()).resize(SIZE), "markpaint", 60, (5000, 3500))
        photo.save(gimp.directory / "photo.png", compress_level=1)
        gimp.run_script(SCRIPTS / "timing.py", "time_overhead", gimp.directory, mask.getbbox(), run_count)
        times = json.loads((gimp.directory / "times.json").read_text())
    print("| Document | GIMP reads and writes the layer | The plug-in | The round trip |\n|---|---|---|---|")
    for document, rows in times.items():
        baseline, *measured = map(statistics.median, zip(*rows, strict=True))
        print(
            f"| {document} | {baseline:.2f} s |",
            *(f"{seconds:.2f} s ({seconds / baseline:.1f} x) |" for seconds in measured),
        )


if __name__ == "__main__":
    main()
