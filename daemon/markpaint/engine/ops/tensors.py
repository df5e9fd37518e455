"""Conversion between pixel arrays and (N, C, H, W) tensors on [0, 1], and cropping by boxes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.imaging.geometry import Box
from markpaint_client.pictures import Pixels, get_full_scale


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """A blocking copy to a CUDA device would wait for all queued kernels."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def to_tensor(pixels: Pixels, device: torch.device) -> Tensor:
    """Convert an (H, W, C) image or an (H, W) mask to a batch of one."""
    planes = np.atleast_3d(pixels).transpose(2, 0, 1).astype(np.float32, order="C")
    return to_device(torch.from_numpy(planes)[None], device) / get_full_scale(pixels)


def to_pixels(images: Tensor, like: Pixels | None = None) -> Pixels:
    """Convert a batch to an (N, H, W, C) array, clamped and rounded to the dtype of `like`, or to uint8."""
    like = np.empty(0, np.uint8) if like is None else like
    values = images.detach().clamp(0, 1).permute(0, 2, 3, 1) * get_full_scale(like)
    return (values if like.dtype.kind == "f" else values.round()).cpu().numpy().astype(like.dtype, order="C")


def crop_tensor(images: Tensor, box: Box) -> Tensor:
    """A view of `box`, which must lie inside the images."""
    return images[..., box.top : box.bottom, box.left : box.right]


def reframe_tensor(images: Tensor, source_box: Box, output_box: Box) -> Tensor:
    """Crop or zero-pad `images`, which cover `source_box`, so that they cover `output_box`."""
    left, top, right, bottom = (source - output for source, output in zip(source_box, output_box, strict=True))
    return F.pad(images, (left, -right, top, -bottom))


def clamp_straight_through(images: Tensor) -> Tensor:
    """Clamp to [0, 1] with an identity gradient, so that saturated pixels can still be optimised."""
    return images + (images.clamp(0, 1) - images).detach()
