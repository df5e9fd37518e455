"""A JPEG is read if and only if all of its blocks are present."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from markpaint.imaging.reading import read_image
from markpaint_client import InputError
from tests.files.tools import create_sample_pixels

EOI = b"\xff\xd9"
FORMS = {
    "baseline": ("RGB", {}),
    "progressive": ("RGB", {"progressive": True}),
    "restart markers": ("RGB", {"restart_marker_rows": 1, "optimize": True}),
    "grey": ("L", {}),
    "cmyk": ("CMYK", {}),
}


def encode_jpeg(mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(create_sample_pixels(240, 160)).convert(mode).save(file, "JPEG", quality=92, **options)
    return file.getvalue()


@pytest.fixture(params=FORMS)
def valid_data(request):
    mode, options = FORMS[request.param]
    return encode_jpeg(mode, **options)


@pytest.fixture
def read_bytes(tmp_path):
    def write_and_read(data):
        (tmp_path / "a.jpg").write_bytes(data)
        return read_image(tmp_path / "a.jpg")

    return write_and_read


def test_missing_blocks_are_refused_whatever_replaces_them(valid_data, read_bytes):
    @given(st.integers(len(valid_data) // 8, len(valid_data) - 64), st.sampled_from([b"", EOI]), st.booleans())
    def check_truncation(length, terminator, is_zero_filled):
        with pytest.raises(InputError, match="truncated"):
            read_bytes(valid_data[:length].ljust(is_zero_filled * len(valid_data), b"\0") + terminator)

    check_truncation()


def test_zeroed_sectors_are_refused(valid_data, read_bytes):
    with pytest.raises(InputError, match="damaged"):
        read_bytes(valid_data[:4096] + bytes(4096) + valid_data[8192:])


def test_progressive_file_cut_between_scans_is_refused(read_bytes):
    data = encode_jpeg(progressive=True)
    with pytest.raises(InputError, match="truncated"):
        read_bytes(data[: data.rindex(b"\xff\xc4")])


@pytest.mark.parametrize(
    "tail", [b"", b"\xff", bytes(3000), bytes(3000) + EOI, b"padding" * 9 + EOI, EOI + b"\xff\xda"]
)
def test_complete_scan_is_read_whatever_follows_it(valid_data, read_bytes, tail):
    expected = read_bytes(valid_data).picture.pixels
    assert np.array_equal(read_bytes(valid_data.removesuffix(EOI) + tail).picture.pixels, expected)


def test_harmless_warnings_neither_refuse_a_file_nor_hide_truncation(read_bytes):
    """A phone's panorama: stray bytes between segments, zeroed scan parameters, and a trailer in place of EOI."""
    valid_data = encode_jpeg()
    header, scan = valid_data.removesuffix(EOI).split(b"\xff\xda")
    data = header + b"stray\xff\xda" + scan[:9] + bytes(3) + scan[12:]
    assert np.array_equal(read_bytes(data + b"SEFH\xff\x12SEFT").picture.pixels, Image.open(io.BytesIO(valid_data)))
    with pytest.raises(InputError, match="truncated"):
        read_bytes(data[:-2000] + EOI)


@pytest.mark.parametrize(("field_type", "count"), [(1, 1), (2, 2), (7, 1), (5, 0), (3, 2)])
def test_malformed_exif_field_is_dropped(read_bytes, field_type, count):
    entries = [(ExifTags.Base.XResolution, field_type, count, b"a"), (ExifTags.Base.Artist, 2, 4, b"Ann")]
    ifd = struct.pack("<H", len(entries)) + b"".join(struct.pack("<HHI4s", *entry) for entry in entries) + bytes(4)
    source = read_bytes(encode_jpeg(exif=b"Exif\0\0II*\0\x08\0\0\0" + ifd))
    assert (source.size, dict(source.metadata.exif)) == ((240, 160), {ExifTags.Base.Artist: b"Ann"})


def test_resolution_is_read_from_exif(read_bytes):
    exif = Image.Exif()
    exif.update({ExifTags.Base.XResolution: 240, ExifTags.Base.YResolution: 240})
    assert read_bytes(encode_jpeg(exif=exif)).metadata.dpi == (240, 240)
