"""Stamp options as strings and as Python values."""

import pytest

from markpaint.stamping.options import create_watermark
from markpaint.stamping.stamp import Layout
from markpaint_client import InputError


@pytest.mark.parametrize(
    "values",
    [
        {"position": "Bottom-Left", "size": "20%", "warp": "0"},
        {"position": (0, 1), "size": 0.2, "warp": 0, "tile": False},
    ],
)
def test_strings_and_python_values_are_equivalent(values):
    assert create_watermark({"text": "A", "logo": None, **values}).layout == Layout((0, 1), 0.2, warp=0)


@pytest.mark.parametrize(
    "values", [{"position": (0, 1, 0)}, {"position": 1}, {"size": 20}, {"tile": "no"}, {"logo": "a"}]
)
def test_invalid_value_is_named(values):
    with pytest.raises(InputError, match=f"--{next(iter(values))}"):
        create_watermark({"text": "A", **values})
