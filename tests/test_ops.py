"""The tensor operations match their reference implementations, and treat each sample of a batch on its own."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.nn import functional as F

from markpaint.engine.evaluation.metrics import Metrics
from markpaint.engine.ops.filters import compute_rms, gaussian_blur, masked_blur, masked_mean
from markpaint.engine.ops.jpeg import simulate_jpeg
from markpaint.engine.ops.resample import resample
from markpaint.engine.ops.tensors import to_pixels, to_tensor
from markpaint.engine.ops.warp import warp
from markpaint.engine.threat.transforms import ImageTransform, apply_encoding
from markpaint.imaging.geometry import Box
from markpaint_client import Encoding
from tests.support import create_marked_photo

CPU = torch.device("cpu")
PHOTO = np.asarray(create_marked_photo()[0])
REFERENCE_RESIZERS = {
    "antialiased": lambda grey, size: Image.fromarray(grey).resize(size, Image.Resampling.BILINEAR),
    "linear": lambda grey, size: cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR),
}


@given(st.integers(0, 2**32 - 1), st.sampled_from(["uint8", "uint16"]), st.integers(1, 4))
def test_pixels_round_trip_through_a_tensor(seed, dtype, channel_count):
    pixels = np.random.default_rng(seed).integers(0, np.iinfo(dtype).max, (9, 7, channel_count), dtype, endpoint=True)
    np.testing.assert_array_equal(to_pixels(to_tensor(pixels, CPU), pixels)[0], pixels, strict=True)


@given(st.integers(1, 400), st.integers(1, 400), st.sampled_from(list(REFERENCE_RESIZERS)))
def test_resample_matches_pillow_and_opencv(width, height, interpolation):
    grey = PHOTO[..., 1].astype(np.float32) / 255
    actual = resample(to_tensor(grey, CPU), Box.from_shape(grey.shape), Box(0, 0, width, height), interpolation)
    np.testing.assert_allclose(actual[0, 0], REFERENCE_RESIZERS[interpolation](grey, (width, height)), atol=1e-4)


def test_nearest_resample_matches_torch():
    image = to_tensor(PHOTO, CPU)
    actual = resample(image, Box.from_shape(PHOTO.shape), Box(0, 0, 256, 128), "nearest")
    torch.testing.assert_close(actual, F.interpolate(image, (128, 256), mode="nearest-exact"))


@pytest.mark.parametrize("encoding", [Encoding("JPEG", 70), Encoding("JPEG", 92, "4:4:4")], ids=str)
def test_simulated_jpeg_is_close_to_libjpeg(encoding):
    rgb = to_tensor(PHOTO, CPU)
    expected = apply_encoding(rgb, encoding)
    assert (simulate_jpeg(rgb, encoding).clamp(0, 1) - expected).abs().mean() < 0.45 * (rgb - expected).abs().mean()


def test_integer_flow_translates_the_image():
    image = to_tensor(PHOTO, CPU)
    warped = warp(image, torch.tensor([2.0, -1]).view(1, 2, 1, 1).expand(1, 2, 200, 300))
    torch.testing.assert_close(warped[..., 1:, :-2], image[..., :-1, 2:], atol=1e-4, rtol=0)


BATCH_FUNCTIONS = {
    "gaussian_blur": lambda images, masks: gaussian_blur(images, 1.5),
    "masked_blur": lambda images, masks: masked_blur(images, masks, 2),
    "masked_mean": masked_mean,
    "compute_rms": lambda images, masks: compute_rms(images),
    "simulate_jpeg": lambda images, masks: simulate_jpeg(images, Encoding("JPEG", 80)),
    "transform": lambda images, masks: ImageTransform(Encoding("WEBP", 80), scale=0.8, contrast=0.9).apply(images),
    "wide_blur": lambda images, masks: gaussian_blur(images, 13),
    "pull": lambda images, masks: Metrics(images, images.flip(3), images.flip(2), masks, masks).pull,
    "scar": lambda images, masks: Metrics(images, images.flip(3), images.flip(2), masks, masks).scar,
    "likeness": lambda images, masks: Metrics(images, images.flip(3), images.flip(2), masks, masks).likeness,
}


@pytest.mark.parametrize("name", BATCH_FUNCTIONS)
def test_batch_result_equals_the_results_of_its_samples(name):
    generator, function = torch.Generator().manual_seed(0), BATCH_FUNCTIONS[name]
    images = torch.rand(3, 3, 24, 40, generator=generator) * torch.tensor([0.2, 0.5, 1]).view(3, 1, 1, 1)
    masks = (torch.rand(3, 1, 24, 40, generator=generator) < images[:, :1]).float()
    expected = torch.cat([*map(function, images.split(1), masks.split(1))])
    torch.testing.assert_close(function(images, masks), expected, atol=1e-5, rtol=1e-5)
