"""Automatic placement."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from markpaint.imaging.geometry import Box, boxes_to_mask
from markpaint.stamping.placement import FRAME_MARGIN, choose_box, suggest_offset
from markpaint_client import InputError, Picture
from tests.stamping.support import GREY, stamp

IMAGE_BOX = Box(0, 0, 600, 400)
LEFT_OBJECT, RIGHT_OBJECT = Box(150, 120, 260, 145), Box(350, 250, 460, 275)


def draw_objects(*objects):
    pixels = GREY.pixels.copy()
    for box, value in objects:
        pixels[box.slices] = value
    return Picture(pixels)


def create_mask(box):
    return boxes_to_mask([box], IMAGE_BOX) * np.uint8(255)


def test_watermark_covers_content_that_cannot_be_interpolated():
    _, mask = stamp(picture=draw_objects((RIGHT_OBJECT, 0)))
    assert mask[RIGHT_OBJECT.slices].mean() > 0.9


def test_flat_image_gives_the_centre():
    assert choose_box(GREY, (200, 48)) == (200, 176, 400, 224)


def test_position_that_is_cheap_to_crop_off_is_rejected():
    _, mask = stamp(picture=draw_objects((Box(200, 22, 310, 47), 0), (RIGHT_OBJECT, 70)))
    assert mask[RIGHT_OBJECT.slices].mean() > 0.9


@pytest.mark.parametrize(("colour", "expected_object"), [("white", RIGHT_OBJECT), ("black", LEFT_OBJECT)])
def test_position_with_contrast_is_preferred(colour, expected_object):
    picture = draw_objects((IMAGE_BOX, 128), (LEFT_OBJECT, 255), (RIGHT_OBJECT, 1))
    assert stamp(Image.new("RGBA", (400, 100), colour), picture)[1][expected_object.slices].mean() > 0.9


def test_watermark_and_frame_avoid_keep_out():
    picture = draw_objects((LEFT_OBJECT, 0), (RIGHT_OBJECT, 60))
    box = choose_box(picture, (150, 38), create_mask(LEFT_OBJECT))
    assert not (box.expand(FRAME_MARGIN) & LEFT_OBJECT).area
    assert (box & RIGHT_OBJECT).area


def test_keep_out_that_leaves_no_position_is_an_error():
    with pytest.raises(InputError, match="no position for a 150 x 38 mark"):
        choose_box(GREY, (150, 38), create_mask(IMAGE_BOX.expand(-30)))


def test_offset_moves_a_bare_mask_onto_the_content():
    box = Box(5, 5, 155, 43)
    offset = suggest_offset(draw_objects((RIGHT_OBJECT, 0)), create_mask(box))
    assert (box.translate(*offset) & RIGHT_OBJECT).area > 0.9 * RIGHT_OBJECT.area


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(16, 300), st.integers(16, 300), st.floats(0, 1), st.floats(0, 1))
def test_box_is_inside_the_image_for_any_sizes(width, height, width_fraction, height_fraction):
    size = max(1, round(width * width_fraction)), max(1, round(height * height_fraction))
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    box = choose_box(Picture(pixels), size)
    assert box & Box(0, 0, width, height) == box
    assert (box.width, box.height) == size
