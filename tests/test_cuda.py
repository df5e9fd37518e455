"""The CUDA path gives what the CPU does. These tests are skipped without a GPU."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from markpaint.engine import jobs
from markpaint.engine.roster import Roster
from markpaint_client import Encoding, Options
from markpaint_client.pictures import as_mask, as_picture, binarize_mask
from markpaint_client.request import Request, create_empty_mask
from tests.reference.small_lama import load_small_lama
from tests.support import compute_input_gradient, create_image_and_mask, create_marked_photo

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(scope="module")
def rosters():
    return {name: Roster([load_small_lama(name)], torch.device(name)) for name in ("cpu", "cuda")}


def test_cuda_graphs_with_a_shared_pool_give_their_own_inputs_gradient(rosters):
    for index, size in enumerate([(224, 160), (400, 300), (224, 160), (96, 96), (400, 300)]):
        image, hole = (tensor.flip(3) if index > 1 else tensor for tensor in create_image_and_mask(*size))
        replayed = compute_input_gradient(rosters["cuda"].covered[0].with_low_precision(), image.cuda(), hole.cuda())
        expected = compute_input_gradient(rosters["cpu"].covered[0], image, hole)
        assert F.cosine_similarity(replayed.cpu().flatten(), expected.flatten(), 0) > 0.95


@pytest.mark.parametrize("options", [{}, {"method": "exact"}, {"anywhere": True}, {"perturbation": "both"}], ids=str)
def test_job_keeps_its_bounds_and_reaches_the_cpus_pull(rosters, options):
    photo, mask = create_marked_photo()
    image = as_picture(photo)
    selection = create_empty_mask(image) if options.get("anywhere") else as_mask(mask)
    request = Request("protect", image, selection, "red", Options(steps=30, epsilon=0.2, **options))
    results = {name: jobs.run(request, roster) for name, roster in rosters.items()}
    pulls = {name: result.report["removers"][0]["pull"] for name, result in results.items()}
    change = np.abs(results["cuda"].pixels.astype(int) - image.pixels)
    assert results["cuda"].report["device"] == "cuda"
    assert not change[binarize_mask(selection)].any()
    assert change.max() <= 0.2 * 255 or "perturbation" in options
    assert pulls["cuda"] > 0.6 * pulls["cpu"] > 0


def test_evaluator_matches_the_cpu(rosters):
    photo, mask = create_marked_photo()
    request = Request("protect", as_picture(photo), as_mask(mask), "red", Options(epsilon=0.2), Encoding("JPEG", 90))
    protected = jobs.run(request, rosters["cuda"]).picture
    request = Request("verify", protected, as_mask(mask), "red", original=as_picture(photo))
    cpu, cuda = (jobs.run(request, roster).report["removers"][0]["trials"] for roster in rosters.values())
    assert [trial["pull"] for trial in cuda] == pytest.approx([trial["pull"] for trial in cpu], abs=0.005)


def test_default_draws_a_frame_that_holds(rosters):
    photo, mask = create_marked_photo((900, 600), height=40)
    report = jobs.run(Request("protect", as_picture(photo), as_mask(mask)), rosters["cuda"]).report
    assert (report["verdict"], report["strength"]) == ("scarred", "frame")
