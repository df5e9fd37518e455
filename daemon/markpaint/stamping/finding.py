"""Locate known artwork in an image at any scale and opacity, and return its shape as a mask.

Opacity and background change the magnitude of a watermark's edges but not their direction. A match is therefore scored
as the weighted mean cosine between the artwork's gradients and the image's. A coarse multi-scale search proposes
candidates, which are refined and tested at a higher resolution.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from PIL import Image

from markpaint.imaging.geometry import Box
from markpaint.stamping.legibility import add_outline, compute_outline_width, unpremultiply
from markpaint.stamping.placement import downscale_to_srgb
from markpaint.stamping.stamp import compute_mask, resize_artwork
from markpaint_client.errors import InputError
from markpaint_client.pictures import Picture, Pixels

_MAX_SEARCH_SIDE = 2048
_MIN_LONG_SIDE, _MIN_SHORT_SIDE = 48, 9
"""In pixels at the search resolution. Smaller shapes occur in photos by chance."""
_COARSE_TEMPLATE_AREA = 2000
"""A pyramid level searches template areas from this to four times this, in its own pixels."""
_FINE_TEMPLATE_AREA = 16_000
_SCALE_STEP_PIXELS = 4
"""The difference between the longer sides of consecutive coarse templates."""
_COARSE_SIZE_PENALTY = 8
"""Divided by the square root of a template's area, as a small template matches by chance more easily."""
_CANDIDATE_COUNT = 10
_MAX_INSTANCE_COUNT = 400
_GRADIENT_FLOOR = 0.01
"""Gradients below this, per pixel on [0, 1], are mostly noise and get less than unit length."""
_MIN_SCORE = 0.15
_MIN_SIGNIFICANCE = 9.0
"""A match must exceed `_MIN_SCORE` by this, divided by the square root of the template's edge pixel count."""
_MIN_REPEAT_SCORE = 0.25
_BACKGROUND_SIGMA = 8
_MIN_RELATIVE_OUTLINE_OPACITY = 0.3
_MAX_FLOW_AREA = 160_000
_MAX_FLOW = 2
_FLOW_SIGMA = 6
_FLOW_TEMPERATURE = 0.06


@dataclass(frozen=True)
class _Match:
    score: float
    box: Box
    """Of the artwork without an outline, in pixels of the full image."""
    is_outlined: bool


def _compute_gradients(image: Pixels) -> Pixels:
    """Return (H, W, 2) x and y derivatives of a smoothed (H, W) image."""
    smoothed = cv2.GaussianBlur(image, (0, 0), 0.6)
    return np.dstack([cv2.Sobel(smoothed, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0)])


def _compute_magnitude(gradients: Pixels) -> Pixels:
    magnitude: Pixels = np.hypot(gradients[..., 0], gradients[..., 1])
    return magnitude


def _compute_directions(image: Pixels) -> Pixels:
    gradients = _compute_gradients(image)
    directions: Pixels = gradients / (_compute_magnitude(gradients)[..., None] + _GRADIENT_FLOOR)
    return directions


def _correlate(directions: Pixels, template: Pixels) -> Pixels:
    """Return the mean cosine for each position of `template`'s top left corner."""
    total_weight = np.float32(_compute_magnitude(template).sum() + 1e-6)
    scores: Pixels = cv2.matchTemplate(directions, template, cv2.TM_CCORR) / total_weight
    return scores


def _estimate_flow(directions: Pixels, template: Pixels) -> Pixels:
    """Return the smooth displacement (H, W, 2) of `template` that aligns it best, as a soft argmax over shifts."""
    shifts = np.array(list(product(range(-_MAX_FLOW, _MAX_FLOW + 1), repeat=2)), np.float32)
    products = [(np.roll(template, (int(dy), int(dx)), (0, 1)) * directions).sum(2) for dx, dy in shifts]
    scores = np.dstack([cv2.GaussianBlur(values, (0, 0), _FLOW_SIGMA) for values in products])
    scores /= cv2.GaussianBlur(_compute_magnitude(template), (0, 0), _FLOW_SIGMA)[..., None] + 1e-3
    weights = np.exp((scores - scores.max(2, keepdims=True)) / _FLOW_TEMPERATURE)
    flow: Pixels = (weights @ shifts) / weights.sum(2, keepdims=True)
    return flow


class _Search:
    def __init__(self, picture: Picture, artwork: Image.Image) -> None:
        self._picture, self._image_box = picture, Box(0, 0, *picture.size)
        self._base_scale = min(1, _MAX_SEARCH_SIDE / max(picture.size))
        self._artwork_box = Box(0, 0, *artwork.size)
        self._artwork = artwork.convert("RGBa").reduce(max(1, max(artwork.size) // 600)).convert("RGBA")
        rgba = resize_artwork(self._artwork, (64, 64)).reshape(-1, 4)
        # Colours are projected on the axis along which the artwork differs most from mid-grey.
        deviations = rgba[:, :3] - 0.5 * rgba[:, 3:]
        axis = np.linalg.eigh(deviations.T @ deviations + 1e-3)[1][:, -1]
        self._colour_axis = (axis / np.abs(axis).sum()).astype(np.float32)
        self._mean_value = float(unpremultiply(rgba.mean(0)) @ self._colour_axis)
        self._grey_value = float(0.5 * self._colour_axis.sum())

    def _load_window(self, box: Box, scale: float) -> Pixels:
        """Return the projected (H, W) pixels of `box`, which may extend beyond the image, resized by `scale`."""
        inner, size = box & self._image_box, box.scale_size(scale)
        padding = ((inner.top - box.top, box.bottom - inner.bottom), (inner.left - box.left, box.right - inner.right))
        pixels = np.pad(self._picture.pixels[inner.slices], (*padding, (0, 0)), "edge")
        window: Pixels = downscale_to_srgb(Picture(pixels, self._picture.profile), size[2:]) @ self._colour_axis
        return window

    def _render(self, size: tuple[int, int], is_outlined: bool, margin: int) -> Pixels:
        """Return premultiplied RGBA at `size`, with `margin` pixels around it that include any outline."""
        rgba, outline_width = resize_artwork(self._artwork, size), compute_outline_width(*size) * is_outlined
        rgba = add_outline(rgba, outline_width) if is_outlined else rgba
        return np.pad(rgba, ((margin - outline_width,) * 2, (margin - outline_width,) * 2, (0, 0)))

    def _create_template(self, rgba: Pixels, background: Pixels | float) -> Pixels:
        """Return the gradients (H, W, 2) that compositing `rgba` adds to a smooth `background`."""
        value, alpha = rgba[..., :3] @ self._colour_axis, np.ascontiguousarray(rgba[..., 3])
        template: Pixels = _compute_gradients(value) - np.atleast_3d(np.float32(background)) * _compute_gradients(alpha)
        return template

    def _score_coarsely(self, directions: Pixels, size: tuple[int, int], is_outlined: bool) -> Pixels:
        """Return scores by the artwork's top left corner. `directions` is padded by 3 pixels."""
        rgba = self._render(size, is_outlined, 3)
        if is_outlined:
            return _correlate(directions, self._create_template(rgba, self._mean_value))
        # Mid-tone artwork may be lighter or darker than its background.
        return np.abs(_correlate(directions, self._create_template(rgba, self._grey_value + 0.02)))

    def _load_level(self, scale: float) -> Pixels:
        return np.pad(_compute_directions(self._load_window(self._image_box, scale)), ((3, 3), (3, 3), (0, 0)))

    def _get_level_scale(self, area: float) -> float:
        """Return the scale of the pyramid level that searches for artwork covering `area` pixels."""
        octave = math.floor(math.log(area * self._base_scale**2 / _COARSE_TEMPLATE_AREA, 4))
        return self._base_scale / 2.0 ** max(0, octave)

    def propose_matches(self) -> Iterator[_Match]:
        """Yield the best coarse match at each scale, with and without an outline."""
        artwork_box, levels = self._artwork_box, {}
        scale = min(self._image_box.width / artwork_box.width, self._image_box.height / artwork_box.height)
        short_side, long_side = sorted(artwork_box[2:])
        while scale * self._base_scale >= max(_MIN_LONG_SIDE / long_side, _MIN_SHORT_SIDE / short_side):
            level = self._get_level_scale(artwork_box.area * scale**2)
            if level not in levels:
                levels = {level: self._load_level(level)}
            template_box = artwork_box.scale_size(scale * level) & self._image_box.scale_size(level)
            for is_outlined in (False, True):
                _, score, _, (x, y) = cv2.minMaxLoc(self._score_coarsely(levels[level], template_box[2:], is_outlined))
                box = artwork_box.scale_size(scale).translate(round(x / level), round(y / level))
                yield _Match(score - _COARSE_SIZE_PENALTY / math.sqrt(template_box.area), box, is_outlined)
            scale /= 1 + min(0.08, _SCALE_STEP_PIXELS / max(template_box.width, template_box.height))

    def propose_repeats(self, match: _Match) -> Iterator[_Match]:
        """Yield coarse matches of the same size elsewhere in the image, best first."""
        level = self._get_level_scale(match.box.area)
        directions, size = self._load_level(level), match.box.scale_size(level) & self._image_box.scale_size(level)
        scores = np.maximum(*(self._score_coarsely(directions, size[2:], is_outlined) for is_outlined in (False, True)))
        x, y = round(match.box.left * level), round(match.box.top * level)
        for _ in range(_MAX_INSTANCE_COUNT):
            scores[max(0, y - size.height + 1) : y + size.height, max(0, x - size.width + 1) : x + size.width] = 0
            _, score, _, (x, y) = cv2.minMaxLoc(scores)
            if score < _MIN_REPEAT_SCORE:
                return
            box = match.box.translate(round(x / level) - match.box.left, round(y / level) - match.box.top)
            yield _Match(score, box, match.is_outlined)

    def refine(self, match: _Match) -> _Match:
        """Search nearby sizes and positions. The result's score is its margin over the acceptance threshold."""
        scale = min(1, math.sqrt(_FINE_TEMPLATE_AREA / match.box.area))
        window_box = match.box.expand(round(0.06 * max(match.box.width, match.box.height) + 8 / scale))
        window = self._load_window(window_box, scale)
        directions, background = _compute_directions(window), cv2.GaussianBlur(window, (0, 0), _BACKGROUND_SIGMA)

        def evaluate(factor: float, is_outlined: bool) -> tuple[float, float, _Match]:
            artwork_scale = factor * math.sqrt(match.box.area / self._artwork_box.area)
            rgba = self._render(self._artwork_box.scale_size(artwork_scale * scale)[2:], is_outlined, 4)
            top, left = ((outer - inner) // 2 for outer, inner in zip(window.shape, rgba.shape, strict=False))
            template = self._create_template(rgba, background[Box.from_shape(rgba.shape).translate(left, top).slices])
            _, score, _, (x, y) = cv2.minMaxLoc(_correlate(directions, template))
            magnitude = _compute_magnitude(template)
            edge_pixel_count = magnitude.sum() ** 2 / (np.square(magnitude).sum() + 1e-9)
            margin = score - _MIN_SCORE - _MIN_SIGNIFICANCE / math.sqrt(edge_pixel_count + 1)
            dx, dy = window_box.left + round((x + 4) / scale), window_box.top + round((y + 4) / scale)
            return (
                score,
                factor,
                _Match(margin, self._artwork_box.scale_size(artwork_scale).translate(dx, dy), is_outlined),
            )

        best = evaluate(1, match.is_outlined)
        for step in (0.03, 0.015, 0.007):
            best = max(
                best,
                *(evaluate(best[1] + offset, match.is_outlined) for offset in (-step, step)),
                key=lambda result: result[0],
            )
        return max(best, evaluate(best[1], not match.is_outlined), key=lambda result: result[0])[2]

    def draw_mask(self, match: _Match, mask: Pixels) -> None:
        """Add the match's shape to `mask`, warped to fit the image, and with the outline if the image has one."""
        size = match.box.width, match.box.height
        margin = compute_outline_width(*size) + _MAX_FLOW + 2
        box = match.box.expand(margin)
        window = self._load_window(box, min(1, math.sqrt(_MAX_FLOW_AREA / box.area)))
        background = cv2.GaussianBlur(window, (0, 0), _BACKGROUND_SIGMA)

        def create_template(rgba: Pixels) -> Pixels:
            return self._create_template(cv2.resize(rgba, window.shape[::-1], interpolation=cv2.INTER_AREA), background)

        variants = [self._render(size, is_outlined, margin) for is_outlined in (False, True)]
        flow = _estimate_flow(_compute_directions(window), create_template(variants[match.is_outlined]))
        flow = cv2.resize(flow, (box.width, box.height)) * np.float32(box.width / window.shape[1])
        rows, columns = np.indices((box.height, box.width), np.float32)
        plain, outlined = (
            cv2.remap(rgba, columns - flow[..., 0], rows - flow[..., 1], cv2.INTER_LINEAR) for rgba in variants
        )
        # A thin outline barely changes the match's score, so its opacity is estimated by least squares.
        layers = np.stack([create_template(plain).ravel(), create_template(outlined - plain).ravel()], 1)
        artwork_opacity, outline_opacity = np.linalg.lstsq(layers, _compute_gradients(window).ravel())[0]
        rgba = outlined if outline_opacity > _MIN_RELATIVE_OUTLINE_OPACITY * artwork_opacity else plain
        visible_box = box & self._image_box
        mask[visible_box.slices] |= compute_mask(rgba[..., 3])[visible_box.relative_to(box).slices]


def find_watermark(picture: Picture, artwork: Image.Image) -> Pixels:
    """Return the (H, W) uint8 mask of every instance of RGBA `artwork` that has the best match's size."""
    search = _Search(picture, artwork)
    candidates = sorted(search.propose_matches(), key=lambda match: -match.score)[:_CANDIDATE_COUNT]
    best_match = max(map(search.refine, candidates), key=lambda match: match.score, default=None)
    if best_match is None or best_match.score < 0:
        raise InputError("The logo was not found in the picture; give the mark's position with a mask.")
    mask = np.zeros(picture.pixels.shape[:2], np.uint8)
    search.draw_mask(best_match, mask)
    for repeat in map(search.refine, search.propose_repeats(best_match)):
        if repeat.score >= 0:
            search.draw_mask(repeat, mask)
    return mask
