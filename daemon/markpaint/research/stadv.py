"""`markpaint reproduce stadv`: success rates, a comparison of searches, and the grids."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.utils import save_image
from tqdm import tqdm

from markpaint.engine.ops.warp import warp
from markpaint.research import mnist
from markpaint.research.flow_attack import Search, compute_total_variation, run_flow_attack
from markpaint_client.errors import InputError

CLASSIFIER_NAMES = ("A", "B", "C")
_COMPARED_SEARCHES = (
    *(Search(optimiser, start) for optimiser in ("Adam", "L-BFGS") for start in ("zero", "uniform", "Gaussian")),
    Search("L-BFGS", reads="softmax"),
)
_COMPARISON_SAMPLE_COUNT = 64


def _measure_attack(
    network: nn.Module, other_networks: list[nn.Module], data: mnist.LabelledImages, targets: Tensor, search: Search
) -> dict[str, float]:
    images, labels = data
    flow = run_flow_attack(network, images, targets, search)
    adversarial_images = warp(images, flow)
    predictions = mnist.predict_classes(network, adversarial_images)
    metrics = {
        "targeted": predictions == targets,
        "untargeted": predictions != labels,
        "flow_length": flow.norm(dim=1),
        "flow_roughness": compute_total_variation(flow),
        "read_by_others": torch.stack(
            [mnist.predict_classes(other, adversarial_images) == labels for other in other_networks]
        ),
    }
    return {key: round(float(values.float().mean()), 4) for key, values in metrics.items()}


def _draw_grid(network: nn.Module, data: mnist.LabelledImages, path: Path) -> None:
    """A row for each class and a column for each target, with the originals on the diagonal. Failures are red."""
    images, labels = data
    all_labels = torch.arange(10, device=images.device)
    source_images = images[(labels == all_labels[:, None]).int().argmax(1)].repeat_interleave(10, 0)
    targets = all_labels.repeat(10)
    adversarial_images = warp(source_images, run_flow_attack(network, source_images, targets, Search()))
    coloured = adversarial_images.repeat(1, 3, 1, 1)
    coloured[mnist.predict_classes(network, adversarial_images) != targets, 1:] = 0
    save_image(coloured, path, nrow=10, pad_value=0.5)


def run_experiments(
    dataset_root: Path,
    cache_directory: Path,
    output_directory: Path,
    sample_count: int,
    seed: int,
    device: torch.device,
) -> dict[str, Any]:
    """Attack each classifier, write its image grid to `output_directory`, and return the report."""
    images, labels = (tensor.to(device) for tensor in mnist.load_dataset(dataset_root, train=False))
    if sample_count > len(labels):
        raise InputError(f"There are only {len(labels):,} test digits.")
    networks = {name: mnist.load_classifier(name, dataset_root, cache_directory, device) for name in CLASSIFIER_NAMES}
    torch.manual_seed(seed)
    targets = (labels + torch.randint_like(labels, 1, 10)) % 10
    models = {}
    for name, network in networks.items():
        other_networks = [other_network for other_network in networks.values() if other_network is not network]
        jobs = [
            (sample_count, Search()),
            *((min(sample_count, _COMPARISON_SAMPLE_COUNT), search) for search in _COMPARED_SEARCHES),
        ]
        main_result, *compared_results = (
            asdict(search)
            | {"digits": count}
            | _measure_attack(network, other_networks, (images[:count], labels[:count]), targets[:count], search)
            for count, search in tqdm(jobs, f"attacking {name}", disable=None)
        )
        _draw_grid(network, (images, labels), grid_path := output_directory / f"grid-{name}.png")
        accuracy = round(float((mnist.predict_classes(network, images) == labels).float().mean()), 4)
        models[name] = {"accuracy": accuracy, **main_result, "grid": str(grid_path), "searches": compared_results}
    return {"samples": sample_count, "seed": seed, "device": device.type, "models": models}
