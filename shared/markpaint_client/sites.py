"""The size, aspect ratio limits and encoding that each site publishes at."""

import math
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from markpaint_client.encoding import LONGEST_SIDE, Encoding
from markpaint_client.errors import InputError
from markpaint_client.home import get_home_directory
from markpaint_client.pictures import MIN_SIDE

_BUILT_IN_SITES_PATH = Path(__file__).with_name("sites.toml")
_SIZE_PATTERN = re.compile(r"([0-9]{1,9})(?:\s*[x\N{MULTIPLICATION SIGN}]\s*([0-9]{1,9}))?")
_SIZE_ONLY_ENCODING = Encoding("JPEG", 85)
_CROP_TOLERANCE_PIXELS = 1
"""Resizing rounds each side, so an image that was fitted to an aspect ratio limit can exceed it by this much."""
_SITE_KEYS = ("format", "quality", "width", "height", "min_aspect", "max_aspect")


@dataclass(frozen=True)
class Site:
    """`width` and `height` are maxima in pixels. Aspect ratios are width / height; None means no limit."""

    encoding: Encoding
    width: int = LONGEST_SIDE["JPEG"]
    height: int = LONGEST_SIDE["JPEG"]
    min_aspect: float | None = None
    max_aspect: float | None = None

    def __post_init__(self) -> None:
        if not all(type(side) is int and side > 0 for side in (self.width, self.height)):
            raise InputError(f"width and height must be positive integers, not {self.width!r} and {self.height!r}.")
        if (self.min_aspect or 0) > (self.max_aspect or math.inf):
            raise InputError("min_aspect must not exceed max_aspect.")

    def fit_size(self, width: int, height: int) -> tuple[int, int]:
        """The (width, height) after downscaling to the site's maxima, without cropping. Sites never upscale."""
        scale = min(1, self.width / width, self.height / height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def compute_crop_size(self, width: int, height: int) -> tuple[int, int]:
        """The largest (width, height) inside the given one whose aspect ratio the site accepts."""
        if self.min_aspect and (height - _CROP_TOLERANCE_PIXELS) * self.min_aspect > width + _CROP_TOLERANCE_PIXELS:
            return width, math.ceil(width / self.min_aspect)
        if self.max_aspect and width - _CROP_TOLERANCE_PIXELS > (height + _CROP_TOLERANCE_PIXELS) * self.max_aspect:
            return math.ceil(height * self.max_aspect), height
        return width, height


def _parse_aspect_ratio(value: object) -> float:
    """Accepts a number, or a string such as "3:4"."""
    if match := re.fullmatch(r"([0-9]*\.?[0-9]+)(?:\s*[:/]\s*([0-9]*\.?[0-9]+))?", str(value).strip()):
        width, height = float(match[1]), float(match[2] or 1)
        if width and height:
            return width / height
    raise InputError(f'an aspect ratio must be a positive number or a string such as "3:4", not {value!r}.')


def _parse_site(table: dict[str, Any]) -> Site:
    if unknown_keys := table.keys() - _SITE_KEYS:
        raise InputError(f"a site has no key {min(unknown_keys)!r}; the keys are {', '.join(_SITE_KEYS)}.")
    fields: dict[str, Any] = {key: int(value) if str(value).isdecimal() else value for key, value in table.items()}
    fields |= {key: _parse_aspect_ratio(value) for key, value in table.items() if key.endswith("_aspect")}
    return Site(Encoding(fields.pop("format"), fields.pop("quality")), **fields)


def _read_sites(path: Path) -> dict[str, Site]:
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return {name.lower(): _parse_site(table) for name, table in tables.items()}
    except KeyError as error:
        raise InputError(f"A site in {path} has no {error}.") from error
    except (ValueError, AttributeError, InputError) as error:
        raise InputError(f"{path} is not a UTF-8 TOML file of valid sites: {error}") from error


def _get_user_sites_path() -> Path:
    return get_home_directory() / "sites.toml"


def load_sites() -> dict[str, Site]:
    """The built-in sites by lower-case name. A table in the user's sites.toml replaces a built-in one."""
    user_path = _get_user_sites_path()
    return _read_sites(_BUILT_IN_SITES_PATH) | (_read_sites(user_path) if user_path.exists() else {})


def find_site(name: str) -> Site:
    """`name` is a site's name, a longest side such as "2048", or a maximum size such as "1600x1200"."""
    sites, key = load_sites(), name.strip().lower()
    if key in sites:
        return sites[key]
    if not (match := _SIZE_PATTERN.fullmatch(key)):
        raise InputError(
            f"No site is named {name!r}; choose from {', '.join(sorted(sites))}, give a size such as 2048 or "
            f"1600x1200, or add the site to {_get_user_sites_path()}."
        )
    size, max_side = (int(match[1]), int(match[2] or match[1])), LONGEST_SIDE[_SIZE_ONLY_ENCODING.format]
    if min(size) < MIN_SIDE or max(size) > max_side:
        raise InputError(f"Each side of the size {name!r} must be from {MIN_SIDE} to {max_side} pixels.")
    return Site(_SIZE_ONLY_ENCODING, *size)
