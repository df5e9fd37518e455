"""Importance sampling in favour of the options whose recent loss is high."""

from collections.abc import Mapping
from random import Random


class LossWeightedChoice[Option]:
    def __init__(self, prior_weights: Mapping[Option, float], loss_exponent: float, random: Random) -> None:
        """An option's weight is its prior times its moving average loss to the power `loss_exponent`."""
        self._prior_weights, self._loss_exponent, self._random = prior_weights, loss_exponent, random
        self._losses: dict[Option, float] = {}

    def sample(self) -> Option:
        unseen_loss = max(self._losses.values(), default=1)
        weights = [
            prior * self._losses.get(option, unseen_loss) ** self._loss_exponent
            for option, prior in self._prior_weights.items()
        ]
        return self._random.choices(list(self._prior_weights), weights)[0]

    def record_loss(self, option: Option, loss: float) -> None:
        self._losses[option] = (self._losses.get(option, loss) + loss) / 2 + 1e-9
