"""HEIC and AVIF. The HEIC files in data/ hold `create_ramp`, encoded by libheif with x265."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image

from markpaint.imaging.colour import build_adobe_rgb_profile, to_srgb
from markpaint.imaging.reading import read_image
from markpaint_client import InputError, Picture
from tests.files.tools import compute_mean_difference

DATA_DIRECTORY = Path(__file__).with_name("data")


def create_ramp():
    """(64, 96, 4) on [0, 1]: red rises to the right and green downward; alpha is 0.5 in the left half."""
    y, x = np.mgrid[0:1:64j, 0:1:96j]
    return np.dstack([x, y, np.full_like(x, 0.25), np.where(x < 0.5, 0.5, 1)])


def assert_is_display_p3_ramp(picture):
    expected = Picture(create_ramp().astype(np.float32), imagecodecs.cms_profile("displayp3"))
    assert picture.pixels.dtype == np.uint16
    assert compute_mean_difference(picture.pixels / 257, 255 * create_ramp()) < 0.5
    assert compute_mean_difference(to_srgb(picture).pixels, to_srgb(expected).pixels) < 1


def test_heic_is_rotated_once_and_keeps_its_profile_and_credits():
    """As a phone saves it, the file has both a container rotation and EXIF orientation 6."""
    source = read_image(DATA_DIRECTORY / "rotated.heic")
    assert (source.size, source.picture.profile) == ((64, 96), build_adobe_rgb_profile())
    assert compute_mean_difference(source.picture.pixels, np.rot90(255 * create_ramp()[..., :3], -1)) < 2
    assert dict(source.metadata.exif) == {ExifTags.Base.Copyright: b"Ann"}


def test_10_bit_heic_keeps_depth_alpha_and_colour_space():
    assert_is_display_p3_ramp(read_image(DATA_DIRECTORY / "10-bit-p3.heic").picture)


@pytest.mark.parametrize("bit_depth", [10, 12])
def test_deep_avif_keeps_depth_alpha_and_colour_space(tmp_path, bit_depth):
    pixels = (create_ramp() * (2**bit_depth - 1)).round().astype(np.uint16)
    data = imagecodecs.avif_encode(pixels, 95, speed=10, bitspersample=bit_depth, primaries=12, transfer=13)
    (tmp_path / "a.avif").write_bytes(data)
    assert_is_display_p3_ramp(read_image(tmp_path / "a.avif").picture)


def test_avif_keeps_its_profile_and_credits(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Copyright] = "Ann"
    Image.new("RGB", (33, 17), "teal").save(tmp_path / "a.avif", icc_profile=build_adobe_rgb_profile(), exif=exif)
    source = read_image(tmp_path / "a.avif")
    assert (source.size, source.picture.profile) == ((33, 17), build_adobe_rgb_profile())
    assert dict(source.metadata.exif) == {ExifTags.Base.Copyright: b"Ann"}


def test_truncated_heic_is_refused(tmp_path):
    (tmp_path / "a.heic").write_bytes((DATA_DIRECTORY / "rotated.heic").read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        read_image(tmp_path / "a.heic")
