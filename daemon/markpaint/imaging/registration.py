"""Register a copy of an image to its original: find the crop, shift and scale between them.

A *placement* is the (left, top, right, bottom) of the original's whole frame in the copy's pixel coordinates. It
extends past the copy's frame where the copy was cropped, and lies inside it where the copy has a border.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from markpaint.imaging.geometry import Box
from markpaint.imaging.resizing import resize_for_publishing, resize_mask
from markpaint_client.pictures import MIN_SIDE, Picture, Pixels

Placement = NDArray[np.float64]

_MAX_FEATURE_SIDE = 1600
_MAX_FEATURE_COUNT = 3000
_SIFT_CONTRAST_THRESHOLD = 0.01
"""A quarter of OpenCV's default, for skies and flat illustrations."""
_MATCH_DISTANCE_RATIO = 0.8
_MIN_MATCH_COUNT = 4
_PYRAMID_SIDES = (192, 448, 1024)
"""The copy's longer side at each level of the refinement, in pixels."""
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)
_BAND_PASS_SIGMAS = (1.0, 4.0)
"""Alignment compares this band of detail, which tone changes and fine noise hardly affect."""
_NOISE_LEVEL = 3
"""Detail fainter than this many 8-bit levels is not amplified."""
_MIN_CORRELATION = 0.5
_EXACT_CORRELATION = 0.999
_MIN_RELATIVE_GAIN = 0.4
"""Rows and columns with less than this fraction of the detail that the copy usually keeps belong to a border."""
_MIN_BORDER_GAIN = 0.002
_SIMPLER_FIT_TOLERANCE = 0.001
"""The correlation that a whole-pixel registration may lose to a sub-pixel one, and still be preferred."""


@dataclass(frozen=True)
class Registration:
    """`copy_box` of the copy shows `original_box` of the original, whose edges may lie between pixels."""

    original_box: tuple[float, float, float, float]
    copy_box: Box

    @classmethod
    def from_frames(cls, original_size: tuple[int, int], copy_size: tuple[int, int]) -> Registration:
        """The whole original, resized to the whole copy."""
        return cls((0, 0, *original_size), Box(0, 0, *copy_size))

    @property
    def rounded_original_box(self) -> Box:
        return Box(*map(round, self.original_box))

    def compute_placement(self, original_size: tuple[int, int]) -> Placement:
        original_corners, copy_corners = np.reshape(self.original_box, (2, 2)), np.reshape(self.copy_box, (2, 2))
        scale = (copy_corners[1] - copy_corners[0]) / (original_corners[1] - original_corners[0])
        return np.ravel(copy_corners[0] + (np.array([(0, 0), original_size]) - original_corners[0]) * scale)

    def warp_image(self, original: Picture) -> Pixels:
        """Resample the 8-bit sRGB `original` to the size of `copy_box`."""
        size, box = (self.copy_box.width, self.copy_box.height), self.rounded_original_box
        if box == self.original_box:
            return resize_for_publishing(Picture(original.pixels[box.slices]), size).pixels
        return np.asarray(original.to_image().resize(size, Image.Resampling.LANCZOS, self.original_box))

    def warp_mask(self, mask: Pixels, copy_size: tuple[int, int]) -> Pixels:
        """Map a uint8 mask of the original's size to the copy's whole frame."""
        warped_mask, box = np.zeros(copy_size[::-1], np.uint8), self.copy_box
        warped_mask[box.slices] = resize_mask(mask[self.rounded_original_box.slices], (box.width, box.height))
        return warped_mask


def _shrink(pixels: Pixels, max_side: int) -> Pixels:
    box = Box.from_shape(pixels.shape).scale_size(min(1, max_side / max(pixels.shape[:2])))
    return cv2.resize(pixels, (box.width, box.height), interpolation=cv2.INTER_AREA)


def _extract_detail(grey: Pixels) -> Pixels:
    """Band-pass, then normalise the local contrast, so that a border's edge or a mark cannot outweigh the rest."""
    fine, coarse = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma) for sigma in _BAND_PASS_SIGMAS)
    detail = fine - coarse
    return np.asarray(detail / np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), _BAND_PASS_SIGMAS[1]) + _NOISE_LEVEL**2))


def _compute_cosine(first: Pixels, second: Pixels) -> float:
    first, second = first.astype(float), second.astype(float)
    return float(np.vdot(first, second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-6))


def _find_best_interval(values: Pixels) -> tuple[int, int]:
    """Return the [start, end) of `values` with the largest sum. An end moves inward only for a significant gain."""
    sums = np.concatenate([[0], np.cumsum(values, dtype=float)])
    end = int((sums - np.minimum.accumulate(sums)).argmax())
    start = int(sums[: end + 1].argmin())
    min_gain = _MIN_BORDER_GAIN * (sums[end] - sums[start])
    return start if -sums[start] > min_gain else 0, end if sums[end] - sums[-1] > min_gain else len(values)


def _transform_placement(placement: Placement, matrix: Pixels, centre: Pixels) -> Placement:
    """Apply the axis-aligned part of a 2 x 3 affine `matrix`; the two agree at the point `centre`."""
    return np.ravel(matrix @ [*centre, 1] + (placement.reshape(2, 2) - centre) * matrix.diagonal())


class _Aligner:
    """Estimates, refines and scores placements, on grey images of at most `_MAX_FEATURE_SIDE` pixels."""

    def __init__(self, copy: Picture, original: Picture, exclusion_mask: Pixels) -> None:
        self._copy_size = np.array(copy.size)
        self._copy, self._original = (
            cv2.cvtColor(_shrink(image.pixels, _MAX_FEATURE_SIDE), cv2.COLOR_RGB2GRAY) for image in (copy, original)
        )
        self._inclusion_mask = 255 - resize_mask(exclusion_mask, (self._original.shape[1], self._original.shape[0]))

    def match_features(self) -> Placement | None:
        """Estimate the placement from SIFT matches, or return None if too few agree."""
        sift = cv2.SIFT.create(_MAX_FEATURE_COUNT, contrastThreshold=_SIFT_CONTRAST_THRESHOLD)
        original_keypoints, original_descriptors = sift.detectAndCompute(self._original, self._inclusion_mask)
        copy_keypoints, copy_descriptors = sift.detectAndCompute(self._copy, None)
        if min(len(original_keypoints), len(copy_keypoints)) < _MIN_MATCH_COUNT:
            return None
        point_pairs = np.array(
            [
                (original_keypoints[best.queryIdx].pt, copy_keypoints[best.trainIdx].pt)
                for best, second in cv2.BFMatcher().knnMatch(original_descriptors, copy_descriptors, k=2)
                if best.distance < _MATCH_DISTANCE_RATIO * second.distance
            ]
        )
        if len(point_pairs) < _MIN_MATCH_COUNT:
            return None
        original_points, copy_points = point_pairs[:, 0] + 0.5, point_pairs[:, 1] + 0.5
        matrix, _ = cv2.estimateAffinePartial2D(original_points, copy_points)
        if matrix is None:
            return None
        frame = np.array(Box.from_shape(self._original.shape), float)
        placement = _transform_placement(frame, matrix, np.median(original_points, 0))
        return np.asarray(placement * np.tile(self._copy_size / self._copy.shape[::-1], 2))

    def _render_pair(self, placement: Placement, max_side: int) -> tuple[Pixels, Pixels, Pixels, Pixels]:
        """Return the copy, the placed original, and the masks of their overlap and of the part to fit, at one size."""
        copy = _shrink(self._copy, max_side)
        copy_size = copy.shape[1], copy.shape[0]
        start, end = placement.reshape(2, 2) * copy_size / self._copy_size
        source = _shrink(self._original, max(1, round((end - start).max())))

        def warp(pixels: Pixels, interpolation: int, border_mode: int) -> Pixels:
            scale = (end - start) / pixels.shape[::-1]
            matrix = np.column_stack([np.diag(scale), start + (scale - 1) / 2])
            return cv2.warpAffine(pixels, matrix, copy_size, flags=interpolation, borderMode=border_mode)

        overlap_mask, fit_mask = (
            warp(mask, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
            for mask in (np.full_like(source, 255), self._inclusion_mask)
        )
        # With the copy's pixels outside the overlap, the edge of a border is filtered alike in both images.
        placed = np.where(overlap_mask, warp(source, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE), copy)
        return _extract_detail(copy), _extract_detail(placed), overlap_mask, fit_mask

    def refine_placement(self, placement: Placement) -> Placement:
        """Maximise the enhanced correlation coefficient (ECC), from coarse to fine."""
        for max_side in _PYRAMID_SIDES:
            copy, placed, overlap_mask, fit_mask = self._render_pair(placement, max_side)
            # The edge of the overlap follows the current placement, and would hold the estimate there.
            fit_mask &= cv2.erode(overlap_mask, np.ones((9, 9), np.uint8))
            try:
                _, inverse = cv2.findTransformECC(
                    copy, placed, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, _ECC_CRITERIA, fit_mask, 1
                )
            except cv2.error:
                # It did not converge at this level, as on a featureless image.
                continue
            scale = np.tile(copy.shape[::-1] / self._copy_size, 2)
            left, top, width, height = cv2.boundingRect(fit_mask)
            centre = np.array([left + width / 2, top + height / 2])
            matrix = cv2.invertAffineTransform(inverse)
            placement = (_transform_placement(placement * scale - 0.5, matrix, centre) + 0.5) / scale
        return placement

    def correlate(self, placement: Placement) -> float:
        """Return the correlation of the placed original's detail with that of the whole copy."""
        copy, placed, overlap_mask, _ = self._render_pair(placement, _PYRAMID_SIDES[-1])
        return _compute_cosine(copy, placed * (overlap_mask > 0))

    def find_content(self, placement: Placement) -> tuple[Box, float]:
        """Return the box of the copy that a border does not cover, and the correlation of the detail inside it."""
        copy, placed, _, fit_mask = self._render_pair(placement, _PYRAMID_SIDES[-1])
        copy, placed = copy * (fit_mask > 0), placed * (fit_mask > 0)
        # Positive where the copy has the original's detail, negative where it lacks it, and zero where there is none.
        gain = np.vdot(copy, placed) / (np.vdot(placed, placed) + 1e-6)
        agreement = copy * placed - _MIN_RELATIVE_GAIN * gain * placed**2
        left, right = _find_best_interval(agreement.sum(0))
        top, bottom = _find_best_interval(agreement[:, left:right].sum(1))
        box = Box(left, top, right, bottom)
        scale = np.tile(self._copy_size / copy.shape[::-1], 2)
        return Box(*map(round, (scale * box).tolist())), _compute_cosine(copy[box.slices], placed[box.slices])


def _list_registrations(placement: Placement, original_size: tuple[int, int], content_box: Box) -> list[Registration]:
    """Return the whole-pixel and the sub-pixel registration of `content_box`, or none if the overlap is too small."""
    copy_box = Box(*map(round, placement.tolist())) & content_box
    if min(copy_box.width, copy_box.height) < MIN_SIDE:
        return []
    start, end = placement.reshape(2, 2)
    corners = ((np.reshape(copy_box, (2, 2)) - start) / (end - start)).clip(0, 1) * original_size
    if (corners[1] - corners[0]).min() < 1:
        return []
    return [Registration(tuple(edges.ravel().tolist()), copy_box) for edges in (corners.round(), corners)]


def register_copy(copy: Picture, original: Picture, exclusion_mask: Pixels) -> Registration | None:
    """Return where the original lies in the copy, or None if their detail does not correlate anywhere.

    Both images are 8-bit sRGB. `exclusion_mask` has the original's size, and is 255 where the two may differ.
    Rotated and mirrored copies are not registered.
    """
    aligner, frame = _Aligner(copy, original, exclusion_mask), Box(0, 0, *copy.size)
    full_frame, frame_placement = Registration.from_frames(original.size, copy.size), np.array(frame, float)
    content_box, correlation = aligner.find_content(frame_placement)
    if content_box == frame and correlation >= _EXACT_CORRELATION:
        return full_frame

    # A site's centred crop is tried too, since it needs no features.
    half_size = np.array(original.size) * np.divide(copy.size, original.size).max() / 2
    centred_crop = np.tile(copy.size, 2) / 2 + np.concatenate([-half_size, half_size])
    candidates = [full_frame]
    for estimate in (centred_crop, aligner.match_features()):
        if estimate is not None and _list_registrations(estimate, original.size, frame):
            candidates += _list_registrations(aligner.refine_placement(estimate), original.size, frame)

    def compute_score(candidate: Registration) -> float:
        simplicity = (candidate.original_box == candidate.rounded_original_box) + (candidate == full_frame)
        return aligner.correlate(candidate.compute_placement(original.size)) + _SIMPLER_FIT_TOLERANCE * simplicity

    best = max(candidates, key=compute_score)
    placement = best.compute_placement(original.size)
    content_box, correlation = aligner.find_content(placement)
    if correlation < _MIN_CORRELATION:
        return None
    if content_box & best.copy_box == best.copy_box:
        return best
    trimmed = _list_registrations(placement, original.size, content_box)
    return trimmed[-1] if trimmed else None
