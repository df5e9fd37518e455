"""Sites: their definitions, and cropping and resizing for them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from markpaint.imaging.geometry import Box, boxes_to_mask
from markpaint.imaging.resizing import fit_to_site
from markpaint_client import Encoding, InputError, Picture
from markpaint_client.sites import Site, find_site


@pytest.fixture
def write_sites(isolated_home):
    isolated_home.mkdir()
    return (isolated_home / "sites.toml").write_text


def test_site_downscales_and_never_upscales():
    assert find_site("Instagram").fit_size(6000, 4000) == (1080, 720)
    assert find_site("instagram").fit_size(600, 400) == (600, 400)


@pytest.mark.parametrize(
    ("name", "landscape", "portrait"),
    [
        ("2048", (2048, 1365), (1365, 2048)),
        ("1600x1200", (1600, 1067), (800, 1200)),
        (" 1600 X 1200", (1600, 1067), (800, 1200)),
        ("1600\N{MULTIPLICATION SIGN}1200", (1600, 1067), (800, 1200)),
    ],
)
def test_size_is_accepted_as_a_site(name, landscape, portrait):
    assert (find_site(name).fit_size(6000, 4000), find_site(name).fit_size(4000, 6000)) == (landscape, portrait)


@pytest.mark.parametrize("name", ["0", "1600x8", "99999", "1600x", "-5", "9" * 5000, "500px"])
def test_invalid_size_is_refused(name):
    with pytest.raises(InputError, match=name):
        find_site(name)


def test_user_table_replaces_a_built_in_site(write_sites):
    write_sites('[instagram]\nheight = 500\nformat = "webp"\nquality = 70\n')
    assert find_site("instagram") == Site(Encoding("WEBP", 70), height=500)


@pytest.mark.parametrize("format", ["jpg", "JPG", ".jpeg", "Jpeg"])
def test_user_site_accepts_extensions_and_aspect_ratios(write_sites, format):
    write_sites(f'[mine]\nformat = "{format}"\nquality = "80"\nmin_aspect = "4:5"\nmax_aspect = 2\n')
    assert find_site("mine") == Site(Encoding("JPEG", 80), min_aspect=0.8, max_aspect=2)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "has no 'format'"),
        ('format = "png"', "not 'png'"),
        ('format = "jpg"\nwidht = 5', "no key 'widht'"),
        ('format = "jpg"\nmin_aspect = "1:0"', "not '1:0'"),
        ('format = "jpg"\nmin_aspect = 2\nmax_aspect = 1', "must not exceed"),
    ],
)
def test_invalid_site_names_the_file_and_the_value(write_sites, lines, message):
    write_sites(f"[mine]\nquality = 80\n{lines}\n")
    with pytest.raises(InputError, match=rf"sites\.toml.*{message}"):
        find_site("mine")


@pytest.mark.parametrize(
    ("size", "expected"), [((1200, 1800), (1080, 1440)), ((3600, 900), (1080, 565)), ((1500, 1000), (1080, 720))]
)
def test_instagram_output_is_within_its_aspect_limits(size, expected):
    fitted = fit_to_site(Picture(np.zeros((*size[::-1], 3), np.uint8)), find_site("instagram"))
    assert (fitted.picture.size, bool(fitted.notes)) == (expected, size != (1500, 1000))


@pytest.mark.parametrize(("mark_top", "crop_top"), [(290, 100), (20, 4), (570, 200), (500, 136)])
@pytest.mark.parametrize("transposed", [False, True])
def test_crop_is_centred_unless_it_would_cut_the_mark_or_its_margin(mark_top, crop_top, transposed):
    pixels = np.random.default_rng(0).integers(0, 256, (600, 300, 3), np.uint8)
    mask = boxes_to_mask([Box(100, mark_top, 200, mark_top + 20)], Box(0, 0, 300, 600)) * np.uint8(255)
    arrays = [pixels, mask, pixels[crop_top : crop_top + 400], mask[crop_top : crop_top + 400]]
    pixels, mask, expected_pixels, expected_mask = (array.swapaxes(0, int(transposed)) for array in arrays)
    fitted = fit_to_site(Picture(pixels), Site(Encoding("JPEG", 80), min_aspect=3 / 4, max_aspect=4 / 3), mask, mask)
    assert np.array_equal(fitted.picture.pixels, expected_pixels)
    assert np.array_equal(fitted.mask, expected_mask)
    assert np.array_equal(fitted.keep_out, expected_mask)


@given(st.integers(16, 12_000), st.integers(16, 12_000))
def test_fitted_size_is_a_fixed_point(width, height):
    site = find_site("instagram")
    size = site.fit_size(*site.compute_crop_size(width, height))
    assert site.fit_size(*site.compute_crop_size(*size)) == size
