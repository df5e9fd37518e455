"""Render text as watermark artwork, never with a missing-glyph box or unshaped script."""

import io
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from PIL import Image, ImageColor, ImageDraw, ImageFont, features

from markpaint.stamping.artwork import crop_to_content
from markpaint_client.errors import InputError

MAX_CHARACTERS = 200
_FONT_SIZE = 200
_BITMAP_FONT_SIZES = (160, 137, 128, 109, 96, 64)
"""A colour emoji font opens only at the size of one of its bitmap strikes."""
_STROKE_WIDTH = _FONT_SIZE // 40
_SYSTEM_FONTS = ("DejaVuSans.ttf", "arial.ttf", "Arial Unicode.ttf", "NotoSansCJK-Regular.ttc", "msyh.ttc")
"""Fallbacks for Pillow's built-in font, which has few glyphs beyond ASCII."""
_UNASSIGNED_CODE_POINT = "\U0010fffe"
_SHAPING_CONTROLS = re.compile("[\u200c-\u200f\u202a-\u202e\u2066-\u2069\ufe00-\ufe0f\U000e0020-\U000e01ef]")
"""Joiners, direction marks, variation selectors and tags: they affect shaping and have no glyph."""
_BRAHMIC_SCRIPTS = re.compile("[\u0900-\u0dff\u0f00-\u109f\u1780-\u17ff]")

type _Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def _normalise_text(text: str) -> str:
    """Compose accents, map all line breaks to LF and all other whitespace to U+0020, and drop control characters."""
    text = re.sub(r"[^\S\n]", " ", "\n".join(unicodedata.normalize("NFC", text).splitlines()))
    return "".join(
        character
        for character in text
        if character == "\n"
        or _SHAPING_CONTROLS.match(character)
        or unicodedata.category(character) not in ("Cc", "Cf")
    )


def _requires_shaping(text: str) -> bool:
    is_right_to_left = any(unicodedata.bidirectional(character) in ("R", "AL") for character in text)
    return is_right_to_left or bool(_BRAHMIC_SCRIPTS.search(text))


def _open_font(path: Path) -> ImageFont.FreeTypeFont:
    try:
        font_data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    for size in (_FONT_SIZE, *_BITMAP_FONT_SIZES):
        with suppress(OSError):
            return ImageFont.truetype(io.BytesIO(font_data), size)
    raise InputError(f"Cannot read {path} as a scalable or colour emoji TrueType or OpenType font.")


def _iterate_default_fonts() -> Iterator[_Font]:
    yield ImageFont.load_default(_FONT_SIZE)
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            yield ImageFont.truetype(name, _FONT_SIZE)


def _select_font(characters: str, path: Path | None) -> _Font:
    """Return the font at `path`, or else the first default font, if it has a glyph for all `characters`."""
    missing: list[str] = []
    for font in [_open_font(path)] if path else _iterate_default_fonts():
        missing_glyph = bytes(font.getmask(_UNASSIGNED_CODE_POINT))
        missing = [character for character in characters if bytes(font.getmask(character)) == missing_glyph]
        if not missing:
            return font
    raise InputError(
        f"{path or 'The default fonts'} cannot draw {missing[0]!r}; name a font that can with --font FILE."
    )


def render_text(text: str, font_path: Path | None = None, colour: str = "white") -> Image.Image:
    """Return cropped RGBA artwork of `text`, with a thin black or white outline that contrasts with `colour`."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The text has {len(text):,} characters, past the limit of {MAX_CHARACTERS}.")
    try:
        fill = ImageColor.getrgb(colour)[:3]
    except ValueError:
        raise InputError(f"The colour must be a name or #RRGGBB, not {colour!r}.") from None
    text = _normalise_text(text)
    plain_text = _SHAPING_CONTROLS.sub("", text)
    if _requires_shaping(plain_text) and not features.check("raqm"):
        raise InputError(
            "This script needs text shaping, and Pillow cannot load FriBiDi; install it (libfribidi0 on Debian, "
            "`brew install fribidi` on macOS, fribidi.dll on the PATH on Windows), or pass the text as a --logo image."
        )
    font = _select_font("".join(plain_text.split()), font_path)
    if getattr(font, "layout_engine", None) != ImageFont.Layout.RAQM:
        text = plain_text
    left, top, right, bottom = ImageDraw.Draw(Image.new("RGBA", (1, 1))).textbbox(
        (0, 0), text, font, align="center", stroke_width=_STROKE_WIDTH, embedded_color=True
    )
    image = Image.new("RGBA", (int(right - left) + 1, int(bottom - top) + 1))
    # FreeType cannot stroke a bitmap glyph.
    is_bitmap_font = getattr(font, "size", _FONT_SIZE) != _FONT_SIZE
    ImageDraw.Draw(image).text(
        (-left, -top),
        text,
        fill,
        font,
        align="center",
        stroke_width=0 if is_bitmap_font else _STROKE_WIDTH,
        stroke_fill="black" if sum(fill) > 255 else "white",
        embedded_color=is_bitmap_font,
    )
    return crop_to_content(image, "The text")
