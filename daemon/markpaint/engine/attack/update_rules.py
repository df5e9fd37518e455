"""Rules that turn the gradients of one step into an update."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from markpaint.engine.ops.filters import compute_rms

UpdateRule = Callable[[Sequence[Tensor], Sequence[Tensor], float], Tensor]
"""Maps each model's (N,) losses and (N, C, H, W) gradient, and the run's completed fraction, to what is subtracted."""
_FINAL_STEP_FRACTION = 0.05


def create_sign_rule(step_size: float, generator: torch.Generator | None = None) -> UpdateRule:
    """Markpainting's Algorithm 1: the signs, summed over the models. Algorithm 2 weights them by uniform noise."""

    def compute_update(losses: Sequence[Tensor], gradients: Sequence[Tensor], completed_fraction: float) -> Tensor:
        signs = torch.stack([*gradients]).sign()
        weights = 1 if generator is None else torch.rand(signs.shape, generator=generator, device=signs.device)
        return step_size * (signs * weights).sum(0)

    return compute_update


def create_momentum_rule(
    step_size: float, budget_map: Tensor | float, *, momentum: float, gradient_exponent: float, loss_exponent: float
) -> UpdateRule:
    """Normalised gradients with momentum. The update's RMS decays from `step_size` along a cosine.

    Unlike a sign, a normalised gradient spends the budget only where it has an effect. A `gradient_exponent` under 1
    flattens the peaks that the projection would clip. A gradient is weighted by its loss to `loss_exponent`.
    """
    velocity = torch.zeros(())

    def compute_update(losses: Sequence[Tensor], gradients: Sequence[Tensor], completed_fraction: float) -> Tensor:
        nonlocal velocity
        velocity = momentum * velocity
        for loss, gradient in zip(losses, gradients, strict=True):
            # Rescale first: the square of a small gradient underflows float32.
            direction = gradient / gradient.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-30)
            direction = direction.abs().pow(gradient_exponent).copysign(direction) * budget_map
            velocity = velocity + direction * (loss.view(-1, 1, 1, 1) ** loss_exponent / compute_rms(direction))
        decay = _FINAL_STEP_FRACTION + (1 - _FINAL_STEP_FRACTION) * (1 + math.cos(math.pi * completed_fraction)) / 2
        return velocity * (step_size * decay / compute_rms(velocity))

    return compute_update
