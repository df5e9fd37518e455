"""Train the small LaMa-shaped network, tests/data/small-lama.safetensors, on BSDS500. It resumes."""

import argparse
import re
from itertools import pairwise
from pathlib import Path
from random import Random

import cv2
import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm
from tqdm import trange

from markpaint.engine.devices import tune_memory
from markpaint.inpainters.low_precision import has_bfloat16
from tests.reference.lama import build_reference_lama
from tests.reference.small_lama import BLOCKS, FILE, WIDTH

_STEP_COUNT, _LEARNING_RATE = 11_000, 3e-3
_NORM_FREEZE_STEP = 1500
"""From here on the batches are too small to normalise by."""
_DISCRIMINATOR_START_STEP, _ADVERSARIAL_WEIGHT = 4000, 0.04
"""As in LaMa's own training, a discriminator asks for texture. Without one, the network only learns to blur."""
_FIRST_SHAPE, _SHAPES = (64, 16), [(96, 6)] * 3 + [(128, 4)] * 3 + [(256, 1)] * 2
"""Side and batch size. The spectral layers only carry over to other sizes if they have met several."""


def _sample_mask(side: int, random: Random) -> Tensor:
    """Brush strokes and boxes, as LaMa's own training draws them."""
    mask = np.zeros((side, side), np.uint8)
    for _ in range(random.randint(1, 4)):
        left, top = random.randrange(side), random.randrange(side)
        if random.random() < 0.4:
            half_width, half_height = (random.randint(4, min(side // 4, 48)) for _ in range(2))
            cv2.rectangle(
                mask, (left - half_width, top - half_height), (left + half_width, top + half_height), 1, cv2.FILLED
            )
        else:
            offsets = [(left, top), *((random.randint(-30, 30), random.randint(-30, 30)) for _ in range(3))]
            cv2.polylines(mask, [np.cumsum(offsets, 0, np.int32)], False, 1, random.randint(3, side // 6))
    return torch.from_numpy(mask)[None].float()


def _sample_crop(photo: Image.Image, side: int, random: Random) -> Tensor:
    crop_size = min(side * random.uniform(0.7, 2), *photo.size)
    left, top = (random.uniform(0, length - crop_size) for length in photo.size)
    crop = photo.resize((side, side), Image.Resampling.BICUBIC, (left, top, left + crop_size, top + crop_size))
    planes = torch.from_numpy(np.array(crop)).permute(2, 0, 1) / 255
    # Five hundred photos hold too few colours.
    planes = planes[random.sample(range(3), 3)] if random.random() < 0.3 else planes
    return planes.flip(2) if random.random() < 0.5 else planes


def _build_discriminator() -> nn.Module:
    """It scores item patch of an image, given the mask."""
    layers = (nn.Conv2d(inputs, outputs, 4, 2, 1) for inputs, outputs in pairwise((4, 32, 64, 96)))
    body = (part for layer in layers for part in (spectral_norm(layer), nn.LeakyReLU(0.2)))
    return nn.Sequential(*body, nn.Conv2d(96, 1, 3, padding=1)).to(memory_format=torch.channels_last)


def _discriminate(discriminator: nn.Module, image: Tensor, mask: Tensor) -> Tensor:
    with torch.autocast("cpu", enabled=has_bfloat16(mask.device)):
        scores: Tensor = discriminator(
            torch.cat([4 * image - 2, mask], 1).contiguous(memory_format=torch.channels_last)
        )
    return scores.float()


def _train_discriminator(
    discriminator: nn.Module, optimiser: torch.optim.Optimizer, fake: Tensor, target: Tensor, mask: Tensor
) -> Tensor:
    """Train the discriminator for a step, and return the gradient that would make `fake` fool it."""
    fake, weights = fake.detach().requires_grad_(), F.avg_pool2d(mask, 8) / mask.mean()
    false, true = (_discriminate(discriminator, batch, mask) for batch in (fake, target))
    (gradient,) = torch.autograd.grad((F.softplus(-false) * weights).mean(), fake, retain_graph=True)
    optimiser.zero_grad()
    ((F.softplus(false) + F.softplus(-true)) * weights).mean().backward(inputs=list(discriminator.parameters()))
    optimiser.step()
    return gradient


def _view_as_matrix(weight: Tensor) -> Tensor:
    """A view of a channels-last kernel as a matrix, which is all that Muon takes."""
    return weight.permute(0, 2, 3, 1).flatten(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that holds bsds500/")
    photos = [Image.open(path).convert("RGB") for path in sorted(parser.parse_args().data.glob("bsds500/*.jpg"))]
    torch.manual_seed(0)
    network = build_reference_lama(WIDTH, BLOCKS).to(memory_format=torch.channels_last)
    tune_memory()
    for key, weight in network.named_parameters():
        # Each block starts near the identity.
        if re.search(r"conv2\.bn_.\.weight", key):
            torch.nn.init.constant_(weight, 0.1)
    kernels = [weight for weight in network.parameters() if weight.ndim == 4]
    matrices = [_view_as_matrix(kernel.detach()) for kernel in kernels]
    optimisers: tuple[torch.optim.Optimizer, ...] = (
        torch.optim.Muon(matrices, weight_decay=0.01, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(
            [weight for weight in network.parameters() if weight.ndim == 1], betas=(0.9, 0.99), fused=True
        ),
    )
    discriminator = _build_discriminator()
    discriminator_optimiser = torch.optim.Adam(discriminator.parameters(), 5e-4, (0.5, 0.99), fused=True)
    parts: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers, discriminator, discriminator_optimiser]
    checkpoint_path, first_step = Path(__file__).parent / "runs" / "small-lama.pt", 0
    checkpoint_path.parent.mkdir(exist_ok=True)
    if checkpoint_path.exists():
        first_step, states = torch.load(checkpoint_path)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    bar, mean_error = trange(first_step, _STEP_COUNT, mininterval=10), 0.0
    for step in bar:
        random = Random(step)
        network.train(step < _NORM_FREEZE_STEP)
        side, count = _FIRST_SHAPE if network.training else random.choice(_SHAPES)
        target = torch.stack([_sample_crop(photo, side, random) for photo in random.sample(photos, count)])
        mask = torch.stack([_sample_mask(side, random) for _ in range(count)])
        with torch.autocast("cpu", enabled=has_bfloat16(target.device)):
            prediction = network(
                torch.cat([target * (1 - mask), mask], 1).contiguous(memory_format=torch.channels_last)
            )
        error = (prediction.float() - target).abs()
        masked_error = (error * mask).mean() / mask.mean()
        loss = masked_error + error.mean()
        if step >= _DISCRIMINATOR_START_STEP:
            fake = target.lerp(prediction.float(), mask)
            loss = (
                loss
                + _ADVERSARIAL_WEIGHT
                * (fake * _train_discriminator(discriminator, discriminator_optimiser, fake, target, mask)).sum()
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        for matrix, kernel in zip(matrices, kernels, strict=True):
            matrix.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        rate = _LEARNING_RATE * min(step / 50, 1) if network.training else _LEARNING_RATE / 3 * (1 - step / _STEP_COUNT)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
        network.zero_grad()
        mean_error += (masked_error.item() - mean_error) / min(step - first_step + 1, 100)
        bar.set_postfix(error=mean_error, refresh=False)
        if (step + 1) % 500 == 0:
            state = network.state_dict()
            torch.save((step + 1, [part.state_dict() for part in parts]), checkpoint_path)
            save_file({key: tensor.half().contiguous() for key, tensor in state.items() if tensor.ndim}, FILE)


if __name__ == "__main__":
    main()
