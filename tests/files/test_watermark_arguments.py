"""The ways to give `protect` and `verify` a watermark and a target: stamping, finding, boxes and previews."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from markpaint.api.inputs import create_box_mask, load_target
from markpaint.imaging.geometry import Box
from markpaint.imaging.reading import read_image
from markpaint.stamping.text import render_text
from markpaint_client import InputError, Picture
from markpaint_client.pictures import binarize_mask
from markpaint_client.request import Request, parse_colour
from tests.files.tools import compute_mean_difference, create_sample_pixels, run_main

QUICK = ("--method", "exact", "--steps", 1)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(create_sample_pixels(300, 200)).save("in.png")
    render_text("Ann Photo").save("logo.png")


def run_json(*arguments):
    process = run_main(*arguments, "--json")
    assert process.returncode in (0, 3), process.stderr
    return json.loads(process.stdout)


def compute_iou(first_mask, second_mask):
    first, second = binarize_mask(first_mask), binarize_mask(second_mask)
    return (first & second).sum() / (first | second).sum()


@pytest.mark.parametrize("source", [("--logo", "logo.png"), ("--text", "Ann Photo")], ids=["logo", "text"])
def test_protect_stamps_at_the_given_position_and_size(recorded_jobs, source):
    report = run_json("protect", "in.png", *source, "--position", "top-left", "--size", "40%", "-o", "out.png", *QUICK)
    mask = binarize_mask(recorded_jobs[0][0].mask)
    box = Box.from_mask(mask)
    assert (box.width, box.left < 30, box.top < 30) == (pytest.approx(120, abs=8), True, True)
    assert np.abs(np.asarray(Image.open("out.png"), int) - create_sample_pixels(300, 200))[mask].mean() > 40
    assert report["damage"] > 0


def test_stamp_follows_the_sites_crop_and_verify_rebuilds_it(recorded_jobs):
    Image.fromarray(create_sample_pixels(200, 400)).save("tall.png")
    stamp = ("--logo", "logo.png", "--position", "bottom", "--size", "50%", "--for", "instagram", "--method", "exact")
    report = run_json("protect", "tall.png", *stamp, "--steps", 1, "-o", "out.jpg")
    assert (Image.open("out.jpg").size, "cropped to 200 x 267" in " ".join(report["notes"])) == ((200, 267), True)
    run_json("verify", "out.jpg", "--original", "tall.png", *stamp)
    (protect_request, _), (verify_request, _) = recorded_jobs
    assert np.array_equal(verify_request.original.pixels, protect_request.picture.pixels)
    assert np.array_equal(verify_request.mask, protect_request.mask)


def test_find_recovers_the_mask_of_a_stamped_logo(recorded_jobs):
    run_json("protect", "in.png", "--logo", "logo.png", "--size", "50%", "-o", "marked.png", *QUICK)
    run_json("protect", "marked.png", "--find", "logo.png", "-o", "out.png", *QUICK)
    run_json("verify", "out.png", "--original", "marked.png", "--find", "logo.png", "--method", "exact")
    true_mask, *found_masks = (request.mask for request, _ in recorded_jobs)
    assert min(compute_iou(true_mask, mask) for mask in found_masks) > 0.7
    process = run_main("protect", "in.png", "--find", "logo.png", "-o", "out.png")
    assert (process.returncode, "not found" in process.stderr) == (2, True)


def test_verify_finds_the_original_and_mask_in_a_batch(recorded_jobs, mae_weights, isolated_home):
    Image.fromarray(np.flip(create_sample_pixels(300, 200))).save("other.png")
    run_json("batch", "in.png", "other.png", "--logo", "logo.png", "--target", "red", "-o", "proofs", *QUICK)
    Image.open("proofs/other.jpg").save("download.jpg", quality=80)
    report = run_json("verify", "download.jpg", "--batch", "proofs")
    *protect_requests, request = (request for request, _ in recorded_jobs)
    (source,) = (
        job for job in protect_requests if compute_mean_difference(job.picture.pixels, Image.open("other.png")) < 10
    )
    assert compute_mean_difference(request.original.pixels, source.picture.pixels) < 4
    assert compute_iou(request.mask, source.mask) == 1
    assert (request.target, request.options.method) == ("red", "exact")
    assert "The image is a copy of the batch's other.jpg." in report["notes"]
    for flags in (("--batch", "proofs", "--original", "in.png"), ("--find", "logo.png")):
        assert "either --original or --batch" in run_main("verify", "download.jpg", *flags).stderr


@pytest.mark.parametrize(("flags", "page_name"), [(["-o", "out.jpg"], "out-preview.html"), ([], "in-preview.html")])
def test_preview_writes_only_a_page_and_runs_no_job(recorded_jobs, tmp_path, flags, page_name):
    process = run_main("protect", "in.png", "--logo", "logo.png", "--preview", *flags)
    assert (process.returncode, recorded_jobs, "nothing has been protected" in process.stdout) == (0, [], True)
    assert {path.name for path in tmp_path.iterdir()} == {"in.png", "logo.png", page_name}


def test_failed_protection_is_called_not_protected_and_names_the_retry_flags(recorded_jobs):
    process = run_main("protect", "in.png", "--text", "Ann", "--strength", "subtle", "-o", "out.png", *QUICK)
    assert (process.returncode, "Wrote out.png, which is not protected." in process.stdout) == (3, True)
    assert process.stdout.endswith("command with `--method robust --strength auto` and without --steps.\n")


def test_logo_is_never_overwritten():
    process = run_main("protect", "in.png", "--logo", "logo.png", "-o", "logo.png", "--force")
    assert (process.returncode, "never overwritten" in process.stderr) == (2, True)


@pytest.mark.parametrize(
    "box", ["30,150,270,50", "10%,75%,90%,25%", " 10 %, 150, 90.0%, 50 ", ("10%", "75%", 270, 50), [30, 150, 270, 50]]
)
def test_box_takes_pixels_and_percentages(box):
    mask = create_box_mask(box, Picture(create_sample_pixels(300, 200)))
    assert (Box.from_mask(binarize_mask(mask)), np.count_nonzero(mask)) == (Box(30, 150, 300, 200), 270 * 50)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ("0.1,0.2,0.3,0.1", "X,Y,W,H"),
        ("1,2,3,4,x", "X,Y,W,H"),
        ("-5%,0,10,10", "X,Y,W,H"),
        ("50%,0,51%,10", "outside the image"),
        ("0,0,0.01%,10", "empty"),
    ],
)
def test_invalid_box_is_refused(box, message):
    with pytest.raises(InputError, match=message):
        create_box_mask(box, Picture(create_sample_pixels(300, 200)))


@pytest.mark.parametrize(
    "text", ["#ff0000", "ff0000", "F00", "rgb(255,0,0)", "RGB(255, 0, 0)", "255,0,0", " Red", "hsl(0, 100%, 50%)"]
)
def test_target_takes_any_colour_notation(text):
    assert parse_colour(load_target(text)) == (255, 0, 0)


def test_target_is_a_file_if_one_exists_and_errors_name_the_cause():
    Path("logo.png").rename("red")
    assert load_target("red").size == read_image(Path("red")).size
    for text, message in (("missing.png", "No such file"), ("rgb(300,0,0)", "a colour"), ("reddish", "a colour")):
        with pytest.raises(InputError, match=message):
            load_target(text)


@pytest.mark.parametrize(
    ("box", "is_inverted"),
    [(Box(100, 80, 200, 120), True), (Box(0, 170, 300, 200), True), (Box(10, 10, 290, 190), False)],
    ids=["centred mark", "band along an edge", "thin frame"],
)
def test_mask_that_selects_the_background_is_refused(box, is_inverted):
    mask, picture = np.full((200, 300), 255, np.uint8), Picture(create_sample_pixels(300, 200))
    mask[box.slices] = 0
    Request("protect", picture, 255 - mask)
    if is_inverted:
        with pytest.raises(InputError, match="looks inverted"):
            Request("protect", picture, mask)
    else:
        Request("protect", picture, mask)
