"""A batch's overhead around the optimiser, in CPU seconds, which other processes disturb less than wall time.

`files` compares a batch that has no optimiser with ImageMagick, on the same 24-megapixel JPEGs.
`default` splits a run at the default settings, on ViT-MAE, into its stages. Each call adds a line to the results.
"""

import argparse
import json
import os
import resource
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.batch_inputs import RUNS_DIRECTORY, create_inputs
from markpaint.batch.backend import Backend
from markpaint.batch.config import BatchConfig
from markpaint.batch.inputs import list_inputs
from markpaint.batch.runner import RunOptions, run_batch
from markpaint.batch.worker import protect_in_process
from markpaint.stamping.artwork import load_logo
from markpaint.stamping.stamp import Layout, Watermark
from markpaint_client import Options, Progress, Report, Result
from markpaint_client.client import OnProgress
from markpaint_client.request import Request
from markpaint_client.results import RemoverReport, Trial
from markpaint_client.sites import find_site

_WORK_DIRECTORY = RUNS_DIRECTORY / "batch-overhead"
_SITE = find_site("instagram")


class _PassThroughBackend:
    """Returns each image unchanged, so that only the file processing is measured."""

    def identify_models(self, options: Options) -> dict[str, str]:
        return {}

    def count_workers(self) -> int:
        return 1

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        trial = Trial(tool="", mask="", view="", copy="", verdict="removed", pull=0, scar=0, likeness=0)
        report = Report(models=[], device="", size=list(request.picture.size), seconds=0, notes=[], lama_missing=False)
        report["verdict"], report["protected"] = "removed", False
        report["removers"] = [RemoverReport(name="", covered=True, verdict="removed", pull=0, held=0, trials=[trial])]
        return Result(report, request.picture)

    def close(self) -> None:
        pass


class _TimedBackend(_PassThroughBackend):
    """The engine in this process. With one thread for torch, a stage's time is its calling thread's."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        stage, stage_start = "loading", time.thread_time()

        def record_stage(progress: Progress) -> None:
            nonlocal stage, stage_start
            self.seconds[stage] += time.thread_time() - stage_start
            stage, stage_start = progress.stage, time.thread_time()

        result = protect_in_process(request, record_stage)
        record_stage(Progress(""))
        return result


def _time_batch(input_directory: Path, logo_path: Path, backend: Backend) -> float:
    options = Options(models=("mae",), site="instagram", device="cpu")
    config = BatchConfig(Watermark(load_logo(logo_path), Layout()), _SITE, _SITE.encoding, options)
    with tempfile.TemporaryDirectory(dir=_WORK_DIRECTORY) as output:
        start = time.process_time()
        result = run_batch(
            list_inputs([input_directory]), config, backend, RunOptions(Path(output), lambda *_: None, print)
        )
        if result.failures:
            raise SystemExit("Some images failed, so the measurement is invalid.")
        return time.process_time() - start


def _time_imagemagick(program: str, input_directory: Path, logo_path: Path, *hint: str) -> float:
    def get_child_cpu_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = get_child_cpu_seconds()
    for path in sorted(input_directory.iterdir()):
        resize = (str(path), "-auto-orient", "-resize", f"{_SITE.width}x>")
        stamp = ("(", str(logo_path), "-resize", "270x", ")", "-gravity", "center")
        blend = ("-compose", "dissolve", "-define", "compose:args=80", "-composite")
        save = (
            "-quality",
            str(_SITE.encoding.quality),
            "-sampling-factor",
            "4:2:0",
            str(_WORK_DIRECTORY / "magick.jpg"),
        )
        subprocess.run([program, *hint, *resize, *stamp, *blend, *save], check=True)
    return get_child_cpu_seconds() - start


def _measure_file_processing(count: int, program: str) -> dict[str, Any]:
    input_directory, logo_path = create_inputs(_WORK_DIRECTORY / str(count), count)
    seconds = {
        "markpaint": _time_batch(input_directory, logo_path, _PassThroughBackend()),
        "imagemagick": _time_imagemagick(program, input_directory, logo_path),
        # The same optimisation as markpaint's: decode the JPEG at twice the site's size, or just above.
        "imagemagick_hinted": _time_imagemagick(program, input_directory, logo_path, "-define", "jpeg:size=2160x1440"),
    }
    version = subprocess.run([program, "-version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]
    return {name: round(total / count, 3) for name, total in seconds.items()} | {"version": version}


def _measure_default_job(count: int) -> dict[str, Any]:
    os.environ["OMP_NUM_THREADS"] = "1"
    engine = _TimedBackend()
    total = _time_batch(*create_inputs(_WORK_DIRECTORY / str(count), count), engine)
    seconds = {"files": total - sum(engine.seconds.values()), **engine.seconds}
    return {"loading_once": round(seconds.pop("loading"), 1)} | {
        name: round(stage_seconds / count, 2) for name, stage_seconds in seconds.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("files", "default"))
    parser.add_argument("--files", type=int, default=8)
    parser.add_argument("--magick", default=shutil.which("magick") or "convert-im6", help="ImageMagick's program")
    arguments = parser.parse_args()
    os.environ["MARKPAINT_HOME"] = str(_WORK_DIRECTORY / "home")
    measurements = (
        _measure_file_processing(arguments.files, arguments.magick)
        if arguments.part == "files"
        else _measure_default_job(arguments.files)
    )
    line = json.dumps({"part": arguments.part, "count": arguments.files, **measurements})
    with (_WORK_DIRECTORY / "results.jsonl").open("a") as results:
        print(line, file=results)
    print(line)


if __name__ == "__main__":
    main()
