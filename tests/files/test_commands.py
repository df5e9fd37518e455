"""What `protect`, `inpaint` and `verify` write for each kind of file."""

import json
import os
import sys

import numpy as np
import pytest
from PIL import ExifTags, Image

from markpaint.imaging.colour import build_adobe_rgb_profile
from markpaint.imaging.lossy import round_trip
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.reading import read_image
from markpaint_client import Picture
from tests.files.tools import compute_mean_difference, create_sample_pixels, run_main, write_image

pytestmark = pytest.mark.usefixtures("recorded_jobs")
QUICK = ("--method", "exact", "--steps", 3, "--strength", "normal")
BOX = ("--box", "30,20,30,12")


def run_protect(source, output, *extra_arguments):
    process = run_main("protect", source, *BOX, "-o", output, *QUICK, "--json", *extra_arguments)
    assert process.returncode in (0, 3), process.stderr
    return json.loads(process.stdout)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(
    ("extension", "depth"), [("png", "uint8"), ("png", "uint16"), ("tif", "uint16"), ("tif", "float32")]
)
def test_protect_keeps_size_depth_mode_alpha_and_profile(tmp_path, recorded_jobs, extension, depth, channels):
    before = Picture(
        create_sample_pixels(channels=channels, depth=depth), build_adobe_rgb_profile() if channels > 2 else None
    )
    write_image(tmp_path / f"a.{extension}", before, Metadata(), None)
    run_protect(tmp_path / f"a.{extension}", tmp_path / f"b.{extension}")
    after = read_image(tmp_path / f"b.{extension}").picture
    assert (after.pixels.shape, after.pixels.dtype, after.profile) == (before.pixels.shape, depth, before.profile)
    assert np.array_equal(after.pixels, recorded_jobs[0][1].pixels)
    assert not np.array_equal(after.pixels, before.pixels)
    assert np.array_equal(after.pixels[..., after.colours :], before.pixels[..., after.colours :])
    assert np.array_equal(after.pixels[20:32, 30:60], before.pixels[20:32, 30:60])


@pytest.mark.parametrize(
    ("name", "format"), [("b.JPEG", "JPEG"), ("b.WebP", "WEBP"), ("b.TIFF", "TIFF"), ("b.Png", "PNG")]
)
def test_extension_selects_the_format_and_output_matches_the_evaluated_pixels(tmp_path, recorded_jobs, name, format):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.jpg", icc_profile=build_adobe_rgb_profile())
    run_protect(tmp_path / "a.jpg", tmp_path / name)
    (request, result), image = recorded_jobs[0], Image.open(tmp_path / name)
    assert (image.format, image.info["icc_profile"]) == (format, build_adobe_rgb_profile())
    assert np.array_equal(image, round_trip(result.picture, request.encoding).pixels)


@pytest.mark.parametrize(
    "options", [{"quality": 60}, {"quality": 85, "progressive": True}, {"quality": 97, "subsampling": 0}], ids=str
)
def test_jpeg_output_size_is_close_to_the_input_size(tmp_path, options):
    Image.fromarray(create_sample_pixels(600, 400)).save(tmp_path / "a.jpg", **options)
    run_protect(tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert (tmp_path / "b.jpg").stat().st_size == pytest.approx((tmp_path / "a.jpg").stat().st_size, rel=0.15)
    run_protect(tmp_path / "a.jpg", tmp_path / "c.jpg", "--quality", 30)
    assert read_image(tmp_path / "c.jpg").encoding.quality == 30


def test_a_lossless_webp_stays_lossless(tmp_path, recorded_jobs):
    Image.fromarray(create_sample_pixels(channels=4)).save(tmp_path / "a.webp", lossless=True)
    run_protect(tmp_path / "a.webp", tmp_path / "b.webp")
    assert np.array_equal(Image.open(tmp_path / "b.webp"), recorded_jobs[0][1].pixels)


def test_palette_is_expanded_to_rgb(tmp_path):
    Image.fromarray(create_sample_pixels()).quantize(16).save(tmp_path / "a.png")
    run_protect(tmp_path / "a.png", tmp_path / "b.png")
    assert len(Image.open(tmp_path / "b.png").getcolors(10_000)) > 16


def test_depth_and_cmyk_conversions_add_notes(tmp_path):
    write_image(tmp_path / "deep.png", Picture(create_sample_pixels(depth="uint16")), Metadata(), None)
    assert "16 bits a channel" in run_protect(tmp_path / "deep.png", tmp_path / "b.jpg")["notes"][-1]
    Image.fromarray(create_sample_pixels()).convert("CMYK").save(tmp_path / "inks.tif")
    assert "CMYK" in run_protect(tmp_path / "inks.tif", tmp_path / "b.tif")["notes"][-1]
    assert "CMYK" in run_main("inpaint", tmp_path / "inks.tif", *BOX, "-o", tmp_path / "c.png").stdout


def test_alpha_to_jpeg_is_refused_without_a_site(tmp_path):
    Image.fromarray(create_sample_pixels(channels=4)).save(tmp_path / "a.png")
    process = run_main("protect", tmp_path / "a.png", *BOX, "-o", tmp_path / "b.jpg")
    assert (process.returncode, "transparency" in process.stderr) == (2, True)
    run_protect(tmp_path / "a.png", tmp_path / "b.jpg", "--for", "instagram")
    assert np.asarray(Image.open(tmp_path / "b.jpg"))[:, :4].min() > 160


def test_orientation_is_applied_and_gps_is_dropped_by_default(tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: 8, ExifTags.Base.Copyright: "Ann", ExifTags.IFD.GPSInfo: {1: "N"}})
    Image.fromarray(create_sample_pixels()).transpose(Image.Transpose.ROTATE_270).save(
        tmp_path / "a.jpg", quality=95, exif=exif
    )
    run_protect(tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert compute_mean_difference(Image.open(tmp_path / "b.jpg"), create_sample_pixels()) < 6
    assert dict(Image.open(tmp_path / "b.jpg").getexif()) == {ExifTags.Base.Copyright: "Ann"}
    run_protect(tmp_path / "a.jpg", tmp_path / "c.jpg", "--keep-gps")
    assert Image.open(tmp_path / "c.jpg").getexif().get_ifd(ExifTags.IFD.GPSInfo) == {1: "N"}


NAMES = [" two  words ", "写真 صورة фото 📷", "100% {0} [a]", "x" * 240]


@pytest.mark.parametrize(
    "stem", NAMES + [os.fsdecode(b"latin \xe9")] * (sys.platform == "linux"), ids=lambda stem: ascii(stem[:9])
)
@pytest.mark.parametrize("extension", ["JPG", "tif"])
def test_unusual_file_names_are_accepted(tmp_path, stem, extension):
    Image.fromarray(create_sample_pixels()).save(tmp_path / f"{stem}.{extension}")
    run_protect(
        tmp_path / f"{stem}.{extension}", tmp_path / f"{stem}2.{extension}", "--report", tmp_path / f"{stem}.html"
    )
    assert {path.name for path in tmp_path.iterdir()} == {f"{stem}.{extension}", f"{stem}2.{extension}", f"{stem}.html"}


def test_the_original_is_never_overwritten(tmp_path):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.png")
    (tmp_path / "link.png").hardlink_to(tmp_path / "a.png")
    for name in ("a.png", "link.png"):
        process = run_main("protect", tmp_path / "a.png", *BOX, "-o", tmp_path / name)
        assert (process.returncode, "never overwritten" in process.stderr) == (2, True)


def test_verify_does_not_count_webp_artifacts_as_protection(tmp_path, recorded_jobs):
    image = Image.fromarray(create_sample_pixels(300, 200))
    image.save(tmp_path / "a.png")
    image.save(tmp_path / "b.webp", quality=86)
    process = run_main("verify", tmp_path / "b.webp", "--original", tmp_path / "a.png", *BOX, "--method", "exact")
    assert recorded_jobs[0][0].encoding.quality == pytest.approx(86, abs=3)
    assert (process.returncode, "estimated WebP" in process.stdout) == (3, True)


@pytest.mark.parametrize("command", [("protect", *QUICK), ("inpaint",)], ids=lambda c: c[0])
@pytest.mark.parametrize("output", [("b.png",), ("b.tif",), ("b.webp",), ("b.webp", "--quality", 90)], ids=str)
def test_output_does_not_depend_on_pixels_under_zero_alpha(tmp_path, command, output):
    pixels, outputs = create_sample_pixels(channels=4), set()
    pixels[:, 45:, 3] = 0
    for hidden_content in (pixels[:, 45:, :3].copy(), 200):
        pixels[:, 45:, :3] = hidden_content
        Image.fromarray(pixels).save(tmp_path / "a.webp", lossless=True, exact=True)
        run_main(*command, tmp_path / "a.webp", *BOX, "-o", tmp_path / output[0], *output[1:])
        outputs.add((tmp_path / output[0]).read_bytes())
    assert len(outputs) == 1
    assert "--quality" in output or not read_image(tmp_path / output[0]).picture.pixels[:, 45:].any()
