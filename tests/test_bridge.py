"""The editors' bridge: its wire format, its pixel conversions, and the real process against the real daemon."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import editor_link as link
from editor_link import Bridge, Decoder, Frame, LinkError, Message, encode_message
from markpaint.editors.frames import convert_depth, get_box, rasterise_mask, split_alpha
from markpaint.editors.plugin_files import copy_plugin
from markpaint.editors.srgb import build_perturbation_layer, convert_to_srgb
from markpaint.engine.threat.layout import find_rois
from markpaint.imaging.colour import build_adobe_rgb_profile, build_gamma_profile, convert_profile
from markpaint.imaging.geometry import Box
from markpaint_client import Client
from markpaint_client.options import OPTIONS
from markpaint_client.pictures import get_full_scale
from tests.editor_support import QUICK_OPTIONS, get_current_job, serve_http
from tests.support import create_marked_photo, wait_until

DTYPES = {"u8": np.uint8, "u16": np.uint16, "u32": np.uint32, "half": np.float16, "float": np.float32}
LINEAR = build_gamma_profile(1, [0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06])
PHOTO = np.asarray(create_marked_photo()[0])
MARK_BOX = link.Box(84, 127, 217, 160)
posix = pytest.mark.skipif(os.name != "posix", reason="it uses POSIX signals or scripts")


def create_frame(array, channels, corner=(0, 0), profile=None):
    depth = next(name for name, kind in DTYPES.items() if array.dtype == kind)
    return Frame(array.tobytes(), link.Box.from_xywh(*corner, array.shape[1], array.shape[0]), channels, depth, profile)


def add_alpha(colour, alpha=None):
    return np.dstack(
        [colour, np.full(colour.shape[:2], get_full_scale(colour) if alpha is None else alpha, colour.dtype)]
    )


def get_samples(pixels):
    return np.frombuffer(pixels.data, DTYPES[pixels.depth]).reshape(*pixels.box.size[::-1], -1)


def composite_layer(picture, layer):
    """The picture with the layer composited over it, keeping its own alpha."""
    result, top = get_samples(picture).copy(), get_samples(layer)
    np.copyto(result[get_box(layer).slices][..., : top.shape[2] - 1], top[..., :-1], where=top[..., -1:] > 0)
    return Frame(result.tobytes(), picture.box, picture.channels, picture.depth, picture.profile)


class FakeDocument(link.Document):
    def __init__(self, visible, layer=None, selection=MARK_BOX):
        self._visible, self._layer, self._selection, self.canvas = visible, layer, selection, visible.box

    def read_selection(self):
        box = self._selection
        return box and Frame(b"\xff" * box.area, box, "Y")

    def get_active_layer(self):
        return self._layer and link.Layer(None, "art", self._layer.box)

    def read_layer(self, box=None):
        return self._layer and self._layer.crop(box or self._layer.box)

    def read_visible(self, box):
        return self._visible.crop(box)

    def list_clipped_layers(self):
        return []

    def exclude_layers(self, layers):
        return nullcontext()


@st.composite
def generate_frames(draw, min_side=1):
    """Any format and any values, NaN and infinity too."""
    depth, channels = draw(st.sampled_from(list(DTYPES.values()))), draw(st.sampled_from(link.CHANNELS))
    shape = draw(st.integers(min_side, 5)), draw(st.integers(min_side, 5)), len(channels)
    values = st.floats(-0.25, 1.25, width=16) | st.floats(width=16) if np.dtype(depth).kind == "f" else None
    return create_frame(draw(arrays(depth, shape, elements=values)), channels)


values = st.recursive(
    st.none() | st.integers() | st.text() | st.floats(allow_nan=False) | st.sampled_from(["u8", "Y", 1]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


# The wire format


@given(
    st.lists(st.tuples(st.text(), st.dictionaries(st.text(), values), generate_frames(0), st.binary()), max_size=3),
    st.integers(1, 200),
)
def test_messages_survive_any_chunk_size(contents, size):
    sent = []
    for kind, body, pixels, profile in contents:
        pixels.profile = profile or None
        sent += [Message(kind, body, {"first": pixels, "second": pixels}), Message(kind)]
    stream, decoder = b"".join(part for message in sent for part in encode_message(message)), Decoder()
    received = [item for offset in range(0, len(stream), size) for item in decoder.feed(stream[offset : offset + size])]
    assert [(item.kind, item.body) for item in received] == [(item.kind, item.body) for item in sent]
    for one, other in zip(sent, received, strict=True):
        assert one.frames.keys() == other.frames.keys()
        assert all(pixels.equals(other.frames[name]) for name, pixels in one.frames.items())


def is_decoded_or_rejected(stream):
    try:
        messages = Decoder().feed(stream)
    except LinkError as error:
        return "markpaint install-plugins" in error.message
    return all(
        split_alpha(item)[0].shape[:2] == item.box.size[::-1] for one in messages for item in one.frames.values()
    )


@settings(max_examples=300)
@given(st.data())
def test_damaged_bytes_are_decoded_or_refused(data):
    stream = bytearray().join(
        encode_message(Message("protect", {"a": 1}, {"picture": create_frame(PHOTO[:2, :3], "RGB")}))
    )
    for _ in range(data.draw(st.integers(1, 3))):
        offset = data.draw(st.integers(0, len(stream)))
        stream[offset : offset + data.draw(st.integers(0, 2))] = data.draw(
            st.binary(max_size=3) | st.sampled_from([b"-", b"9"])
        )
    assert is_decoded_or_rejected(bytes(stream))


@settings(max_examples=300)
@given(st.integers(0, 12), values)
def test_any_value_in_any_field_is_decoded_or_refused(field_index, value):
    box = [0, 0, 2, 2]
    entry = ["picture", box, "Y", "u8", 0]
    header = {"version": link.VERSION, "kind": "protect", "body": {}, "frames": [entry]}
    container, key = [*((box, i) for i in range(4)), *((entry, i) for i in range(5)), *((header, k) for k in header)][
        field_index
    ]
    container[key] = value
    assert is_decoded_or_rejected(json.dumps(header).encode() + b"\n" + bytes(64))


@pytest.mark.parametrize("stream", [b"x" * 2_000_000, b"[" * 100_000 + b"\n", b'{"version": 2}\n'], ids=len)
def test_an_endless_deep_or_foreign_header_is_refused(stream):
    with pytest.raises(LinkError, match="Protocol error"):
        Decoder().feed(stream)


def test_a_short_buffer_is_refused():
    with pytest.raises(LinkError, match="3 bytes for 2 x 2"):
        Frame(b"abc", link.Box(0, 0, 2, 2), "Y")


# Pixels


@given(arrays(np.uint16, 20), st.sampled_from([np.uint32, np.float32]))
def test_a_wider_depth_loses_nothing(normalised, wider_dtype):
    assert np.array_equal(convert_depth(convert_depth(normalised, wider_dtype), np.uint16), normalised)


@given(generate_frames())
def test_every_format_reaches_the_daemon_as_the_same_values_in_rgb_order(pixels):
    stored, sent = get_samples(pixels), convert_to_srgb(pixels, get_box(pixels))
    order = [pixels.channels.index(name) for name in "YRGBA" if name in pixels.channels]
    with np.errstate(invalid="ignore"):
        expected = np.nan_to_num(stored[..., order].astype(float) / get_full_scale(stored)).clip(0, 1)
    assert sent.dtype.name in ("uint8", "uint16", "float32")
    assert np.allclose(sent / get_full_scale(sent), expected[..., : sent.shape[2]], atol=1e-6)
    assert (expected[..., sent.shape[2] :] == 1).all()


@given(generate_frames(), st.integers(0, 2**32 - 1))
def test_the_layer_changes_what_the_daemon_changed_and_no_other_bit(pixels, seed):
    sent, random = convert_to_srgb(pixels, get_box(pixels)), np.random.default_rng(seed)
    colours = split_alpha(pixels)[0]
    changed = random.random(colours.shape) < 0.5
    received = sent.copy()
    received[..., : colours.shape[2]][changed] = convert_depth(random.random(changed.sum(), np.float32), sent.dtype)
    after = composite_layer(pixels, build_perturbation_layer(pixels, get_box(pixels), sent, received)[0])

    normalised = colours.astype(float) / get_full_scale(colours)
    finite = np.isfinite(normalised).all(2, keepdims=True)
    unchanged = ~changed | ~finite | (np.abs(normalised - 0.5) > 0.51)
    assert split_alpha(after)[0][unchanged].tobytes() == colours[unchanged].tobytes()
    applied = changed & finite & (np.abs(normalised - 0.5) <= 0.5)
    tolerance = {"half": 1e-3, "u32": 1e-7}.get(pixels.depth, 0)
    result, expected = (
        item[..., : colours.shape[2]][applied] for item in (convert_to_srgb(after, get_box(after)), received)
    )
    assert np.allclose(result, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("depth", [np.uint16, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize(
    "profile", [LINEAR, build_adobe_rgb_profile(), build_gamma_profile(1, None)], ids=["linear", "adobe", "grey"]
)
def test_a_non_srgb_document_exports_to_the_daemons_pixels(profile, depth):
    grey = profile[16:20] == b"GRAY"
    stored = convert_depth(convert_profile(PHOTO.astype(np.float32) / 255, result=profile), depth)
    pixels = create_frame(stored, "Y" if grey else "RGB", profile=profile)
    sent = convert_to_srgb(pixels, get_box(pixels))
    if not grey:
        assert np.abs(sent / 257 - PHOTO).max() < 1
    change = np.random.default_rng(0).integers(-8 * 257, 8 * 257, sent.shape)
    received = (sent + change).clip(0, 65535).astype(np.uint16)
    after = composite_layer(pixels, build_perturbation_layer(pixels, get_box(pixels), sent, received)[0])
    assert np.percentile(np.abs(convert_to_srgb(after, get_box(after)).astype(int) - received), 99.9) < 257


def test_a_colour_outside_srgb_is_not_pulled_inside():
    pixels = create_frame(np.full((4, 4, 3), [6000, 50000, 20000], np.uint16), "RGB", profile=build_adobe_rgb_profile())
    sent = convert_to_srgb(pixels, get_box(pixels))
    assert not sent[..., 0].any()
    layer, dropped_fraction = build_perturbation_layer(pixels, get_box(pixels), sent, sent + np.uint16(257))
    assert dropped_fraction == pytest.approx(1 / 3)
    assert np.abs(get_samples(composite_layer(pixels, layer)).astype(int) - get_samples(pixels)).max() < 8 * 257


@given(st.integers(-12, 12), st.integers(-12, 12), st.integers(1, 255))
def test_a_layers_shape_is_rasterised_at_its_offset_at_any_opacity(left, top, opacity):
    expected = np.zeros((40, 40), np.uint8)
    expected[15 + top : 19 + top, 15 + left : 21 + left] = 255
    layer = create_frame(add_alpha(np.zeros((4, 6, 3), np.uint8), opacity), "BGRA", (left, top))
    assert np.array_equal(rasterise_mask(layer, Box(0, 0, 10, 8)), expected[15:23, 15:25])


def test_an_opaque_keep_out_layer_counts_by_its_white_part():
    white = np.eye(8, dtype=np.uint8) * 255
    assert np.array_equal(rasterise_mask(create_frame(add_alpha(white), "YA"), Box(0, 0, 8, 8)), white)


# What is sent


@given(st.integers(100, 2500), st.integers(100, 1500), st.floats(0, 1), st.floats(0, 1))
def test_the_engine_changes_nothing_outside_the_context_box(width, height, x_fraction, y_fraction):
    box = link.Box.from_xywh(int(x_fraction * (width - 40)), int(y_fraction * (height - 20)), 40, 20)
    selection = np.zeros((height, width), bool)
    selection[Box(*box).slices] = True
    (roi,) = find_rois(selection)
    assert roi.box & Box(*link.compute_context_box(box, link.Box(0, 0, width, height))) == roi.box


@pytest.mark.parametrize(
    ("other_layer_x", "options", "source"),
    [(900, {}, "layer"), (400, {}, "visible"), (900, {"site": "x"}, "visible")],
)
def test_the_layer_is_sent_only_if_it_is_all_that_shows_nearby(other_layer_x, options, source):
    layer = np.zeros((200, 1000, 3), np.uint8)
    visible = layer.copy()
    visible[100, other_layer_x] = 1
    pictures = {"layer": create_frame(layer, "RGB"), "visible": create_frame(visible, "RGB")}
    request = link.build_protect_request(FakeDocument(pictures["visible"], pictures["layer"]), options)
    assert request.body["source"] == source
    assert request.frames["picture"].equals(pictures[source])


# The process


@pytest.fixture
def manifest(tmp_path, monkeypatch):
    """The link behaves as the copy in an installed plug-in does. Returns its manifest's path."""
    (tmp_path / "source").mkdir()
    copy_plugin(tmp_path / "source", tmp_path / "plug-in")
    monkeypatch.setattr(link, "__file__", str(tmp_path / "plug-in" / "editor_link.py"))
    return tmp_path / "plug-in" / link.MANIFEST_NAME


def replace_python(manifest, script):
    program = manifest.with_name("python")
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"python": str(program)}))


def build_endless_request():
    return link.build_protect_request(FakeDocument(create_frame(PHOTO, "RGB")), QUICK_OPTIONS | {"steps": 100_000})


def test_a_deep_bgra_layer_gets_exactly_the_daemons_pixels_and_can_be_checked_again(manifest, mae_weights):
    rgba = add_alpha(PHOTO.astype(np.uint16) * 256 + 77, 50000)
    picture = create_frame(rgba[..., [2, 1, 0, 3]], "BGRA")
    request, progress_events = (
        link.build_protect_request(FakeDocument(picture, picture), QUICK_OPTIONS | {"steps": 3}),
        [],
    )
    result = Bridge().run(request, lambda text, fraction: progress_events.append((text, fraction)))
    after = composite_layer(picture, result.frames["layer"])
    direct = Client().protect(
        rgba, rasterise_mask(request.frames["selection"], get_box(picture)), **QUICK_OPTIONS | {"steps": 3}
    )
    assert np.array_equal(get_samples(after)[..., [2, 1, 0, 3]], direct.pixels)
    assert np.array_equal(get_samples(result.frames["mae/protected"]), direct.previews["mae/protected"])
    assert any(
        text.startswith("Protecting") and text.endswith(" left") and 0 < fraction < 1
        for text, fraction in progress_events
    )

    baseline = link.create_baseline(request, result)
    checks = [Bridge().run(link.build_verify_request(FakeDocument(visible), baseline)) for visible in (after, picture)]
    pulls = [check.body["report"]["removers"][0]["pull"] for check in checks]
    assert pulls == [pytest.approx(direct.report["removers"][0]["pull"]), 0]
    with pytest.raises(LinkError, match="changed size"):
        link.build_verify_request(FakeDocument(create_frame(PHOTO[:150], "RGB")), baseline)


def test_an_unchanged_image_gives_no_layer_and_nothing_to_keep(manifest, mae_weights):
    picture = create_frame(PHOTO, "RGB")
    keep_out = Frame(b"\xff" * picture.box.area, picture.box, "Y")
    result = Bridge().run(link.build_protect_request(FakeDocument(picture), QUICK_OPTIONS, keep_out=keep_out))
    assert "layer" not in result.frames
    assert (result.body["protected"], "keep" in result.body["actions"]) == (False, False)
    assert result.body["status"] == "The image is unchanged, and no layer was added."


def test_describe_gives_the_declarations_and_starts_no_daemon(isolated_home, manifest, monkeypatch):
    # An editor's own Python and libraries must not reach the bridge.
    for name in ("PYTHONHOME", "PYTHONPATH", "LD_PRELOAD"):
        monkeypatch.setenv(name, "/the/editors/own")
    assert "/the/editors/own" not in link.get_environment().values()
    isolated_home.mkdir(exist_ok=True)
    (isolated_home / "sites.toml").write_text('[mine]\nwidth = 900\nformat = "JPEG"\nquality = 70\n')
    body = Bridge().run(Message("describe")).body
    assert body["options"].keys() == OPTIONS.keys()
    assert {"", "instagram", "mine"} <= dict(body["options"]["site"]["choices"]).keys()
    assert {item["name"]: item["installed"] for item in body["models"]}["lama"] is False
    assert (body["setup"]["model"], body["daemon"]["running"]) == ("lama", False)
    assert Client().status() is None


@pytest.mark.parametrize(
    ("message", "expected_message"),
    [
        (Message("paint"), "Unknown request kind 'paint'"),
        (Message("protect"), "no picture"),
        (
            link.build_protect_request(
                FakeDocument(create_frame(PHOTO, "RGB"), selection=link.Box(400, 0, 409, 9)), {}
            ),
            "outside the image",
        ),
        (
            link.build_protect_request(FakeDocument(create_frame(PHOTO, "RGB")), {"strength": "huge"}),
            "strength must be",
        ),
        (
            link.build_protect_request(FakeDocument(create_frame(PHOTO, "RGB", profile=b"junk" * 40)), {}),
            "profile is damaged",
        ),
        (
            link.build_protect_request(
                FakeDocument(create_frame(PHOTO, "RGB")), {}, Frame(b"", link.Box(0, 0, 0, 0), "YA")
            ),
            "layer is empty",
        ),
        (
            link.build_protect_request(
                FakeDocument(create_frame(PHOTO, "RGB"), create_frame(add_alpha(PHOTO[:150]), "RGBA"), None), {}
            ),
            "Nothing is selected",
        ),
    ],
)
def test_bad_input_gets_an_error_message(manifest, message, expected_message):
    with pytest.raises(LinkError, match=expected_message) as raised:
        Bridge().run(message)
    assert raised.value.code == "bad_input"


def test_cancel_from_another_thread_stops_the_daemons_work(manifest, mae_weights):
    bridge = Bridge()

    def progress(text, fraction):
        if fraction:
            threading.Thread(target=bridge.cancel).start()

    with pytest.raises(LinkError) as raised:
        bridge.run(build_endless_request(), progress)
    assert raised.value.code == "cancelled"
    assert wait_until(lambda: not get_current_job())


def test_closing_the_pipe_cancels(manifest, mae_weights):
    with subprocess.Popen(link.get_command(), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.writelines(encode_message(build_endless_request()))
        process.stdin.flush()
        wait_until(get_current_job)
        process.stdin.close()
        *_, last = link.read_messages(process.stdout.fileno())
    assert last.body["code"] == "cancelled"
    assert not get_current_job()


@posix
def test_the_bridge_starts_the_daemon_and_reports_its_exit(isolated_home, manifest):
    def progress(text, fraction):
        if text == "Loading the remover" and (status := Client().status()):
            os.kill(status["pid"], signal.SIGKILL)

    with pytest.raises(LinkError, match="daemon stopped") as raised:
        Bridge().run(build_endless_request(), progress)
    assert raised.value.code == "daemon_lost"


@posix
def test_a_broken_installation_names_its_fault_and_the_fix(manifest):
    replace_python(manifest, "echo No module named numpy >&2; exit 1")
    with pytest.raises(LinkError, match=r"No module named numpy.*markpaint install-plugins"):
        Bridge().run(build_endless_request())
    manifest.write_text("[]")
    with pytest.raises(LinkError, match=r"markpaint.json is missing or invalid.*markpaint install-plugins"):
        Bridge()


@posix
def test_an_exited_bridge_does_not_raise_sigpipe_in_the_editor(manifest):
    replace_python(manifest, "exit 0")
    editor = (
        "import signal, editor_link as link; signal.signal(signal.SIGPIPE, signal.SIG_DFL)\n"
        "frame = link.Frame(bytes(10**6), link.Box(0, 0, 1000, 1000), 'Y')\n"
        "request = link.Message('protect', {}, {'picture': frame})\n"
        "try: link.Bridge().run(request)\n"
        "except link.LinkError as error: print(error.code)"
    )
    assert subprocess.check_output([sys.executable, "-S", "-c", editor], cwd=manifest.parent).strip() == b"bridge_lost"


def test_a_download_reports_its_progress_and_its_failure(manifest, monkeypatch, tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(bytes(1_000_000))

    progress_events = []
    with serve_http(Hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(LinkError) as raised:
            Bridge().run(Message("fetch", {"model": "mae"}), lambda *event: progress_events.append(event))
    assert raised.value.code == "download"
    assert progress_events[-1][0].startswith("Downloading ViT-MAE, ")
    assert 0 < progress_events[0][1] < progress_events[-1][1]


def test_with_no_model_at_all_the_setup_is_required(isolated_home, manifest, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    assert Bridge().run(Message("describe")).body["setup"]["required"]


def test_the_bridge_loads_neither_torch_nor_the_colour_libraries_at_its_start():
    code = "import sys, markpaint.editors.__main__; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "cv2", "imagecodecs", "requests"} & set(loaded)
