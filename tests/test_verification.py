"""`verify` on copies found in the wild: no other difference counts as protection, and real protection still does."""

import io
import json
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from markpaint.engine import jobs
from markpaint.engine.roster import Roster
from markpaint.engine.verification import match_copy
from markpaint_client import Encoding, InputError, Options
from markpaint_client.pictures import as_mask, as_picture
from markpaint_client.request import Request
from markpaint_client.summary import format_report_lines
from tests.reference.small_lama import load_small_lama
from tests.support import DATA, create_marked_photo, create_mean_fill_roster, markpaint

FAULTS = DATA / "verification"
SIZE = 384, 256
BADGE_BOX = 140, 150, 244, 186


@cache
def create_badged_photo():
    """An opaque dark mark with an exact mask: any misalignment leaks it into the context, and changes the fill."""
    image, mask = create_marked_photo(SIZE, text="")[0].point(lambda value: 100 + value * 0.6), Image.new("L", SIZE)
    mask.paste(255, BADGE_BOX)
    image.paste("navy", BADGE_BOX)
    ImageDraw.Draw(image).text((192, 168), "PROOF", "white", anchor="mm", font_size=24)
    return image, mask


def create_request(copy, original, mask, encoding=None, **options):
    return Request(
        "verify",
        as_picture(copy),
        as_mask(mask),
        "original",
        Options(**options),
        encoding,
        original=as_picture(original),
    )


def verify_copy(copy, original, mask, roster=None, encoding=None, **options):
    return jobs.run(
        create_request(copy, original, mask, encoding, **options), roster or create_mean_fill_roster()
    ).report


def recompress_image(image, encoding):
    file = io.BytesIO()
    image.save(file, **encoding.save_options)
    return Image.open(file).convert("RGB")


def add_border(image, border=(40, 70, 25, 30)):
    """Like a screenshot: a page around the image, with some text on it."""
    screenshot = ImageOps.expand(image, border, "#f4f4f4")
    ImageDraw.Draw(screenshot).text((4, 4), "gallery / photo 12", "black", font_size=14)
    return screenshot


@cache
def load_small_roster():
    return Roster([load_small_lama()])


@st.composite
def edit_image(draw, image):
    """Draw a crop, shift, resize, tone change, filter, border and encoding; each may be absent."""

    def draw_optional(strategy):
        return draw(st.none() | strategy)

    if border := draw_optional(st.tuples(*[st.integers(0, 50)] * 4)):
        image = ImageOps.crop(image, border)
    if shift := draw_optional(st.tuples(*[st.floats(-20, 20)] * 2)):
        image = image.rotate(0, Image.Resampling.BICUBIC, translate=shift)
    if scale := draw_optional(st.floats(0.5, 1.3)):
        image = ImageOps.scale(
            image, scale, draw(st.sampled_from([Image.Resampling.LANCZOS, Image.Resampling.BILINEAR]))
        )
    if gamma := draw_optional(st.floats(0.4, 2.5)):
        image = image.point(lambda value: 255 * (value / 255) ** gamma)
    if enhancer := draw_optional(st.sampled_from([ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color])):
        image = enhancer(image).enhance(draw(st.floats(0.4, 1.5)))
    sharpening = st.builds(ImageFilter.UnsharpMask, st.floats(1, 5), st.integers(50, 200))
    if image_filter := draw_optional(sharpening | st.builds(ImageFilter.GaussianBlur, st.floats(0.5, 2))):
        image = image.filter(image_filter)
    if draw(st.booleans()):
        image = add_border(image)
    encoding = draw_optional(st.builds(Encoding, st.sampled_from(["JPEG", "WEBP"]), st.integers(40, 95)))
    # A screenshot of a JPEG does not record its encoding.
    return recompress_image(image, encoding) if encoding else image, encoding if draw(st.booleans()) else None


@settings(max_examples=25, phases=[Phase.generate])
@given(edit_image(create_badged_photo()[0]))
def test_no_edit_of_an_unprotected_image_passes(edited):
    """The single trial with the exact mask is the easiest to pass. No copy may be refused, or lose its mark."""
    copy, encoding = edited
    report = verify_copy(copy, *create_badged_photo(), load_small_roster(), encoding, method="exact")
    assert (report["verdict"], report["protected"], len(report["removers"])) == ("removed", False, 1)
    assert report["removers"][0]["scar"] < 0.1


@pytest.mark.parametrize("colour", ["black", "red", "#404040"])
def test_a_sticker_beside_the_mark_is_not_protection(colour):
    original, mask = create_badged_photo()
    copy = original.copy()
    copy.paste(colour, (130, 90, 254, 150))
    report = verify_copy(copy, original, mask, load_small_roster(), method="exact")
    assert report["removers"][0]["scar"] < 0.02
    assert any("edited or covered" in note for note in report["notes"])


def test_a_copy_cropped_by_five_percent_is_registered_and_removed():
    report = verify_copy(*(Image.open(FAULTS / name) for name in ("cropped.jpg", "marked.png", "mask.png")))
    assert (report["verdict"], report["removers"][0]["held"]) == ("removed", 0)
    assert any("1460 x 304 of the original, from 38,8" in note for note in report["notes"])


@pytest.mark.usefixtures("mae_weights")
def test_an_unmarked_original_is_refused_and_a_missing_mark_is_reported(tmp_path):
    def run_verify(copy_name, original_name, *arguments):
        options = ("--original", FAULTS / original_name, "--box", "1320,120,130,35", "--models", "mae", "--json")
        process = markpaint("verify", FAULTS / copy_name, *options, *arguments)
        return process.returncode, json.loads(process.stdout)

    exit_code, error = run_verify("marked.jpg", "unmarked.png")
    assert (exit_code, error["error"]) == (2, "bad_input")
    assert "differ inside the selection" in error["message"]

    exit_code, report = run_verify("unmarked.jpg", "marked.png", "--report", tmp_path / "report.html")
    assert (exit_code, report["mark_missing"], report["verdict"], report["protected"]) == (3, True, "removed", False)
    assert "mark is missing" in next(format_report_lines(report))
    assert "mark is missing" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("edit", ["erased", "cropped off"])
def test_a_missing_text_mark_is_reported(edit):
    original, mask = create_marked_photo(SIZE)
    copy = create_marked_photo(SIZE, text="")[0] if edit == "erased" else original.crop((0, 0, 384, 150))
    assert verify_copy(copy, original, mask)["mark_missing"]


@pytest.mark.parametrize("transform", [ImageOps.mirror, ImageOps.invert, lambda image: image.rotate(90, expand=True)])
def test_a_copy_that_cannot_be_registered_is_refused(transform):
    original, mask = create_marked_photo(SIZE)
    with pytest.raises(InputError, match="not a copy"):
        verify_copy(transform(original), original, mask)


def test_a_large_resized_crop_gets_a_matching_control_and_mask():
    original, mask = create_marked_photo((2400, 1600), height=90)
    copy, expected_mask = (
        image.crop((500, 0, 2100, 1600)).resize((720, 720), Image.Resampling.LANCZOS) for image in (original, mask)
    )
    request = create_request(copy, original, mask)
    matched = match_copy(request, request.original)
    assert np.array_equal(matched.control.pixels, copy)
    assert matched.request.mask[np.asarray(expected_mask) > 127].all()


@pytest.fixture(scope="module")
def protected_photo():
    original, mask = create_marked_photo(SIZE)
    result = jobs.run(
        Request("protect", as_picture(original), as_mask(mask), options=Options(strength="frame", steps=2)),
        load_small_roster(),
    )
    assert result.report["protected"]
    return result, original, mask


def test_an_unaltered_protected_copy_has_the_original_as_its_control(protected_photo):
    result, original, mask = protected_photo
    request = create_request(result.image, original, mask)
    matched = match_copy(request, request.original)
    assert matched.notes == []
    assert np.array_equal(matched.control.pixels, original)


WILD_EDITS = {
    "square crop": lambda image: image.crop((64, 0, 320, 256)),
    "screenshot": lambda image: add_border(ImageOps.scale(image.crop((30, 20, 370, 256)), 0.85)),
    "retouched": lambda image: image.point(lambda value: 255 * (value / 255) ** 0.85).filter(
        ImageFilter.UnsharpMask(2, 60)
    ),
}


@pytest.mark.parametrize("edit", WILD_EDITS)
def test_a_protected_copy_still_passes_after_edits(protected_photo, edit):
    result, original, mask = protected_photo
    encoding = Encoding("JPEG", 85)
    copy = recompress_image(WILD_EDITS[edit](result.image), encoding)
    report = verify_copy(copy, original, mask, load_small_roster(), encoding)
    assert report["protected"], report["removers"]
