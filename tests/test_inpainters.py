"""The networks agree with upstream, and keep the contract."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from markpaint.engine import jobs
from markpaint.engine.roster import Roster
from markpaint.inpainters import lama, low_precision, store
from markpaint.inpainters.loading import as_inpainter, load_inpainter
from markpaint.inpainters.registry import HIFILL, find_model
from markpaint_client.pictures import as_mask, as_picture
from markpaint_client.request import Request
from tests.reference import remover as reference_remover
from tests.reference.small_lama import load_small_lama
from tests.support import (
    DATA,
    ROOT,
    compute_input_gradient,
    create_image_and_mask,
    create_marked_photo,
    synthetic_state,
)

MODEL_NAMES = {
    "lama": "lama",
    "migan256": "migan:small",
    "migan512": "migan",
    **{name: name for name in ("generative", "gmcnn", "edgeconnect", "rfr", "rn", "crfill")},
}


def load_parity_vectors(name):
    return {key: torch.from_numpy(array) for key, array in np.load(DATA / "parity" / f"{name}.npz").items()}


@pytest.fixture(scope="module", params=MODEL_NAMES)
def case(request, tmp_path_factory):
    """A network on synthetic weights, added from files laid out as the released ones are, and its parity vectors."""
    name, directory = request.param, tmp_path_factory.mktemp(request.param)
    parity = load_parity_vectors(name)
    files = [directory / path.stem for path in (DATA / "keys").glob(f"{name}*")]
    for file in files:
        state = synthetic_state(file.name, float(parity["gain"]))
        torch.save({"iteration": 1, "generator": state} if name in ("edgeconnect", "rfr") else state, file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MARKPAINT_HOME", str(directory))
        store.add(find_model(MODEL_NAMES[name]), *files)
        return load_inpainter(find_model(MODEL_NAMES[name]), torch.device("cpu")), parity


def compute_gradient_error(inpainter, parity):
    gradient = compute_input_gradient(inpainter, parity["image"], parity["mask"])[..., ::3, ::3]
    return (gradient - parity["grad"]).norm() / parity["grad"].norm()


def assert_matches_upstream(inpainter, parity):
    stride = int(parity["stride"])
    output = inpainter.network(parity["image"] * (1 - parity["mask"]), parity["mask"])[..., ::stride, ::stride]
    assert (output - parity["output"]).abs().max() < 2e-4
    assert compute_gradient_error(inpainter, parity) < 3e-2


def test_output_and_gradient_match_upstream(case):
    assert_matches_upstream(*case)


def test_hifill_matches_tensorflow_on_its_trained_weights(isolated_home):
    weights_path = ROOT.parent / "shared" / "models" / "hifill.safetensors"
    if not weights_path.exists():
        pytest.skip(f"HiFill's trained weights are not at {weights_path}")
    store.add(HIFILL, weights_path)
    inpainter = load_inpainter(HIFILL, torch.device("cpu"))
    assert_matches_upstream(inpainter, load_parity_vectors("hifill"))
    # The attack runs it on windows of any size.
    assert compute_input_gradient(inpainter, *create_image_and_mask(101, 53)).abs().sum() > 0


def test_output_at_an_odd_size_is_independent_of_the_batch_and_the_masked_pixels(case):
    image, mask = create_image_and_mask(37, 9)
    single_output = case[0].fill(image, mask)
    assert torch.equal(single_output * (1 - mask), image * (1 - mask))
    batch_output = case[0].fill(torch.cat([1 - image, image + mask]), torch.cat([mask.flip(3), mask]))
    torch.testing.assert_close(batch_output[1:], single_output, atol=1e-3, rtol=0)


@pytest.mark.parametrize("case", ["lama"], indirect=True)
def test_lamas_gradient_matches_upstream_with_checkpointing(case, monkeypatch):
    inpainter, parity = case
    monkeypatch.setattr(lama, "_RECOMPUTE_ABOVE_POSITIONS", 0)
    assert compute_gradient_error(inpainter, parity) < 3e-2


@pytest.mark.parametrize("case", ["lama"], indirect=True)
def test_lamas_low_precision_copy_matches_upstream_without_its_rounding(case, monkeypatch):
    """Random weights amplify bfloat16's rounding without bound, so that is tested on trained weights."""
    inpainter, parity = case
    monkeypatch.setattr(low_precision, "has_bfloat16", lambda _: False)
    inpainter = as_inpainter("lama", inpainter.network, torch.device("cpu"))
    assert compute_gradient_error(inpainter.with_low_precision(), parity) < 3e-2


def test_the_small_networks_bfloat16_gradient_is_near_float32(monkeypatch):
    monkeypatch.setattr(low_precision, "has_bfloat16", lambda _: True)
    # Not every CPU has oneDNN's packed bfloat16 kernels.
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    inpainter, inputs = load_small_lama(), create_image_and_mask(96, 64)
    expected, actual = (
        compute_input_gradient(variant, *inputs) for variant in (inpainter, inpainter.with_low_precision())
    )
    assert 0 < (actual - expected).norm() / expected.norm() < 0.1


@pytest.mark.parametrize("case", ["migan256"], indirect=True)
def test_an_input_above_the_networks_maximum_size_is_downscaled(case):
    photo, mask = create_marked_photo((700, 300))
    filled = jobs.run(Request("inpaint", as_picture(photo), as_mask(mask)), Roster([case[0]])).pixels
    assert np.array_equal((filled != np.asarray(photo)).any(2), as_mask(mask) > 127)


def test_mae_matches_transformers(mae_roster):
    image, mask = create_image_and_mask(224, 224)
    expected = reference_remover.fill_with_mae(image[0].permute(1, 2, 0).numpy(), mask[0, 0].numpy() > 0)
    actual = mae_roster.covered[0].fill(image, mask).clamp(0, 1)[0].permute(1, 2, 0).numpy()
    assert np.abs(actual - expected)[mask[0, 0] > 0].max() < 1e-3


def test_the_small_network_matches_the_reference_and_beats_a_mean_fill():
    image, mask = create_image_and_mask(203, 150)
    mask[..., 20::40, 10:-10] = mask[..., 10:-10, 30::50] = 1
    mask = F.max_pool2d(mask, 9, 1, 4)
    is_masked, photo = mask[0, 0].numpy() > 0, image[0].permute(1, 2, 0).numpy()
    actual = load_small_lama().fill(image, mask)[0].permute(1, 2, 0).numpy()
    assert np.abs(actual - reference_remover.fill_with_small_lama(photo, is_masked))[is_masked].max() < 1e-3
    assert reference_remover.compute_mse(actual, photo, is_masked) < 0.7 * reference_remover.compute_mse(
        photo.mean((0, 1)), photo, is_masked
    )


def test_low_precision_gradients_of_trained_networks_match_float32(mae_roster):
    for inpainter in (*mae_roster.covered, load_small_lama()):
        float32_gradient, low_precision_gradient = (
            compute_input_gradient(variant, *create_image_and_mask(224, 224))
            for variant in (inpainter, inpainter.with_low_precision())
        )
        assert F.cosine_similarity(float32_gradient.flatten(), low_precision_gradient.flatten(), 0) > 0.95
