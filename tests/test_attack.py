"""The attack's constraints, escalation and stopping, on stub inpainters that cost nothing to run."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from markpaint.engine import jobs
from markpaint.engine.attack.configs import EXACT, FRAMED
from markpaint.engine.attack.constraints import compute_support_mask
from markpaint.engine.attack.frame import MAX_OPACITY
from markpaint.engine.attack.pgd import SYNC_INTERVAL_STEPS
from markpaint.engine.attack.runner import run_attack
from markpaint.engine.roster import Roster
from markpaint.engine.threat.layout import MAX_COMPONENT_COUNT, find_rois
from markpaint.engine.threat.roi import Roi
from markpaint.imaging.geometry import Box, dilate_mask
from markpaint.inpainters.contract import Inpainter
from markpaint_client import Encoding, InputError, MarkpaintError, Options, Picture
from markpaint_client.pictures import as_mask, as_picture, binarize_mask, get_full_scale
from markpaint_client.request import Request
from tests.reference.small_lama import load_small_lama
from tests.support import (
    ConstantFillStub,
    MeanFillStub,
    create_marked_photo,
    create_mean_fill_roster,
    create_steerable_roster,
)

PHOTO, MASK = (np.asarray(image) for image in create_marked_photo())
NOISE = np.random.default_rng(0).integers(70, 186, (120, 160, 1), np.uint8).repeat(3, 2)


def attack(pixels, mask, target="blue", keep_out=None, roster=None, **options):
    options = Options(**{"steps": 12, "strength": "normal"} | options)
    request = Request("protect", Picture(pixels), mask, target, options, keep_out=keep_out)
    return run_attack(request, roster or create_mean_fill_roster())


def compute_change(pixels, *arguments, **options):
    """The absolute delta of each channel, on [0, 1]."""
    perturbed = attack(pixels, *arguments, **options).image.pixels
    assert (perturbed.shape, perturbed.dtype) == (pixels.shape, pixels.dtype)
    return np.abs(perturbed.astype(float) - pixels) / get_full_scale(pixels)


def create_box_mask(size, *boxes):
    mask = np.zeros(size[::-1], np.uint8)
    for box in boxes:
        mask[Box(*box).slices] = 255
    return mask


def convert_photo(dtype, channel_count):
    has_alpha = channel_count % 2 == 0
    pixels = (
        np.dstack([PHOTO, np.full_like(MASK, 255)])[..., -channel_count:] if has_alpha else PHOTO[..., :channel_count]
    )
    return (pixels * (get_full_scale(np.empty(0, dtype)) / 255)).astype(dtype)


PIXEL_FORMATS = pytest.mark.parametrize(
    ("dtype", "channel_count"), [("uint8", 3), ("uint8", 1), ("uint16", 4), ("float32", 2)]
)


@pytest.mark.parametrize("method", ["exact", "robust"])
@PIXEL_FORMATS
def test_delta_is_zero_in_the_selection_and_bounded_by_epsilon(method, dtype, channel_count):
    change = compute_change(convert_photo(dtype, channel_count), MASK, method=method, epsilon=0.03, steps=40)
    assert not change[MASK > 0].any()
    assert 0.01 < change.max() <= 0.03
    assert channel_count % 2 or not change[..., -1].any()


def test_overlapping_rois_share_one_epsilon():
    photo = np.asarray(create_marked_photo((2400, 1600))[0])
    mask = create_box_mask((2400, 1600), (200, 300, 1100, 1000), (1200, 300, 2100, 1000))
    first, second = find_rois(binarize_mask(mask))
    assert (first.box & second.box).area
    assert compute_change(photo, mask, method="exact", epsilon="1/255", steps=8).max() == pytest.approx(1 / 255)


@pytest.mark.parametrize("strength", ["normal", "frame"])
def test_equal_seeds_give_equal_results(strength):
    roster = Roster([Inpainter("constant", ConstantFillStub())])
    first, repeated, other = (
        compute_change(PHOTO, MASK, roster=roster, seed=seed, strength=strength) for seed in (7, 7, 8)
    )
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("strength", ["normal", "frame"])
def test_kept_out_and_transparent_pixels_do_not_change(strength):
    pixels = np.dstack([PHOTO, 255 - create_box_mask((300, 200), (0, 0, 100, 200))])
    change = compute_change(pixels, MASK, keep_out=create_box_mask((300, 200), (200, 0, 300, 200)), strength=strength)
    assert [part.any() for part in np.hsplit(change, 3)] == [False, True, False]


def test_flat_colour_changes_less_than_texture():
    pixels = np.full((200, 300, 3), 128, np.uint8)
    pixels[:, 150:] = np.random.default_rng(0).integers(80, 176, (200, 150, 1))
    change = compute_change(pixels, create_box_mask((300, 200), (100, 90, 200, 110)), steps=30)
    assert change[:, :140].max() < 0.5 * change[:, 160:].max()


def test_named_strengths_bound_the_delta_in_order():
    maxima = [
        compute_change(PHOTO, MASK, strength=name, steps=30).max() * 255 for name in ("subtle", "normal", "strong")
    ]
    assert 0 < maxima[0] <= 4.001 < maxima[1] <= 8.001 < maxima[2] <= 16.001


def test_large_image_is_attacked_in_rois():
    areas, roster, size = [], create_mean_fill_roster(), (3000, 2000)
    roster.covered[0].network.register_forward_pre_hook(lambda _, inputs: areas.append(inputs[1].numel()))
    mask = create_box_mask(size, (400, 400, 600, 450), (2300, 1500, 2500, 1550))
    change = compute_change(np.asarray(create_marked_photo(size)[0]), mask, roster=roster).max(2)
    assert max(areas) < 600 * 600
    for half, half_mask in zip(np.hsplit(change, 2), np.hsplit(mask, 2), strict=True):
        changed_box = Box.from_mask(half > 0)
        assert changed_box & Box.from_mask(half_mask > 0).expand(144) == changed_box


def test_support_fades_out_at_the_edge_of_the_context():
    mask = create_box_mask((1500, 1000), (600, 500, 800, 540)) > 0
    roi = Roi(as_picture(create_marked_photo((1500, 1000))[0]), mask, find_rois(mask)[0], torch.device("cpu"))
    support = compute_support_mask(roi, np.zeros_like(roi.watermark_mask))
    assert (support[0].max(), support[:, -1].max(), support.max()) == (0, 0, 1)
    assert max(np.abs(np.diff(support, axis=axis)).max() for axis in (0, 1)) < 0.05


def test_target_image_is_fitted_to_the_selection():
    target = Image.new("RGB", (20, 20), "black")
    target.paste("white", (10, 0, 20, 20))
    grey, mask = np.full((200, 300, 3), 128, np.uint8), create_box_mask((300, 200), (60, 90, 240, 110))
    image = attack(grey, mask, as_picture(target), method="exact", epsilon=0.2, steps=None).image
    fill = jobs.run(Request("inpaint", image, mask), create_mean_fill_roster()).pixels
    assert fill[100, 80, 0] < 110 < 146 < fill[100, 220, 0]


def test_non_finite_gradient_raises():
    class NanStub(nn.Module):
        def forward(self, image, hole):
            return (image - 2).sqrt()

    with pytest.raises(MarkpaintError, match="not finite"):
        attack(PHOTO, MASK, roster=Roster([Inpainter("nan", NanStub())]))


def test_ensemble_takes_fewer_steps_than_separate_runs_and_favours_the_higher_loss():
    class CountingStub(nn.Module):
        def __init__(self, level):
            super().__init__()
            self.level, self.step_count = level, 0

        def forward(self, image, hole):
            self.step_count += image.requires_grad
            return self.level + 1e-3 * MeanFillStub()(image, hole)

    single, near, far = CountingStub(0.9), CountingStub(0.9), CountingStub(0.1)
    attack(PHOTO, MASK, "white", roster=Roster([Inpainter("single", single)]), steps=None)
    attack(PHOTO, MASK, "white", roster=Roster([Inpainter("near", near), Inpainter("far", far)]), steps=None)
    assert single.step_count < near.step_count + far.step_count <= 0.8 * 2 * single.step_count
    assert 1.3 * near.step_count < far.step_count < 3 * near.step_count


@pytest.mark.parametrize("options", [{"strength": "normal", "perturbation": "both"}, {"strength": "frame"}], ids=str)
def test_loop_reads_scalars_back_only_at_sync_steps(options):
    completed_counts, read_steps = [], set()

    class ReadRecorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            if function in (torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default):
                read_steps.add(completed_counts[-1])
            return function(*arguments, **keywords or {})

    options = Options(steps=2 * SYNC_INTERVAL_STEPS, **options)
    request = Request("protect", Picture(PHOTO), MASK, "original", options, Encoding("JPEG", 80))
    roster = Roster([Inpainter("small", load_small_lama().network, multiple=8)])
    with ReadRecorder():
        run_attack(request, roster, on_progress=lambda count, _: completed_counts.append(count))
    assert read_steps - {0} == {SYNC_INTERVAL_STEPS, 2 * SYNC_INTERVAL_STEPS}


@pytest.mark.parametrize("perturbation", ["flow", "both"])
def test_flow_spares_excluded_pixels_and_leaves_flat_colour_unchanged(perturbation):
    pixels = PHOTO.copy()
    pixels[:60] = 128
    keep_out = create_box_mask((300, 200), (280, 0, 300, 200))
    change = compute_change(
        pixels, MASK, keep_out=keep_out, perturbation=perturbation, roster=create_steerable_roster()
    )
    assert not change[(MASK > 0) | (keep_out > 0)].any()
    assert change[:58].any() == (perturbation == "both")
    assert change[60:].max() > 8 / 255
    assert -10 * np.log10(np.square(change).mean()) > 37.5


def test_selection_with_too_many_components_is_refused():
    mask = np.zeros((200, 300), bool)
    mask[::2, ::2] = True
    with pytest.raises(InputError, match=f"limit of {MAX_COMPONENT_COUNT:,}"):
        attack(PHOTO, as_mask(mask))


def test_exact_stops_early_when_the_target_is_reached_and_runs_on_when_it_is_not():
    mask = create_box_mask((160, 120), (60, 50, 100, 70))
    easy, hard = (
        attack(NOISE, mask, "#7878c8", roster=roster, method="exact", epsilon=0.2, steps=None)
        for roster in (create_steerable_roster(), Roster([Inpainter("constant", ConstantFillStub())]))
    )
    assert easy.step_count <= 20 < hard.step_count == EXACT.step_count


def test_auto_adds_no_frame_for_a_model_that_yields_at_8_levels():
    class SensitiveStub(MeanFillStub):
        def forward(self, image, hole):
            means = (image * (1 - hole)).sum((2, 3), keepdim=True) / (1 - hole).sum((2, 3), keepdim=True)
            return super().forward(image, hole) + 40 * (means - means.mean(1, keepdim=True))

    roster, mask = Roster([Inpainter("sensitive", SensitiveStub())]), create_box_mask((160, 120), (60, 50, 100, 70))
    result = attack(NOISE, mask, roster=roster, strength="auto", steps=None)
    assert result.frame is None
    assert 0 < np.abs(result.image.pixels.astype(int) - NOISE).max() <= 8


def test_auto_draws_a_fainter_frame_for_a_more_sensitive_model_and_stops_at_the_cap():
    class AmplifyingStub(MeanFillStub):
        def __init__(self, gain):
            super().__init__()
            self.gain = gain

        def forward(self, image, hole):
            return 0.5 + self.gain * (super().forward(image, hole) - 0.5)

    mask = create_box_mask((160, 120), (60, 50, 100, 70))
    results = [
        attack(NOISE, mask, roster=Roster([Inpainter("stub", AmplifyingStub(gain))]), strength="auto", steps=None)
        for gain in (4, 2, 0.1)
    ]
    assert results[0].frame["opacity"] < results[1].frame["opacity"] < results[2].frame["opacity"] <= MAX_OPACITY
    assert [result.frame["is_at_cap"] for result in results] == [False, False, True]
    assert results[2].step_count <= FRAMED.step_count + 8


@PIXEL_FORMATS
def test_frame_stays_near_the_watermark_and_spares_it(dtype, channel_count):
    change = compute_change(convert_photo(dtype, channel_count), MASK, strength="frame", steps=2)
    changed_box = Box.from_mask(change.any(2))
    assert changed_box & Box.from_mask(binarize_mask(MASK)).expand(27) == changed_box
    assert not change[MASK > 0].any()
    assert 0.2 < change.max() <= MAX_OPACITY + 8 / 255
    assert channel_count % 2 or not change[..., -1].any()


@pytest.mark.parametrize(("background", "watermark"), [(200, 128), (230, 0), (40, 150), (40, 255), (150, 255)])
def test_frame_leaves_the_watermark_at_least_half_of_its_contrast(background, watermark):
    pixels = np.where(MASK[..., None] > 0, watermark, background).astype(np.uint8)
    framed = attack(pixels, MASK, strength="frame", steps=1).image.pixels[..., 0]
    box = Box.from_mask(binarize_mask(MASK)).slices
    plate = np.median(framed[box][MASK[box] == 0])
    assert abs(plate - background) > 15
    assert (watermark - plate) / (watermark - background) > 0.48


def test_frame_follows_the_outline_of_a_diagonal_watermark():
    mask = Image.new("L", (300, 200))
    ImageDraw.Draw(mask).line((30, 20, 270, 180), 255, 9)
    changed = compute_change(PHOTO, np.asarray(mask), strength="frame", steps=1).any(2)
    assert changed.any()
    assert not changed[~dilate_mask(np.asarray(mask) > 0, 28)].any()


def test_step_count_does_not_grow_with_the_number_of_tiled_watermarks():
    boxes = [Box(0, 0, 60, 20).translate(x, y) for x in range(40, 1000, 120) for y in range(40, 680, 80)]
    photo, roster = np.asarray(create_marked_photo((1080, 720))[0]), create_mean_fill_roster()
    totals = []

    def record_total(_, total_count):
        totals.append(total_count)
        raise StopIteration

    for mask in (create_box_mask((1080, 720), boxes[0]), create_box_mask((1080, 720), *boxes)):
        with pytest.raises(StopIteration):
            run_attack(Request("protect", Picture(photo), mask), roster, on_progress=record_total)
    assert totals[0] < totals[1] <= 3 * totals[0]
