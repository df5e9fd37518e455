"""The default protection after an unseen mask, crop and JPEG, beside a plain tint of the same PSNR."""

import math
from statistics import fmean

import numpy as np
from PIL import Image
from scipy import ndimage, optimize

from benchmarks import cases
from benchmarks.cases import Case
from benchmarks.harness import RUNS, Row, collect_rows, create_parser, print_table, time_job
from benchmarks.trials import JPEG_TRIALS, Trial, score_image
from markpaint.imaging.geometry import Box
from markpaint_client.pictures import Pixels

_PSNR_MARGIN = 156
"""PSNR charges all of the change to the watermark's box plus this margin."""
_TINT_WIDTH = 48
_OTHER_NETWORK = {"small": "hifill", "hifill": "small", "mae": "small"}
_ONE_CLICK_TRIAL = Trial("strokes", 4, None, 81)
_FRAME_COVERING_TRIAL = Trial("box", 31, None, 81)
_COLUMNS = {
    "psnr": "PSNR",
    "scar": "Scar",
    "tint_scar": "Tint's scar",
    "scar_32": "Scar at 32 dB",
    "scar_35": "Scar at 35 dB",
    "other_scar": "Scar on the other network",
    "covered_scar": "Scar, frame masked",
    "pull": "Pull",
    "one_click_pull": "Pull, strokes + 4",
    "seconds": "Seconds",
}


def _compute_psnr(case: Case, image: Image.Image) -> float:
    squared_error = np.square((np.asarray(image, float) - np.asarray(case.image)) / 255).sum() / 3
    return -10 * math.log10(squared_error / Box.from_mask(case.selection).expand(_PSNR_MARGIN).area + 1e-10)


def _scale_to_psnr(case: Case, delta: Pixels, psnr: float) -> Image.Image:
    def apply_delta(scale: float) -> Image.Image:
        return Image.fromarray((np.asarray(case.image) + scale * delta).round().clip(0, 255).astype(np.uint8))

    delta = delta / np.abs(delta).max()
    return apply_delta(
        optimize.brentq(lambda scale: _compute_psnr(case, apply_delta(scale)) - psnr, 0, 2000, xtol=0.05)
    )


def _create_tint(case: Case) -> Pixels:
    """A delta that fades out over 48 px from the watermark's box, toward the farther of black and white."""
    box = Box.from_mask(case.selection)
    is_outside = np.ones_like(case.selection)
    is_outside[box.slices] = False
    weights = np.cos(np.minimum(ndimage.distance_transform_edt(is_outside) / _TINT_WIDTH, 1) * math.pi / 2) * (
        case.mask == 0
    )
    sign = 1 if np.average(np.asarray(case.image).mean(2), weights=weights) < 128 else -1
    return np.asarray(sign * weights[..., None])


def _measure(case: Case, network: str) -> Row:
    result, seconds = time_job(case, network)
    report, image = result.report, result.image
    row: Row = {"verdict": report["verdict"], "held": report["removers"][0]["held"], "strength": report["strength"]}
    if report["strength"] is None:
        return row
    image.save(RUNS / f"{network} {case.name}.png")
    psnr, delta = _compute_psnr(case, image), np.asarray(image, float) - np.asarray(case.image)
    row |= score_image(case, image, JPEG_TRIALS, network)._asdict() | {"psnr": psnr, "seconds": seconds}
    variants = {"tint_scar": (_create_tint(case), psnr), "scar_32": (delta, 32), "scar_35": (delta, 35)}
    for name, variant in variants.items():
        row[name] = score_image(case, _scale_to_psnr(case, *variant), JPEG_TRIALS, network).scar
    row["other_scar"] = score_image(case, image, JPEG_TRIALS[2:], _OTHER_NETWORK[network]).scar
    row["covered_scar"] = score_image(case, image, [_FRAME_COVERING_TRIAL], network).scar
    row["one_click_pull"] = score_image(case, image, [_ONE_CLICK_TRIAL], network).pull
    return row


def _format_row(name: str, rows: list[Row]) -> list[str]:
    """Figures are means over the cases that were protected."""
    protected = [row for row in rows if row["strength"]]
    means = (fmean(row[key] for row in protected) if protected else math.nan for key in _COLUMNS)
    strengths = ", ".join(sorted({row["strength"] for row in protected}))
    return [
        name,
        f"{len(protected)} of {len(rows)}",
        strengths,
        *(f"{mean:.{1 if mean > 5 else 2}f}" for mean in means),
    ]


def main() -> None:
    arguments = create_parser(__doc__).parse_args()
    network, selected_cases = arguments.network, cases.list_watermark_cases(arguments.data)[: arguments.count]
    rows = collect_rows(f"protection-{network}", selected_cases, lambda case: _measure(case, network))
    groups = {row["case"]: [row] for row in rows} | {"all": rows}
    groups |= {kind: [row for row in rows if row["case"].endswith(kind)] for kind in ("strokes", "box", "logo")}
    print_table([network, "Holds", "Strength", *_COLUMNS.values()], (_format_row(*group) for group in groups.items()))


if __name__ == "__main__":
    main()
