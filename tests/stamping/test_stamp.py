"""Layout, compositing, legibility and the random warp."""

import numpy as np
import pytest
from PIL import Image

from markpaint.imaging.colour import build_adobe_rgb_profile, flatten_to_srgb
from markpaint.imaging.geometry import Box, find_components
from markpaint.stamping.artwork import load_logo
from markpaint.stamping.text import render_text
from markpaint_client import Picture
from tests.stamping.support import DATA_DIRECTORY, GREY, WHITE_BAR, stamp


@pytest.mark.parametrize(
    ("position", "expected_box"),
    [((0.5, 0.5), (180, 170, 420, 230)), ((0, 0), (16, 16, 256, 76)), ((1, 1), (344, 324, 584, 384))],
)
def test_position_size_and_opacity(position, expected_box):
    pixels, mask = stamp(position=position, size=0.4, opacity=0.6, warp=0)
    assert Box.from_mask(mask) == expected_box
    assert np.array_equal(pixels[..., 0], np.where(mask, 100 + 0.6 * 155, 100))


def test_colour_under_zero_alpha_does_not_bleed():
    artwork = Image.new("RGBA", (440, 140), (0, 255, 0, 0))
    artwork.paste(WHITE_BAR, (20, 20))
    pixels, _ = stamp(artwork)
    assert pixels.max() > 200
    assert np.ptp(pixels.astype(int), axis=2).max() <= 1


def test_tall_watermark_fits_inside_a_panorama():
    _, mask = stamp(WHITE_BAR.rotate(90, expand=True), Picture(GREY.pixels[:50]), size=1, warp=0)
    assert Box.from_mask(mask)[1::2] == (2, 48)


def test_tiles_are_whole_disjoint_and_warped_independently():
    pixels, mask = stamp(tile=True, size=0.2)
    boxes = find_components(mask)
    assert len(boxes) == 15
    assert all(box.width == pytest.approx(120, abs=4) for box in boxes)
    assert len({pixels[box.slices].tobytes() for box in boxes}) == 15


def test_tiles_that_overlap_keep_out_are_omitted():
    keep_out = np.zeros((400, 600), np.uint8)
    keep_out[190:210, 290:310] = 255
    assert len(find_components(stamp(tile=True, size=0.2, keep_out=keep_out)[1])) == 14


def test_warp_defeats_mean_watermark_subtraction():
    """The best case for the remover: the exact mean of 20 instances on a flat background."""
    artwork = render_text("Ann Lee")

    def count_residual_pixels(**layout):
        instances = np.stack([stamp(artwork, seed=seed, position=(0.5, 0.5), **layout)[0] for seed in range(20)])
        return (np.abs(instances[0] - instances.mean(0)).max(2) > 20).sum()

    assert count_residual_pixels(warp=0) == 0
    assert count_residual_pixels() > 0.2 * stamp(artwork)[1].sum()


@pytest.mark.parametrize("colour", ["#ffffff", "#000000", "#808080", "#d02020"])
@pytest.mark.parametrize("source", ["logo", "rectangle", "text"])
def test_watermark_is_visible_on_its_own_colour(colour, source):
    artwork = Image.new("RGBA", (170, 55), colour)
    if source == "logo":
        artwork.putalpha(Image.open(DATA_DIRECTORY / "logo-white.png").getchannel("A"))
    background = np.asarray(Image.new("RGB", (600, 400), colour))
    pixels, mask = stamp(render_text("Ann\nLee", None, colour) if source == "text" else artwork, Picture(background))
    contrasting = np.abs(pixels.astype(int) - background).max(2) > 50
    assert Box.from_mask(contrasting).width == pytest.approx(150, abs=6)
    assert mask[contrasting].all()


def test_white_logo_on_a_white_picket_fence_gets_an_outline():
    fence = GREY.pixels.copy()
    fence[:, np.arange(600) % 8 < 5] = 240
    assert stamp(load_logo(DATA_DIRECTORY / "logo-white.png"), Picture(fence))[0].min() < 60


def test_legible_logo_gets_no_outline():
    assert stamp(load_logo(DATA_DIRECTORY / "logo-white.png"))[0].min() == 100


@pytest.mark.parametrize(
    "picture",
    [
        Picture(GREY.pixels.astype(np.uint16) * 257),
        Picture(GREY.pixels / np.float32(255)),
        Picture(GREY.pixels[..., :1]),
        Picture(np.dstack([GREY.pixels, np.zeros((400, 600), np.uint8)])),
        Picture(GREY.pixels.astype(np.uint16) * 100, build_adobe_rgb_profile()),
    ],
    ids=["16-bit", "float", "grey", "transparent", "adobe-rgb"],
)
def test_pixel_format_is_preserved_and_colour_is_correct(picture):
    pixels, mask = stamp(Image.new("RGBA", (400, 100), "#404040"), picture, opacity=1, warp=0)
    assert (pixels.shape, pixels.dtype) == (picture.pixels.shape, picture.pixels.dtype)
    assert np.array_equal(pixels[~mask], picture.pixels[~mask])
    assert np.median(flatten_to_srgb(Picture(pixels, picture.profile)).pixels[mask]) == pytest.approx(64, abs=1)
