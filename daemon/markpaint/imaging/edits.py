"""Estimate the tone curves, colour mixing, sharpening or blur between two aligned images, and find local edits.

Images are uint8 RGB arrays of one shape (H, W, 3). Intensities and thresholds are in 8-bit levels.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from markpaint.imaging.geometry import Mask
from markpaint_client.pictures import Pixels

_MAX_SAMPLE_COUNT = 20_000
_KNOT_COUNT = 12
"""Of each piecewise-linear tone curve."""
_CURVATURE_PENALTY, _RIDGE_PENALTY = 1e-3, 1e-6
"""Per sample. They extend a curve in a straight line over the levels that no sample has."""
_BLUR_SIGMAS = (0.5, 1.0, 2.0, 4.0, 8.0)
"""Sharpening and blur are fitted as a weighted sum of the differences between the image and these blurs of it."""
_HUBER_THRESHOLD = 4
_REWEIGHTING_COUNT = 4
_ALTERNATION_COUNT = 3
_LOCAL_EDIT_SIGMA, _OPAQUE_EDIT_SIGMA = 3, 1.5

SampleIndices = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The rows and the columns of some pixels."""


def sample_pixels(mask: Mask) -> SampleIndices:
    """Return a repeatable random sample of the set pixels of `mask`, which must have some."""
    generator = np.random.default_rng(0)
    candidates = generator.choice(mask.size, min(mask.size, 10 * _MAX_SAMPLE_COUNT), replace=False)
    rows, columns = np.divmod(candidates[mask.ravel()[candidates]][:_MAX_SAMPLE_COUNT], mask.shape[1])
    return rows, columns


def _solve_robustly(features: Pixels, targets: Pixels, penalty: Pixels) -> Pixels:
    """Huber regression of (N, M) `targets` on (N, K) `features`, with a (K, K) quadratic `penalty` per sample."""
    weights = np.ones((len(features), 1))
    for _ in range(_REWEIGHTING_COUNT):
        weighted_features = (features * weights).T
        coefficients = np.linalg.solve(
            weighted_features @ features + weights.sum() * penalty, weighted_features @ targets
        )
        residuals = np.abs(features @ coefficients - targets).max(1, keepdims=True)
        weights = _HUBER_THRESHOLD / residuals.clip(min=_HUBER_THRESHOLD)
    return coefficients


def _fit_tone(source: Pixels, target_samples: Pixels, indices: SampleIndices) -> Pixels:
    """Return `source` as float32, with each output channel fitted as a sum of curves of the three input channels."""
    knots = np.linspace(0, 255, _KNOT_COUNT)
    basis = (1 - np.abs(np.arange(256)[:, None] - knots) / knots[1]).clip(min=0)
    source_samples = source[indices]
    curvature = np.diff(np.eye(_KNOT_COUNT), 2, axis=0)
    penalty = np.kron(np.eye(3), _CURVATURE_PENALTY * curvature.T @ curvature + _RIDGE_PENALTY * np.eye(_KNOT_COUNT))
    features = basis[source_samples].reshape(len(source_samples), -1)
    coefficients = _solve_robustly(features, target_samples - source_samples, penalty)
    toned = source.astype(np.float32)
    for channel, lookup_table in enumerate(basis @ coefficients.reshape(3, _KNOT_COUNT, 3)):
        toned += lookup_table.astype(np.float32)[source[..., channel]]
    return toned.clip(0, 255, out=toned)


def _fit_filter(source: Pixels, target_samples: Pixels, indices: SampleIndices) -> Pixels:
    """Return the float32 `source`, filtered with the symmetric kernel that brings it nearest to the samples."""
    source_samples = source[indices]
    blurred_samples = [cv2.GaussianBlur(source, (0, 0), sigma)[indices] for sigma in _BLUR_SIGMAS]
    features = np.stack([(samples - source_samples).ravel() for samples in blurred_samples], 1).astype(float)
    differences = (target_samples - source_samples).reshape(-1, 1)
    weights = _solve_robustly(features, differences, _CURVATURE_PENALTY * np.eye(len(_BLUR_SIGMAS))).ravel().tolist()
    filtered = source * (1 - sum(weights))
    for sigma, weight in zip(_BLUR_SIGMAS, weights, strict=True):
        filtered += weight * cv2.GaussianBlur(source, (0, 0), sigma)
    return filtered


def transfer_global_edits(source: Pixels, target: Pixels, indices: SampleIndices) -> Pixels:
    """Return `source` with the tone, colour and sharpness of `target`, as fitted on the pixels at `indices`."""
    target_samples = target[indices].astype(float)
    filter_effect = np.zeros_like(target_samples)
    for _ in range(_ALTERNATION_COUNT):
        toned = _fit_tone(source, target_samples - filter_effect, indices)
        filtered = _fit_filter(toned, target_samples, indices)
        filter_effect = filtered[indices] - toned[indices]
    return filtered.round(out=filtered).clip(0, 255, out=filtered).astype(np.uint8)


def find_local_edits(edited: Pixels, source: Pixels, threshold: float) -> Mask:
    """Return where the two images, blurred, differ by more than `threshold` in any channel."""
    difference = cv2.absdiff(*(cv2.GaussianBlur(pixels, (0, 0), _LOCAL_EDIT_SIGMA) for pixels in (edited, source)))
    return cv2.inRange(difference, (0, 0, 0), (threshold,) * 3) == 0


def find_opaque_edits(edited: Pixels, source: Pixels, region: Mask, max_opacity: float, threshold: float) -> Mask:
    """Return the pixels of `region` that are not `source` blended with grey at up to `max_opacity`, to `threshold`."""
    edited_values, source_values = (
        cv2.GaussianBlur(pixels, (0, 0), _OPAQUE_EDIT_SIGMA)[region].astype(np.float32) for pixels in (edited, source)
    )
    darkest = (1 - max_opacity) * source_values
    level_errors = edited_values - edited_values.clip(darkest, darkest + 255 * max_opacity)
    # Such a blend scales the chroma, and keeps its hue.
    edited_chroma, source_chroma = (values - values.mean(1, keepdims=True) for values in (edited_values, source_values))
    gain = np.vecdot(edited_chroma, source_chroma) / (np.vecdot(source_chroma, source_chroma) + 1e-6)
    chroma_errors = edited_chroma - gain.clip(1 - max_opacity, 1)[:, None] * source_chroma
    edit_mask = np.zeros_like(region)
    edit_mask[region] = np.abs(np.hstack([level_errors, chroma_errors])).max(1) > threshold
    return edit_mask
