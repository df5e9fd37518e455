"""Rectangles of pixels."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]


class Box(NamedTuple):
    """Columns `left` to `right` and rows `top` to `bottom`, the ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> Box:
        """The frame of an array with this (height, width, ...) shape."""
        return cls(0, 0, shape[1], shape[0])

    @classmethod
    def from_mask(cls, mask: Mask) -> Box:
        """The smallest box that holds every set pixel."""
        left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
        return cls(left, top, left + width, top + height)

    @property
    def width(self) -> int:
        return max(self.right - self.left, 0)

    @property
    def height(self) -> int:
        return max(self.bottom - self.top, 0)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def expand(self, margin: int) -> Box:
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scale_size(self, scale: float) -> Box:
        """A frame of this box's size times `scale`."""
        return Box(0, 0, max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def translate(self, dx: int, dy: int) -> Box:
        return Box(self.left + dx, self.top + dy, self.right + dx, self.bottom + dy)

    def relative_to(self, outer: Box) -> Box:
        """This box in the coordinates of `outer`."""
        return self.translate(-outer.left, -outer.top)

    def align(self, grid: int) -> Box:
        """Expanded to multiples of `grid`."""
        left, top, right, bottom = self
        return Box(left - left % grid, top - top % grid, right + -right % grid, bottom + -bottom % grid)

    def __and__(self, other: Box) -> Box:
        return Box(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: Box) -> Box:
        return Box(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))


def boxes_to_mask(boxes: list[Box], frame: Box) -> Mask:
    mask = np.zeros((frame.height, frame.width), bool)
    for box in boxes:
        mask[box.slices] = True
    return mask


def find_components(mask: Mask) -> list[Box]:
    """The box of each 8-connected component, in OpenCV's contour order, which is IOPaint's paste order."""
    # A label image would cost four bytes a pixel.
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [Box(x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, contours)]


def dilate_mask(mask: Mask, radius: int, *, square: bool = True) -> Mask:
    """Dilate by a square or a disc of `radius` pixels."""
    kernel = cv2.getStructuringElement(cv2.MORPH_RECT if square else cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)
    return cv2.dilate(mask.view(np.uint8), kernel).view(np.bool_)
