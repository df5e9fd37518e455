"""Removal without the engine: Pillow's and OpenCV's resizing and codecs, transformers' ViT-MAE, and the reference LaMa.

Figures come from this remover, so that a mistake in the engine's pipelines cannot bias them. HiFill is the product's
network, which the parity test holds to the released graph.
"""

import io
from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import load_file
from scipy import ndimage
lazy from transformers import ViTMAEForPreTraining

from markpaint.inpainters.loading import load_network
from markpaint.inpainters.registry import HIFILL
from tests.reference import small_lama
from tests.reference.device import DEVICE
from tests.reference.lama import build_reference_lama

Array = NDArray[Any]
Fill = Callable[[Array, Array], Array]
"""Maps an (H, W, 3) image on [0, 1] and an (H, W) mask to the network's (H, W, 3) output."""
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def _resize(planes: Array, width: int, height: int) -> Array:
    channels = np.atleast_3d(planes).astype(np.float32).transpose(2, 0, 1)
    images = (Image.fromarray(channel).resize((width, height), Image.Resampling.BILINEAR) for channel in channels)
    return np.dstack([np.asarray(image) for image in images])


def _to_batch(planes: Array) -> torch.Tensor:
    return torch.from_numpy(planes.astype(np.float32))[None].permute(0, 3, 1, 2).to(DEVICE)


def _to_array(batch: torch.Tensor) -> Array:
    return np.asarray(batch[0].permute(1, 2, 0).cpu())


@cache
def _load_network(name: str) -> Any:
    if name == "mae":
        return ViTMAEForPreTraining.from_pretrained("facebook/vit-mae-base").eval().to(DEVICE)
    if name == "hifill":
        return load_network(HIFILL, DEVICE)
    network = build_reference_lama(small_lama.WIDTH, small_lama.BLOCKS).eval()
    network.load_state_dict(load_file(small_lama.FILE))
    return network.to(DEVICE).to(memory_format=torch.channels_last)


@torch.no_grad()
def fill_with_mae(rgb: Array, mask: Array) -> Array:
    network, resized = _load_network("mae"), _resize(rgb, 224, 224)
    is_hidden = (_resize(mask, 224, 224) > 0).reshape(14, 16, 14, 16).any((1, 3))
    # It hides the patches with the most noise; the half keeps its floor on the right count.
    network.config.mask_ratio = network.vit.embeddings.config.mask_ratio = (is_hidden.sum() - 0.5) / 196
    noise = torch.from_numpy(is_hidden).view(1, -1).float().to(DEVICE)
    output = _to_array(network.unpatchify(network(_to_batch((resized - _MEAN) / _STD), noise=noise).logits))
    filled = np.where(is_hidden.repeat(16, 0).repeat(16, 1)[..., None], output * _STD + _MEAN, resized)
    return _resize(filled, *mask.shape[::-1]).clip(0, 1)


@torch.no_grad()
def fill_with_small_lama(rgb: Array, mask: Array) -> Array:
    height, width = mask.shape
    planes = np.pad(np.dstack([rgb * ~mask[..., None], mask]), ((0, -height % 8), (0, -width % 8), (0, 0)), "symmetric")
    return _to_array(_load_network("small")(_to_batch(planes)))[:height, :width]


@torch.no_grad()
def fill_with_hifill(rgb: Array, mask: Array) -> Array:
    output = _load_network("hifill")(_to_batch(_resize(rgb, 512, 512)), _to_batch(_resize(mask, 512, 512) > 0))
    return _resize(_to_array(output), *mask.shape[::-1])


FILLS: dict[str, Fill] = {"mae": fill_with_mae, "small": fill_with_small_lama, "hifill": fill_with_hifill}


def _compute_span(start: int, length: int, margin: int, side: int) -> slice:
    crop_length = min((length + 2 * margin) // 2 * 2, side)
    crop_start = min(max(start - margin, 0), side - crop_length)
    return slice(crop_start, crop_start + crop_length)


def run_iopaint(rgb: Array, mask: Array, fill: Fill, margin: int | None = 128) -> Array:
    """Fill each connected component's crop and paste it whole, or fill the whole image if `margin` is None."""
    if margin is None:
        return np.where(mask[..., None], fill(rgb, mask), rgb)
    result = rgb.copy()
    for contour in cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        crop = _compute_span(top, height, margin, mask.shape[0]), _compute_span(left, width, margin, mask.shape[1])
        result[crop] = run_iopaint(rgb[crop], mask[crop], fill, None)
    return result


def remove_watermark(image: Image.Image, mask: Array, margin: int | None, network: str = "mae") -> Array:
    return run_iopaint(np.asarray(image, np.float32) / 255, mask, FILLS[network], margin)


def recompress(image: Image.Image, format: str, quality: int) -> Image.Image:
    file = io.BytesIO()
    image.save(file, format, quality=quality)
    return Image.open(file).convert("RGB")


def compute_mse(fill: Array, target: Array, mask: Array) -> float:
    return float(np.square(fill - target)[mask].mean())


def compute_scar(fill: Array, control: Array, mask: Array) -> float:
    """The RMSE under `mask` after a normalised Gaussian blur of 4 px. No colour cast is subtracted."""
    blurred = ndimage.gaussian_filter(np.dstack([(fill - control) * mask[..., None], mask]), (4, 4, 0))[mask]
    return float(np.sqrt(np.square(blurred[:, :3] / blurred[:, 3:]).mean()))
