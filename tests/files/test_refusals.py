"""A file that cannot be used is refused in one sentence that names it."""

import io
import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from markpaint.imaging.reading import read_image
from markpaint.imaging.writing import encode_image
from markpaint_client import InputError
from tests.files.tools import create_sample_pixels, run_main

FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"]


def encode_sample(format, **options):
    file = io.BytesIO()
    Image.fromarray(create_sample_pixels()).save(file, format, **options)
    return file.getvalue()


@pytest.fixture
def get_error_message(tmp_path, capfd):
    """A function that returns the error of `protect` for a file with the given bytes."""

    def run_protect(data):
        path = tmp_path / "bad фото.img"
        path.write_bytes(data)
        process = run_main("protect", path, "--box", "1,1,9,9", "-o", tmp_path / "out.png")
        assert (process.returncode, process.stderr.count("\n")) == (2, 1)
        assert path.name in process.stderr
        assert capfd.readouterr().err == ""
        assert not (tmp_path / "out.png").exists()
        return process.stderr

    return run_protect


@pytest.mark.parametrize("kept_fraction", [0.02, 0.5, 0.98])
@pytest.mark.parametrize("format", FORMATS)
def test_truncated_file_is_refused(get_error_message, format, kept_fraction):
    data = encode_sample(format)
    assert "truncated" in get_error_message(data[: int(kept_fraction * len(data))])


def test_truncated_progressive_jpeg_is_refused(get_error_message):
    assert "truncated" in get_error_message(encode_sample("JPEG", progressive=True)[:-300])


@pytest.mark.parametrize(
    ("format", "message"), [("PNG", "animated"), ("WEBP", "animated"), ("GIF", "animated"), ("TIFF", "several pages")]
)
def test_animation_is_refused(get_error_message, format, message):
    assert message in get_error_message(
        encode_sample(format, save_all=True, append_images=[Image.new("RGB", (96, 64))])
    )


def test_oversized_files_are_refused_from_their_header(get_error_message):
    """None of them holds the pixels that it claims, so a decoder would call it truncated."""
    png, jpeg, tiff = (
        bytearray(encode_sample("PNG")),
        bytearray(encode_sample("JPEG")),
        io.BytesIO(encode_sample("TIFF")),
    )
    png[16:24] = struct.pack(">II", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", 20_000, 20_000)
    with tifffile.TiffFile(tiff) as file:
        for side in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[side].overwrite(20_000)
    for data in (png, jpeg, tiff.getvalue()):
        assert "20000 x 20000, past the limit of 250 megapixels" in get_error_message(data)


def test_a_200_megapixel_photo_is_read(tmp_path):
    Image.new("L", (16320, 12288), 90).save(tmp_path / "a.jpg")
    assert read_image(tmp_path / "a.jpg").picture.size == (16320, 12288)


@pytest.mark.parametrize(
    ("pixels", "options", "message"),
    [
        (create_sample_pixels(), {"subfiletype": 1}, "raw file"),
        (create_sample_pixels(), {"photometric": "cielab"}, "not grey, RGB"),
        (np.zeros((20, 20), "int32"), {}, "samples"),
        (np.full((20, 20), np.nan, "float32"), {}, "not finite"),
    ],
    ids=["raw", "lab", "signed", "nan"],
)
def test_unsupported_tiff_is_refused(get_error_message, pixels, options, message):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    assert message in get_error_message(file.getvalue())


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        (b"\0\0\0\x18ftypcrx ", "camera raw file; export"),
        (b"II*\0\x10\0\0\0CR", "camera raw"),
        (b"FUJIFILMCCD-RAW 0201", "camera raw"),
        (b"IIRO", "camera raw"),
        (b"IIU\0", "camera raw"),
        (b"8BPS", "Photoshop document; export"),
        (b"gimp xcf v011", "GIMP document"),
    ],
)
def test_known_unsupported_format_is_named(get_error_message, signature, message):
    assert message in get_error_message(signature + bytes(100))


def test_tiff_with_a_raw_extension_is_refused_as_raw(tmp_path):
    (tmp_path / "a.ARW").write_bytes(encode_sample("TIFF"))
    with pytest.raises(InputError, match="camera raw"):
        read_image(tmp_path / "a.ARW")


def test_non_image_is_refused(get_error_message, tmp_path):
    assert "is empty" in get_error_message(b"")
    assert "not a JPEG, PNG, TIFF, WebP, HEIC or AVIF" in get_error_message(b"<html>404</html>")
    for path in (tmp_path, tmp_path / "missing.png"):
        with pytest.raises(InputError, match=path.name):
            read_image(path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_damage_anywhere_gives_a_picture_that_can_be_saved_or_a_get_error_message(tmp_path, format):
    exif = Image.Exif()
    exif.update({0x8298: "Ann", 0x0112: 6, 0x8769: {0x829A: 0.01, 0x9003: "2026:01:01 00:00:00"}})
    valid_data, path = encode_sample(format, exif=exif.tobytes(), dpi=(300, 300)), tmp_path / "a"

    @given(st.one_of(st.integers(0, 400), st.integers(-200, -1)), st.integers(0, 255))
    def check_corruption(index, value):
        data = bytearray(valid_data)
        data[index] = value
        path.write_bytes(data)
        try:
            file = read_image(path)
        except InputError:
            return
        for output in ("PNG", "TIFF"):
            assert encode_image(output, file.picture, file.metadata, None)

    check_corruption()
