"""Fetching, adding and selecting model weights."""

import hashlib
import json
import os
import threading
from argparse import Namespace
from collections import defaultdict, deque
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save

from markpaint.cli.trial import run_smoke_test
from markpaint.inpainters import store
from markpaint.inpainters.choice import list_installed_inpainters, resolve_models, save_model_choice
from markpaint.inpainters.download import download_file, matches_checksum
from markpaint.inpainters.loading import load_inpainter
from markpaint.inpainters.registry import HIFILL, LAMA, MAE, find_model
from markpaint.inpainters.torch_archive import read_torch_archive
from markpaint_client import InputError, MarkpaintError
from tests.support import ROOT, markpaint, synthetic_state

BIAS_KEY = "conv17.bias"
CRFILL = find_model("crfill")


class WeightsHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if server.is_missing:
            self.send_error(404)
            return
        start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-")) if server.supports_ranges else 0
        server.range_starts.append(start)
        self.send_response(206 if server.supports_ranges else 200)
        self.send_header("Content-Length", str(len(server.body) - start))
        self.end_headers()
        self.wfile.write(server.body[start : server.truncate_at])


@contextmanager
def serve_weights():
    with ThreadingHTTPServer(("127.0.0.1", 0), WeightsHandler) as server:
        server.body, server.truncate_at, server.supports_ranges, server.range_starts = (
            bytes(range(256)) * 4096,
            None,
            True,
            [],
        )
        server.is_missing = False
        server.url = f"http://127.0.0.1:{server.server_port}/weights"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def server():
    with serve_weights() as server:
        yield server


@pytest.fixture(scope="module")
def crfill_state():
    return synthetic_state("crfill", 1)


def assert_installed_state(model, expected_state):
    torch.testing.assert_close(load_file(store.get_installed_path(model)), expected_state, rtol=0, atol=0)


def compute_checksum(body):
    return f"sha256:{hashlib.sha256(body).hexdigest()}"


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_an_interrupted_download_resumes(server, tmp_path, supports_ranges):
    path, byte_counts = tmp_path / "weights.pt", []
    server.truncate_at, server.supports_ranges = 600_000, supports_ranges
    with pytest.raises(MarkpaintError, match="resumes"):
        download_file([server.url], path, compute_checksum(server.body), byte_counts.append)
    assert not path.exists()
    server.truncate_at = None
    download_file([server.url], path, compute_checksum(server.body), byte_counts.append)
    assert path.read_bytes() == server.body
    assert (server.range_starts[1] > 0) == supports_ranges
    assert byte_counts[-1] == len(server.body)


def test_a_download_with_the_wrong_checksum_is_discarded(server, tmp_path):
    with pytest.raises(MarkpaintError, match="not the pinned file"):
        download_file([server.url], tmp_path / "weights.pt", compute_checksum(server.body[::-1]), lambda _: None)
    assert [path.suffix for path in tmp_path.iterdir()] in ([], [".lock"])


def save_as_torchscript(path, content):
    """torch.save lays its archive out as TorchScript does, but for one entry."""
    torch.save(content, path)
    with ZipFile(path, "a") as archive:
        archive.writestr(f"{path.stem}/constants.pkl", b"")
    return path


def test_tensors_are_read_from_a_traced_network():
    """torch 2.13 traced a convolution with transposed weights and a nested batch norm. The code is cut out."""
    modules = read_torch_archive(ROOT / "tests" / "data" / "traced.pt")
    assert torch.equal(modules["0"]["weight"], torch.arange(18.0).view(2, 1, 3, 3).transpose(2, 3))
    assert modules["1"]["0"]["running_var"].tolist() == [1, 1]
    assert modules["1"]["0"]["num_batches_tracked"].dtype == torch.int64


class CodePayload:
    """Unpickling this with the standard unpickler creates `directory`."""

    def __init__(self, directory):
        self.directory = directory

    def __reduce__(self):
        return os.mkdir, (str(self.directory),)


def test_unpinned_torchscript_is_added_without_running_what_it_names(tmp_path, isolated_home, crfill_state):
    content = crfill_state | {"payload": CodePayload(tmp_path / "executed")}
    store.add(CRFILL, save_as_torchscript(tmp_path / "finetuned.pt", content))
    assert_installed_state(CRFILL, crfill_state)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize("primary_failure", ["missing", "wrong_content", "interrupted"])
def test_lama_is_fetched_from_its_mirror_when_the_source_fails(
    server, isolated_home, monkeypatch, crfill_state, primary_failure
):
    """The mirror's URL is built as for the hub, but on the local server. A small network stands in for LaMa."""
    server.body = save(crfill_state)
    monkeypatch.setattr(store.constants, "ENDPOINT", server.url)
    with serve_weights() as primary:
        primary.body = server.body[::-1] if primary_failure == "wrong_content" else server.body
        primary.is_missing = primary_failure == "missing"
        primary.truncate_at = 600_000 if primary_failure == "interrupted" else None
        model = replace(CRFILL, source=primary.url, mirror=LAMA.mirror, pin=compute_checksum(server.body))
        store.fetch(model, lambda _: None)
    assert_installed_state(CRFILL, crfill_state)
    assert (server.range_starts[0] > 0) == (primary_failure == "interrupted")


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of memory mappings")
def test_a_loaded_model_does_not_map_its_file(tmp_path, isolated_home, crfill_state):
    """Windows cannot delete a mapped file, so `models remove` would fail while the daemon runs."""
    (tmp_path / "weights.safetensors").write_bytes(save(crfill_state))
    store.add(CRFILL, tmp_path / "weights.safetensors")
    inpainter = load_inpainter(CRFILL, torch.device("cpu"))
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    del inpainter


def encode_varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + encode_varint(value >> 7)


def encode_field(field_number, value):
    """Serialise an integer as a protobuf varint field, and bytes as a length-delimited one."""
    if isinstance(value, int):
        return encode_varint(field_number << 3) + encode_varint(value)
    return encode_varint(field_number << 3 | 2) + encode_varint(len(value)) + value


def encode_constant_node(node_name, tensor, dtype=1):
    shape = b"".join(encode_field(2, encode_field(1, size)) for size in tensor.shape)
    content = encode_field(5 if tensor.numel() == 1 else 4, tensor.numpy().tobytes())
    attributes = {
        b"dtype": encode_field(6, dtype),
        b"value": encode_field(8, encode_field(1, dtype) + encode_field(2, shape) + content),
    }
    entries = (encode_field(5, encode_field(1, key) + encode_field(2, value)) for key, value in attributes.items())
    return encode_field(1, encode_field(1, node_name.encode()) + encode_field(2, b"Const") + b"".join(entries))


def encode_hifill_graph(state):
    """Serialise `state` as a GraphDef with the node names and kernel layout of HiFill's release."""
    scopes = {
        "c_de_up_128": "c_de_up_128/c_de_up_128_conv",
        "c_de_toRGB": "c_de_toRGB/c_de_toRGB_conv",
        "re_de_up_128": "re_de_up__128/re_de_up__128_conv",
        "re_de_up_256": "re_de_up__256/re_de_up__256_conv",
        "re_de_toRGB_256": "re_de_toRGB__256/re_de_toRGB__256_conv",
    }
    suffixes = {
        "feat.weight": ("_feat/w", "/w"),
        "feat.bias": ("_feat/biases", "/biases"),
        "gate.weight": ("_gate/w", "/pw"),
        "gate.bias": ("_gate/biases", "/ds_biases"),
    }
    nodes = [
        encode_field(1, encode_field(1, b"img") + encode_field(2, b"Placeholder")),
        encode_constant_node("re_att_64/Reshape/shape", torch.tensor([1, 32, 32], dtype=torch.int32), dtype=3),
        encode_constant_node("re_att_64/mul/y", torch.tensor(10.0)),
    ]
    for key, tensor in state.items():
        layer_name, _, parameter_name = key.partition(".")
        node_name = scopes.get(layer_name, layer_name) + suffixes[parameter_name][layer_name.startswith("re_")]
        nodes.append(encode_constant_node(node_name, tensor.permute(2, 3, 1, 0) if tensor.ndim == 4 else tensor))
    return b"".join(nodes) + encode_field(4, encode_field(1, 27))


def test_hifill_is_fetched_as_a_tensorflow_graph(server, isolated_home):
    expected_state = synthetic_state("hifill", 1)
    server.body = encode_hifill_graph(expected_state)
    store.fetch(replace(HIFILL, source=server.url, pin=compute_checksum(server.body)), lambda _: None)
    assert_installed_state(HIFILL, expected_state)


def test_a_truncated_tensorflow_graph_is_refused(tmp_path, isolated_home):
    (tmp_path / "hifill.pb").write_bytes(encode_hifill_graph(synthetic_state("hifill", 1))[:-100])
    with pytest.raises(InputError, match=r"hifill\.pb is damaged"):
        store.add(HIFILL, tmp_path / "hifill.pb")


def test_the_generator_is_extracted_from_a_training_checkpoint(tmp_path, isolated_home, lama_file):
    state = {f"model.{key}": tensor for key, tensor in load_file(lama_file).items()}
    # Like Lightning's callbacks and OmegaConf's nodes: classes as keys, cyclic references, and foreign containers.
    config = Namespace(resolver_cache=defaultdict(dict, {"env": {}}), layers=deque([1]), path=Path("data"))
    config.parent = config
    checkpoint = {
        "state_dict": state | {"discriminator.weight": torch.nn.Parameter(torch.ones(3)), "empty": torch.ones(0)},
        "callbacks": {Namespace: {"best_score": np.float64(0.5)}},
        "hyper_parameters": config,
        "rng_state": torch.get_rng_state(),
    }
    torch.save(checkpoint, tmp_path / "best.ckpt")
    store.add(LAMA, tmp_path / "best.ckpt")
    filled = load_inpainter(LAMA, torch.device("cpu")).fill(torch.zeros(1, 3, 16, 16), torch.ones(1, 1, 16, 16))
    assert filled.std() > 0.01


@pytest.mark.parametrize(
    ("corrupt_state", "expected_message"),
    [
        (lambda state: state.pop(BIAS_KEY), "no tensor named conv17.bias"),
        (lambda state: state.update({BIAS_KEY: torch.zeros(4)}), "has shape"),
        (lambda state: state.update({BIAS_KEY + "2": torch.zeros(3)}), "network lacks"),
        (lambda state: state.update({BIAS_KEY: torch.full([3], torch.nan)}), "not finite"),
    ],
)
def test_weights_that_do_not_fit_exactly_are_refused(
    tmp_path, isolated_home, crfill_state, corrupt_state, expected_message
):
    state = dict(crfill_state)
    corrupt_state(state)
    torch.save(state, tmp_path / "corrupt.pt")
    with pytest.raises(InputError, match=f"corrupt.pt.*{expected_message}"):
        store.add(CRFILL, tmp_path / "corrupt.pt")
    assert store.get_installed_path(CRFILL) is None


def test_a_truncated_file_and_one_that_carries_code_are_refused(tmp_path, isolated_home, lama_file):
    payload = {BIAS_KEY: CodePayload(tmp_path / "executed")}
    torch.save(payload, tmp_path / "payload.pt")
    torch.save(payload, tmp_path / "legacy.pt", _use_new_zipfile_serialization=False)
    (tmp_path / "truncated.safetensors").write_bytes(lama_file.read_bytes()[:1_000_000])
    for name in ("payload.pt", "legacy.pt", "truncated.safetensors"):
        with pytest.raises(InputError, match=name):
            store.add(LAMA, tmp_path / name)
    assert not (tmp_path / "executed").exists()


def test_model_selection_prefers_requested_then_saved_then_lama(isolated_home, mae_weights, lama_file):
    assert resolve_models(None) == ([MAE], True)
    assert resolve_models(["lama"]) == ([LAMA], False)
    store.add(LAMA, lama_file)
    assert resolve_models(None) == ([LAMA], False)
    save_model_choice(["MAE"])
    assert resolve_models(None) == ([MAE], False)
    assert resolve_models(["lama"]) == ([LAMA], False)


def test_one_network_can_have_several_checkpoints(isolated_home, tmp_path):
    for label, gain in (("Paris", 1), ("faces", 2)):
        torch.save(synthetic_state("crfill", gain), tmp_path / "weights.pth")
        store.add(find_model(f"crfill:{label}"), tmp_path / "weights.pth")
    faces, paris = (model for model in list_installed_inpainters() if model.network == "crfill")
    assert resolve_models(["crfill:faces", "crfill:paris"]) == ([faces, paris], False)
    assert store.get_installed_path(faces).read_bytes() != store.get_installed_path(paris).read_bytes()
    with pytest.raises(InputError, match="follows the colon"):
        find_model("crfill:../other")


def test_a_model_without_a_stable_url_names_its_manual_source(isolated_home, tmp_path):
    edgeconnect = find_model("edgeconnect")
    with pytest.raises(InputError, match=r"models add edgeconnect.*EdgeModel_gen"):
        store.fetch(edgeconnect, lambda _: None)
    torch.save({"encoder.1.bias": torch.zeros(64)}, tmp_path / "one.pth")
    with pytest.raises(InputError, match="two files"):
        store.add(edgeconnect, tmp_path / "one.pth")


@pytest.mark.parametrize(
    "checksum", ["git:ce013625030ba8dba906f756967f9e9ca394464a", "md5:b1946ac92492d2347c6235b4d2611184"]
)
def test_git_and_md5_checksums_are_verified(tmp_path, checksum):
    for text, expected in ((b"hello\n", True), (b"hello", False)):
        (tmp_path / "file").write_bytes(text)
        assert matches_checksum(tmp_path / "file", checksum) == expected


def test_settings_of_format_1_open(isolated_home):
    isolated_home.mkdir()
    (isolated_home / "settings.json").write_text('{"format": 1, "models": ["mae", "lama"]}')
    assert resolve_models(None) == ([MAE, LAMA], False)


def test_lama_is_added_used_by_default_and_removed(isolated_home, lama_file, photo_files, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    protect_arguments = ("protect", photo_files[0], "--box", "80,125,140,30", "-o", tmp_path / "out.png", "--json")
    protect_arguments += ("--method", "exact", "--steps", "1")
    failure = markpaint(*protect_arguments)
    assert (failure.returncode, json.loads(failure.stdout)["error"]) == (1, "no_model")

    assert markpaint("models", "add", "lama", lama_file).returncode == 0
    report = json.loads(markpaint(*protect_arguments).stdout)
    assert (report["models"], report["lama_missing"]) == (["lama"], False)

    passed, summary = run_smoke_test("lama")
    assert (passed, "NOT plausible" in summary) == (False, True), "synthetic weights cannot reconstruct a photo"

    (listed_model,) = (
        model for model in json.loads(markpaint("models", "list", "--json").stdout)["models"] if model["path"]
    )
    assert markpaint("models", "remove", "lama").returncode == 0
    assert not Path(listed_model["path"]).exists()
    assert markpaint(*protect_arguments).returncode == 1
