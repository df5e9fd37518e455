"""Logo files and text as artwork."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, features

from markpaint.stamping.artwork import load_logo
from markpaint.stamping.text import render_text
from markpaint_client import InputError
from tests.stamping.support import DATA_DIRECTORY

DEJAVU_FONT = Path("/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf")
EMOJI_FONT = Path("/usr/share/fonts/truetype/noto/NotoColorEmoji.ttf")
requires_dejavu = pytest.mark.skipif(not DEJAVU_FONT.exists(), reason="DejaVu Sans is not installed")


def write_svg(directory, content, size='width="30mm" height="10mm"'):
    path = directory / "Logo.SVG"
    path.write_text(f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 30 10">{content}</svg>')
    return path


def test_faint_specks_do_not_enlarge_the_crop():
    assert load_logo(DATA_DIRECTORY / "logo-speck.png") == load_logo(DATA_DIRECTORY / "logo.png")


@pytest.mark.parametrize(("haze_alpha", "dot_side", "expected_width"), [(0, 1, 170), (2, 0, 186), (0, 6, 406)])
def test_crop_drops_opaque_specks_and_haze_but_keeps_small_details(tmp_path, haze_alpha, dot_side, expected_width):
    canvas = Image.new("RGBA", (1000, 400), (0, 0, 0, haze_alpha))
    canvas.paste(Image.open(DATA_DIRECTORY / "logo.png"), (400, 200))
    canvas.paste("black", (800, 220, 800 + dot_side, 220 + dot_side))
    canvas.save(tmp_path / "logo.png")
    assert load_logo(tmp_path / "logo.png").width == pytest.approx(expected_width, abs=1)


def test_svg_is_rendered_at_high_resolution_with_transparency():
    artwork = load_logo(DATA_DIRECTORY / "logo.svg")
    assert artwork.size == pytest.approx((2048, 2048 * 55 / 170), abs=2)
    assert artwork.getchannel("A").getextrema() == (0, 255)


@pytest.mark.parametrize("size", ['width="30mm" height="10mm"', 'width="300000" height="100000"', ""])
def test_svg_size_is_bounded_in_any_units(tmp_path, size):
    artwork = load_logo(write_svg(tmp_path, '<rect width="30" height="10" fill="red"/>', size))
    assert max(artwork.size) == 2048


@pytest.mark.parametrize(("content", "message"), [("<rect", "as SVG"), ("", "blank")])
def test_invalid_svg_is_an_input_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_logo(write_svg(tmp_path, content))


@requires_dejavu
def test_svg_text_is_rendered(tmp_path):
    artwork = load_logo(write_svg(tmp_path, '<text y="8" font-size="8" font-family="DejaVu Sans">Ann</text>'))
    assert artwork.width > 2 * artwork.height


@pytest.mark.parametrize("space", ["\u00a0", "\t", "\u202f", "\u3000", " \u200f", "\ufeff \u00ad", " \x07", " \ufe0f"])
def test_whitespace_becomes_a_space_and_control_characters_are_dropped(space):
    assert render_text(f"Ann{space}Photo") == render_text("Ann Photo")


@requires_dejavu
def test_equivalent_line_breaks_and_accents_render_identically():
    assert render_text("Zoe\u0308\r\nLee") == render_text("Zo\u00eb\nLee")


@pytest.mark.parametrize("text", ["Ann \U0001e900\U00013000\U00017000", "Ann \U000f0000"])
def test_missing_glyph_is_an_error(text):
    with pytest.raises(InputError, match=r"--font|FriBiDi"):
        render_text(text)


@requires_dejavu
def test_system_font_is_the_fallback():
    assert render_text("© Жанна") == render_text("© Жанна", DEJAVU_FONT)


@requires_dejavu
@pytest.mark.skipif(not features.check("raqm"), reason="FriBiDi is not installed")
def test_arabic_letters_are_joined():
    letter = "\u0628"
    assert render_text(letter * 4).width < 0.7 * render_text("\u200c".join(letter * 4)).width


@pytest.mark.parametrize("text", ["\u0645\u0631\u062d\u0628\u0627", "\u05e9\u05dc\u05d5\u05dd", "\u0915\u093f"])
def test_complex_script_without_raqm_is_an_error(monkeypatch, text):
    monkeypatch.setattr(features, "check", lambda _: False)
    with pytest.raises(InputError, match="FriBiDi"):
        render_text(text)


@pytest.mark.skipif(not EMOJI_FONT.exists(), reason="Noto Color Emoji is not installed")
def test_colour_emoji_font_draws_emoji_and_names_a_missing_letter():
    assert np.ptp(np.asarray(render_text("\U0001f34e", EMOJI_FONT))[..., :3], axis=2).max() > 100
    with pytest.raises(InputError, match="cannot draw 'A'"):
        render_text("Ann", EMOJI_FONT)
