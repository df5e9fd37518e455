"""Build a network from checkpoint files, strictly, and without running code that a file carries."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from markpaint.inpainters import deepfill, edgeconnect, gmcnn, hifill, lama, mae, migan, rfr, rn, vgg
from markpaint.inpainters.contract import Network
from markpaint.inpainters.graphdef import read_hifill_graph
from markpaint.inpainters.registry import Model
from markpaint.inpainters.state import Weights, WrongWeightsError
from markpaint.inpainters.torch_archive import read_torch_archive
from markpaint_client.errors import InputError
from markpaint_client.home import atomic_replace

_NETWORK_CLASSES: dict[str, type[Network]] = {
    "lama": lama.Lama,
    "hifill": hifill.HiFill,
    "mae": mae.Mae,
    "migan": migan.Migan,
    "generative": deepfill.Generative,
    "gmcnn": gmcnn.Gmcnn,
    "edgeconnect": edgeconnect.EdgeConnect,
    "rfr": rfr.Rfr,
    "rn": rn.Rn,
    "crfill": deepfill.CrFill,
    "vgg16": vgg.Vgg,
}


def _flatten_tensors(value: object, key: str = "") -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors of nested dicts under dotted keys, since training checkpoints nest the state dict."""
    if isinstance(value, Tensor):
        yield key.removeprefix("."), value
    elif isinstance(value, Mapping):
        for name, child in value.items():
            yield from _flatten_tensors(child, f"{key}.{name}")


def _read_state(file: Path) -> dict[str, Tensor]:
    with file.open("rb") as stream:
        header = stream.read(9)
    # A safetensors file is eight bytes of length, then JSON.
    if header.endswith(b"{"):
        # Windows cannot delete or replace a memory-mapped file, and the daemon keeps its models loaded.
        return load_file(file, backend="pread")
    # A GraphDef starts with the tag of its first node.
    if header.startswith(b"\x0a"):
        return read_hifill_graph(file.read_bytes())
    if header.startswith(b"PK"):
        return dict(_flatten_tensors(read_torch_archive(file)))
    # The format of `torch.save` before torch 1.6.
    return dict(_flatten_tensors(torch.load(file, map_location="cpu", weights_only=True)))


def build_network(model: Model, files: Sequence[Path]) -> tuple[Network, Weights]:
    network_class, file_names = _NETWORK_CLASSES[model.network], " with ".join(map(str, files))
    try:
        weights = Weights(network_class.extract_state([_read_state(file) for file in files]))
        network = network_class(weights)
        weights.check_all_used(network_class.ignored_key_suffixes)
    except WrongWeightsError as error:
        raise InputError(f"{file_names} does not hold {model.title}'s weights: {error}.") from error
    except MemoryError:
        raise
    except Exception as error:
        # Each file format raises its own exception types for a truncated or foreign file.
        raise InputError(
            f"{file_names} is damaged, or is not a plain file of weights ({type(error).__name__})."
        ) from error
    return network, weights


def convert_checkpoint(model: Model, files: Sequence[Path], destination: Path) -> None:
    """Write the tensors that the network uses from `files` to `destination`, as safetensors."""
    for file in files:
        if not file.is_file():
            raise InputError(f"There is no file {file}.")
    _, weights = build_network(model, files)
    if not all(tensor.isfinite().all() for tensor in weights.used_tensors.values()):
        raise InputError(f"{' or '.join(map(str, files))} holds weights that are not finite.")
    tensors = {key: tensor.contiguous().clone() for key, tensor in weights.used_tensors.items()}
    destination.parent.mkdir(parents=True, exist_ok=True)
    with atomic_replace(destination) as temporary_path:
        save_file(tensors, temporary_path, {"markpaint_format": "1"})
