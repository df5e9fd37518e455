"""Projected gradient descent (PGD): the one loop that every method runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from markpaint.engine.attack.update_rules import UpdateRule
from markpaint.engine.ops.filters import compute_rms
from markpaint_client.errors import MarkpaintError

SYNC_INTERVAL_STEPS = 4
"""Reading a value back stalls a GPU, so the loop does so only once in this many steps."""


class Objective(Protocol):
    def compute_losses(self, colour: Tensor, completed_fraction: float) -> Iterator[Tensor]:
        """Yield the (N,) losses of the perturbed ROI, once for each model in this step."""

    def synchronise(self) -> None:
        """Read the losses since the last call back from the device."""


@dataclass(eq=False)
class Perturbation:
    """An optimised variable: an additive delta, a flow field, or a frame's opacity profile."""

    value: Tensor
    update_rule: UpdateRule
    project: Callable[[Tensor], Tensor]
    render: Callable[[Tensor], Tensor] = lambda value: value
    """Map a value to the (N, C, H, W) delta that it adds to the ROI."""
    is_rms_bounded: bool = True


@dataclass(frozen=True, eq=False)
class AttackProblem:
    colour: Tensor
    step_count: int
    objective: Objective
    perturbations: Sequence[Perturbation]
    max_rms: float | None = None
    """The bound on the summed delta of the perturbations with `is_rms_bounded`."""
    on_sync: Callable[[int], bool] = lambda completed_count: False
    """Called after the objective synchronises. Returns whether to stop."""


def _render_delta(perturbations: Sequence[Perturbation]) -> Tensor:
    first, *others = (perturbation.render(perturbation.value) for perturbation in perturbations)
    return sum(others, first)


def _compute_gradients(
    problem: AttackProblem, completed_fraction: float
) -> tuple[list[Tensor], list[tuple[Tensor, ...]]]:
    """Each model's losses, and its gradient for each perturbation."""
    values = [perturbation.value.requires_grad_() for perturbation in problem.perturbations]
    perturbed = problem.colour + _render_delta(problem.perturbations)
    # Detaching frees each model's graph before the next is built; only the rendering's graph is retained.
    leaf = perturbed.detach().requires_grad_()
    losses, gradients = [], []
    for loss in problem.objective.compute_losses(leaf, completed_fraction):
        losses.append(loss.detach())
        gradients.append(
            torch.autograd.grad(perturbed, values, torch.autograd.grad(loss.sum(), leaf), retain_graph=True)
        )
    return losses, gradients


def run_pgd(problem: AttackProblem, on_step: Callable[[], None]) -> Tensor:
    """Update the perturbations in place, and return their summed delta. `on_step` may raise to cancel."""
    bounded = [perturbation for perturbation in problem.perturbations if perturbation.is_rms_bounded]
    gradient_sum = problem.colour.new_zeros(())
    for step in range(1, problem.step_count + 1):
        completed_fraction = (step - 1) / problem.step_count
        losses, gradients = _compute_gradients(problem, completed_fraction)
        for perturbation, model_gradients in zip(problem.perturbations, zip(*gradients, strict=True), strict=True):
            update = perturbation.update_rule(losses, model_gradients, completed_fraction)
            perturbation.value = perturbation.project(perturbation.value.detach() - update)
            gradient_sum += sum(gradient.sum() for gradient in model_gradients)
        if problem.max_rms is not None:
            scale = (problem.max_rms / compute_rms(_render_delta(bounded))).clamp(max=1)
            for perturbation in bounded:
                perturbation.value = perturbation.value * scale
        on_step()
        if step % SYNC_INTERVAL_STEPS == 0 or step == problem.step_count:
            if not gradient_sum.isfinite():
                raise MarkpaintError("A model gave a gradient that is not finite; try the cpu device.", "not_finite")
            problem.objective.synchronise()
            if problem.on_sync(step):
                break
    return _render_delta(problem.perturbations)
