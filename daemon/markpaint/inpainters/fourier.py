"""The real 2-D Fourier transform as matrix products.

Unlike an FFT, they run in bfloat16, need no plan for each new size, and copy nothing.
"""

import math

import torch
from torch import Tensor


def _build_dft_matrix(count: int, side: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of the first `count` rows of an orthonormal transform."""
    positions = torch.arange(side, device=device)
    angles = (positions[:count, None] * positions % side) * (-math.tau / side)
    return angles.cos() / side**0.5, angles.sin() / side**0.5


def _multiply_batch(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


class MatrixDft:
    """`rfft2` and `irfft2`, orthonormal, for (N, H, W, C) features of the size, type and device of `reference`."""

    def __init__(self, reference: Tensor) -> None:
        height, width = reference.shape[1:3]
        frequency_count = width // 2 + 1
        self._vertical = (
            torch.stack(_build_dft_matrix(height, height, reference.device), 1).flatten(0, 1).to(reference.dtype)
        )
        real, imaginary = _build_dft_matrix(frequency_count, width, reference.device)
        horizontal = torch.stack([torch.cat([real, -imaginary], 1), torch.cat([imaginary, real], 1)], 1)
        # Each frequency also represents its conjugate, except for 0 and the Nyquist frequency.
        multiplicities = 1 + (2 * torch.arange(frequency_count, device=reference.device) % width > 0)
        self._horizontal = horizontal.flatten(0, 1).to(reference.dtype)
        self._horizontal_inverse = (horizontal * multiplicities[:, None, None]).flatten(0, 1).T.to(reference.dtype)

    def transform(self, features: Tensor) -> Tensor:
        """(N, H, W // 2 + 1, 2 C): all the real parts, then all the imaginary ones."""
        batch_size, height, width, channels = features.shape
        columns = _multiply_batch(self._vertical, features.flatten(2)).view(-1, 2 * width, channels)
        return _multiply_batch(self._horizontal, columns).view(batch_size, height, -1, 2 * channels)

    def invert(self, spectrum: Tensor) -> Tensor:
        batch_size, height, frequency_count, part_count = spectrum.shape
        columns = _multiply_batch(
            self._horizontal_inverse, spectrum.reshape(-1, 2 * frequency_count, part_count // 2)
        ).view(batch_size, 2 * height, -1)
        return _multiply_batch(self._vertical.T, columns).view(batch_size, height, -1, part_count // 2)
