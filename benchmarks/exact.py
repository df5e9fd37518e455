"""`--method exact`: its pull toward a colour on Kodak, and its comparison with the paper's method on places16."""

from itertools import islice
from statistics import fmean

from PIL import Image

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.harness import Row, collect_rows, create_parser, print_table, time_job
from tests.reference import remover as reference_remover

_FORMATS = {"error": ".4f", "pull": ".3f", "psnr": ".1f", "steps": ".0f", "seconds": ".1f"}
_HEADERS = ["Squared error", "Pull", "PSNR", "Steps", "Seconds"]


def _compute_error(case: Case, image: Image.Image, network: str) -> float:
    fill = reference_remover.remove_watermark(image, case.selection, None, network)
    return reference_remover.compute_mse(fill, case.target_pixels, case.selection)


def _measure(case: Case, network: str, method: str, epsilon: str) -> Row:
    result, seconds = time_job(case, network, method=method, epsilon=epsilon)
    error, visibility = _compute_error(case, result.image, network), result.report["visibility"]
    assert visibility, "the job changed nothing"
    pull = 1 - error / _compute_error(case, case.image, network)
    return {
        "error": error,
        "pull": pull,
        "psnr": visibility["psnr"],
        "steps": result.report["steps"],
        "seconds": seconds,
    }


def _format_means(rows: list[Row]) -> list[str]:
    return [format(fmean(row[key] for row in rows), spec) for key, spec in _FORMATS.items()]


def main() -> None:
    arguments = create_parser(__doc__ + " --count limits the latter.").parse_args()
    network = arguments.network
    kodak_cases = (
        cases.create_case(
            path.stem, Image.open(path), 768, ("middle", "corner")[index % 2], index, target=cases.COLOURS[index % 3]
        )
        for index, path in enumerate(cases.list_kodak_paths(arguments.data))
    )
    rows = collect_rows(f"exact-kodak-{network}", kodak_cases, lambda case: _measure(case, network, "exact", "8/255"))
    table = [*([row["case"], *_format_means([row])] for row in rows), ["Mean", *_format_means(rows)]]
    print_table(["Kodak, 8/255", *_HEADERS], table)

    methods = "paper", "exact"
    places_cases = islice(
        islice(cases.list_places_cases(arguments.data), cases.PLACES_TUNING_COUNT, None), arguments.count
    )
    rows = collect_rows(
        f"exact-places-{network}",
        places_cases,
        lambda case: {name: _measure(case, network, name, "0.05") for name in methods},
    )
    if rows:
        table = [[method, *_format_means([row[method] for row in rows])] for method in methods]
        print_table([f"places16, 0.05, {len(rows)} images", *_HEADERS], table)


if __name__ == "__main__":
    main()
