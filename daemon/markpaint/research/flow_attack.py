"""stAdv's targeted attack: optimise a flow field, applied with the engine's warp, against a classifier."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from markpaint.engine.ops.warp import warp
from markpaint.research.mnist import autocast_bfloat16

_SMOOTHNESS_WEIGHT = 0.05
_LOGIT_MARGIN = 0.5
"""Logits by which the target must lead, so that a success in bfloat16 is one in float32 too."""
_ADAM_STEPS, _LEARNING_RATE, _SMOOTHNESS_HALF_LIFE_STEPS = 800, 0.02, 60
_LBFGS_STEPS = 60
_BATCH_SIZE = 64


@dataclass(frozen=True)
class Search:
    optimiser: str = "Adam"
    """Adam, which weakens the smoothness term until a sample is misclassified, or the papers' L-BFGS."""
    start: str = "zero"
    reads: str = "logits"
    """What the loss takes: `logits`, or `softmax` as in the published reproduction."""


def compute_total_variation(flow: Tensor) -> Tensor:
    """Return, for each (2, H, W) field, the summed length of the differences between neighbouring vectors."""
    dx, dy = ((flow.diff(dim=axis).square().sum(1) + 1e-8).sqrt().sum((1, 2)) for axis in (3, 2))
    return dx + dy


def _initialise_flow(distribution: str, images: Tensor) -> Tensor:
    flow = images.new_zeros(len(images), 2, *images.shape[2:])
    return (
        flow
        if distribution == "zero"
        else flow.uniform_(-0.5, 0.5)
        if distribution == "uniform"
        else flow.normal_(0, 0.5)
    )


def _compute_margin_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Return the highest other score minus the target's, for each sample."""
    is_target = F.one_hot(targets, 10).bool()
    return scores.masked_fill(is_target, -torch.inf).amax(1) - scores[is_target]


def _attack_batch(network: nn.Module, images: Tensor, targets: Tensor, search: Search) -> Tensor:
    flow = _initialise_flow(search.start, images).requires_grad_()
    best_flow, pending_indices = flow.detach().clone(), torch.arange(len(images), device=images.device)

    def compute_loss(smoothness_weight: float, indices: Tensor) -> Tensor:
        """Also record, for each sample, the first flow that succeeds, or else the last."""
        nonlocal pending_indices
        logits = network(warp(images[indices], flow[indices])).float()
        best_flow[pending_indices] = flow.detach()[pending_indices]
        pending_indices = pending_indices[
            ~torch.isin(pending_indices, indices[_compute_margin_loss(logits, targets[indices]) < -_LOGIT_MARGIN])
        ]
        margin_loss = _compute_margin_loss(logits if search.reads == "logits" else logits.softmax(1), targets[indices])
        return (
            margin_loss.clamp(min=-2 * _LOGIT_MARGIN) + smoothness_weight * compute_total_variation(flow[indices])
        ).sum()

    if search.optimiser == "Adam":
        adam = torch.optim.Adam([flow], _LEARNING_RATE)
        for step in range(_ADAM_STEPS):
            with autocast_bfloat16(images.device):
                loss = compute_loss(_SMOOTHNESS_WEIGHT * 0.5 ** (step / _SMOOTHNESS_HALF_LIFE_STEPS), pending_indices)
            if not len(pending_indices):
                break
            (flow.grad,) = torch.autograd.grad(loss, flow)
            adam.step()
        return best_flow

    def closure() -> Tensor:
        loss = compute_loss(_SMOOTHNESS_WEIGHT, torch.arange(len(images), device=images.device))
        flow.grad = torch.autograd.grad(loss, flow)[0].contiguous()
        return loss.detach()

    torch.optim.LBFGS([flow], max_iter=_LBFGS_STEPS, line_search_fn="strong_wolfe").step(closure)
    return best_flow


def run_flow_attack(network: nn.Module, images: Tensor, targets: Tensor, search: Search) -> Tensor:
    """Return a flow field (N, 2, H, W) that moves each image toward its target class."""
    batches = zip(images.split(_BATCH_SIZE), targets.split(_BATCH_SIZE), strict=True)
    return torch.cat([_attack_batch(network, *batch, search) for batch in batches])
