"""Load a logo file as watermark artwork: an 8-bit sRGB RGBA image, cropped to its visible content."""

import io
import re
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
lazy import resvg_py

from markpaint.imaging.colour import to_srgb
from markpaint.imaging.geometry import Box, dilate_mask
from markpaint.imaging.reading import read_image
from markpaint_client.errors import InputError

_SVG_RENDER_SIZE = 2048
_CSS_DPI = 96
_SVG_TEXT_ELEMENT = re.compile(rb"<(\w+:)?text\b[^>]*>(\s*<(?!/)[^>]*>)*\s*[^<\s]")
_MIN_RELATIVE_ALPHA = 1 / 32
_MAX_SPECK_FRACTION = 0.001
"""An isolated component with less of the total alpha is an editing artefact."""
_MAX_SPECK_AREA = 16
"""In pixels, for a component that is isolated and under `_MAX_SPECK_FRACTION`."""
_FRINGE_FRACTION = 0.05
"""Faint pixels within this fraction of the content's longer side are kept: anti-aliasing and soft shadows."""


def crop_to_content(artwork: Image.Image, description: str) -> Image.Image:
    """Crop RGBA `artwork`, ignoring near-transparent pixels and isolated specks. `description` starts the error."""
    alpha = np.asarray(artwork.getchannel("A"))
    if not alpha.any():
        raise InputError(f"{description} is blank, so there is nothing to stamp.")
    visible = alpha > alpha.max() * _MIN_RELATIVE_ALPHA
    _, labels = cv2.connectedComponents(dilate_mask(visible, max(1, max(artwork.size) // 100)).view(np.uint8))
    areas, masses = np.bincount(labels[visible]), np.bincount(labels[visible], alpha[visible])
    is_content = (areas > _MAX_SPECK_AREA) | (masses >= min(masses.max(), _MAX_SPECK_FRACTION * masses.sum()))
    visible[visible] = is_content[labels[visible]]
    content_box = Box.from_mask(visible)
    fringe_box = content_box.expand(round(_FRINGE_FRACTION * max(content_box.width, content_box.height)))
    cropped = artwork.crop(fringe_box & Box.from_shape(alpha.shape))
    return cropped.crop(cropped.getbbox())


def _render_svg(path: Path) -> Image.Image:
    render = partial(
        resvg_py.svg_to_bytes, svg_path=str(path), width=_SVG_RENDER_SIZE, height=_SVG_RENDER_SIZE, dpi=_CSS_DPI
    )
    try:
        source, png_data = path.read_bytes(), render()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"Cannot read {path} as SVG: {str(error).rstrip('.')}.") from error
    # resvg omits text whose font is missing, and reports no error.
    if _SVG_TEXT_ELEMENT.search(source) and png_data == render(skip_system_fonts=True):
        raise InputError(f"The font of the text in {path} is not installed; convert the text to paths.")
    return Image.open(io.BytesIO(png_data))


def load_logo(path: Path) -> Image.Image:
    """Read an SVG file, or any raster format that `read_image` reads."""
    is_svg = path.suffix.lower() in (".svg", ".svgz")
    image = _render_svg(path) if is_svg else to_srgb(read_image(path).picture).to_image()
    return crop_to_content(image.convert("RGBA"), f"The logo {path}")
