"""The objective of the `robust` and `exact` methods: expectation over transformation (EOT), one sample a step."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from markpaint.engine.evaluation.metrics import SCAR_THRESHOLD, Metrics, compute_colour_cast, compute_mse
from markpaint.engine.evaluation.targets import TargetImage
from markpaint.engine.ops.tensors import clamp_straight_through, crop_tensor, to_tensor
from markpaint.engine.threat.samplers import Sample, ScenarioSampler
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.engine.threat.transforms import apply_encoding
from markpaint.engine.threat.weighted_choice import LossWeightedChoice
from markpaint_client.encoding import Encoding

GOAL_SCAR = 1.3 * SCAR_THRESHOLD
"""The scar term aims past the threshold, since the held-out trials differ from the samples."""
_SCAR_WEIGHT = 3
_MODEL_LOSS_EXPONENT = 0.25
"""At 1, a model that cannot be beaten would starve the others of steps."""


class Observation(NamedTuple):
    """One sample's metric before the update that it causes, so an unbiased estimate of the protection."""

    model_index: int
    value: float
    """The pull if `records_pull`, and otherwise the scar, which is at least `GOAL_SCAR` for a redrawn target."""


@dataclass(frozen=True)
class LossConfig:
    target_weight: float = 1
    """Of the RMSE to the target."""
    untargeted_start_fraction: float = 1
    """From this fraction of the run on, a fill that is neither redrawn nor scarred is also pushed from the control."""
    context_margin: int | None = None
    """Input pixels around the mask that a convolutional network is run on. None runs it on its whole input."""
    records_pull: bool = False
    records_scar: bool = False
    """Either costs a forward pass on the unprotected image for each new scenario, as the scar term does."""


def _credit_redrawn(metrics: Metrics) -> Tensor:
    return torch.where(metrics.is_redrawn, metrics.scar.clamp(min=GOAL_SCAR), metrics.scar)


class EotObjective:
    """Each step samples one model, in favour of those with a high loss, and one removal from that model's sampler."""

    def __init__(
        self,
        samplers: Sequence[ScenarioSampler],
        target: TargetImage,
        output_encoding: Encoding | None,
        config: LossConfig,
        random: Random,
    ) -> None:
        self._samplers, self._target, self._output_encoding, self._config = samplers, target, output_encoding, config
        self._models = LossWeightedChoice(dict.fromkeys(range(len(samplers)), 1), _MODEL_LOSS_EXPONENT, random)
        self._controls: WeakKeyDictionary[RemovalScenario, dict[Hashable, Tensor]] = WeakKeyDictionary()
        self._pending: list[tuple[int, Sample, Tensor]] = []
        self.observations: list[Observation] = []

    def compute_losses(self, colour: Tensor, completed_fraction: float) -> Iterator[Tensor]:
        config, model_index = self._config, self._models.sample()
        scenario, network_pass, stratum = sample = self._samplers[model_index].sample(completed_fraction)
        roi, window = scenario.roi, scenario.compute_input_window(network_pass, config.context_margin)
        network_pass = network_pass.restrict(roi.watermark_extent)
        box, is_untargeted = network_pass.output_box, completed_fraction >= config.untargeted_start_fraction
        needs_control = is_untargeted or config.records_pull or config.records_scar

        # In one batch, the control passes through the same simulated codec.
        colours = torch.cat([roi.colour, colour]) if needs_control else colour
        if self._output_encoding:
            colours = apply_encoding(colours.expand(-1, 3, -1, -1), self._output_encoding)
        images = scenario.transform_image(colours)
        fills = scenario.predict(images[-len(colour) :], network_pass, window)
        targets = crop_tensor(scenario.transform_target(self._target.colour), box)
        filled = to_tensor(network_pass.output_mask, roi.device)
        weights = crop_tensor(roi.watermark_weights, box) * filled
        loss = config.target_weight * (compute_mse(fills, targets, weights) + 1e-12).sqrt()
        observed = []
        if needs_control:
            controls = self._controls.setdefault(scenario, {})
            if stratum not in controls:
                controls[stratum] = scenario.predict(images[:1].detach(), network_pass, window).clamp(0, 1)
            # Values past black or white would raise the scar, but are clipped on output.
            fills = clamp_straight_through(fills)
            casts = compute_colour_cast(images[1:] - images[:1], scenario.inpaint_mask, box)
            metrics = Metrics(
                fills, controls[stratum], targets, weights, filled, casts=casts, is_flat=self._target.is_flat
            )
            observed = [metrics.pull if config.records_pull else _credit_redrawn(metrics)]
            if is_untargeted:
                loss = loss + _SCAR_WEIGHT * (GOAL_SCAR - _credit_redrawn(metrics)).relu()
        self._pending.append((model_index, sample, torch.stack([loss, *observed]).detach().mean(1)))
        yield loss

    def synchronise(self) -> None:
        for model_index, sample, values in self._pending:
            loss, *observed = values.nan_to_num(1, 1).tolist()
            self._models.record_loss(model_index, loss)
            self._samplers[model_index].record_loss(sample, loss)
            if observed:
                self.observations.append(Observation(model_index, *observed))
        self._pending.clear()
