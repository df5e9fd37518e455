"""Profiles, CMYK, and conversions between depths."""

import io
import struct

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms, PngImagePlugin

from markpaint.imaging.colour import build_adobe_rgb_profile, convert_profile, flatten_to_srgb, from_srgb, to_srgb
from markpaint.imaging.lossy import round_trip
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.reading import read_image
from markpaint.imaging.resizing import resize_mask
from markpaint.imaging.writing import convert_for_format, get_output_format
from markpaint_client import Encoding, InputError, Picture
from markpaint_client.pictures import as_picture, get_full_scale
from tests.files.tools import (
    compute_mean_difference,
    create_sample_pixels,
    load_ghostscript_profile,
    read_tags,
    run_exiftool,
    write_image,
)


def image_strategy(depths=("uint8", "uint16", "float32")):
    shapes = st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(1, 4))

    def create_array_strategy(depth):
        return arrays(depth, shapes, elements=st.floats(0, 1, width=32) if depth == "float32" else None)

    return st.sampled_from(depths).flatmap(create_array_strategy).map(Picture)


def convert_with_pillow(image, profile):
    """The same conversion through Pillow's binding."""
    relative, srgb = ImageCms.Intent.RELATIVE_COLORIMETRIC, ImageCms.createProfile("sRGB")
    flags = ImageCms.Flags.BLACKPOINTCOMPENSATION
    return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, relative, "RGB", flags=flags)


@given(image_strategy())
def test_to_8_bits_rounds_to_nearest(picture):
    exact = picture.pixels.astype(float) * 255 / get_full_scale(picture.pixels)
    assert np.abs(picture.to_8_bits().pixels - exact).max() <= 0.5001


@given(image_strategy(["uint8"]))
def test_pillow_round_trip_is_lossless(picture):
    assert np.array_equal(as_picture(picture.to_image()).pixels, picture.pixels)


@given(image_strategy(["uint8"]))
def test_flatten_composites_over_white(picture):
    expected = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.to_image().convert("RGBA"))
    assert np.abs(flatten_to_srgb(picture).pixels - np.asarray(expected, int)[..., :3]).max() <= 1


@given(st.integers(0, 599), st.integers(0, 399), st.integers(16, 700))
def test_one_selected_pixel_survives_resizing(left, top, width):
    mask = np.zeros((400, 600), np.uint8)
    mask[top, left] = 255
    assert resize_mask(mask, (width, width * 2 // 3)).max() == 255


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.png", None),
        ("a.tif", None),
        ("a.webp", None),
        ("a.webp", Encoding("WEBP", 80)),
        ("a.jpg", Encoding("JPEG", 80)),
        ("a.jpg", Encoding("JPEG", 93, "4:4:4")),
    ],
    ids=str,
)
def test_written_file_decodes_to_the_evaluated_pixels(tmp_path, name, encoding):
    path = tmp_path / name

    @given(image_strategy())
    def check_round_trip(picture):
        if name == "a.jpg":
            picture = Picture(picture.pixels[..., : picture.colours])
        picture = convert_for_format(picture, get_output_format(path))
        write_image(path, picture, Metadata(), encoding)
        actual, evaluated = read_image(path).picture.pixels, round_trip(picture, encoding).pixels
        # WebP leaves out an alpha channel that is opaque throughout.
        if name == "a.webp" and picture.has_alpha and picture.pixels[..., -1].min() == 255:
            evaluated = evaluated[..., :3]
        assert actual.dtype == evaluated.dtype
        assert np.array_equal(actual, evaluated)

    check_round_trip()


def test_incompressible_noise_encodes_as_jpeg(tmp_path):
    picture, encoding = (
        Picture(np.random.default_rng(0).integers(0, 256, (400, 400, 3), "uint8")),
        Encoding("JPEG", 94, "4:4:4"),
    )
    write_image(tmp_path / "a.jpg", picture, Metadata(), encoding)
    assert np.array_equal(Image.open(tmp_path / "a.jpg"), round_trip(picture, encoding).pixels)


@pytest.mark.parametrize("depth", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(("name", "channels"), [("a98.icc", 3), ("rommrgb.icc", 4), ("sgray.icc", 1), ("sgray.icc", 2)])
def test_profiles_are_converted_to_srgb(name, channels, depth):
    picture = Picture(create_sample_pixels(channels=channels, depth=depth), load_ghostscript_profile(name))
    colour = Picture(picture.pixels[..., : picture.colours]).to_image()
    converted = to_srgb(picture).pixels
    assert compute_mean_difference(converted[..., :3], convert_with_pillow(colour, picture.profile)) < 1.5
    assert compute_mean_difference(converted[..., :3], colour.convert("RGB")) > 3
    assert np.array_equal(converted[..., 3:], picture.to_8_bits().pixels[..., picture.colours :])


def test_srgb_round_trips_through_a_profile():
    stored = from_srgb(
        create_sample_pixels(depth="float32"), Picture(create_sample_pixels(), build_adobe_rgb_profile())
    )
    assert compute_mean_difference(stored * 255, create_sample_pixels()) > 3
    assert (
        compute_mean_difference(to_srgb(Picture(stored, build_adobe_rgb_profile())).pixels, create_sample_pixels()) < 1
    )


def test_damaged_profile_raises_input_error():
    with pytest.raises(InputError, match="profile is damaged"):
        to_srgb(Picture(create_sample_pixels(), build_adobe_rgb_profile()[:140]))


def test_interop_index_r03_is_read_as_adobe_rgb(tmp_path):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.jpg")
    run_exiftool("-n", "-ColorSpace=65535", "-InteropIndex=R03", tmp_path / "a.jpg")
    file = read_image(tmp_path / "a.jpg")
    flattened = flatten_to_srgb(file.picture)
    assert (
        compute_mean_difference(
            flattened.pixels, convert_with_pillow(Image.open(tmp_path / "a.jpg"), load_ghostscript_profile("a98.icc"))
        )
        < 1
    )
    write_image(tmp_path / "b.jpg", flattened, file.metadata, Encoding("JPEG", 90))
    assert read_tags(tmp_path / "b.jpg")["EXIF:ColorSpace"] == "sRGB"


@pytest.mark.parametrize(
    ("fields", "profile_name"),
    [
        (["-WhitePoint=0.313 0.329", "-PrimaryChromaticities=0.64 0.33 0.21 0.71 0.15 0.06"], "adobergb"),
        (["-ColorSpace=2"], "adobergb"),
        (["-PrimaryChromaticities=0.64 0.33 0.3 0.6 0.15 0.06", "-Gamma=1"], "linearrgb"),
        (["-PrimaryChromaticities=0.64 0.33 0.3 0.6 0.15 0.06"], "srgb"),
        (["-PrimaryChromaticities=0.64 0.33 0.21 0.71 0.15 0.06", "-ColorSpace=1"], "srgb"),
        (["-PrimaryChromaticities=0 0 0 0 0 0"], "srgb"),
    ],
)
def test_exif_colour_fields_are_read_as_a_profile(tmp_path, fields, profile_name):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.jpg")
    run_exiftool("-n", "-ColorSpace=65535", *fields, tmp_path / "a.jpg")
    expected = convert_with_pillow(Image.open(tmp_path / "a.jpg"), imagecodecs.cms_profile(profile_name))
    assert compute_mean_difference(to_srgb(read_image(tmp_path / "a.jpg").picture).pixels, expected) < 0.5


def write_cicp_png(path, pixels, cicp, **options):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes(cicp))
    Image.fromarray(pixels).save(path, pnginfo=chunks, **options)


@pytest.mark.parametrize(
    ("cicp", "profile_name"), [((12, 13, 0, 1), "displayp3"), ((1, 8, 0, 1), "linearrgb"), ((1, 13, 0, 1), "srgb")]
)
def test_png_cicp_overrides_iccp_and_reaches_every_output(tmp_path, cicp, profile_name):
    write_cicp_png(tmp_path / "a.png", create_sample_pixels(), cicp, icc_profile=build_adobe_rgb_profile())
    source = read_image(tmp_path / "a.png")
    expected = convert_with_pillow(Image.fromarray(create_sample_pixels()), imagecodecs.cms_profile(profile_name))
    for name, picture in (("b.png", source.picture), ("b.tif", source.picture), ("srgb.png", to_srgb(source.picture))):
        write_image(tmp_path / name, picture, source.metadata, None)
        assert compute_mean_difference(to_srgb(read_image(tmp_path / name).picture).pixels, expected) < 0.5
    assert b"cICP" + bytes(cicp) in (tmp_path / "b.png").read_bytes()


@pytest.mark.parametrize(("transfer", "grey_signal", "white_signal"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_is_tone_mapped_with_a_note(tmp_path, transfer, grey_signal, white_signal):
    """The signals are ITU-R BT.2408's levels for a grey card (26 nits) and for reference white (203 nits)."""
    signals = (255 * np.array([[0, grey_signal, white_signal, 1]])).round().astype(np.uint8)
    write_cicp_png(tmp_path / "a.png", np.dstack([signals] * 3), (9, transfer, 0, 1))
    source = read_image(tmp_path / "a.png")
    assert to_srgb(source.picture).pixels[0, :, 1].tolist() == pytest.approx([0, 100, 225, 252], abs=4)
    assert "HDR" in source.notes[0]


def build_input_only_profile(node_count=9):
    """A scanner-class profile of Adobe RGB, with an A2B0 lookup table and no inverse."""
    axis = np.linspace(0, 1, node_count, dtype=np.float32)
    linear = np.stack(np.meshgrid(axis, axis, axis, indexing="ij"), -1)
    xyz = linear @ [[0.6097, 0.3111, 0.0195], [0.2053, 0.6257, 0.0609], [0.1492, 0.0632, 0.7446]]
    tables = [np.tile(np.linspace(0, 1, 256) ** 2.2, 3) * 65535, xyz.ravel() * 32768, np.tile([0, 65535], 3)]
    lut = b"mft2" + struct.pack(">4x4B9i2H", 3, 3, node_count, 0, *(np.eye(3, dtype=int).ravel() * 65536), 256, 2)
    lut += np.concatenate(tables).round().astype(">u2").tobytes()
    body = struct.pack(">I4sII", 1, b"A2B0", 144, len(lut)) + lut
    return (
        struct.pack(">I", 128 + len(body))
        + build_adobe_rgb_profile()[4:12]
        + b"scnr"
        + build_adobe_rgb_profile()[16:128]
        + body
    )


def test_srgb_converts_into_an_input_only_profile():
    profile, srgb = build_input_only_profile(), create_sample_pixels(depth="float32")
    srgb[0, :5] = [(1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0), (1, 1, 1)]
    with pytest.raises(InputError):
        convert_profile(srgb, result=profile)
    stored = from_srgb(srgb, Picture(create_sample_pixels(), profile))
    assert compute_mean_difference(stored * 255, convert_profile(srgb, result=build_adobe_rgb_profile()) * 255) < 1
    assert np.abs(to_srgb(Picture(stored, profile)).pixels[0, :5] - 255 * srgb[0, :5]).max() < 8


def test_png_gama_and_chrm_are_read_as_a_profile_and_rewritten(tmp_path):
    """Adobe RGB, encoded as chunks."""
    points = np.array([31270, 32900, 64000, 33000, 21000, 71000, 15000, 6000], ">u4").tobytes()
    file = io.BytesIO()
    Image.fromarray(create_sample_pixels()).save(file, "PNG")
    header, *rest = png.Reader(bytes=file.getvalue()).chunks()
    colour = [(b"gAMA", (45471).to_bytes(4)), (b"cHRM", points)]
    with (tmp_path / "a.png").open("wb") as stream:
        png.write_chunks(stream, [header, *colour, *rest])
    source = read_image(tmp_path / "a.png")
    assert (
        compute_mean_difference(
            to_srgb(source.picture).pixels,
            convert_with_pillow(Image.fromarray(create_sample_pixels()), build_adobe_rgb_profile()),
        )
        < 0.5
    )

    def write_and_read_colour_chunks(picture):
        write_image(tmp_path / "b.png", picture, source.metadata, None)
        chunks = png.Reader(bytes=(tmp_path / "b.png").read_bytes()).chunks()
        return [chunk for chunk in chunks if chunk[0] in (b"gAMA", b"cHRM", b"iCCP")]

    assert write_and_read_colour_chunks(source.picture) == colour
    assert write_and_read_colour_chunks(to_srgb(source.picture)) == []


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "deep.tif"])
def test_cmyk_is_converted_by_its_profile(tmp_path, name):
    cmyk_image, profile = (
        Image.fromarray(create_sample_pixels()).convert("CMYK"),
        load_ghostscript_profile("default_cmyk.icc"),
    )
    if name == "deep.tif":
        tifffile.imwrite(
            tmp_path / name, np.asarray(cmyk_image, "uint16") * 257, photometric="separated", iccprofile=profile
        )
    else:
        cmyk_image.save(tmp_path / name, icc_profile=profile, quality=100 if name == "a.jpg" else None)
    file = read_image(tmp_path / name)
    assert compute_mean_difference(file.picture.to_8_bits().pixels, convert_with_pillow(cmyk_image, profile)) < 1.5
    assert file.picture.profile is None
    assert "by its profile" in file.notes[0]


def test_cmyk_without_a_profile_uses_the_naive_formula_and_adds_a_note(tmp_path):
    Image.fromarray(create_sample_pixels()).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    file = read_image(tmp_path / "a.jpg")
    assert compute_mean_difference(file.picture.pixels, create_sample_pixels()) < 1
    assert "no profile" in file.notes[0]
