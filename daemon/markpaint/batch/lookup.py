"""Find which of a batch's outputs a downloaded copy came from, and restore its unprotected original and its mask."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from markpaint.batch.assets import CONTROL_ASSET, MASK_ASSET, TARGET_ASSET
from markpaint.batch.files import hash_file
from markpaint.batch.state import Record, get_asset_path, open_state
from markpaint.imaging.geometry import Box
from markpaint.imaging.reading import read_image, read_mask
from markpaint.stamping.placement import downscale_to_srgb
from markpaint_client import Encoding, InputError, Picture
from markpaint_client.pictures import Pixels
from markpaint_client.request import Target
from markpaint_client.sites import Site

_THUMBNAIL_SIZE, _DETAIL_SIZE = (24, 24), (512, 512)
_THUMBNAIL_SITE = Site(Encoding("JPEG", 95), 64, 64)
"""Makes `read_image` decode a JPEG at a reduced size."""
_MIN_CORRELATION = 0.75
_CORRELATION_TOLERANCE = 0.02
"""Outputs whose thumbnails match this nearly as well as the best, such as a burst's, are compared in detail."""


@dataclass(frozen=True, eq=False)
class BatchOriginal:
    name: str
    """The output's name, relative to the output directory."""
    picture: Picture
    """Marked but unprotected, at the output's size."""
    mask: Pixels
    target: Target
    method: str


def _compute_descriptor(picture: Picture, size: tuple[int, int]) -> Pixels:
    """Return a zero-mean unit vector, so that a dot product is a correlation that ignores brightness and contrast."""
    pixels = downscale_to_srgb(picture, size)
    vector = (pixels - pixels.mean((0, 1))).ravel()
    descriptor: Pixels = vector / (np.linalg.norm(vector) + 1e-9)
    return descriptor


def _rank_records(
    copy: Picture, directory: Path, records: list[Record], size: tuple[int, int], site: Site | None
) -> list[tuple[float, Record]]:
    """Return the readable outputs' records with their correlation at `size`, best first."""
    copy_descriptor, ranking = _compute_descriptor(copy, size), []
    for record in records:
        with suppress(InputError):
            picture = read_image(directory / record["output"], site=site).picture
            ranking.append((float(_compute_descriptor(picture, size) @ copy_descriptor), record))
    return sorted(ranking, key=lambda item: -item[0])


def _restore_original(record: Record, path: Path) -> BatchOriginal:
    if hash_file(path) != record["output_sha256"]:
        raise InputError(f"The picture matches {path}, which has been changed since the batch wrote it.")
    if not get_asset_path(record, CONTROL_ASSET).exists():
        raise InputError(
            f"The picture matches {path}, but the batch's records hold no original of it, as an earlier release made "
            "it; give the original and the mask with --original and --mask."
        )
    pixels, control = read_image(path).picture.pixels.copy(), read_image(get_asset_path(record, CONTROL_ASSET)).picture
    pixels[Box(0, 0, *control.size).translate(*record["control_origin"]).slices] = control.pixels
    target = record["target"] or read_image(get_asset_path(record, TARGET_ASSET)).picture
    mask = read_mask(get_asset_path(record, MASK_ASSET))
    return BatchOriginal(record["output"], Picture(pixels), mask, target, record["report"]["method"])


def find_original(copy: Picture, output_directory: Path) -> BatchOriginal:
    """`copy` may be renamed, resized, recompressed or slightly cropped. Raises InputError if no output matches."""
    with open_state(output_directory) as state:
        state.synchronise()
        records = state.load_records()
    if not records:
        raise InputError(f"There are no records of a batch in {output_directory}; name the batch's output directory.")
    ranking = _rank_records(copy, output_directory, records, _THUMBNAIL_SIZE, _THUMBNAIL_SITE)
    if not ranking or ranking[0][0] < _MIN_CORRELATION:
        raise InputError(f"The picture matches none of the {len(ranking)} outputs in {output_directory}.")
    candidates = [record for correlation, record in ranking if correlation >= ranking[0][0] - _CORRELATION_TOLERANCE]
    record = _rank_records(copy, output_directory, candidates, _DETAIL_SIZE, None)[0][1]
    return _restore_original(record, output_directory / record["output"])
