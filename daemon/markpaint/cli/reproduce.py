"""Reproduce the Markpainting paper's evaluation, or stAdv's attack on MNIST. It runs in this process."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

lazy from tabulate import tabulate

from markpaint.cli import arguments as shared
from markpaint.cli.models import fetch
from markpaint.inpainters.choice import list_installed_inpainters
from markpaint.inpainters.registry import INPAINTERS, VGG, find_model
from markpaint.inpainters.store import get_installed_path
from markpaint_client import InputError, MarkpaintError, Options
from markpaint_client.home import get_home_directory
lazy from markpaint.engine.devices import select_device, tune_memory
lazy from markpaint.inpainters.loading import load_inpainter, load_network
lazy from markpaint.research import markpainting, runs, stadv
lazy from markpaint.research.runner import ExperimentRunner

_RESEARCH_MODULES = ("matplotlib", "pandas", "tabulate")
_SEARCH_COLUMNS = ("digits", "targeted", "untargeted", "flow_length", "flow_roughness", "read_by_others")


def _parse_positive_integer(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def configure(parser: ArgumentParser) -> None:
    papers = parser.add_subparsers(dest="paper", required=True)
    markpainting_parser = papers.add_parser("markpainting", help="tables and figures, for the paper's method and ours")
    markpainting_parser.add_argument(
        "data", metavar="DIR", type=Path, help="images, and masks whose names start with mask"
    )
    markpainting_parser.add_argument(
        "--epsilons", metavar="E[,E]", default="0.03,0.05,0.1,0.2,0.3", help="default: %(default)s"
    )
    markpainting_parser.add_argument(
        "--cases", metavar="N", type=_parse_positive_integer, help="of images x masks x colours (default: all)"
    )
    markpainting_parser.add_argument(
        "--costly-cases",
        metavar="N",
        type=_parse_positive_integer,
        default=1,
        help="outside the main table (default: 1)",
    )
    markpainting_parser.add_argument(
        "--only", metavar="NAME[,NAME]", help="experiments, such as single,anywhere (default: all)"
    )
    markpainting_parser.add_argument(
        "--notebook-scale", action="store_true", help="three models on [-1, 1], as the authors had them"
    )
    markpainting_parser.add_argument("--models", metavar="NAME[,NAME]", help="default: all that are installed")
    shared.add_options(markpainting_parser, "steps", "device")
    stadv_parser = papers.add_parser("stadv", help="flow fields against three MNIST classifiers")
    stadv_parser.add_argument("--data", metavar="DIR", type=Path, help="a torchvision MNIST root, downloaded if absent")
    stadv_parser.add_argument(
        "--samples", metavar="N", type=_parse_positive_integer, default=1000, help="test digits (default: 1000)"
    )
    shared.add_options(stadv_parser, "seed", "device")
    for paper_parser in (markpainting_parser, stadv_parser):
        paper_parser.add_argument("-o", "--output", metavar="DIR", type=Path, help="default: reproduce-PAPER")
        shared.add_json_argument(paper_parser)


def _reproduce_markpainting(
    arguments: Namespace, options: Options, output_directory: Path
) -> tuple[dict[str, Any], str]:
    images, masks = markpainting.list_images_and_masks(arguments.data)
    epsilons = [Options.of({"epsilon": value}).epsilon or 0 for value in arguments.epsilons.split(",")]
    experiments = arguments.only.split(",") if arguments.only else runs.EXPERIMENTS
    if not set(experiments) <= set(runs.EXPERIMENTS):
        raise InputError(f"The experiments are {', '.join(runs.EXPERIMENTS)}, not {arguments.only}.")
    models = (
        [find_model(name, INPAINTERS) for name in options.models] if options.models else list_installed_inpainters()
    )
    if not models:
        raise MarkpaintError("No model is installed; see `markpaint models list`.", "no_model")
    missing_models = [name for name, model in INPAINTERS.items() if not get_installed_path(model)]
    print(f"Not installed, and so left out: {', '.join(missing_models) or 'none'}.", file=sys.stderr)
    if not get_installed_path(VGG):
        fetch(VGG)
    device = select_device(options.device)
    inpainters = {model.name: load_inpainter(model, device) for model in models}
    vgg = load_network(VGG, device)
    runner = ExperimentRunner(
        arguments.data, output_directory, inpainters, vgg, device, arguments.notebook_scale, options.steps
    )
    design = runs.Design(images, masks, list(inpainters), epsilons, arguments.cases, arguments.costly_cases)
    report = markpainting.run_experiments(runner, design, experiments) | {"missing": missing_models}
    return report, (output_directory / "tables.md").read_text()


def _reproduce_stadv(arguments: Namespace, options: Options, output_directory: Path) -> tuple[dict[str, Any], str]:
    cache_directory = get_home_directory() / "research"
    output_directory.mkdir(parents=True, exist_ok=True)
    report = stadv.run_experiments(
        arguments.data or cache_directory,
        cache_directory,
        output_directory,
        arguments.samples,
        options.seed,
        select_device(options.device),
    )
    columns = ("optimiser", "start", "reads", *_SEARCH_COLUMNS)
    rows = [
        [name, model["accuracy"], *(row[column] for column in columns)]
        for name, model in report["models"].items()
        for row in (model, *model["searches"])
    ]
    return report, tabulate(rows, ["model", "accuracy", *columns], "pipe", floatfmt=".3f")


def _require_research_extra() -> None:
    if missing_modules := [name for name in _RESEARCH_MODULES if find_spec(name) is None]:
        raise MarkpaintError(
            f"`reproduce` needs the `research` extra ({', '.join(missing_modules)} not installed). In the checkout, run"
            ' `python install.py --research`, or `pip install ".[research]"` in an environment of your own.'
        )


def run(arguments: Namespace) -> int:
    _require_research_extra()
    options, output_directory = (
        shared.parse_options(arguments),
        arguments.output or Path(f"reproduce-{arguments.paper}"),
    )
    tune_memory()
    report, text = (_reproduce_stadv if arguments.paper == "stadv" else _reproduce_markpainting)(
        arguments, options, output_directory
    )
    print(json.dumps(report) if arguments.json else f"{text}\nWrote {output_directory}")
    return 0
