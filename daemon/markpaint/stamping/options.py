"""Validate a stamp's options, given as command-line strings or as Python values, and build its watermark."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from markpaint.stamping.artwork import load_logo
from markpaint.stamping.stamp import Layout, Position, Watermark
from markpaint.stamping.text import render_text
from markpaint_client.errors import InputError

STAMP_OPTIONS = ("logo", "text", "position", "size", "opacity", "tile", "warp", "font", "colour")
_GRID_POSITIONS = {
    "-".join(filter(None, (row, column))) or "centre": (column_index / 2, row_index / 2)
    for row_index, row in enumerate(("top", "", "bottom"))
    for column_index, column in enumerate(("left", "", "right"))
}
NAMED_POSITIONS: dict[str, Position] = {"auto": "auto", **_GRID_POSITIONS}
_MAX_WARP = 8


def _parse_number(value: object) -> float:
    """Return NaN, which is in no range, for anything but a number."""
    with suppress(ValueError):
        return float(str(value))
    return math.nan


def _parse_fraction(name: str, value: object, min_percent: int) -> float:
    text = str(value).strip()
    fraction = _parse_number(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not min_percent / 100 <= fraction <= 1:
        raise InputError(
            f"--{name} must be from {min_percent}% to 100%, or from {min_percent / 100:g} to 1, not {value!r}."
        )
    return fraction


def _parse_position(value: object) -> Position:
    if position := NAMED_POSITIONS.get(str(value).lower().replace("center", "centre")):
        return position
    match value.split(",") if isinstance(value, str) else value:
        case (x, y):
            return _parse_fraction("position", x, 0), _parse_fraction("position", y, 0)
    raise InputError(f"--position must be {', '.join(NAMED_POSITIONS)} or a pair such as 50%,80%, not {value!r}.")


def _parse_layout(values: Mapping[str, Any]) -> Layout:
    defaults = Layout()
    warp = _parse_number(values.get("warp", defaults.warp))
    if not 0 <= warp <= _MAX_WARP:
        raise InputError(f"--warp must be from 0 to {_MAX_WARP} pixels, not {values['warp']!r}.")
    if values.get("tile", True) is not True:
        raise InputError(f"--tile must be true or false, not {values['tile']!r}.")
    if "tile" in values and "position" in values:
        raise InputError("--tile covers the whole picture, so it takes no --position.")
    return Layout(
        _parse_position(values.get("position", defaults.position)),
        _parse_fraction("size", values.get("size", defaults.size), 2),
        _parse_fraction("opacity", values.get("opacity", defaults.opacity), 5),
        "tile" in values,
        warp,
    )


def create_watermark(values: Mapping[str, Any]) -> Watermark | None:
    """Return the watermark, or None without `logo` and `text`. Only `STAMP_OPTIONS` are read, and None means absent."""
    given = {name: values[name] for name in STAMP_OPTIONS if values.get(name) is not None and values[name] is not False}
    if "text" not in given and given.keys() & {"font", "colour"}:
        raise InputError("--font and --colour go with --text.")
    if given.keys() >= {"logo", "text"}:
        raise InputError("Give --logo or --text, not both.")
    layout = _parse_layout(given)
    if "logo" in given:
        return Watermark(load_logo(Path(given["logo"])), layout)
    if "text" in given:
        font_path = Path(given["font"]) if "font" in given else None
        return Watermark(render_text(str(given["text"]), font_path, str(given.get("colour", "white"))), layout)
    if given:
        raise InputError(f"--{next(iter(given))} goes with --logo or --text; without them nothing is stamped.")
    return None
