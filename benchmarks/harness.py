"""What the engine's benchmarks share: arguments, warm jobs, and cached rows that let them resume."""

import argparse
import json
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import nn

from benchmarks.cases import Case
from markpaint.engine import jobs
from markpaint.engine.attack.runner import run_attack
from markpaint.engine.devices import tune_memory
from markpaint.engine.roster import Roster
from markpaint.inpainters.contract import Inpainter
from markpaint.inpainters.loading import load_inpainter, load_network
from markpaint.inpainters.registry import VGG, find_model
from markpaint_client import Options, Picture, Result
from markpaint_client.request import Request
from tests.reference.device import DEVICE
from tests.reference.small_lama import load_small_lama

Row = dict[str, Any]
RUNS = Path(__file__).parent / "runs"


class _Named(Protocol):
    @property
    def name(self) -> str: ...


def create_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the directory that holds kodak/, bsds500/ and places16/")
    parser.add_argument("--network", choices=("mae", "small", "hifill"), default="mae")
    parser.add_argument("--count", type=int, help="run only the first so many cases")
    return parser


@cache
def get_inpainter(name: str) -> Inpainter:
    tune_memory()
    return load_small_lama(DEVICE.type) if name == "small" else load_inpainter(find_model(name), DEVICE)


@cache
def get_vgg() -> nn.Module:
    return load_network(VGG, DEVICE)


def time_job(case: Case, networks: str, **options: Any) -> tuple[Result, float]:
    """The result of a warm job against these comma-separated networks, and its seconds, evaluation included.

    It runs in this process, since the daemon takes only the networks that users can install.
    """
    request = Request("protect", Picture(np.asarray(case.image)), case.mask, case.target, Options(**options))
    vgg = get_vgg() if options.get("method") == "paper" else None
    roster = Roster([*map(get_inpainter, networks.split(","))], DEVICE, vgg=vgg)
    run_attack(replace(request, options=replace(request.options, steps=1)), roster)
    start_time = time.perf_counter()
    return jobs.run(request, roster), time.perf_counter() - start_time


def collect_rows[T: _Named](name: str, cases: Iterable[T], measure: Callable[[T], Row]) -> list[Row]:
    """Each case's row, measured unless runs/NAME-DEVICE.jsonl has it. Delete that file to measure again."""
    RUNS.mkdir(exist_ok=True)
    rows = []
    with (RUNS / f"{name}-{DEVICE.type}.jsonl").open("a+", buffering=1) as file:
        file.seek(0)
        cached_rows = {row["case"]: row for row in map(json.loads, file)}
        for case in cases:
            if case.name not in cached_rows:
                cached_rows[case.name] = {"case": case.name} | measure(case)
                print(json.dumps(cached_rows[case.name]), file=file)
            rows.append(cached_rows[case.name])
    return rows


def print_table(headers: list[str], rows: Iterable[Iterable[object]]) -> None:
    print()
    for cells in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(map(str, cells)), "|")
