"""A self-contained HTML page of stamped but unprotected images.

No image file is written, and each embedded image carries a banner, so a preview cannot be posted by mistake.
"""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont
lazy import jinja2

from markpaint.imaging.geometry import Box
from markpaint.imaging.resizing import resize_for_publishing
from markpaint_client.pictures import Picture, Pixels, binarize_mask

_LONG_SIDE = 720
_BANNER_TEXT = "PREVIEW - NOT PROTECTED"
_BANNER_COLOUR = "#b3261e"
_BANNER_HEIGHT = 36
_MIN_BANNER_WIDTH = 320


@dataclass(frozen=True)
class Preview:
    name: str
    data_uri: str
    size: tuple[int, int]
    """The width and height of the real output."""
    watermark_box: Box
    notes: tuple[str, ...]


def _add_banner(image: Image.Image) -> Image.Image:
    """Put the banner above the image, where it hides no content."""
    canvas = Image.new("RGB", (max(image.width, _MIN_BANNER_WIDTH), image.height + _BANNER_HEIGHT), _BANNER_COLOUR)
    canvas.paste(image, ((canvas.width - image.width) // 2, _BANNER_HEIGHT))
    font = ImageFont.load_default(0.6 * _BANNER_HEIGHT)
    ImageDraw.Draw(canvas).text((canvas.width / 2, _BANNER_HEIGHT / 2), _BANNER_TEXT, "white", font, "mm")
    return canvas


def create_preview(name: str, picture: Picture, mask: Pixels, notes: Sequence[str] = ()) -> Preview:
    """`picture` carries the watermark that `mask` selects."""
    box = Box(0, 0, *picture.size).scale_size(min(1, _LONG_SIDE / max(picture.size)))
    file = io.BytesIO()
    _add_banner(resize_for_publishing(picture, (box.width, box.height)).to_image()).save(file, "JPEG", quality=80)
    data_uri = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return Preview(name, data_uri, picture.size, Box.from_mask(binarize_mask(mask)), tuple(notes))


def render_preview_page(previews: Sequence[Preview], duration: str, failures: Sequence[str] = ()) -> bytes:
    """`duration` is the real run's estimated time as text. `failures` are messages about inputs without a preview."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = environment.get_template("preview.html").render(previews=previews, duration=duration, failures=failures)
    return page.encode(errors="replace")
