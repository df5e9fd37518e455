"""Load a job's images, masks and target from paths or from pixels."""

import os
import re
from fractions import Fraction
from pathlib import Path

from PIL import Image

from markpaint.imaging.metadata import Metadata, clean_metadata, get_pillow_info
from markpaint.imaging.reading import ImageFile, read_image
from markpaint.stamping.artwork import load_logo
from markpaint.stamping.finding import find_watermark
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, PictureLike, Pixels, as_mask, as_picture
from markpaint_client.request import Target, create_empty_mask, parse_colour

type PathLike = str | os.PathLike[str]
type ImageSource = PathLike | PictureLike
type BoxLike = str | tuple[int | str, ...] | list[int | str]
"""X, Y, width and height, each in pixels or as a percentage: "40,500,300,60" or ("5%", "80%", 300, 60)."""

_BOX_VALUE_PATTERN = re.compile(r"([0-9]{1,9})|([0-9]{0,3}\.?[0-9]{1,20})\s*%")


def load_image(
    source: ImageSource, *, keep_gps: bool = False, keep_personal: bool = False, estimate: bool = False
) -> ImageFile:
    """The keywords are those of `read_image`. A Pillow image keeps its metadata too."""
    if isinstance(source, str | os.PathLike):
        return read_image(Path(source), keep_gps=keep_gps, keep_personal=keep_personal, estimate=estimate)
    picture, metadata = as_picture(source), Metadata()
    if isinstance(source, Image.Image):
        metadata = clean_metadata(source.getexif(), get_pillow_info(source), keep_gps, keep_personal=keep_personal)
    return ImageFile(picture, metadata, picture.size)


def load_mask(source: ImageSource) -> Pixels:
    return as_mask(read_image(Path(source)).picture if isinstance(source, str | os.PathLike) else source)


def load_target(source: ImageSource) -> Target:
    """A string is "original", an existing file, or a colour, in that order."""
    if not isinstance(source, str):
        return load_image(source).picture
    if source.lower() == "original":
        return "original"
    if not Path(source).is_file():
        try:
            parse_colour(source)
        except InputError:
            # With an extension it is a missing file, which `read_image` reports.
            if not Path(source).suffix[1:].isalpha():
                raise
        else:
            return source
    return load_image(source).picture


def create_box_mask(box: BoxLike, picture: Picture) -> Pixels:
    """The uint8 (H, W) mask of `box`. Percentages are of the width for X and W, and of the height for Y and H."""
    text = box if isinstance(box, str) else ",".join(map(str, box))
    matches = [match for value in text.split(",") if (match := _BOX_VALUE_PATTERN.fullmatch(value.strip()))]
    if not len(matches) == text.count(",") + 1 == 4:
        raise InputError(
            f"The box must be X,Y,W,H in pixels or percentages, such as 40,500,300,60 or 5%,80%,30%,10%, not {text!r}."
        )
    x, y, width, height = (
        Fraction(match[1]) if match[1] else Fraction(match[2]) * side / 100
        for match, side in zip(matches, picture.size * 2, strict=True)
    )
    left, top, right, bottom = map(round, (x, y, x + width, y + height))
    if left == right or top == bottom:
        raise InputError("The selection is empty: the box has no width or no height.")
    if right > picture.size[0] or bottom > picture.size[1]:
        raise InputError("The box {} reaches outside the image, which is {} x {}.".format(text, *picture.size))
    mask = create_empty_mask(picture)
    mask[top:bottom, left:right] = 255
    return mask


def load_watermark_mask(
    picture: Picture, mask: ImageSource | None = None, box: BoxLike | None = None, find: PathLike | None = None
) -> Pixels | None:
    """The mask of a watermark that `picture` already carries, from whichever argument is given. `find` is a logo."""
    if mask is not None:
        return load_mask(mask)
    if box is not None:
        return create_box_mask(box, picture)
    return None if find is None else find_watermark(picture, load_logo(Path(find)))
