"""An image with no selection, protected against a mask at any position."""

import json
from random import Random

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from markpaint.engine import jobs
from markpaint.engine.attack.runner import run_attack
from markpaint.engine.threat.anywhere import RandomMaskSampler, split_into_tiles
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.transforms import ImageTransform
from markpaint.imaging.geometry import Box
from markpaint_client import InputError, Options, Picture
from markpaint_client.pictures import as_picture
from markpaint_client.request import Request, create_empty_mask
from tests.reference import remover as reference_remover
from tests.support import create_marked_photo, create_mean_fill_roster, create_steerable_roster, markpaint


def create_request(image, target="original", kind="protect", original=None, **options):
    picture = as_picture(image)
    return Request(
        kind, picture, create_empty_mask(picture), target, Options(anywhere=True, **options), original=original
    )


def test_unseen_mask_on_a_jpeg_copy_fills_with_red(mae_roster):
    photo = Image.fromarray(data.chelsea()[:256, 100:356])
    # A large epsilon stands in for most of the steps.
    protected = run_attack(create_request(photo, "red", steps=80, epsilon=0.12), mae_roster).image.to_image()
    copies = [reference_remover.recompress(image, "JPEG", 81) for image in (protected, photo)]
    for box in (Box(20, 30, 75, 90), Box(150, 170, 230, 220)):
        hole = np.zeros((256, 256), bool)
        hole[box.slices] = True
        errors = [
            reference_remover.compute_mse(reference_remover.remove_watermark(copy, hole, None), [1, 0, 0], hole)
            for copy in copies
        ]
        assert errors[0] < 0.5 * errors[1]


def test_min_jpeg_quality_decays_from_100_to_70_during_warmup():
    image = as_picture(create_marked_photo()[0])
    (tile,) = split_into_tiles(Box(0, 0, *image.size))
    roi = Roi(image, create_empty_mask(image) > 0, tile, torch.device("cpu"))
    sampler = RandomMaskSampler(roi, create_mean_fill_roster().covered[0], Random(0), applies_transforms=True)
    for completed_fraction, min_quality in ((0, 100), (0.2, 88), (0.5, 70), (0.9, 70)):
        transforms = [sampler.sample(completed_fraction).scenario.transform for _ in range(600)]
        assert min(transform.encoding.quality for transform in transforms if transform.encoding) == min_quality
        assert transforms.count(ImageTransform()) > 150


def test_evaluator_passes_a_protected_image_and_fails_the_original():
    grey = Picture(np.random.default_rng(0).integers(70, 186, (120, 160, 1), np.uint8).repeat(3, 2))
    result = jobs.run(create_request(grey, steps=40, method="exact", epsilon=0.1), create_steerable_roster())
    assert result.report["protected"]
    assert len({trial["mask"] for trial in result.report["removers"][0]["trials"]}) == 9
    assert "unseen holes" in result.report["claim"]
    assert np.abs(result.pixels.astype(int) - grey.pixels).max() <= 25
    assert jobs.run(create_request(grey, kind="verify", original=grey), create_steerable_roster()).verdict == "removed"


@pytest.mark.parametrize("size", [(801, 17), (1080, 720), (6000, 4000)])
def test_tiles_partition_the_image_and_their_rois_are_bounded(size):
    specs, coverage = split_into_tiles(Box(0, 0, *size)), np.zeros(size[::-1], np.uint8)
    for spec in specs:
        coverage[spec.watermark_boxes[0].slices] += 1
    assert (coverage == 1).all()
    assert max(spec.box.area for spec in specs) < 1400**2


@pytest.mark.parametrize("size", [(900, 16), (16, 900), (16, 16), (1200, 300)])
def test_any_aspect_ratio_takes_a_target_image_and_stays_within_epsilon(size):
    photo = create_marked_photo()[0].resize(size)
    result = jobs.run(create_request(photo, as_picture(data.astronaut()), steps=3), create_mean_fill_roster())
    assert 0 < np.abs(result.pixels.astype(int) - np.asarray(photo)).max() <= 8


def test_a_selection_is_refused():
    photo, mask = create_marked_photo()
    with pytest.raises(InputError, match="takes no selection"):
        Request("protect", as_picture(photo), np.asarray(mask), options=Options(anywhere=True))


@pytest.mark.usefixtures("mae_weights")
def test_the_command_line_protects_and_verifies(photo_files, tmp_path):
    photo, out = photo_files[0], tmp_path / "out.png"
    common = ["--anywhere", "--models=mae", "--method=exact", "--json"]
    report = json.loads(markpaint("protect", photo, "-o", out, "--steps=3", *common).stdout)
    assert "With no mark to keep, the target is red." in report["notes"]
    assert json.loads(markpaint("verify", out, "--original", photo, *common).stdout)["removers"] == report["removers"]
