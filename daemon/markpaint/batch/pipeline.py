"""The processing of one image, from its file to the encoded output. Only `protect` depends on the backend."""

import hashlib
import os
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from markpaint.batch.assets import create_assets
from markpaint.batch.config import BatchConfig, LogoSearch
from markpaint.batch.files import get_stat_signature, hash_file
from markpaint.batch.inputs import InputFile
from markpaint.batch.planner import Task
from markpaint.batch.state import Record
from markpaint.imaging.geometry import Box
from markpaint.imaging.lossy import decode_like, round_trip
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.reading import read_image, read_mask
from markpaint.imaging.resizing import fit_to_site
from markpaint.imaging.writing import encode_image
from markpaint.stamping.damage import measure_removal_damage
from markpaint.stamping.finding import find_watermark
from markpaint.stamping.stamp import Watermark, apply_watermark, derive_warp_seed
from markpaint_client import InputError, MarkpaintError, Options, Picture, Result
from markpaint_client.pictures import Pixels, binarize_mask
from markpaint_client.request import Request

# A cluster has hundreds of images in flight, which must not all be in memory at full resolution.
_DECODE_SEMAPHORE = threading.Semaphore(min(4, os.cpu_count() or 1))


@dataclass(frozen=True, eq=False)
class PreparedImage:
    request: Request
    metadata: Metadata
    notes: tuple[str, ...]
    unmarked: Picture | None
    """At the request's size, if the batch stamped it."""
    input_sha256: str


@dataclass(frozen=True, eq=False)
class TaskOutput:
    data: bytes
    record: Record
    assets: dict[str, bytes]


def _read_sized_mask(path: Path, input_size: tuple[int, int], output_size: tuple[int, int]) -> Pixels:
    mask = read_mask(path)
    if mask.shape[::-1] not in (input_size, output_size):
        raise InputError(
            "The mask {} is {} x {}, but the picture is {} x {}.".format(path, *mask.shape[::-1], *input_size)
        )
    return mask


def prepare_image(input_file: InputFile, config: BatchConfig, options: Options) -> PreparedImage:
    """Read, crop, resize and stamp an input, or locate its existing watermark."""
    input_sha256, watermark = hash_file(input_file.path), config.watermark
    source = read_image(input_file.path, keep_gps=config.keep_gps, keep_personal=config.keep_personal, site=config.site)
    mask, keep_out = (
        _read_sized_mask(path, source.size, config.site.fit_size(*source.size)) if path else None
        for path in config.find_mask_paths(input_file.name)
    )
    if isinstance(watermark, LogoSearch):
        mask = find_watermark(source.picture, watermark.artwork)
    fitted = fit_to_site(source.picture, config.site, mask, keep_out, source.size)
    picture, mask, notes, unmarked = fitted.picture, fitted.mask, source.notes + fitted.notes, None
    if isinstance(watermark, Watermark):
        seed = derive_warp_seed(input_sha256, input_file.name, config.options.seed)
        stamped = apply_watermark(picture, watermark, seed, fitted.keep_out)
        picture, mask, notes, unmarked = stamped.picture, stamped.mask, notes + stamped.notes, picture
    assert mask is not None
    request = Request("protect", picture, mask, config.target, options, config.encoding, fitted.keep_out)
    return PreparedImage(request, source.metadata, notes, unmarked, input_sha256)


def process_task(task: Task, config: BatchConfig, protect: Callable[[Request], Result]) -> TaskOutput:
    with _DECODE_SEMAPHORE:
        # Taken before reading, so that a file which changes in the meantime is processed again by the next run.
        signature = get_stat_signature(task.input_file.path)
        prepared = prepare_image(task.input_file, config, Options.of(asdict(config.options) | task.overrides))
    request = prepared.request
    result = protect(request)
    if result.picture.size != request.picture.size:
        raise MarkpaintError(f"The workers have another size for the site {config.options.site}.", "other_site")
    data = encode_image(config.encoding.format, result.picture, prepared.metadata, config.encoding)
    delivered = decode_like(data, result.picture)
    if not np.array_equal(delivered.pixels, round_trip(result.picture, config.encoding).pixels):
        raise MarkpaintError("The encoded file does not hold the pixels that were checked.", "encoding")
    result.report["notes"] += prepared.notes
    assets, control_box = create_assets(request, delivered, result)
    box = Box.from_mask(binarize_mask(request.mask))
    record = Record(
        input=task.input_file.name,
        folder=task.input_file.root_key,
        input_stamp=signature,
        input_sha256=prepared.input_sha256,
        settings=task.settings_hash,
        output=task.output_name,
        output_sha256=hashlib.sha256(data).hexdigest(),
        mark=[box.left, box.top, box.width, box.height],
        report=result.report,
        damage=measure_removal_damage(prepared.unmarked, request.mask, result) if prepared.unmarked else None,
        overrides=task.overrides,
        target=config.target if isinstance(config.target, str) else None,
        control_origin=[control_box.left, control_box.top],
    )
    return TaskOutput(data, record, assets)
