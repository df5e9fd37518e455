"""A directory of inputs to run batches on, and a backend without a network."""

import hashlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from markpaint.batch.result import REPORT_NAME
from markpaint.batch.state import create_private_directory
from markpaint.engine.jobs import run
from tests.files.tools import run_main
from tests.support import create_mean_fill_roster


class StubBackend:
    """The real engine in this process, with a mean-fill inpainter."""

    def __init__(self):
        self.requests = []
        self.weights = {"stub": "first"}
        self.on_request = lambda request: None
        """Called before each job, and may raise."""
        self.on_report = lambda request, report: None
        """Called after each job, and may modify the report."""

    def identify_models(self, options):
        return self.weights

    def count_workers(self):
        return 1

    def protect(self, request, on_progress):
        self.requests.append(request)
        self.on_request(request)
        result = run(request, create_mean_fill_roster(), on_progress)
        self.on_report(request, result.report)
        return result

    def close(self):
        pass


@dataclass
class BatchFixture:
    input_directory: Path
    output_directory: Path
    logo_path: Path

    @property
    def report_directory(self):
        return create_private_directory(self.output_directory)

    def add_input(self, name, image, **save_options):
        path = self.input_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **save_options)
        return path

    def build_arguments(self, *extra_arguments, inputs=None):
        """Later options take precedence, so `extra_arguments` can override the defaults."""
        watermark = () if {"--text", "--mask", "--find"} & set(extra_arguments) else ("--logo", self.logo_path)
        options = ("--for", "instagram", "--method", "exact", "--steps", 1, "--models", "mae", *watermark)
        return ["batch", *(inputs or [self.input_directory]), "-o", self.output_directory, *options, *extra_arguments]

    def run(self, *extra_arguments, inputs=None):
        """Run in this process. Return the JSON output, with the keys `code` and `stderr` added."""
        process = run_main(*self.build_arguments("--json", *extra_arguments, inputs=inputs))
        return json.loads(process.stdout) | {"code": process.returncode, "stderr": process.stderr}

    def start_process(self, *extra_arguments):
        command = [sys.executable, "-m", "markpaint", *map(str, self.build_arguments("--json", *extra_arguments))]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8")

    def get_output_mtimes(self):
        """Return the mtime of every file in the output directory, hidden ones included, by name."""
        paths = filter(Path.is_file, self.output_directory.rglob("*"))
        return {path.relative_to(self.output_directory).as_posix(): path.stat().st_mtime_ns for path in paths}

    def list_finished_names(self):
        """Safe to call while a batch is running."""
        return sorted(path.name for path in self.output_directory.glob("*.jpg"))

    def assert_complete(self):
        """Each input has exactly one output, which matches the report, and the output directory holds nothing else."""
        entries = json.loads((self.report_directory / REPORT_NAME).read_bytes())["pictures"]
        assert sorted(entry["input"] for entry in entries) == sorted(
            path.name for path in self.input_directory.iterdir()
        )
        paths = {name: self.output_directory / name for name in self.get_output_mtimes()}
        digests = {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in paths.items()}
        assert digests == {entry["output"]: entry["sha256"] for entry in entries}


def index_by_input(summary, field):
    return {entry["input"]: entry[field] for entry in summary["pictures"]}


def get_ignore_reasons(summary):
    return dict(zip(summary["ignored"], summary["ignored_reasons"], strict=True))


def set_verdict(report, verdict, **remover_fields):
    report.update(verdict=verdict, protected=verdict != "removed")
    report["removers"][0].update(verdict=verdict, held=int(verdict != "removed"), **remover_fields)
