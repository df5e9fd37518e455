"""The batch command from input files to outputs, with a stub backend."""

import json
import shutil
import threading

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from markpaint.batch import runner
from markpaint.batch.files import fold_name
from markpaint.batch.result import REPORT_NAME
from markpaint.imaging.colour import build_adobe_rgb_profile, flatten_to_srgb
from markpaint.imaging.metadata import Metadata
from markpaint_client import MarkpaintError, Picture
from tests.batch.support import index_by_input
from tests.files.tools import compute_mean_difference, create_sample_pixels, run_main, write_image
from tests.support import get_reference_directory

pytestmark = pytest.mark.usefixtures("backend")
SMALL_IMAGE = Image.fromarray(create_sample_pixels())


def test_camera_file_is_oriented_converted_resized_stamped_and_protected(batch, backend):
    exif, upright = Image.Exif(), create_sample_pixels(2400, 1600)
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Copyright: "Ann", ExifTags.IFD.GPSInfo: {1: "N"}})
    rotated = Image.fromarray(upright).transpose(Image.Transpose.ROTATE_90)
    source = batch.add_input("day 2/Фото.JPG", rotated, exif=exif, icc_profile=build_adobe_rgb_profile(), quality=95)
    before = source.read_bytes()
    summary = batch.run("--position", "bottom-right", "--steps", 3, "--strength", "normal")

    output = Image.open(batch.output_directory / "day 2/Фото.jpg")
    assert (output.format, output.size, output.info.get("icc_profile")) == ("JPEG", (1080, 720), None)
    assert dict(output.getexif()) == {ExifTags.Base.Copyright: "Ann"}
    expected = flatten_to_srgb(Picture(upright, build_adobe_rgb_profile())).to_image().resize(output.size)
    assert compute_mean_difference(np.asarray(output)[:300], np.asarray(expected)[:300]) < 3
    assert index_by_input(summary, "mark")["day 2/Фото.JPG"] == pytest.approx([781, 556, 270, 135], abs=4)
    assert compute_mean_difference(np.asarray(output)[560:570, 900:930], np.asarray(expected)[560:570, 900:930]) > 30
    assert index_by_input(summary, "visibility")["day 2/Фото.JPG"]["largest_change"] > 0
    assert source.read_bytes() == before
    assert json.loads((batch.report_directory / REPORT_NAME).read_bytes())["pictures"] == summary["pictures"]
    assert "4 of 4 pictures" in summary["stderr"]
    assert " left" in summary["stderr"]


def test_watermark_position_is_independent_of_exif_orientation(batch):
    batch.input_directory = get_reference_directory("exif-orientation")
    summary = batch.run("--position", "bottom-left")
    assert (len(summary["pictures"]), summary["ignored"]) == (8, ["LICENSE"])
    for entry in summary["pictures"]:
        output = Image.open(batch.output_directory / entry["output"])
        unmarked = ImageOps.exif_transpose(Image.open(batch.input_directory / entry["input"])).resize(output.size)
        changed = np.abs(np.asarray(output, int) - np.asarray(unmarked)).min(2) > 80
        assert output.size == (1080, 720)
        assert Image.fromarray(changed).getbbox() == pytest.approx((29, 556, 299, 691), abs=4)


def test_all_pngsuite_files_are_processed(batch):
    batch.input_directory = get_reference_directory("pngsuite")
    summary = batch.run()
    assert (summary["made"], summary["failed"]) == (len(list(batch.input_directory.glob("*.png"))), [])


def test_every_pixel_format_is_converted_to_srgb(batch):
    for name, channels, depth in (("deep.tif", 4, "uint16"), ("grey.png", 2, "uint8"), ("float.tiff", 3, "float32")):
        write_image(
            batch.input_directory / name,
            Picture(create_sample_pixels(channels=channels, depth=depth)),
            Metadata(),
            None,
        )
    batch.add_input("inks.jpg", SMALL_IMAGE.convert("CMYK"))
    batch.add_input("web.WEBP", SMALL_IMAGE)
    summary = batch.run()
    batch.assert_complete()
    assert {Image.open(batch.output_directory / name).mode for name in batch.get_output_mtimes()} == {"RGB"}
    assert "CMYK" in index_by_input(summary, "notes")["inks.jpg"][-1]


def test_copies_of_one_photo_get_different_warps(batch):
    shutil.copy(batch.input_directory / "a.jpg", batch.input_directory / "copy.jpg")
    hashes = index_by_input(batch.run("--text", "© Ann"), "sha256")
    assert hashes["a.jpg"] != hashes["copy.jpg"]
    hashes = index_by_input(batch.run("--text", "© Ann", "--warp", 0), "sha256")
    assert hashes["a.jpg"] == hashes["copy.jpg"]


def test_custom_site_and_no_site(batch, isolated_home):
    isolated_home.mkdir(exist_ok=True)
    (isolated_home / "sites.toml").write_text('[blog]\nheight = 80\nformat = "webp"\nquality = 70\n')
    batch.run("--for", "blog")
    assert Image.open(batch.output_directory / "a.webp").size == (120, 80)
    batch.add_input("large.png", SMALL_IMAGE.resize((1200, 300)))
    run_main(*(argument for argument in batch.build_arguments() if argument not in ("--for", "instagram")))
    assert Image.open(batch.output_directory / "large.jpg").size == (1200, 300)


def test_two_inputs_never_share_an_output(batch):
    for name in ("a.png", "a.JPG", "A.tif", "a-png.webp", "a-2.jpg", "sub/a.jpg", "b.png.jpg", "d.png", "d.jpg/a.jpg"):
        batch.add_input(name, SMALL_IMAGE)
    for name in ("caf\u00e9.png", "cafe\u0301.png"):
        batch.add_input(name, SMALL_IMAGE)
    summary = batch.run()
    outputs = index_by_input(summary, "output")
    assert summary["failed"] == []
    assert (
        len({fold_name(name) for name in batch.get_output_mtimes()})
        == len(outputs)
        == len([*batch.input_directory.rglob("*.*")]) - 1
    )
    assert [outputs[name] for name in ("a-2.jpg", "a-png.webp", "sub/a.jpg")] == ["a-2.jpg", "a-png.jpg", "sub/a.jpg"]


def test_invalid_input_fails_only_itself(batch):
    (batch.input_directory / "a cut.jpg").write_bytes((batch.input_directory / "a.jpg").read_bytes()[:2000])
    (batch.input_directory / "gone.jpg").symlink_to("nowhere")
    batch.add_input("tiny.png", SMALL_IMAGE.resize((8, 8)))
    for name in ("._a.jpg", "a.xmp", "a.CR3"):
        (batch.input_directory / name).write_bytes(b"not a picture")
    summary = batch.run()
    assert (summary["code"], sorted(batch.get_output_mtimes())) == (2, ["a.jpg", "b.jpg", "c.jpg"])
    assert [failure["input"] for failure in summary["failed"]] == ["a cut.jpg", "gone.jpg", "tiny.png"]
    assert summary["ignored"] == ["._a.jpg", "a.CR3", "a.xmp"]
    stdout = run_main(*batch.build_arguments()).stdout
    assert "Made 0, kept 3 from before, failed 3." in stdout
    assert "a cut.jpg: it is truncated" in stdout


def test_overlong_output_name_fails_only_itself(batch):
    for extension in ("jpg", "png"):
        batch.add_input(f"{'x' * 251}.{extension}", SMALL_IMAGE)
    summary = batch.run()
    assert (summary["made"], [failure["error"] for failure in summary["failed"]]) == (4, ["cannot_write"])


def test_worker_crash_fails_only_the_image_that_causes_it(batch, backend):
    def crash(request):
        # The first two are in flight together.
        if len(backend.requests) <= 2 or request.picture.size[0] == 240:
            raise MarkpaintError("It died.", "worker_died")

    backend.on_request = crash
    summary = batch.run()
    assert (summary["code"], [failure["input"] for failure in summary["failed"]]) == (1, ["a.jpg"])
    assert sorted(batch.get_output_mtimes()) == ["b.jpg", "c.jpg"]


def test_error_common_to_all_images_ends_the_run(batch, backend):
    def raise_no_device(request):
        raise MarkpaintError("There is no such device.", "no_device")

    backend.on_request = raise_no_device
    summary = batch.run()
    assert (summary["code"], summary["error"]) == (1, "no_device")
    assert len(backend.requests) < 3


def test_file_io_overlaps_optimisation(batch, backend, monkeypatch):
    written, write = threading.Semaphore(0), runner.write_atomically
    monkeypatch.setattr(runner, "write_atomically", lambda *arguments: (write(*arguments), written.release()))

    def block_first_job(request):
        if request.picture.size[0] == 240:
            assert all(written.acquire(timeout=60) for _ in range(2))

    backend.on_request = block_first_job
    assert (batch.run()["made"], len(backend.requests)) == (3, 3)


def test_exit_code_is_3_if_any_image_is_unprotected(batch, backend):
    backend.on_report = lambda request, report: report.update(protected=request.picture.size[0] != 96)
    assert batch.run()["code"] == 0
    batch.add_input("weak.jpg", SMALL_IMAGE)
    assert batch.run()["code"] == batch.run()["code"] == 3


def create_mask_image(size, box):
    mask = Image.new("1", size)
    mask.paste(1, box)
    return mask


def test_mask_directory_is_matched_by_name(batch, backend):
    masks = batch.input_directory / "masks"
    batch.add_input("big.jpg", SMALL_IMAGE.resize((4320, 400)))
    batch.add_input("masks/BIG.png", create_mask_image((4320, 400), (400, 120, 800, 200)))
    batch.add_input("masks/a.jpg.tif", create_mask_image((240, 160), (50, 60, 90, 80)))
    batch.add_input("masks/b.png", create_mask_image((100, 100), (50, 60, 90, 80)))
    summary = batch.run("--mask", masks, "--for", "1080")
    assert index_by_input(summary, "mark") == {"a.jpg": [50, 60, 40, 20], "big.jpg": [100, 30, 100, 20]}
    assert "is 100 x 100, but the picture is 256 x 160" in summary["failed"][0]["message"]
    assert "no mask for c.jpg" in summary["failed"][1]["message"]
    unstamped = next(request.picture for request in backend.requests if request.picture.size == (240, 160))
    assert np.array_equal(unstamped.pixels, Image.open(batch.input_directory / "a.jpg"))

    batch.add_input("masks/a.jpg.tif", create_mask_image((240, 160), (50, 60, 90, 90)))
    batch.add_input("masks/big.tif", SMALL_IMAGE)
    summary = batch.run("--mask", masks, "--for", "1080")
    assert (summary["made"], index_by_input(summary, "mark")) == (1, {"a.jpg": [50, 60, 40, 30]})
    assert "keep one" in summary["failed"][1]["message"]


def test_single_mask_and_keep_out_apply_to_all_images(batch, backend, tmp_path):
    for name in ("b.jpg", "c.jpg"):
        shutil.copy(batch.input_directory / "a.jpg", batch.input_directory / name)
    create_mask_image((240, 160), (0, 0, 240, 50)).save(tmp_path / "sky.png")
    mask = batch.add_input("mask.png", create_mask_image((240, 160), (50, 60, 90, 80)))
    summary = batch.run("--mask", mask, "--keep-out", tmp_path / "sky.png")
    assert list(index_by_input(summary, "mark").values()) == [[50, 60, 40, 20]] * 3
    assert all(request.keep_out[:50].all() and not request.keep_out[50:].any() for request in backend.requests)


@pytest.mark.parametrize(
    ("extra_arguments", "expected_text"),
    [
        (("--size", "200"), "--size"),
        (("--opacity", "nan"), "--opacity"),
        (("--position", "middle"), "top-left"),
        (("--position", "top", "--tile"), "no --position"),
        (("--warp", "-1"), "--warp"),
        (("--workers", "0"), "--workers"),
        (("--quality", "0"), "quality"),
        (("--for", "myspace"), "No site"),
        (("--target", "#12"), "target"),
        (("--logo", "missing.png"), "missing.png"),
        (("--colour", "red"), "go with --text"),
        (("--text", " "), "blank"),
        (("--text", "x" * 201), "limit"),
        (("--text", "Ann", "--colour", "reddish"), "colour"),
        (("--text", "Ann", "--font", "logo.png"), "font"),
        (("--mask", "logo.png", "--size", "10%"), "nothing is stamped"),
        (("--mask", "shoot"), "given twice"),
        (("-o", "shoot/../shoot"), "given twice"),
        (("--report", "logo.png"), "takes a directory"),
        (("--preview", "--retry"), "not allowed"),
        (("-o", "logo.png"), "Cannot create"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_arguments_are_rejected_before_any_job(batch, backend, monkeypatch, extra_arguments, expected_text):
    monkeypatch.chdir(batch.input_directory.parent)
    summary = batch.run(*extra_arguments)
    assert (summary["code"], summary["stderr"].count("\n"), backend.requests) == (2, 1, [])
    assert expected_text in summary["message"]
    assert not batch.output_directory.exists()


def test_missing_or_empty_input_directory_is_an_error(batch):
    shutil.rmtree(batch.input_directory)
    assert "no file or directory" in batch.run()["message"]
    batch.input_directory.mkdir()
    assert batch.run()["code"] == 2
