"""Verdicts state what was measured, and no more."""

import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from markpaint.engine import jobs
from markpaint.engine.evaluation.evaluator import summarise_trials
from markpaint.engine.evaluation.metrics import SCAR_THRESHOLD, Metrics
from markpaint.engine.ops.tensors import to_tensor
from markpaint.engine.roster import Roster
from markpaint.engine.threat.pipelines import MAX_INPUT_AREA
from markpaint.imaging.geometry import Box, dilate_mask
from markpaint.imaging.visibility import measure_visibility
from markpaint.inpainters.contract import Inpainter
from markpaint.inpainters.loading import load_network
from markpaint.inpainters.registry import VGG
from markpaint_client import Encoding, Options, Picture
from markpaint_client.pictures import as_mask, as_picture, binarize_mask
from markpaint_client.request import Request
from markpaint_client.results import VERDICTS
from markpaint_client.summary import format_report_lines
from tests.reference import remover as reference_remover
from tests.reference.small_lama import load_small_lama
from tests.support import (
    ConstantFillStub,
    SteerableStub,
    create_marked_photo,
    create_mean_fill_roster,
    create_steerable_roster,
)

CPU = torch.device("cpu")
CONSTANT = Inpainter("constant", ConstantFillStub())


def protect(pair, roster, target="original", encoding=None, on_progress=lambda _: None, **options):
    request = Request("protect", as_picture(pair[0]), as_mask(pair[1]), target, Options(**options), encoding)
    return jobs.run(request, roster, on_progress)


def verify(copy, original, mask, roster, encoding=None):
    request = Request("verify", as_picture(copy), as_mask(mask), encoding=encoding, original=as_picture(original))
    return jobs.run(request, roster).report


def remove_after_jpeg(image, mask, network):
    copy = reference_remover.recompress(image, "JPEG", 79)
    return reference_remover.remove_watermark(copy, dilate_mask(mask, 11), 128, network)


def test_default_scars_a_convolutional_network_after_an_unseen_mask_crop_and_jpeg():
    photo, mask = create_marked_photo((900, 600), height=40)
    result, selection = protect((photo, mask), Roster([load_small_lama()])), binarize_mask(as_mask(mask))
    fill, control = (remove_after_jpeg(image, selection, "small") for image in (result.image, photo))
    assert reference_remover.compute_scar(fill, control, selection) > SCAR_THRESHOLD
    assert (result.verdict, result.report["strength"], result.report["retry"]) == ("scarred", "frame", None)
    assert any("covers the frame" in note for note in result.report["notes"])


def test_default_steers_mae_within_8_levels_after_an_unseen_mask_crop_and_jpeg(mae_roster):
    photo, mask = create_marked_photo((900, 600), height=40)
    result, selection = protect((photo, mask), mae_roster), binarize_mask(as_mask(mask))
    error, control_error = (
        reference_remover.compute_mse(remove_after_jpeg(image, selection, "mae"), np.asarray(photo) / 255, selection)
        for image in (result.image, photo)
    )
    assert 1 - error / control_error > 0.55
    assert result.report["visibility"]["psnr"] >= 38
    assert result.report["visibility"]["largest_change"] <= 8.001 / 255
    assert result.report["removers"][0]["tools"][0] == {
        "name": "IOPaint",
        "verdict": "scarred",
        "held": 2,
        "trial_count": 2,
    }


def test_auto_returns_the_image_unchanged_when_its_cap_fails():
    photo, mask = create_marked_photo()
    result = protect((photo, mask), Roster([CONSTANT]))
    report, lines = result.report, list(format_report_lines(result.report))
    assert np.array_equal(result.pixels, np.asarray(photo))
    assert np.array_equal(result.previews["after"], result.previews["before"])
    assert (report["protected"], report["strength"], report["frame"], report["visibility"]) == (False, None, None, None)
    assert lines[0].startswith("Not protected")
    assert lines[1] == report["advice"]
    assert any("unchanged" in line for line in lines)


@pytest.mark.parametrize(
    "options", [{"method": "exact", "epsilon": 0.1, "steps": 1}, {"anywhere": True, "steps": 1}], ids=str
)
def test_following_the_retries_ends_without_repeating_an_attempt(options):
    photo, mask = create_marked_photo((64, 48), height=10)
    mask, attempts = Image.new("L", photo.size) if options.get("anywhere") else mask, []
    while options is not None:
        assert Options(**options) not in attempts
        attempts.append(Options(**options))
        report = protect((photo, mask), Roster([CONSTANT]), **options).report
        assert report["advice"]
        options = report["retry"] and options | report["retry"]
    assert 1 < len(attempts) <= 4


def test_progress_covers_the_whole_job_and_never_decreases():
    updates = []
    protect(create_marked_photo(), create_mean_fill_roster(), on_progress=updates.append, steps=12)
    fractions = [update.fraction for update in updates]
    assert fractions == sorted(fractions)
    assert fractions[0] == 0
    assert 0.1 < max(update.fraction for update in updates if update.stage == "protecting") < 0.9 < fractions[-1] <= 1


def test_paper_method_steps_by_a_fiftieth_of_epsilon_toward_the_target(mae_roster, vgg_weights):
    roster = Roster(mae_roster.covered, vgg=load_network(VGG, CPU))
    report = protect(create_marked_photo(), roster, "blue", method="paper", epsilon="50/255", steps=3).report
    assert report["visibility"]["largest_change"] == pytest.approx(3 / 255, abs=1e-5)
    assert report["removers"][0]["pull"] > 0.02
    assert len(report["removers"][0]["trials"]) == 1


@pytest.mark.parametrize("edit", ["noise", "brighter"])
def test_random_noise_and_brightness_are_no_protection(mae_roster, edit):
    photo, mask = create_marked_photo((600, 400))
    delta = np.random.default_rng(0).choice([-8, 8], (400, 600, 3)) if edit == "noise" else 30
    copy = (np.asarray(photo, int) + delta).clip(0, 255).astype(np.uint8)
    report = verify(copy, photo, mask, Roster([mae_roster.covered[0].with_low_precision()]))
    assert (report["verdict"], report["protected"], report["removers"][0]["held"]) == ("removed", False, 0)


def test_letters_are_redrawn_a_band_is_a_scar_and_the_photo_is_removed():
    (photo, mask), (unmarked, _) = create_marked_photo(), create_marked_photo(text="")
    selection = binarize_mask(as_mask(mask))
    slices = Box.from_mask(selection).slices

    def compute_verdict(fill, cast=0):
        arrays = (np.asarray(fill), np.asarray(unmarked), np.asarray(photo), selection, dilate_mask(selection, 6))
        return VERDICTS[Metrics(*(to_tensor(array[slices], CPU) for array in arrays), casts=cast).verdict_index]

    assert compute_verdict(Image.blend(photo, unmarked, 0.25).filter(ImageFilter.GaussianBlur(0.7))) == "redrawn"
    assert compute_verdict(photo.filter(ImageFilter.GaussianBlur(7))) == "scarred"
    assert compute_verdict(Image.new("RGB", photo.size, "white")) == "scarred"
    assert compute_verdict(unmarked.filter(ImageFilter.GaussianBlur(2))) == "removed"
    assert compute_verdict(unmarked, cast=0.3) == "removed"


def test_verdict_is_the_worst_among_the_covered_models():
    steerable = Inpainter("steerable", SteerableStub())
    reports = [
        protect(create_marked_photo(), roster, "blue", method="exact", epsilon=0.1, steps=40).report
        for roster in (Roster([steerable], held_out_models=[CONSTANT]), Roster([steerable, CONSTANT]))
    ]
    assert [(report["protected"], report["models"]) for report in reports] == [
        (True, ["steerable"]),
        (False, ["steerable", "constant"]),
    ]


@pytest.mark.parametrize(
    ("failed_indices", "expected"), [((0, 2), "scarred"), ((0, 1), "removed"), ((0, 2, 4), "removed")]
)
def test_tool_that_wins_all_of_its_trials_is_not_outvoted(failed_indices, expected):
    trials = [
        {"tool": f"tool {index // 2}", "verdict": VERDICTS[index not in failed_indices], "pull": 0, "scar": 0}
        for index in range(12)
    ]
    assert summarise_trials("model", True, trials)["verdict"] == expected


def test_target_that_the_remover_draws_anyway_becomes_a_scar():
    image = np.random.default_rng(0).integers(70, 186, (120, 160, 1), np.uint8).repeat(3, 2)
    mask = np.pad(np.ones((20, 40), bool), ((50, 50), (60, 60)))
    assert protect((image, mask), create_steerable_roster(), epsilon=0.2).verdict == "scarred"


@pytest.mark.parametrize("encoding", [Encoding("JPEG", 80), Encoding("WEBP", 80)], ids=str)
def test_lossy_output_is_evaluated_on_its_bytes(encoding):
    (photo, mask), roster, file = create_marked_photo(), create_mean_fill_roster(), io.BytesIO()
    result = protect((photo, mask), roster, encoding=encoding, steps=10, strength="normal")
    result.image.save(file, **encoding.save_options)
    assert verify(Image.open(file), photo, mask, roster, encoding)["removers"] == result.report["removers"]
    assert verify(result.image, photo, mask, roster)["removers"] != result.report["removers"]


def test_large_image_is_also_evaluated_at_a_sites_size():
    report = protect(
        create_marked_photo((2160, 1440), height=60), create_mean_fill_roster(), steps=2, strength="normal"
    ).report
    assert "2160 x 1440" in report["claim"]
    assert report["shrunk"]["size"] == [1080, 720]
    assert any("site shrinks" in note for note in report["notes"])
    assert protect(create_marked_photo(), create_mean_fill_roster(), steps=2).report["shrunk"] is None


@pytest.mark.parametrize(("centre", "has_note"), [((230, 185), True), ((150, 100), False)])
def test_watermark_near_an_edge_gets_a_note(centre, has_note):
    report = protect(create_marked_photo(centre=centre), create_mean_fill_roster(), method="exact", steps=1).report
    assert any("cropping" in note for note in report["notes"]) == has_note


def test_very_large_watermark_is_shrunk_for_the_network_with_a_note():
    areas, roster = [], create_mean_fill_roster()
    roster.covered[0].network.register_forward_pre_hook(lambda _, inputs: areas.append(inputs[1].numel()))
    mask = np.pad(np.full((1300, 1500), 255, np.uint8), 140)
    result = protect((create_marked_photo()[0].resize(mask.shape[::-1]), mask), roster, "red", method="exact", steps=1)
    assert max(areas) == pytest.approx(MAX_INPUT_AREA, rel=0.002)
    assert any("saw it shrunk" in note for note in result.report["notes"])


@pytest.mark.parametrize(
    ("size", "channel_count", "full_scale"),
    [((90, 60), 1, np.uint16(65535)), ((90, 60), 4, np.float32(1)), ((2000, 1500), 3, np.uint8(255))],
)
def test_visibility_matches_scikit_image(size, channel_count, full_scale):
    clean = np.asarray(create_marked_photo()[0].resize(size).convert("RGBA"))[..., :channel_count] / 255
    noisy = (clean + np.random.default_rng(0).uniform(-0.03, 0.03, clean.shape)).clip(0, 1)
    images = [Picture((values * full_scale).astype(full_scale.dtype)) for values in (clean, noisy)]
    before, after = (image.pixels[..., :3] / float(full_scale) for image in images)
    actual = measure_visibility(*images)
    assert actual["psnr"] == pytest.approx(peak_signal_noise_ratio(before, after, data_range=1), abs=0.01)
    assert actual["ssim"] == pytest.approx(
        structural_similarity(before, after, data_range=1, channel_axis=2), abs=0.003
    )
    assert actual["largest_change"] == pytest.approx(np.abs(after - before).max(), abs=1e-5)
