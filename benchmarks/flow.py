"""An additive delta, a flow field and both, at the SSIM that the flow gives at normal strength."""

from statistics import fmean

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.harness import Row, collect_rows, create_parser, print_table, time_job
from benchmarks.trials import JPEG_TRIALS, LOSSLESS_TRIALS, score_image
from markpaint_client.options import STRENGTHS

_PERTURBATIONS = ("flow", "pixels", "both")
_FORMATS = {"ssim": ".4f", "psnr": ".1f", "lossless": ".2f", "jpeg": ".2f"}


def _measure(case: Case, network: str) -> Row:
    row: Row = {}
    for perturbation in _PERTURBATIONS:
        epsilon = STRENGTHS["normal"]
        if row:
            # 1 - SSIM grows as the square of a delta, so a short run calibrates epsilon.
            visibility = time_job(case, network, perturbation=perturbation, epsilon=epsilon, steps=40)[0].report[
                "visibility"
            ]
            assert visibility, "the job changed nothing"
            epsilon *= ((1 - row["flow"]["ssim"]) / (1 - visibility["ssim"])) ** 0.5
        result, _ = time_job(case, network, perturbation=perturbation, epsilon=epsilon)
        row[perturbation] = dict(result.report["visibility"] or {}) | {
            name: score_image(case, result.image, trials, network).pull
            for name, trials in (("lossless", LOSSLESS_TRIALS), ("jpeg", JPEG_TRIALS))
        }
    return row


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    selected_cases = cases.list_watermark_cases(arguments.data)[: arguments.count]
    rows = collect_rows(f"flow-{arguments.network}", selected_cases, lambda case: _measure(case, arguments.network))
    table = (
        [name, *(format(fmean(row[name][key] for row in rows), spec) for key, spec in _FORMATS.items())]
        for name in _PERTURBATIONS
    )
    print_table([f"{len(rows)} cases", "SSIM", "PSNR", "Pull, lossless", "Pull, JPEG 75 to 85"], table)


if __name__ == "__main__":
    main()
