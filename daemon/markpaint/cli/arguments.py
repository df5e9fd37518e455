"""The arguments that several commands share, and their conversion to job inputs."""

from argparse import ArgumentParser, Namespace, _MutuallyExclusiveGroup
from pathlib import Path

from markpaint.api.formats import choose_encoding
from markpaint.api.inputs import load_mask, load_target, load_watermark_mask
from markpaint.api.jobs import MarkedImage, prepare_marked_image
from markpaint.cli.stamp_arguments import add_find_argument, add_stamp_options, add_watermark_sources, parse_watermark
from markpaint.imaging.overwriting import check_not_an_input, check_output_path
from markpaint.imaging.reading import ImageFile, read_image
from markpaint.imaging.writing import get_output_format
from markpaint_client import Encoding, InputError, Options
from markpaint_client.options import OPTIONS
from markpaint_client.request import Target

PROTECT_OPTION_NAMES = tuple(name for name in OPTIONS if name != "anywhere")
"""The options of a protect job. `anywhere` replaces the selection, and is added with it."""
_INPUT_ARGUMENTS = ("image", "mask", "original", "keep_out", "target", "logo", "find", "font")


def add_image_arguments(parser: ArgumentParser) -> _MutuallyExclusiveGroup:
    """Add IMAGE, --mask and --box, and return the group of alternative selections."""
    parser.add_argument("image", metavar="IMAGE", type=Path, help="a JPEG, PNG, TIFF, WebP, HEIC or AVIF file")
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--mask", type=Path, help="an image of the same size, white where the mark is")
    group.add_argument("--box", metavar="X,Y,W,H", help="the mark's box in the upright image, in pixels or percentages")
    return group


def add_watermark_arguments(parser: ArgumentParser, selection_group: _MutuallyExclusiveGroup) -> None:
    """Add the other arguments that `parse_marked_image` reads."""
    add_find_argument(selection_group)
    add_watermark_sources(selection_group)
    selection_group.add_argument("--anywhere", action="store_true", help=OPTIONS["anywhere"].help)
    add_stamp_options(parser)
    parser.add_argument("--keep-out", metavar="MASK", type=Path, help="white where no pixel may change")


def add_json_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def add_force_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="replace an existing file that markpaint did not write")


def add_output_arguments(parser: ArgumentParser, *, is_required: bool = True) -> None:
    parser.add_argument(
        "-o", "--output", metavar="OUT", type=Path, required=is_required, help="its extension selects the format"
    )
    add_encoding_arguments(parser, "the site's, else the input's, else 95")
    add_force_argument(parser)


def add_encoding_arguments(parser: ArgumentParser, default_quality: str) -> None:
    parser.add_argument("--quality", metavar="N", type=int, help=f"of a JPEG or WebP (default: {default_quality})")
    parser.add_argument("--keep-gps", action="store_true", help="keep the GPS position, which is dropped by default")
    parser.add_argument(
        "--keep-personal",
        action="store_true",
        help="keep serial numbers, comments, addresses and the names of people shown, which are dropped by default",
    )


def add_target_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--target",
        metavar="original|#RRGGBB|FILE",
        default="original",
        help="what a remover should draw (default: the mark)",
    )


def add_report_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", type=Path, help="write the result as one self-contained page")


def add_options(parser: ArgumentParser, *names: str) -> None:
    """Add one argument for each named field of `Options`."""
    defaults = Options()
    for name in names:
        option, default = OPTIONS[name], getattr(defaults, name)
        if isinstance(default, bool):
            parser.add_argument(get_option_flag(name), dest=name, action="store_true", help=option.help)
        else:
            suffix = "" if default is None else f" (default: {default})"
            parser.add_argument(get_option_flag(name), dest=name, metavar=option.metavar, help=option.help + suffix)


def get_option_flag(name: str) -> str:
    return OPTIONS[name].flag or f"--{name}"


def parse_options(arguments: Namespace) -> Options:
    return Options.of({name: value for name, value in vars(arguments).items() if name in OPTIONS and value is not None})


def parse_target(arguments: Namespace) -> Target:
    return load_target(arguments.target)


def read_source(arguments: Namespace, site_name: str | None = None) -> tuple[ImageFile, str, Encoding | None]:
    """Return the input file, and the output's format and encoding."""
    format = get_output_format(arguments.output)
    source = read_image(
        arguments.image,
        keep_gps=arguments.keep_gps,
        keep_personal=arguments.keep_personal,
        estimate=format == "WEBP" and not site_name and arguments.quality is None,
    )
    return source, format, choose_encoding(format, source, site_name, arguments.quality)


def parse_marked_image(arguments: Namespace, source: ImageFile, options: Options) -> MarkedImage:
    stamp = parse_watermark(arguments)
    watermark = stamp or load_watermark_mask(source.picture, arguments.mask, arguments.box, arguments.find)
    return prepare_marked_image(source, watermark, options, arguments.keep_out and load_mask(arguments.keep_out))


def check_outputs(arguments: Namespace) -> None:
    """Raise InputError, before any work, unless --output and --report can be written without losing data."""
    values = vars(arguments)
    if values.get("report") and arguments.report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report's name must end in .html, and {arguments.report.name} does not.")
    used_paths = [Path(values[name]) for name in _INPUT_ARGUMENTS if values.get(name)]
    for path in filter(None, (values.get("output"), values.get("report"))):
        check_not_an_input(path, used_paths)
        check_output_path(path, force=values.get("force", False))
        used_paths.append(path)
