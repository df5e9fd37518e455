"""Gaussian filters, and per-sample reductions."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.ops.tensors import to_device

_SAMPLE_AXES = (1, 2, 3)
_MAX_DIRECT_SIGMA = 4
"""A wider blur runs at a lower resolution, so that its cost does not grow with sigma."""


def gaussian_blur(images: Tensor, sigma: float) -> Tensor:
    """Blur by `sigma` pixels. The kernel is renormalised where it overlaps the border."""
    if (factor := int(sigma / _MAX_DIRECT_SIGMA)) > 1:
        reduced = gaussian_blur(F.avg_pool2d(images, factor, ceil_mode=True), sigma / factor)
        return F.interpolate(reduced, scale_factor=factor, mode="bilinear")[..., : images.shape[2], : images.shape[3]]
    radius = math.ceil(3 * sigma)
    taps = [math.exp(-((offset / sigma) ** 2) / 2) for offset in range(-radius, radius + 1)]
    kernel = to_device(torch.tensor(taps), images.device).expand(images.shape[1] + 1, 1, 1, -1)
    # The extra channel of ones accumulates the kernel's weight inside the image.
    planes = F.pad(images, (0, 0, 0, 0, 0, 1), value=1)
    planes = F.conv2d(planes, kernel, padding=(0, radius), groups=len(kernel))
    planes = F.conv2d(planes, kernel.transpose(2, 3), padding=(radius, 0), groups=len(kernel))
    return planes[:, :-1] / planes[:, -1:]


def masked_blur(images: Tensor, mask: Tensor, sigma: float) -> Tensor:
    """Normalised convolution: only pixels under the (N or 1, 1, H, W) `mask` contribute."""
    planes = gaussian_blur(torch.cat([images * mask, mask.expand(len(images), -1, -1, -1)], 1), sigma)
    return planes[:, :-1] / planes[:, -1:].clamp(min=1e-4)


def masked_mean(images: Tensor, mask: Tensor) -> Tensor:
    """The (N,) means over all channels of the pixels under the (N or 1, 1, H, W) `mask`."""
    return (images * mask).mean(_SAMPLE_AXES) / mask.mean(_SAMPLE_AXES).clamp(min=1e-12)


def compute_rms(images: Tensor) -> Tensor:
    """The (N, 1, 1, 1) root mean squares, kept above zero for use as divisors."""
    return (images.square().mean(_SAMPLE_AXES, keepdim=True) + 1e-30).sqrt()
