"""Differentiable JPEG, whose gradient vanishes for changes that quantisation would discard."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from markpaint.engine.ops.tensors import to_device
from markpaint.imaging.lossy import get_jpeg_tables
from markpaint_client.encoding import Encoding

MCU_SIZE = 16
"""The side of JPEG's minimum coded unit at 4:2:0, in pixels."""
_INDICES = torch.arange(8.0)
_DCT = torch.cos((2 * _INDICES + 1) * _INDICES[:, None] * math.pi / 16) / torch.where(_INDICES == 0, 8**0.5, 2)[:, None]
_RGB_TO_YCC = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_YCC_TO_RGB = _RGB_TO_YCC.inverse()
_CHROMA_BLOCK_SHAPES = {"4:4:4": (1, 1), "4:2:2": (1, 2), "4:2:0": (2, 2)}
_SMOOTHING_SIGMA = 4 / 255
"""The typical change of one DCT coefficient under a perturbation."""


def _convert_colour(matrix: Tensor, images: Tensor) -> Tensor:
    return (to_device(matrix, images.device) @ images.flatten(2)).view(images.shape)


def _quantise(planes: Tensor, table: list[int]) -> Tensor:
    width = planes.shape[-1]
    dct, step = to_device(_DCT, planes.device), to_device(torch.tensor(table).view(8, 1, 8) / 255, planes.device)
    exact = (dct @ (planes.reshape(-1, 8) @ dct.T).view(-1, 8, width)).view(-1, 8, width // 8, 8)
    with torch.no_grad():
        rounded = (exact / step).round() * step
        # The derivative of rounding after Gaussian smoothing: zero at the centre of a wide bin, largest at its edges.
        distances = ((exact - rounded + side * step) / _SMOOTHING_SIGMA for side in (-0.5, 0.5))
        density = sum(torch.exp(-distance.square().clamp(max=40) / 2) for distance in distances)
        derivative = (density * step / (_SMOOTHING_SIGMA * math.sqrt(math.tau))).clamp(max=2)
        derivative = torch.where(step < 2 * _SMOOTHING_SIGMA, 1, derivative)
    coefficients: Tensor = rounded + (exact - exact.detach()) * derivative
    return ((dct.T @ coefficients.view(-1, 8, width)).view(-1, 8) @ dct).view(planes.shape)


def simulate_jpeg(rgb: Tensor, encoding: Encoding) -> Tensor:
    """Match libjpeg within about one level, for (N, 3, H, W) images whose corner lies on the file's MCU grid."""
    height, width = rgb.shape[-2:]
    padded = F.pad(rgb - 128 / 255, (0, -width % MCU_SIZE, 0, -height % MCU_SIZE), "replicate")
    ycc = _convert_colour(_RGB_TO_YCC, padded)
    luma_table, chroma_table = get_jpeg_tables(encoding.quality)
    luma = _quantise(ycc[:, :1], luma_table)
    chroma = _quantise(F.avg_pool2d(ycc[:, 1:], _CHROMA_BLOCK_SHAPES[encoding.subsampling]), chroma_table)
    ycc = torch.cat([luma, F.interpolate(chroma, luma.shape[-2:], mode="bilinear")], 1)
    return _convert_colour(_YCC_TO_RGB, ycc)[..., :height, :width] + 128 / 255
