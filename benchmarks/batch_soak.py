"""Soak test of `markpaint batch`: with repeated kills, is each of 300 large files written once, in constant memory?

Each call runs the batch for `--seconds`, then kills it, its daemon and its worker with SIGKILL. Repeat it until it
prints the results. Every image takes one step of the exact method on ViT-MAE.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from PIL import Image

from benchmarks.batch_inputs import RUNS_DIRECTORY, create_inputs
from markpaint.batch.result import REPORT_NAME

_WORK_DIRECTORY = RUNS_DIRECTORY / "batch-soak"
_OUTPUT_DIRECTORY, _LOG_PATH = _WORK_DIRECTORY / "outputs", _WORK_DIRECTORY / "segments.jsonl"


def _get_output_mtimes() -> dict[str, int]:
    return {path.name: path.stat().st_mtime_ns for path in _OUTPUT_DIRECTORY.glob("*.jpg")}


def _run_segment(file_count: int, seconds: float) -> dict[str, Any]:
    input_directory, logo_path = create_inputs(_WORK_DIRECTORY, file_count)
    paths = (input_directory, "--logo", logo_path, "-o", _OUTPUT_DIRECTORY, "--report", _WORK_DIRECTORY)
    options = ("--for", "instagram", "--models", "mae", "--method", "exact", "--steps", "1")
    command = [sys.executable, "-m", "markpaint", "batch", *map(str, paths), *options]
    batch = psutil.Popen(
        command, env=os.environ | {"MARKPAINT_HOME": str(_WORK_DIRECTORY / "home")}, stdout=subprocess.DEVNULL
    )
    deadline, samples, descendants = time.monotonic() + seconds, [], set()
    while batch.poll() is None and time.monotonic() < deadline:
        with suppress(psutil.Error):
            children = batch.children(recursive=True)
            descendants.update(children)
            rss_mib = [process.memory_info().rss / 2**20 for process in (batch, *children)]
            samples.append(
                {"made": len(_get_output_mtimes()), "batch": round(rss_mib[0]), "others": round(sum(rss_mib[1:]))}
            )
        time.sleep(0.2)
    for process in (batch, *descendants):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    code = batch.wait()
    for path in _OUTPUT_DIRECTORY.glob("*.jpg"):
        with Image.open(path) as image:
            image.load()
    return {"exit": code, "mtimes": _get_output_mtimes(), "samples": samples}


def _summarise_memory(segment: dict[str, Any]) -> dict[str, Any]:
    """Summarise RSS over each third of the segment's images, excluding the first, during which the models load."""
    first_count, last_count = segment["samples"][0]["made"], segment["samples"][-1]["made"]
    thirds = defaultdict(list)
    for sample in segment["samples"]:
        if sample["made"] > first_count:
            thirds[3 * (sample["made"] - first_count - 1) // (last_count - first_count)].append(sample)
    return {"images": last_count - first_count} | {
        f"{name}_{statistic.__name__}_mib": [statistic([sample[name] for sample in third]) for third in thirds.values()]
        for name in ("batch", "others")
        for statistic in (median, max)
    }


def _summarise_segments(segments: list[dict[str, Any]]) -> dict[str, Any]:
    final_mtimes, report = segments[-1]["mtimes"], json.loads((_WORK_DIRECTORY / REPORT_NAME).read_bytes())
    return {
        "kills": sum(segment["exit"] < 0 for segment in segments),
        "outputs": len(final_mtimes),
        "failed": len(report["failed"]),
        "written_again": sum(
            final_mtimes[name] != mtime for segment in segments for name, mtime in segment["mtimes"].items()
        ),
        "match_the_report": sum(
            hashlib.sha256(Path(_OUTPUT_DIRECTORY, entry["output"]).read_bytes()).hexdigest() == entry["sha256"]
            for entry in report["pictures"]
        ),
        "other_files": sorted(path.name for path in _OUTPUT_DIRECTORY.iterdir() if path.name not in final_mtimes),
        "memory": [_summarise_memory(segment) for segment in segments],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=240)
    arguments = parser.parse_args()
    if not (_WORK_DIRECTORY / REPORT_NAME).exists():
        segment = _run_segment(arguments.files, arguments.seconds)
        with _LOG_PATH.open("a") as log:
            print(json.dumps(segment), file=log)
    if (_WORK_DIRECTORY / REPORT_NAME).exists():
        print(json.dumps(_summarise_segments([json.loads(line) for line in _LOG_PATH.read_text().splitlines()])))
    else:
        print(f"Killed with {len(_get_output_mtimes())} of {arguments.files} made; run this again.")


if __name__ == "__main__":
    main()
