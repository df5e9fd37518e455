"""Each method as a configuration of the PGD loop."""

from dataclasses import dataclass, field, replace

from markpaint.engine.attack.losses import LossConfig
from markpaint_client.options import Options


@dataclass(frozen=True, kw_only=True)
class AttackConfig:
    step_count: int
    """For one watermark and one model."""
    multi_model_step_count: int | None = None
    """For several models. By default each further model adds `EXTRA_MODEL_STEP_FRACTION`."""
    relative_step_size: float
    """The first update's RMS, as a fraction of epsilon."""
    min_step_epsilon: float = 0
    """A smaller epsilon takes the steps of this one."""
    is_published: bool = False
    """Markpainting's loss and sign steps, in float32. Otherwise `loss`, with the momentum rule."""
    momentum: float = 0.5
    gradient_exponent: float = 0.65
    loss_exponent: float = 0
    relative_max_rms: float | None = None
    """The delta's largest RMS, as a fraction of epsilon. With one, a JND map also shapes the budget."""
    flat_region_scale: float = 0.3
    """The fraction of epsilon that the JND map leaves to sky and skin. From 0.5 on, ripples show there at 100%."""
    applies_transforms: bool = False
    isolates_watermarks: bool = False
    mask_pool_size: int = 0
    loss: LossConfig = field(default=LossConfig())


EXTRA_MODEL_STEP_FRACTION = 0.6
ROBUST = AttackConfig(
    step_count=120,
    relative_step_size=0.115,
    loss_exponent=0.5,
    # A little over 38 dB at 8/255.
    relative_max_rms=0.385,
    applies_transforms=True,
    loss=LossConfig(untargeted_start_fraction=1 / 3, context_margin=128),
)
FRAMED = replace(
    ROBUST,
    step_count=40,
    isolates_watermarks=True,
    # The frame acts at the mask's edge, so a small context gives the same gradient at a fraction of the cost.
    loss=LossConfig(target_weight=0, untargeted_start_fraction=0, context_margin=40),
)
"""The stage of `robust` that optimises a frame beside the additive delta."""
EXACT = AttackConfig(
    step_count=72,
    relative_step_size=0.04,
    min_step_epsilon=0.045,
    momentum=0.65,
    gradient_exponent=0.9,
    loss=LossConfig(records_pull=True),
)
_PAPER = AttackConfig(step_count=100, multi_model_step_count=500, relative_step_size=1 / 50, is_published=True)
_WATERMARK_CONFIGS = {"robust": ROBUST, "exact": EXACT, "paper": _PAPER}
_ANYWHERE_CONFIGS = {
    "robust": AttackConfig(
        step_count=400,
        relative_step_size=0.2,
        momentum=0.7,
        relative_max_rms=0.7,
        flat_region_scale=0.65,
        applies_transforms=True,
    ),
    "exact": AttackConfig(step_count=400, relative_step_size=0.3),
    # Algorithm 2. The paper does not give the number of masks.
    "paper": replace(
        _PAPER, step_count=1500, multi_model_step_count=1500, relative_step_size=1 / 30, mask_pool_size=500
    ),
}


def select_config(options: Options) -> AttackConfig:
    return (_ANYWHERE_CONFIGS if options.anywhere else _WATERMARK_CONFIGS)[options.method]
