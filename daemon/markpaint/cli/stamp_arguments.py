"""The watermark arguments that `protect` and `batch` share."""

from argparse import ArgumentParser, Namespace, _ActionsContainer
from pathlib import Path

from markpaint.stamping.options import NAMED_POSITIONS, create_watermark
from markpaint.stamping.stamp import Layout, Watermark


def add_watermark_sources(group: _ActionsContainer) -> None:
    """Add --logo and --text to the mutually exclusive group that also holds --mask."""
    group.add_argument("--logo", type=Path, help="stamp this picture or SVG file, best with transparency")
    group.add_argument("--text", help="stamp this text")


def add_find_argument(group: _ActionsContainer) -> None:
    """Add --find to the mutually exclusive group that also holds --mask."""
    group.add_argument("--find", metavar="LOGO", type=Path, help="the picture carries this logo already: locate it")


def add_stamp_options(parser: ArgumentParser) -> None:
    group, defaults = parser.add_argument_group("the stamp"), Layout()
    group.add_argument(
        "--position",
        help=f"{', '.join(NAMED_POSITIONS)} or X%%,Y%% (default: auto, where removing the mark destroys most)",
    )
    group.add_argument(
        "--size",
        metavar="N%",
        help=f"its share of the picture's width (default: {defaults.size:.0%}%)",
    )
    group.add_argument("--opacity", metavar="N%", help=f"(default: {defaults.opacity:.0%}%)")
    group.add_argument("--tile", action="store_true", default=None, help="repeat it across the picture")
    group.add_argument(
        "--warp",
        metavar="PIXELS",
        help=f"how far each copy is bent at random, so that a set cannot be averaged (default: {defaults.warp})",
    )
    group.add_argument("--font", metavar="FILE", type=Path, help="a TrueType or OpenType font for --text")
    group.add_argument("--colour", "--color", metavar="#RRGGBB", help="of --text (default: white)")


def parse_watermark(arguments: Namespace) -> Watermark | None:
    """Return the watermark to stamp, or None without --logo and --text."""
    return create_watermark(vars(arguments))
