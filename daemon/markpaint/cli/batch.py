"""Stamp, protect and check many pictures. The same command resumes a run that was interrupted."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

from tqdm import tqdm

from markpaint.api.formats import derive_lossy_encoding
from markpaint.batch.backend import Backend, DaemonBackend
from markpaint.batch.config import BatchConfig, LogoSearch
from markpaint.batch.inputs import Listing, MaskSource, list_inputs
from markpaint.batch.migration import create_output_test
from markpaint.batch.pool import PoolBackend, create_worker_environments
from markpaint.batch.preview import PREVIEW_NAME, preview_batch
from markpaint.batch.runner import RunOptions, run_batch
from markpaint.batch.state import create_private_directory, open_state
from markpaint.cli import arguments as shared
from markpaint.cli import stamp_arguments
from markpaint.cli.batch_output import print_batch_preview, print_batch_result
from markpaint.cli.progress import progress_bar
from markpaint.imaging.overwriting import check_output_path, write_output
from markpaint.imaging.reading import read_mask
from markpaint.inpainters.choice import load_model_choice
from markpaint.stamping.artwork import load_logo
from markpaint_client import InputError
from markpaint_client.request import parse_colour
from markpaint_client.sites import Site, find_site
lazy from markpaint.batch.cluster import ClusterBackend

_MAX_WORKERS = 64


def _parse_worker_count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= _MAX_WORKERS):
        raise ArgumentTypeError(f"it must be a whole number from 1 to {_MAX_WORKERS}, not {text!r}")
    return int(text)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs", metavar="PATH", type=Path, nargs="+", help="pictures, or folders with their subfolders"
    )
    parser.add_argument("-o", "--output", metavar="FOLDER", type=Path, required=True, help="where the pictures go")
    source_group = parser.add_mutually_exclusive_group(required=True)
    stamp_arguments.add_watermark_sources(source_group)
    stamp_arguments.add_find_argument(source_group)
    source_group.add_argument(
        "--mask", "--masks", type=Path, help="for pictures that carry a mark: one mask, or a folder of masks by name"
    )
    stamp_arguments.add_stamp_options(parser)
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--preview", action="store_true", help="show the marks on a page and estimate the time; protect nothing"
    )
    mode_group.add_argument("--retry", action="store_true", help="try again, harder, where a remover won")
    parser.add_argument(
        "--report",
        metavar="FOLDER",
        type=Path,
        help="for the private contact sheet and report (default: markpaint's own)",
    )
    parser.add_argument("--force", action="store_true", help="replace a file of your own in the --report folder")
    shared.add_encoding_arguments(parser, "the site's, else 95")
    shared.add_target_argument(parser)
    parser.add_argument("--keep-out", metavar="MASK", type=Path, help="white where no pixel may change; or a folder")
    shared.add_options(parser, *shared.PROTECT_OPTION_NAMES)
    backend_group = parser.add_mutually_exclusive_group()
    backend_group.add_argument(
        "--workers",
        metavar="N",
        type=_parse_worker_count,
        help="worker processes (default: one for each GPU, or else the daemon)",
    )
    backend_group.add_argument("--scheduler", metavar="ADDRESS", help="send the stamped pictures to this Dask cluster")
    shared.add_json_argument(parser)


def _create_mask_source(path: Path) -> MaskSource:
    if not path.is_dir():
        # An invalid shared mask is reported once, and not once for each image.
        read_mask(path)
    return MaskSource(path)


def _parse_config(arguments: Namespace) -> BatchConfig:
    options, target = shared.parse_options(arguments), shared.parse_target(arguments)
    # The model choice saved on this machine also applies on a cluster.
    options = replace(options, models=options.models or tuple(load_model_choice()) or None)
    if isinstance(target, str) and target != "original":
        parse_colour(target)
    site = find_site(options.site) if options.site else Site(derive_lossy_encoding("JPEG", None, None))
    encoding = derive_lossy_encoding(site.encoding.format, site.encoding, arguments.quality)
    keep_out = _create_mask_source(arguments.keep_out) if arguments.keep_out else None
    watermark = stamp_arguments.parse_watermark(arguments) or (
        LogoSearch(load_logo(arguments.find)) if arguments.find else _create_mask_source(arguments.mask)
    )
    accepts_old_defaults = "auto" not in (str(arguments.strength).lower(), str(arguments.position).lower())
    return BatchConfig(
        watermark,
        site,
        encoding,
        options,
        target,
        keep_out,
        arguments.keep_gps,
        arguments.keep_personal,
        accepts_old_defaults,
    )


def _list_inputs(arguments: Namespace) -> Listing:
    inputs, output_directory = arguments.inputs, arguments.output
    auxiliary_paths = [path for path in (arguments.logo, arguments.find, arguments.mask, arguments.keep_out) if path]
    # Several inputs usually come from a shell glob, which may include the other directories.
    distinct_paths = [*inputs * (len(inputs) == 1), output_directory, *auxiliary_paths]
    for first, second in combinations(filter(Path.is_dir, distinct_paths), 2):
        if first.samefile(second):
            raise InputError(f"{second} is given twice; pictures, masks and outputs each need their own directory.")
    with open_state(output_directory) as state:
        listing = list_inputs(inputs, [Path(arguments.target), *auxiliary_paths], create_output_test(state))
    if not listing.images:
        raise InputError(f"There is no picture in a format that markpaint reads in {', '.join(map(str, inputs))}.")
    return listing


def _log_message(message: str) -> None:
    tqdm.write(message, sys.stderr)


def _create_backend(arguments: Namespace, device: str) -> Backend:
    if arguments.scheduler:
        if not find_spec("distributed"):
            raise InputError('--scheduler needs Dask; in markpaint\'s directory, run `pip install ".[cluster]"`.')
        return ClusterBackend(arguments.scheduler, _log_message)
    environments = create_worker_environments(device, arguments.workers)
    return PoolBackend(environments) if environments else DaemonBackend()


def _run_preview(arguments: Namespace, listing: Listing, config: BatchConfig) -> int:
    path = (arguments.report or create_private_directory(arguments.output)) / PREVIEW_NAME
    force = arguments.force or not arguments.report
    path.parent.mkdir(parents=True, exist_ok=True)
    check_output_path(path, force=force)
    with progress_bar() as show_progress:
        preview = preview_batch(listing, config, show_progress)
    write_output(path, preview.render_page(), force=force)
    return print_batch_preview(preview, listing.ignored, path, arguments.json)


def run(arguments: Namespace) -> int:
    if arguments.report and arguments.report.exists() and not arguments.report.is_dir():
        raise InputError(f"--report takes a directory, and {arguments.report} is a file.")
    config, listing = _parse_config(arguments), _list_inputs(arguments)
    if arguments.preview:
        return _run_preview(arguments, listing, config)
    with closing(_create_backend(arguments, config.options.device)) as backend, progress_bar() as show_progress:
        options = RunOptions(
            arguments.output, show_progress, _log_message, arguments.report, arguments.force, arguments.retry
        )
        result = run_batch(listing, config, backend, options)
    return print_batch_result(result, arguments.json)
