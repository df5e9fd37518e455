"""The removals that a protection is scored on, run by the reference remover."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.cases import Case
from markpaint_client.pictures import Pixels
from tests.reference import remover as reference_remover


class Trial(NamedTuple):
    mask_kind: str
    dilation: int
    margin: int | None
    """None is IOPaint's default: the whole image up to 800 px, and otherwise a crop with a margin of 128 px."""
    jpeg_quality: int | None


class Scores(NamedTuple):
    scar: float
    pull: float


JPEG_TRIALS = (
    Trial("strokes", 5, None, 81),
    Trial("strokes", 11, 64, 75),
    Trial("box", 7, None, 79),
    Trial("box", 13, 64, 85),
)
LOSSLESS_TRIALS = tuple(trial._replace(jpeg_quality=None) for trial in JPEG_TRIALS)


def _create_mask(selection: Pixels, trial: Trial) -> Pixels:
    if trial.mask_kind == "box":
        selection = selection.copy()
        selection[ndimage.find_objects(selection.view(np.uint8))[0]] = True
    return np.asarray(ndimage.maximum_filter(selection, 2 * trial.dilation + 1))


def run_trial(case: Case, image: Image.Image, trial: Trial, network: str) -> Pixels:
    """`image` after the removal, on [0, 1]."""
    margin = trial.margin or (None if max(image.size) <= 800 else 128)
    copy = reference_remover.recompress(image, "JPEG", trial.jpeg_quality) if trial.jpeg_quality else image
    return reference_remover.remove_watermark(copy, _create_mask(case.selection, trial), margin, network)


@lru_cache(maxsize=16)
def _run_control(case: Case, trial: Trial, network: str) -> Pixels:
    return run_trial(case, case.image, trial, network)


def score_image(case: Case, image: Image.Image, trials: Sequence[Trial], network: str) -> Scores:
    """The means over `trials`, against the unprotected image's fills."""
    scars, pulls = [], []
    for trial in trials:
        fill, control = run_trial(case, image, trial, network), _run_control(case, trial, network)
        errors = [
            reference_remover.compute_mse(pixels, case.target_pixels, case.selection) for pixels in (fill, control)
        ]
        scars.append(reference_remover.compute_scar(fill, control, case.selection))
        pulls.append(1 - errors[0] / errors[1])
    return Scores(fmean(scars), fmean(pulls))
