"""Removal damage, with a stub inpainter that fills with the mean of the surroundings."""

import numpy as np
import pytest

from markpaint.engine.jobs import run
from markpaint.stamping.damage import measure_removal_damage
from markpaint_client import Options, Picture
from markpaint_client.request import Request
from tests.stamping.support import stamp
from tests.support import create_mean_fill_roster


@pytest.mark.parametrize("hidden_value", [100, 49])
def test_damage_is_the_difference_between_the_fill_and_the_hidden_content(hidden_value):
    unmarked = Picture(np.full((500, 900, 3), 100, np.uint8))
    pixels, mask = stamp(picture=unmarked, position=(0.8, 0.3), warp=0, opacity=1)
    unmarked.pixels[mask] = hidden_value
    request = Request("protect", Picture(pixels), mask * np.uint8(255), options=Options(method="exact", steps=1))
    damage = measure_removal_damage(unmarked, request.mask, run(request, create_mean_fill_roster()))
    assert damage == pytest.approx((100 - hidden_value) / 255, abs=0.005)
