"""Protect a mark against inpainters, or stamp one and protect it, and check the result."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from markpaint.api.jobs import prepare_protect_job
from markpaint.cli import arguments as shared
from markpaint.cli.page import write_page_and_print_result
from markpaint.cli.progress import run_job
from markpaint.imaging.overwriting import check_output_path, write_output
from markpaint.imaging.reading import read_image
from markpaint.imaging.writing import encode_image
from markpaint.service.durations import estimate_job_duration
from markpaint.stamping.preview import create_preview, render_preview_page
from markpaint_client import InputError, Options


def configure(parser: ArgumentParser) -> None:
    shared.add_watermark_arguments(parser, shared.add_image_arguments(parser))
    shared.add_output_arguments(parser, is_required=False)
    parser.add_argument(
        "--preview", action="store_true", help="protect nothing: show the mark and the estimated time on a page"
    )
    shared.add_target_argument(parser)
    shared.add_report_argument(parser)
    shared.add_options(parser, *shared.PROTECT_OPTION_NAMES)
    shared.add_json_argument(parser)


def _write_preview(arguments: Namespace, options: Options) -> None:
    """Write OUT-preview.html, or without -o, IMAGE-preview.html in the working directory."""
    output_path = arguments.output or Path(arguments.image.name)
    page_path = output_path.parent / f"{output_path.stem}-preview.html"
    check_output_path(page_path, force=arguments.force)
    marked = shared.parse_marked_image(arguments, read_image(arguments.image), options)
    # Invalid input fails here as it would in the real run.
    job = prepare_protect_job(marked, shared.parse_target(arguments), options, "TIFF", None)
    estimate = estimate_job_duration(options, marked.picture.size, marked.mask)
    preview = create_preview(arguments.image.name, marked.picture, marked.mask, job.notes)
    write_output(page_path, render_preview_page([preview], str(estimate)), force=arguments.force)
    if arguments.json:
        print(json.dumps({"preview": str(page_path), "estimated_seconds": round(estimate.seconds), "notes": job.notes}))
    else:
        print(f"Preview only: nothing has been protected. The real run takes {estimate}.")
        print(*(f"Note: {note}" for note in job.notes), f"Wrote {page_path}", sep="\n")


def run(arguments: Namespace) -> int:
    options = shared.parse_options(arguments)
    if arguments.preview:
        _write_preview(arguments, options)
        return 0
    if not arguments.output:
        raise InputError("-o/--output is required without --preview; see `markpaint protect --help`.")
    shared.check_outputs(arguments)
    source, format, encoding = shared.read_source(arguments, options.site)
    marked = shared.parse_marked_image(arguments, source, options)
    job = prepare_protect_job(marked, shared.parse_target(arguments), options, format, encoding)
    result = job.complete_report(run_job(job.request))
    write_output(
        arguments.output, encode_image(format, result.picture, source.metadata, encoding), force=arguments.force
    )
    return write_page_and_print_result(arguments, arguments.output.name, result)
