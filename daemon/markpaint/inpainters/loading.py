"""Load an installed model onto a device."""

from dataclasses import asdict

import torch

from markpaint.inpainters.checkpoints import build_network
from markpaint.inpainters.contract import Inpainter, Network
from markpaint.inpainters.cuda_graphs import BUCKET_SIZE, GraphedNetwork
from markpaint.inpainters.download import matches_checksum
from markpaint.inpainters.low_precision import create_low_precision_copy
from markpaint.inpainters.registry import Model
from markpaint.inpainters.store import format_install_hint, get_converted_path, get_installed_path
from markpaint_client.errors import MarkpaintError


def load_network(model: Model, device: torch.device) -> Network:
    path = get_installed_path(model)
    if path is None:
        raise MarkpaintError(f"{model.title} is not installed; {format_install_hint(model)}.", "no_model")
    if path != get_converted_path(model) and not matches_checksum(path, model.pin):
        raise MarkpaintError(f"{path} is not the pinned file; run `markpaint models fetch {model.name}`.", "no_model")
    return build_network(model, [path])[0].eval().requires_grad_(False).to(device)


def as_inpainter(name: str, network: Network, device: torch.device) -> Inpainter:
    low_precision_network = create_low_precision_copy(network.requires_grad_(False).to(device), device)
    bucket_size = 1
    if low_precision_network and network.supports_cuda_graphs and device.type == "cuda":
        low_precision_network, bucket_size = GraphedNetwork(low_precision_network, device), BUCKET_SIZE
    return Inpainter(name, network, low_precision_network, bucket_size, **asdict(network.size_rules))


def load_inpainter(model: Model, device: torch.device) -> Inpainter:
    return as_inpainter(model.name, load_network(model, device), device)
