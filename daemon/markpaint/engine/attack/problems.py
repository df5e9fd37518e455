"""Build the parts of a PGD problem from a request and an `AttackConfig`."""

from dataclasses import dataclass
from functools import cached_property, partial
from random import Random

import torch
from torch import Tensor

from markpaint.engine.attack import constraints
from markpaint.engine.attack.configs import EXTRA_MODEL_STEP_FRACTION, AttackConfig
from markpaint.engine.attack.flow import create_flow_perturbation
from markpaint.engine.attack.frame import Frame
from markpaint.engine.attack.losses import EotObjective
from markpaint.engine.attack.paper_loss import PaperObjective
from markpaint.engine.attack.pgd import AttackProblem, Objective, Perturbation
from markpaint.engine.attack.update_rules import UpdateRule, create_momentum_rule, create_sign_rule
from markpaint.engine.evaluation.targets import TargetImage, render_target
from markpaint.engine.ops.tensors import to_tensor
from markpaint.engine.roster import Roster
from markpaint.engine.threat.anywhere import RandomMaskSampler
from markpaint.engine.threat.layout import RoiSpec, is_small_image
from markpaint.engine.threat.roi import Roi
from markpaint.engine.threat.samplers import EotSampler, KnownMaskSampler, ScenarioSampler
from markpaint.imaging.geometry import Box, Mask
from markpaint.inpainters.contract import Inpainter
from markpaint_client.encoding import Encoding
from markpaint_client.errors import MarkpaintError
from markpaint_client.request import Request

_MAX_WATERMARK_STEP_FACTOR = 3
"""Neighbouring watermarks share their crops, so by default more of them in one ROI add no further steps."""
_DISPLACEMENT_PER_EPSILON, _MAX_DISPLACEMENT = 24, 1
"""In pixels: 0.75 at 8/255."""


def count_steps(spec: RoiSpec, request: Request, config: AttackConfig, model_count: int) -> int:
    """The most steps that one stage takes on one ROI."""
    is_single_pass = is_small_image(Box.from_shape(request.mask.shape))
    watermark_count = 1 if is_single_pass else len(spec.watermark_boxes)
    if request.options.steps:
        return request.options.steps * watermark_count
    step_count = config.step_count * (1 + EXTRA_MODEL_STEP_FRACTION * (model_count - 1))
    if model_count > 1:
        step_count = config.multi_model_step_count or step_count
    return round(step_count * min(watermark_count, _MAX_WATERMARK_STEP_FACTOR))


@dataclass(eq=False)
class ProblemBuilder:
    roi: Roi
    request: Request
    roster: Roster
    site_encoding: Encoding | None = None

    @cached_property
    def exclusion_mask(self) -> Mask:
        return constraints.compute_exclusion_mask(self.roi, self.request)

    @cached_property
    def _target(self) -> TargetImage:
        return render_target(self.roi, self.request.target, self.request.options.anywhere)

    @cached_property
    def _random(self) -> Random:
        return Random(self.request.options.seed)

    def _create_sampler(self, config: AttackConfig, inpainter: Inpainter, random: Random) -> ScenarioSampler:
        if self.request.options.anywhere:
            return RandomMaskSampler(
                self.roi, inpainter, random, config.applies_transforms, self.site_encoding, config.mask_pool_size
            )
        if config.applies_transforms:
            return EotSampler(self.roi, inpainter, random, self.site_encoding, config.isolates_watermarks)
        return KnownMaskSampler(self.roi, inpainter, random)

    def create_eot_objective(self, config: AttackConfig) -> EotObjective:
        varies_shape = config.applies_transforms or self.request.options.anywhere
        models = (model.with_low_precision(pads_to_bucket=varies_shape) for model in self.roster.covered)
        samplers = [self._create_sampler(config, model, self._random) for model in models]
        return EotObjective(samplers, self._target, self.request.encoding, config.loss, self._random)

    def create_paper_objective(self, config: AttackConfig, alpha: float) -> PaperObjective:
        if self.roster.vgg is None:
            raise MarkpaintError("The paper's method needs VGG-16 in the roster.", "no_model")
        # Equal seeds give every model the same mask at each step.
        seed = self.request.options.seed
        samplers = [self._create_sampler(config, model, Random(seed)) for model in self.roster.covered]
        return PaperObjective(samplers, self._target, self.roster.vgg, alpha)

    def _create_rule(self, config: AttackConfig, scale: float, budget_map: Tensor) -> UpdateRule:
        """`scale` is the perturbation's bound, in its own unit."""
        options = self.request.options
        step_size = config.relative_step_size * scale * max(1, config.min_step_epsilon / options.linf_bound)
        if config.is_published:
            generator = torch.Generator(self.roi.device).manual_seed(options.seed) if options.anywhere else None
            return create_sign_rule(step_size, generator)
        if config.relative_max_rms:
            # Near the mask, one model's full steps would undo another's.
            step_size /= len(self.roster.covered)
        return create_momentum_rule(
            step_size,
            budget_map,
            momentum=config.momentum,
            gradient_exponent=config.gradient_exponent,
            loss_exponent=config.loss_exponent,
        )

    def create_problem(
        self, config: AttackConfig, step_count: int, objective: Objective, frame: Frame | None = None
    ) -> AttackProblem:
        """The perturbations that the options select. With a `frame`, they are confined to it, which masks them."""
        roi, options, epsilon = self.roi, self.request.options, self.request.options.linf_bound
        support_mask = constraints.compute_support_mask(roi, ~frame.support_mask if frame else self.exclusion_mask)
        budget_map = support = to_tensor(support_mask, roi.device)
        max_rms, perturbations = None, [frame.perturbation] if frame else []
        if config.relative_max_rms:
            budget_map = support * constraints.compute_jnd_map(roi, config.flat_region_scale)
            # PSNR is reported over the box of the changed pixels, not over the ROI.
            max_rms = (
                config.relative_max_rms * epsilon * (Box.from_mask(support_mask > 0).area / roi.bounds.area) ** 0.5
            )
        if options.perturbation != "flow":
            projection = constraints.create_linf_projection(roi, self.request.picture, epsilon, budget_map)
            rule = self._create_rule(config, epsilon, budget_map)
            perturbations.append(Perturbation(torch.zeros_like(roi.colour), rule, projection))
        if options.perturbation != "pixels":
            displacement = min(_DISPLACEMENT_PER_EPSILON * epsilon, _MAX_DISPLACEMENT)
            create_rule = partial(self._create_rule, config, displacement)
            perturbations.append(create_flow_perturbation(roi.colour, support, displacement, create_rule))
        return AttackProblem(roi.colour, step_count, objective, perturbations, max_rms)
