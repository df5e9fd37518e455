"""The pipelines do what the removal tools do, and the held-out trials are held out."""

from random import Random

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from markpaint.engine import jobs
from markpaint.engine.evaluation.trials import TrialSpec, list_watermark_trials
from markpaint.engine.ops.tensors import to_tensor
from markpaint.engine.roster import Roster
from markpaint.engine.threat import pipelines
from markpaint.engine.threat.layout import find_rois
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.samplers import EotSampler
from markpaint.imaging.geometry import dilate_mask
from markpaint.inpainters.contract import Inpainter
from markpaint_client import Encoding
from markpaint_client.pictures import as_mask, as_picture, binarize_mask
from markpaint_client.request import Request
from tests.reference import remover as reference_remover
from tests.support import MeanFillStub, create_marked_photo

CPU = torch.device("cpu")
STUB = Inpainter("stub", MeanFillStub())


def create_roi(size):
    photo, mask = create_marked_photo(size, height=40)
    mask = binarize_mask(as_mask(mask))
    return Roi(as_picture(photo), mask, find_rois(mask)[0], CPU)


def prepare_input(roi, pipeline, inpainter=STUB):
    scenario = TrialSpec(pipeline).create_scenario(roi, inpainter)
    return scenario.prepare_input(scenario.transform_image(roi.colour), scenario.plan_passes()[0].crop)[0]


def test_simple_lama_gets_the_whole_image_at_its_native_size():
    roi = create_roi((1080, 720))
    torch.testing.assert_close(prepare_input(roi, pipelines.SIMPLE_LAMA), to_tensor(roi.image.pixels, CPU))


def test_simple_lama_keeps_the_native_scale_of_a_large_image():
    roi = create_roi((3000, 2000))
    pixels = prepare_input(roi, pipelines.SIMPLE_LAMA)[0].permute(1, 2, 0).mul(255).round().byte().numpy()
    assert 0.9 * pipelines.MAX_INPUT_AREA < pixels[..., 0].size <= pipelines.MAX_INPUT_AREA
    assert pixels[len(pixels) // 2].tobytes() in roi.image.pixels.tobytes()


def test_comfyui_gets_a_padded_nearest_neighbour_square():
    roi = create_roi((1024, 768))
    padded = F.pad(to_tensor(roi.image.pixels, CPU), (0, 0, 0, 256), "reflect")
    difference = prepare_input(roi, pipelines.COMFYUI) - F.interpolate(padded, 256, mode="nearest-exact")
    assert difference[..., :192, :].abs().max() < 1e-6
    # The engine mirrors after resizing, so its padding samples neighbouring rows.
    assert F.avg_pool2d(difference, 16).abs().mean() < 0.003


def test_opencv_zoo_gets_bgr_without_antialiasing():
    roi = create_roi((1500, 1000))
    expected = cv2.resize(roi.image.pixels[..., ::-1] / np.float32(255), (512, 512), interpolation=cv2.INTER_LINEAR)
    torch.testing.assert_close(prepare_input(roi, pipelines.OPENCV_ZOO), to_tensor(expected, CPU), atol=1e-4, rtol=0)


def test_iopaint_crops_a_small_image_only_for_migan():
    roi = create_roi((700, 500))
    assert prepare_input(roi, pipelines.IOPAINT).shape[-2:] == (500, 700)
    assert max(prepare_input(roi, pipelines.IOPAINT, Inpainter("migan", MeanFillStub())).shape[-2:]) < 320


@pytest.mark.parametrize("centre", [(450, 300), (110, 30), (791, 571)])
def test_inpaint_matches_iopaints_crops_and_paste_order(centre):
    def fill_with_stub(rgb, mask):
        return STUB.fill(to_tensor(rgb, CPU), to_tensor(mask, CPU))[0].permute(1, 2, 0).numpy()

    photo, mask = create_marked_photo((900, 600), height=41, centre=centre)
    mask = dilate_mask(binarize_mask(as_mask(mask)), 1)
    actual = jobs.run(Request("inpaint", as_picture(photo), as_mask(mask)), Roster([STUB])).pixels
    expected = reference_remover.run_iopaint(np.asarray(photo, np.float32) / 255, mask, fill_with_stub)
    assert np.abs(actual - 255 * expected).max() <= 0.51


@pytest.mark.parametrize(
    "site_encoding", [None, Encoding("JPEG", 80), Encoding("JPEG", 85), Encoding("WEBP", 86)], ids=str
)
def test_trials_share_no_mask_margin_or_encoding_with_the_attack(site_encoding):
    roi = create_roi((900, 600))
    sampler = EotSampler(roi, STUB, Random(0), site_encoding)
    sampled = [sampler.sample(0).scenario for _ in range(300)]
    held_out = [trial.create_scenario(roi, STUB) for trial in list_watermark_trials(0, site_encoding)]

    def find_shared(get_value):
        return {*map(get_value, sampled)} & {*map(get_value, held_out)}

    assert find_shared(lambda scenario: scenario.inpaint_mask.tobytes()) == set()
    assert find_shared(lambda scenario: scenario.pipeline.crop_margin) == {None}
    assert find_shared(lambda scenario: scenario.transform.encoding) == {None}
    assert all(scenario.inpaint_mask[roi.watermark_mask].all() for scenario in sampled + held_out)
