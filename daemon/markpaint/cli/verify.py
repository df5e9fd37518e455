"""Check any copy against its original, one downloaded from a site too."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from markpaint.api.jobs import PreparedJob, prepare_verify_job
from markpaint.batch.lookup import find_original
from markpaint.cli import arguments as shared
from markpaint.cli.page import write_page_and_print_result
from markpaint.cli.progress import run_job
from markpaint.cli.stamp_arguments import parse_watermark
from markpaint.imaging.reading import ImageFile, read_image
from markpaint_client import InputError, Options


def configure(parser: ArgumentParser) -> None:
    selection_group = shared.add_image_arguments(parser)
    selection_group.add_argument(
        "--batch", metavar="DIRECTORY", type=Path, help="a batch's output directory: find the original and mask there"
    )
    shared.add_watermark_arguments(parser, selection_group)
    parser.add_argument(
        "--original",
        metavar="IMAGE",
        type=Path,
        help="the image that was given to protect; the mark's arguments describe it, as they did there",
    )
    shared.add_target_argument(parser)
    shared.add_report_argument(parser)
    shared.add_force_argument(parser)
    shared.add_options(parser, "method", "models", "seed", "device", "site", "classical")
    shared.add_json_argument(parser)


def _prepare_batch_job(arguments: Namespace, copy: ImageFile, options: Options) -> PreparedJob:
    """The batch's method and target apply unless the command line names others."""
    # Raises for a stamp option, which would have no effect.
    parse_watermark(arguments)
    original, target = find_original(copy.picture, arguments.batch), shared.parse_target(arguments)
    target = original.target if target == "original" else target
    options = options if arguments.method else replace(options, method=original.method)
    job = prepare_verify_job(copy, original.picture, original.mask, target, options)
    return replace(job, notes=(f"The image is a copy of the batch's {original.name}.", *job.notes))


def run(arguments: Namespace) -> int:
    if bool(arguments.original) == bool(arguments.batch):
        raise InputError("Give either --original or --batch; see `markpaint verify --help`.")
    options = shared.parse_options(arguments)
    shared.check_outputs(arguments)
    copy = read_image(arguments.image, estimate=True)
    if arguments.batch:
        job = _prepare_batch_job(arguments, copy, options)
    else:
        original = shared.parse_marked_image(arguments, read_image(arguments.original), options)
        job = prepare_verify_job(copy, original.picture, original.mask, shared.parse_target(arguments), options)
    return write_page_and_print_result(arguments, arguments.image.name, job.complete_report(run_job(job.request)))
