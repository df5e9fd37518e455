"""`markpaint reproduce markpainting` on places16, with MAE and the small network, which users cannot install."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.cases import PLACES_TUNING_COUNT
from benchmarks.harness import RUNS, create_parser, get_inpainter, get_vgg
from markpaint.research import markpainting
from markpaint.research.runner import ExperimentRunner
from markpaint.research.runs import EXPERIMENTS, Design
from tests.reference.device import DEVICE

_NETWORKS = ("mae", "small")


def create_runner(data: Path, cases: int | None, epsilons: Sequence[float] = ()) -> tuple[ExperimentRunner, Design]:
    directory, networks = data / "places16", {name: get_inpainter(name) for name in _NETWORKS}
    pictures, masks = markpainting.list_images_and_masks(directory)
    design = Design(pictures[PLACES_TUNING_COUNT:], masks, _NETWORKS, epsilons, cases, extended_case_count=1)
    return ExperimentRunner(directory, RUNS / f"reproduce-{DEVICE.type}", networks, get_vgg(), DEVICE), design


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--epsilons", type=float, nargs="+", default=(0.03, 0.05, 0.1, 0.2, 0.3))
    parser.add_argument("--only", choices=EXPERIMENTS, nargs="+", default=EXPERIMENTS)
    arguments = parser.parse_args()
    runner, design = create_runner(arguments.data, arguments.count, arguments.epsilons)
    markpainting.run_experiments(runner, design, arguments.only)
    print((runner.output_directory / "tables.md").read_text())


if __name__ == "__main__":
    main()
