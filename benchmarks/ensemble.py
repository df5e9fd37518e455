"""One image protected at 8/255 against MAE, the small network or both, then filled by each: transfer, and its cost."""

from statistics import fmean

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.harness import Row, collect_rows, create_parser, print_table, time_job
from benchmarks.trials import JPEG_TRIALS, score_image

_NETWORKS = ("mae", "small")
_ENSEMBLES = (*_NETWORKS, ",".join(_NETWORKS))


def _measure(case: Case, networks: str) -> Row:
    result, seconds = time_job(case, networks, strength="normal")
    return {"seconds": seconds} | {name: score_image(case, result.image, JPEG_TRIALS, name).pull for name in _NETWORKS}


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    selected_cases = cases.list_watermark_cases(arguments.data)[: arguments.count]
    rows = collect_rows("ensemble", selected_cases, lambda case: {name: _measure(case, name) for name in _ENSEMBLES})
    table = (
        [name, *(f"{fmean(row[name][key] for row in rows):.2f}" for key in (*_NETWORKS, "seconds"))]
        for name in _ENSEMBLES
    )
    print_table([f"Attacked ({len(rows)} cases)", "Pull on MAE", "Pull on small", "Seconds"], table)


if __name__ == "__main__":
    main()
