"""Images and artwork for the stamping tests."""

from pathlib import Path

import numpy as np
from PIL import Image

from markpaint.stamping.stamp import Layout, Watermark, apply_watermark
from markpaint_client import Picture

DATA_DIRECTORY = Path(__file__).with_name("data")
GREY = Picture(np.full((400, 600, 3), 100, np.uint8))
WHITE_BAR = Image.new("RGBA", (400, 100), "white")


def stamp(artwork=WHITE_BAR, picture=GREY, seed=0, keep_out=None, **layout):
    """Return the stamped pixels and the boolean watermark mask."""
    stamped = apply_watermark(picture, Watermark(artwork, Layout(**layout)), seed, keep_out)
    return stamped.picture.pixels, stamped.mask > 127
