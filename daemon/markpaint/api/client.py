"""The Python client for image files. `markpaint_client.Client`, one layer down, takes only pixels."""

import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from markpaint.api.formats import choose_encoding, convert_for_output, get_default_encoding
from markpaint.api.inputs import BoxLike, ImageSource, PathLike, load_image, load_mask, load_target, load_watermark_mask
from markpaint.api.jobs import (
    MarkedImage,
    PreparedJob,
    prepare_inpaint_job,
    prepare_marked_image,
    prepare_protect_job,
    prepare_verify_job,
)
from markpaint.imaging.lossy import round_trip
from markpaint.imaging.overwriting import check_not_an_input, check_output_path, write_output
from markpaint.imaging.reading import ImageFile
from markpaint.imaging.writing import encode_image, get_output_format
from markpaint.stamping.options import STAMP_OPTIONS, create_watermark
from markpaint_client.client import Client, OnProgress
from markpaint_client.encoding import Encoding
from markpaint_client.errors import InputError
from markpaint_client.options import Options
from markpaint_client.pictures import Picture
from markpaint_client.request import Request, validate_encoding
from markpaint_client.results import Result

_FULL_DEPTH_FORMAT = "TIFF"
"""Stands for an output format that is not known yet: it stores any depth and channels."""
_VERDICT_KEYS = ("protected", "verdict", "claim", "advice", "retry", "removers", "shrunk", "visibility")


@dataclass(frozen=True, eq=False, kw_only=True)
class FileResult(Result):
    """A result that can be saved with its source's credits."""

    source: ImageFile
    request: Request
    input_paths: tuple[Path, ...]

    def save(self, path: PathLike, *, quality: int | None = None, force: bool = False) -> None:
        """Write the image in the format of `path`'s extension. `force` replaces a file that markpaint did not write.

        If that compresses a protected image otherwise than the job assumed, the saved pixels are evaluated again
        and `report` is updated, so that the verdict always describes the file.
        """
        path, request = Path(path), self.request
        check_not_an_input(path, self.input_paths)
        check_output_path(path, force=force)
        format = get_output_format(path)
        if request.encoding and request.encoding.format == format and quality is None:
            encoding: Encoding | None = request.encoding
        else:
            encoding = choose_encoding(format, self.source, request.options.site, quality)
        picture, _ = convert_for_output(self.picture, format)
        validate_encoding(picture, encoding)
        if request.kind == "protect" and encoding != request.encoding:
            self._evaluate(picture, format, encoding)
        write_output(path, encode_image(format, picture, self.source.metadata, encoding), force=force)

    def _evaluate(self, picture: Picture, format: str, encoding: Encoding | None) -> None:
        request = replace(
            self.request,
            kind="verify",
            picture=round_trip(picture, encoding),
            options=replace(self.request.options, site=None),
            encoding=encoding,
            keep_out=None,
            original=convert_for_output(self.request.picture, format)[0],
        )
        report: Mapping[str, Any] = Client().run(request).report
        self.report.update({key: report[key] for key in _VERDICT_KEYS if key in report})  # type: ignore[typeddict-item]


def _list_paths(*sources: object) -> tuple[Path, ...]:
    return tuple(Path(source).absolute() for source in sources if isinstance(source, str | os.PathLike))


def _load_marked_image(
    source: ImageFile, mask: ImageSource | None, keep_out: ImageSource | None, keywords: Mapping[str, Any]
) -> tuple[MarkedImage, Options]:
    """`keywords` are `box`, `find`, the stamp's options and the fields of `Options`."""
    selection_keys = ("box", "find", *STAMP_OPTIONS)
    options = Options.of({key: value for key, value in keywords.items() if key not in selection_keys})
    selections = [mask, *map(keywords.get, ("box", "find", "logo", "text")), options.anywhere or None]
    if sum(selection is not None for selection in selections) != 1:
        raise InputError("Pass exactly one of mask, box, find, logo, text and anywhere=True.")
    stamp = create_watermark({key: keywords.get(key) for key in STAMP_OPTIONS})
    watermark = stamp or load_watermark_mask(source.picture, mask, keywords.get("box"), keywords.get("find"))
    return prepare_marked_image(source, watermark, options, None if keep_out is None else load_mask(keep_out)), options


class FileClient(Client):
    """Takes a path wherever `Client` takes pixels, and can stamp the watermark itself."""

    def _run_prepared_job(
        self,
        job: PreparedJob,
        source: ImageFile,
        input_paths: tuple[Path, ...],
        progress: OnProgress | None,
        cancel: threading.Event | None,
    ) -> FileResult:
        result = job.complete_report(self.run(job.request, progress, cancel))
        return FileResult(
            result.report, result.picture, result.previews, source=source, request=job.request, input_paths=input_paths
        )

    def protect(
        self,
        image: ImageSource,
        mask: ImageSource | None = None,
        target: ImageSource = "original",
        *,
        keep_out: ImageSource | None = None,
        encoding: Encoding | None = None,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        keep_gps: bool = False,
        keep_personal: bool = False,
        **options: Any,
    ) -> FileResult:
        """`options` are `box` or `find` for an existing watermark, `logo` or `text` and the other `STAMP_OPTIONS`
        for a new one, and the fields of `Options`. `encoding` defaults to the site's, else to a JPEG source's.
        """
        source = load_image(image, keep_gps=keep_gps, keep_personal=keep_personal)
        marked, job_options = _load_marked_image(source, mask, keep_out, options)
        encoding = encoding or get_default_encoding(source, job_options.site)
        format = encoding.format if encoding else _FULL_DEPTH_FORMAT
        job = prepare_protect_job(marked, load_target(target), job_options, format, encoding)
        input_paths = _list_paths(image, mask, target, keep_out, *map(options.get, ("logo", "find")))
        return self._run_prepared_job(job, source, input_paths, progress, cancel)

    def verify(
        self,
        image: ImageSource,
        original: ImageSource,
        mask: ImageSource | None = None,
        target: ImageSource = "original",
        *,
        encoding: Encoding | None = None,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        keep_out: ImageSource | None = None,
        **options: Any,
    ) -> Result:
        """`options` are those of `protect`, and describe `original`. `encoding` defaults to that of `image`'s file."""
        copy = load_image(image, estimate=encoding is None)
        marked, job_options = _load_marked_image(load_image(original), mask, keep_out, options)
        copy = replace(copy, encoding=encoding or copy.encoding)
        job = prepare_verify_job(copy, marked.picture, marked.mask, load_target(target), job_options)
        return job.complete_report(self.run(job.request, progress, cancel))

    def inpaint(
        self,
        image: ImageSource,
        mask: ImageSource | None = None,
        *,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        box: BoxLike | None = None,
        **options: Any,
    ) -> FileResult:
        """Fill `mask` or `box` with one inpainter, as a remover would."""
        source = load_image(image)
        inpaint_mask = load_watermark_mask(source.picture, mask, box)
        job = prepare_inpaint_job(source, inpaint_mask, Options.of(options), _FULL_DEPTH_FORMAT, None)
        return self._run_prepared_job(job, source, _list_paths(image, mask), progress, cancel)


def connect() -> FileClient:
    """A client of this user's daemon, which is started if it is not running."""
    client = FileClient()
    client.start()
    return client
