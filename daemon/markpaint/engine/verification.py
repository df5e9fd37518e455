"""Build the unprotected control for a copy of an image, so that only protection distinguishes the two.

The control is the original with everything else that was done to the copy: its crop, scale and border, its tone and
sharpness, its encoding, and its local edits. Errors and thresholds are in 8-bit levels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from markpaint.engine.attack.frame import MAX_OPACITY, compute_frame_width
from markpaint.engine.threat.layout import find_watermark_boxes
from markpaint.imaging.colour import flatten_to_srgb
from markpaint.imaging.edits import find_local_edits, find_opaque_edits, sample_pixels, transfer_global_edits
from markpaint.imaging.geometry import Box, Mask, boxes_to_mask, dilate_mask
from markpaint.imaging.lossy import round_trip
from markpaint.imaging.mark_comparison import compare_mark
from markpaint.imaging.registration import Registration, register_copy
from markpaint.imaging.resizing import resize_mask
from markpaint_client.encoding import Encoding
from markpaint_client.errors import InputError
from markpaint_client.options import Options
from markpaint_client.pictures import Picture, Pixels, binarize_mask
from markpaint_client.request import Request
from markpaint_client.results import Report

_FRAME_MARGIN_RATIO = 1.25
"""No edit is fitted within this many frame widths of a mark's box: filters and codecs spread the frame a little."""
_MIN_FIT_FRACTION = 0.02
"""If the margins leave less of the image than this, as with tiled marks, edits are fitted on the marks too."""
_MAX_FITTED_ERROR_RATIO = 0.8
"""Fitted edits are applied only if they reduce the mean absolute error to this fraction."""
_NEGLIGIBLE_ERROR = 0.1
_MAX_UNEXPLAINED_ERROR = 20
_LOCAL_EDIT_THRESHOLD = 32
"""Apart from the frame, protection is fainter than this after a blur, unless the epsilon option is larger."""
_LOCAL_EDIT_MARGIN = 6
_MAX_EDITED_FRACTION = 0.3
_MARK_EDGE_WIDTH = 2
_MIN_DETAIL_LAPLACIAN = 8
_MIN_VISIBLE_MARK_FRACTION = 0.5


@dataclass(frozen=True, eq=False)
class MatchedCopy:
    request: Request
    """With the copy in the control's pixel format, and the mask in the copy's coordinates."""
    control: Picture
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _Marks:
    """The watermarks of one image."""

    selection: Mask
    boxes: list[Box]
    frame_margin: int

    @classmethod
    def from_mask(cls, mask: Pixels, frame_width: float) -> _Marks:
        selection = binarize_mask(mask)
        return cls(selection, find_watermark_boxes(selection), round(_FRAME_MARGIN_RATIO * frame_width))

    def expand_box(self, box: Box, margin_count: int) -> Box:
        return box.expand(margin_count * self.frame_margin) & Box.from_shape(self.selection.shape)

    @cached_property
    def frame_mask(self) -> Mask:
        """The marks, and every pixel that their frames may have changed."""
        return boxes_to_mask([self.expand_box(box, 1) for box in self.boxes], Box.from_shape(self.selection.shape))

    def are_outside(self, visible_box: Box) -> bool:
        """Whether there are marks, and none has `_MIN_VISIBLE_MARK_FRACTION` of its pixels inside `visible_box`."""
        fractions = [
            self.selection[(box & visible_box).slices].sum() / self.selection[box.slices].sum() for box in self.boxes
        ]
        return bool(max(fractions, default=1) < _MIN_VISIBLE_MARK_FRACTION)


def _build_refusal(reason: str) -> InputError:
    return InputError(f"The image is not a copy of this original, or is too altered to compare: {reason}.")


def _describe_geometry(registration: Registration) -> str:
    source, box = registration.rounded_original_box, registration.copy_box
    return (
        f"The image shows {source.width} x {source.height} of the original, from {source.left},{source.top},"
        f" as {box.width} x {box.height} at {box.left},{box.top}. The original was cropped and scaled to match."
    )


def _register(copy: Picture, original: Picture, original_marks: _Marks) -> Registration | None:
    """Return None if the two have no detail in common, but the same aspect ratio."""
    # Protection leaves the mark itself alone, and on a plain background only the mark shows the geometry.
    exclusion_mask = original_marks.frame_mask & ~original_marks.selection
    registration = register_copy(copy, original, exclusion_mask.view(np.uint8) * np.uint8(255))
    (width, height), (original_width, original_height) = copy.size, original.size
    if not registration and abs(original_width * height - original_height * width) > 1.5 * max(original.size):
        raise _build_refusal("no crop of the original matches it")
    return registration


def _build_control(
    copy: Picture, warped_original: Pixels, copy_box: Box, marks: _Marks, encoding: Encoding | None, fits_edits: bool
) -> tuple[Picture, float, bool]:
    """Return the encoded control, its mean absolute error away from the marks, and whether edits were applied."""
    overlap = copy_box.slices
    fit_mask = ~marks.frame_mask[overlap]
    indices = sample_pixels(fit_mask if fit_mask.mean() >= _MIN_FIT_FRACTION else fit_mask | marks.selection[overlap])

    def encode_with_border(overlap_pixels: Pixels) -> tuple[Picture, float]:
        pixels = copy.pixels.copy()
        pixels[overlap] = overlap_pixels
        control = round_trip(Picture(pixels), encoding)
        return control, float(cv2.absdiff(control.pixels[overlap][indices], copy.pixels[overlap][indices]).mean())

    control, error = encode_with_border(warped_original)
    if fits_edits and error > _NEGLIGIBLE_ERROR:
        edited_control, edited_error = encode_with_border(
            transfer_global_edits(warped_original, copy.pixels[overlap], indices)
        )
        if edited_error < _MAX_FITTED_ERROR_RATIO * error:
            return edited_control, edited_error, True
    return control, error, False


def _find_edits(copy: Pixels, control: Pixels, marks: _Marks, threshold: float) -> Mask:
    """Return the stickers, captions and other local differences that protection cannot have made."""
    difference_mask = find_local_edits(copy, control, threshold)
    # An edit that reaches a frame from outside may continue across it.
    edit_mask = difference_mask & dilate_mask(difference_mask & ~marks.frame_mask, marks.frame_margin)
    if (frame_region := difference_mask & marks.frame_mask & ~marks.selection).any():
        edit_mask |= find_opaque_edits(copy, control, frame_region, MAX_OPACITY, threshold)
    return dilate_mask(edit_mask, _LOCAL_EDIT_MARGIN) & ~marks.selection


def _is_reproduced(copy: Pixels, control: Pixels, marks: _Marks) -> bool:
    """Whether the control equals the copy on most of the detail away from the marks, as after `protect --for`."""
    is_detail = (np.abs(cv2.Laplacian(control[..., 1], cv2.CV_16S)) >= _MIN_DETAIL_LAPLACIAN) & ~marks.frame_mask
    return bool(2 * np.count_nonzero(is_detail & (copy[..., 1] == control[..., 1])) > np.count_nonzero(is_detail))


def _is_mark_erased(copy: Pixels, control: Pixels, marks: _Marks, is_tone_fitted: bool) -> bool:
    """Whether the copy lacks a mark that the control has. Raise `InputError` if they differ there in another way."""
    for box in marks.boxes:
        window_box = marks.expand_box(box, 2)
        window = window_box.slices
        selection = marks.selection[window] & boxes_to_mask([box.relative_to(window_box)], window_box)
        comparison = compare_mark(copy[window], control[window], selection, ~marks.frame_mask[window], is_tone_fitted)
        if comparison.error <= comparison.tolerance:
            continue
        if comparison.has_weaker_edges:
            return True
        raise InputError(
            f"The image and the original differ inside the selection (by {comparison.error:.1f} levels RMS, expected"
            f" at most {comparison.tolerance:.1f}). The original must have the same mark, before protection."
        )
    return False


def match_copy(request: Request, original: Picture) -> MatchedCopy | None:
    """Match `original` to the copy in `request`, or return None if the copy's mark was erased or cropped off.

    Raises `InputError` if the two cannot be compared.
    """
    copy, srgb_original = flatten_to_srgb(request.picture), flatten_to_srgb(original)
    original_marks = _Marks.from_mask(resize_mask(request.mask, original.size), compute_frame_width(original.size))
    full_frame = Registration.from_frames(original.size, copy.size)
    found_registration = _register(copy, srgb_original, original_marks)
    registration = found_registration or full_frame
    source_box, copy_box = registration.rounded_original_box, registration.copy_box
    if original_marks.are_outside(source_box):
        return None
    is_mask_on_original = request.mask.shape[::-1] == original.size
    mask = registration.warp_mask(request.mask, copy.size) if is_mask_on_original else request.mask
    # The frame was drawn at the original's size or, for a site, at the copy's.
    scale = copy_box.width / source_box.width
    marks = _Marks.from_mask(mask, max(scale * compute_frame_width(original.size), compute_frame_width(copy.size)))

    # Without a registration, a fitted tone curve could flatten any two images into agreement.
    control, error, has_global_edits = _build_control(
        copy, registration.warp_image(srgb_original), copy_box, marks, request.encoding, bool(found_registration)
    )
    epsilon_levels = 255 * (request.options.epsilon or 0)
    if error > (max_error := max(_MAX_UNEXPLAINED_ERROR, epsilon_levels)):
        raise _build_refusal(f"it differs by {error:.0f} levels on average, expected at most {max_error:.0f}")
    edit_mask = _find_edits(copy.pixels, control.pixels, marks, max(_LOCAL_EDIT_THRESHOLD, epsilon_levels))
    if (edited_fraction := edit_mask[copy_box.slices].mean()) > _MAX_EDITED_FRACTION:
        raise _build_refusal(f"{edited_fraction:.0%} of it differs, expected at most {_MAX_EDITED_FRACTION:.0%}")
    if _is_mark_erased(copy.pixels, control.pixels, marks, has_global_edits):
        return None

    notes = [] if registration == full_frame else [_describe_geometry(registration)]
    if has_global_edits:
        notes.append("The image's tone, colour or sharpness differs from the original's, which was adjusted to match.")
    if edit_mask.any():
        notes.append("Parts of the image were edited or covered; those differences do not count as protection.")
    formats = [(image.pixels.shape, image.pixels.dtype, image.profile) for image in (request.picture, original)]
    if not notes and formats[0] == formats[1]:
        # A remover may read the stored values, so an unaltered copy keeps its depth, alpha and profile.
        return MatchedCopy(request, round_trip(original, request.encoding), notes)
    if (notes or copy.size != original.size) and not _is_reproduced(copy.pixels, control.pixels, marks):
        # Another resampling kernel leaks a different amount of the mark past a tight mask, which changes the fill.
        edit_mask |= dilate_mask(marks.selection, round(_MARK_EDGE_WIDTH * max(1, scale)))
    control = Picture(np.where(edit_mask[..., None], copy.pixels, control.pixels))
    return MatchedCopy(replace(request, picture=copy, mask=mask), control, notes)


def describe_missing_mark(report: Report, options: Options) -> None:
    """Add an evaluation's fields to `report`, for a copy that has no mark to run a remover on."""
    report["mark_missing"], report["verdict"], report["protected"] = True, "removed", False
    report["method"], report["removers"], report["seed"] = options.method, [], options.seed
    report["claim"], report["advice"], report["retry"] = "No remover was run.", None, None
    report["shrunk"], report["visibility"] = None, None
