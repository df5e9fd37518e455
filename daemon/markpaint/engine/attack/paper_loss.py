"""The objective of Markpainting (Khachaturov et al., ICML 2021): a VGG perceptual loss plus alpha times the MSE."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from torch import Tensor, nn

from markpaint.engine.evaluation.targets import TargetImage
from markpaint.engine.threat.samplers import ScenarioSampler
from markpaint.engine.threat.scenario import RemovalScenario
from markpaint.imaging.geometry import Box

DEFAULT_ALPHA = 4
_STYLE_WEIGHTS = (1e3, 1e4, 1e5, 5e4, 1e5)
_TOTAL_VARIATION_WEIGHT = 1e-6
_CONTENT_LAYER = 2


def _compute_gram(features: Tensor) -> Tensor:
    rows = features.flatten(2)
    return rows @ rows.mT / rows[0].numel()


def _compute_mse(values: Tensor, expected: Tensor) -> Tensor:
    return (values - expected).square().flatten(1).mean(1)


def create_paper_loss(vgg: nn.Module, target: Tensor, alpha: float = DEFAULT_ALPHA) -> Callable[[Tensor], Tensor]:
    """A function from (N, 3, H, W) images to their (N,) losses. The target's features are computed once."""
    target = target.to(next(vgg.parameters(), target).device)
    target_features = vgg(target)
    content, grams = target_features[_CONTENT_LAYER], [*map(_compute_gram, target_features)]

    def compute_loss(images: Tensor) -> Tensor:
        images = images.to(target.device)
        features = vgg(images)
        style = sum(
            weight * _compute_mse(_compute_gram(layer), gram)
            for weight, layer, gram in zip(_STYLE_WEIGHTS, features, grams, strict=True)
        )
        variation = sum(images.diff(dim=axis).abs().sum((1, 2, 3)) for axis in (2, 3))
        perceptual = _compute_mse(features[_CONTENT_LAYER], content) + style + _TOTAL_VARIATION_WEIGHT * variation
        return perceptual + alpha * _compute_mse(images, target)

    return compute_loss


class PaperObjective:
    """Every step runs every model, on the composite at its input size."""

    def __init__(self, samplers: Sequence[ScenarioSampler], target: TargetImage, vgg: nn.Module, alpha: float) -> None:
        self._samplers = samplers

        @lru_cache(maxsize=32)
        def create_loss(scenario: RemovalScenario, crop: Box) -> Callable[[Tensor], Tensor]:
            expected = scenario.roi.colour.lerp(target.colour, scenario.roi.watermark_weights)
            return create_paper_loss(vgg, scenario.prepare_input(scenario.transform_image(expected), crop)[0], alpha)

        self._create_loss = create_loss

    def compute_losses(self, colour: Tensor, completed_fraction: float) -> Iterator[Tensor]:
        for sampler in self._samplers:
            scenario, network_pass, _ = sampler.sample(completed_fraction)
            inputs = scenario.prepare_input(scenario.transform_image(colour), network_pass.crop)
            yield self._create_loss(scenario, network_pass.crop)(scenario.inpainter.fill(*inputs))

    def synchronise(self) -> None:
        """The samplers do not adapt."""
