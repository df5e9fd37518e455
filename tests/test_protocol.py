"""Messages and options round-trip, and invalid ones raise InputError."""

from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from markpaint_client import Encoding, InputError, Options, Picture
from markpaint_client.messages import MAX_HEADER_BYTES, Message, decode, encode
from markpaint_client.options import OPTIONS
from markpaint_client.request import Request

values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text(max_size=8) | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=8), inner, max_size=4),
    max_leaves=6,
)
pixels = st.sampled_from(["uint8", "uint16", "float32"]).flatmap(
    lambda depth: arrays(
        depth,
        st.tuples(st.integers(16, 20), st.integers(16, 20), st.integers(1, 4)),
        elements=st.floats(-2, 2, width=32) if depth == "float32" else None,
    )
)


def create_request(array, **fields):
    mask = np.zeros(array.shape[:2], np.uint8)
    mask[4:8, 4:8] = 255
    return Request("protect", Picture(array, b"a profile"), mask, **fields)


@given(pixels, pixels, st.integers(0, 2**32 - 1), st.booleans())
def test_request_round_trips_through_encoding(picture, target, seed, mirrored):
    options = Options(seed=seed, epsilon="8/255", models="mae,lama")
    picture = picture[:, ::-1] if mirrored else picture
    sent = create_request(picture, target=Picture(target), options=options, encoding=Encoding("WEBP", 80))
    received = Request.from_message(decode(encode(sent.to_message("job"))))
    assert (received.options, received.encoding, received.picture.profile) == (options, sent.encoding, b"a profile")
    for actual, expected in (
        (received.picture.pixels, picture),
        (received.target.pixels, target),
        (received.mask, sent.mask),
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)


@given(st.lists(st.binary(max_size=40), max_size=3))
def test_random_bytes_are_refused(parts):
    with pytest.raises(InputError):
        decode(parts)


@pytest.mark.parametrize(
    "path",
    [
        *([key] for key in ("version", "type", "id", "body", "frames")),
        *(["frames", 0, key] for key in ("name", "depth", "shape")),
        *(["body", key] for key in ("options", "encoding", "target")),
        *(["body", "options", key] for key in OPTIONS),
    ],
    ids=str,
)
@given(value=values)
def test_any_value_in_a_header_gives_a_request_or_an_input_error(path, value):
    header, *frames = encode(create_request(np.zeros((16, 16, 3), np.uint8)).to_message("job"))
    container = header = msgpack.unpackb(header)
    for key in path[:-1]:
        container = container[key]
    container[path[-1]] = value
    with suppress(InputError):
        assert Request.from_message(decode([msgpack.packb(header), *frames])).picture.size == (16, 16)


def test_a_frame_of_the_wrong_length_and_a_long_header_are_refused():
    header, frame = encode(Message("protect", "job", frames={"picture": np.zeros((4, 4, 3), np.uint8)}))
    for parts in ([header], [header, frame[1:]], [header, frame, frame]):
        with pytest.raises(InputError, match="malformed"):
            decode(parts)
    with pytest.raises(InputError, match="too long"):
        decode(encode(Message("hello", "x" * MAX_HEADER_BYTES)))


def test_options_parse_command_line_strings():
    options = Options(epsilon="8/255", steps="12", models="MAE, lama,mae", method="Exact")
    assert (options.epsilon, options.steps, options.models, options.method) == (8 / 255, 12, ("mae", "lama"), "exact")


@pytest.mark.parametrize(
    "invalid_options",
    [
        *({"epsilon": value} for value in (8, 0, "1/0", "nan", "1e999999999")),
        *({"steps": value} for value in (0, 1.5, True)),
        {"method": "quick"},
        {"models": ""},
        {"colour": "red"},
    ],
    ids=str,
)
def test_invalid_option_error_names_the_option(invalid_options):
    with pytest.raises(InputError, match=next(iter(invalid_options))):
        Options.of(invalid_options)
