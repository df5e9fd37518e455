"""MNIST, and the three classifiers that Xiao et al. attack."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.datasets import MNIST
from tqdm import tqdm

from markpaint.inpainters.low_precision import has_bfloat16
from markpaint_client.errors import MarkpaintError
from markpaint_client.home import atomic_replace

LabelledImages = tuple[Tensor, Tensor]
"""(N, 1, 28, 28) images on [0, 1], and their classes."""
_BATCH_SIZE = 64
_EPOCH_COUNTS = {"A": 1, "B": 1, "C": 2}


def load_dataset(root: Path, *, train: bool) -> LabelledImages:
    try:
        data = MNIST(root, train, download=True)
    except RuntimeError as error:
        raise MarkpaintError(
            f"MNIST cannot be downloaded; unpack its four IDX files into {root / 'MNIST' / 'raw'}.", "download"
        ) from error
    return data.data[:, None] / 255, data.targets


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(in_channels, out_channels, kernel_size), nn.ReLU())


def _build_head(feature_count: int) -> list[nn.Module]:
    return [
        nn.Dropout(0.25),
        nn.Flatten(),
        nn.Linear(feature_count, 128),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(128, 10),
    ]


def _build_classifier(name: str) -> nn.Module:
    """Build model A, B or C, which returns logits."""
    if name == "A":
        return nn.Sequential(_build_convolution(1, 64, 5), _build_convolution(64, 64, 5), *_build_head(64 * 20 * 20))
    if name == "C":
        return nn.Sequential(_build_convolution(1, 128, 3), _build_convolution(128, 64, 3), *_build_head(64 * 24 * 24))
    body = (
        _build_convolution(1, 64, 8),
        nn.Dropout(0.2),
        _build_convolution(64, 128, 6),
        _build_convolution(128, 128, 5),
    )
    return nn.Sequential(*body, nn.Dropout(0.5), nn.Flatten(), nn.Linear(128 * 12 * 12, 10))


def autocast_bfloat16(device: torch.device) -> torch.autocast:
    """For training and attacking, where the device supports it. Evaluation stays in float32."""
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device))


def _train_classifier(network: nn.Module, name: str, data: LabelledImages, device: torch.device) -> None:
    images, labels = (tensor.to(device) for tensor in data)
    batches = torch.cat([torch.randperm(len(labels)) for _ in range(_EPOCH_COUNTS[name])]).split(_BATCH_SIZE)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, len(batches), pct_start=0.15)
    for batch in tqdm(batches, f"training {name}", disable=None):
        with autocast_bfloat16(device):
            loss = F.cross_entropy(network(images[batch]), labels[batch])
        loss.backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


def load_classifier(name: str, root: Path, cache_directory: Path, device: torch.device) -> nn.Module:
    """Load the classifier from `cache_directory`, training it on first use."""
    torch.manual_seed(0)
    network, path = (
        _build_classifier(name).to(device).to(memory_format=torch.channels_last),
        cache_directory / f"mnist-{name}.safetensors",
    )
    if path.exists():
        network.load_state_dict(load_file(path))
    else:
        _train_classifier(network, name, load_dataset(root, train=True), device)
        cache_directory.mkdir(parents=True, exist_ok=True)
        with atomic_replace(path) as temporary_path:
            save_file({key: tensor.contiguous() for key, tensor in network.state_dict().items()}, temporary_path)
    return network.eval().requires_grad_(False)


@torch.no_grad()
def predict_classes(network: nn.Module, images: Tensor) -> Tensor:
    return torch.cat([network(batch).argmax(1) for batch in images.split(_BATCH_SIZE)])
