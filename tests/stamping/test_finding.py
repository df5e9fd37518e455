"""Locating an existing logo."""

import io

import numpy as np
import pytest
from PIL import Image
from skimage import data

from markpaint.imaging.geometry import find_components
from markpaint.stamping.artwork import load_logo
from markpaint.stamping.finding import find_watermark
from markpaint_client import InputError, Picture
from tests.stamping.support import DATA_DIRECTORY, stamp

PHOTO = Picture(data.chelsea())
WHITE = Picture(np.full((200, 300, 3), 255, np.uint8))


def recompress(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=70)
    return Picture(np.asarray(Image.open(file)))


@pytest.mark.parametrize(
    ("name", "picture", "layout"),
    [
        ("logo.png", PHOTO, {"size": 0.3, "opacity": 0.4}),
        ("logo.svg", PHOTO, {"size": 0.9, "position": (1, 1)}),
        ("logo-white.png", WHITE, {"size": 0.6}),
    ],
    ids=["faint", "large", "outlined"],
)
def test_mask_overlaps_the_stamped_logo(name, picture, layout):
    artwork = load_logo(DATA_DIRECTORY / name)
    pixels, expected = stamp(artwork, picture, **layout)
    mask = find_watermark(recompress(pixels), artwork) > 127
    assert (mask & expected).sum() / (mask | expected).sum() >= 0.8


def test_every_tile_is_found():
    artwork = load_logo(DATA_DIRECTORY / "logo.svg")
    pixels, expected = stamp(artwork, PHOTO, tile=True, size=0.3)
    mask = find_watermark(recompress(pixels), artwork) > 127
    assert len(find_components(mask)) == len(find_components(expected)) == 6


@pytest.mark.parametrize(
    "picture",
    [PHOTO, WHITE, Picture(PHOTO.pixels[:16, :16]), Picture(PHOTO.pixels[:30, :, :1].astype(np.uint16) * 257)],
    ids=["photo", "flat", "tiny", "16-bit grey strip"],
)
def test_unmarked_image_is_an_input_error(picture):
    with pytest.raises(InputError, match="not found"):
        find_watermark(picture, load_logo(DATA_DIRECTORY / "logo.png"))
