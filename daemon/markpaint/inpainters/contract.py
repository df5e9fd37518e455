"""The interface between the engine and an inpainting network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from markpaint.inpainters.state import State, strip_prefix


@dataclass(frozen=True, kw_only=True)
class SizeRules:
    """The input sizes that a network accepts, in pixels."""

    size: int | None = None
    """The side of the only square that it accepts, if it has a fixed input size."""
    multiple: int = 1
    """Sides are padded to a multiple of this, and to at least twice this."""
    smallest: int = 1
    """Shorter sides are padded to this."""
    largest: int | None = None
    """An input with a longer side is downscaled to this first."""
    is_convolutional: bool = False
    """Whether a network with a `size` also runs on a window of its input."""


class Network(nn.Module):
    """A network that the project builds from a checkpoint's `Weights`."""

    anchor_key: ClassVar[str]
    """A key that identifies its tensors among the others in a checkpoint."""
    ignored_key_suffixes: ClassVar[tuple[str, ...]] = ("num_batches_tracked",)
    supports_cuda_graphs: ClassVar[bool] = False
    """Whether its kernels depend on the input's shape alone, so that a CUDA graph can capture them."""
    size_rules = SizeRules()

    @classmethod
    def extract_state(cls, states: Sequence[State]) -> State:
        """Return this network's tensors from the state dicts of one or more files."""
        return strip_prefix({key: tensor for state in states for key, tensor in state.items()}, cls.anchor_key)


@dataclass(frozen=True)
class Inpainter(SizeRules):
    """A network with its size rules.

    `network(image, mask)` gets RGB on [0, 1] as (N, 3, H, W) with the masked pixels zeroed, and the mask as
    (N, 1, H, W) with 1 = fill. It returns its prediction for the whole frame on [0, 1].
    """

    name: str
    network: nn.Module
    low_precision_network: nn.Module | None = None
    """A faster copy for gradients. The evaluator never uses it."""
    bucket_size: int = 1
    """The low-precision copy is faster still if sides are padded to a multiple of this."""

    def __post_init__(self) -> None:
        self.network.eval().requires_grad_(False)

    def fill(self, image: Tensor, mask: Tensor) -> Tensor:
        """Return `image` with the masked pixels filled. The result is not clamped, so gradients survive."""
        height, width = image.shape[-2:]
        known = image * (1 - mask)
        device = next(self.network.parameters(), image).device
        prediction: Tensor = self.network(self._pad(known.to(device)), self._pad(mask.to(device)))
        return known + mask * prediction[..., :height, :width].to(image.device)

    @property
    def accepts_any_size(self) -> bool:
        return self.is_convolutional or not (self.size or self.largest)

    def with_low_precision(self, *, pads_to_bucket: bool = False) -> Inpainter:
        """The same inpainter on its low-precision network, if it has one."""
        multiple = max(self.multiple, self.bucket_size) if pads_to_bucket else self.multiple
        return (
            self
            if self.low_precision_network is None
            else replace(self, network=self.low_precision_network, multiple=multiple)
        )

    def _pad(self, images: Tensor) -> Tensor:
        sides = (max(side + -side % self.multiple, 2 * self.multiple, self.smallest) for side in images.shape[-2:])
        return pad_symmetric(images, *sides)


def pad_symmetric(images: Tensor, height: int, width: int) -> Tensor:
    """Mirror the bottom and right edges up to this size, repeating the last line as LaMa's own code does."""
    for axis, padded_side in ((-2, height), (-1, width)):
        while (missing_count := padded_side - images.shape[axis]) > 0:
            count = min(missing_count, images.shape[axis])
            images = torch.cat([images, images.narrow(axis, -count, count).flip(axis)], axis)
    return images
