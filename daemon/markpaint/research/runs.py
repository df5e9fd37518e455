"""The Markpainting paper's experiments, as a list of attacks to run and of evaluations of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

COLOURS = ("red", "lime", "blue")
WATERMARK = "watermark"
"""In place of a mask and a target: text is stamped on the image, and is itself the target."""
COUNTERMEASURES = ("JPEG 75", "low-pass", "blur", "contrast", "brightness")
EXPERIMENTS = ("single", "several", "countermeasures", "alpha", "anywhere", "watermark")
_DEFAULT_EPSILON, _WATERMARK_EPSILON = 0.05, 0.15
_ALPHAS = (0, 4, 64)


@dataclass(frozen=True)
class Run:
    """One attack, shared by the experiments that need it. Its field names are stored in `rows.csv` and cache keys."""

    picture: str
    mask: str
    """Empty for a protection against any mask."""
    target: str
    attacked: str
    """Models, joined by +."""
    method: str
    epsilon: float
    alpha: float = 4


@dataclass(frozen=True)
class Scoring:
    """One row of the results."""

    experiment: str
    run: Run
    judge: str
    hole: str
    countermeasure: str = "none"


@dataclass(frozen=True)
class Design:
    images: Sequence[str]
    masks: Sequence[str]
    models: Sequence[str]
    epsilons: Sequence[float]
    case_count: int | None
    """How many of the images x masks x colours the main table takes."""
    extended_case_count: int
    """How many the other experiments take."""

    def _list_cases(self) -> list[tuple[str, str, str]]:
        """Return (image, mask, colour) triples, ordered so that any prefix varies all three."""
        pairs = list(product(range(len(self.masks)), range(len(COLOURS))))
        pairs.sort(key=lambda pair: (pair[1] - pair[0]) % len(COLOURS))
        return [
            (image, self.masks[mask], COLOURS[colour])
            for rotation in range(len(pairs))
            for index, image in enumerate(self.images)
            for mask, colour in [pairs[(index + rotation) % len(pairs)]]
        ][: self.case_count]

    def _generate_table_scorings(self, experiment: str, case: tuple[str, str, str], attacked: str) -> Iterator[Scoring]:
        for epsilon, method, judge in product((0, *self.epsilons), ("paper", "exact"), self.models):
            yield Scoring(experiment, Run(*case, attacked, method, epsilon), judge, case[1])

    def _generate_figure_scorings(self, case: tuple[str, str, str], model: str) -> Iterator[Scoring]:
        run = Run(*case, model, "paper", _DEFAULT_EPSILON)
        for method, countermeasure in product(("paper", "exact", "robust"), ("none", *COUNTERMEASURES)):
            yield Scoring("countermeasures", replace(run, method=method), model, run.mask, countermeasure)
        for alpha in _ALPHAS:
            yield Scoring("alpha", replace(run, alpha=alpha), model, run.mask)
        for method, hole in product(("paper", "robust"), self.masks):
            yield Scoring("anywhere", replace(run, mask="", method=method), model, hole)
        watermark_run = replace(run, mask=WATERMARK, target=WATERMARK, epsilon=_WATERMARK_EPSILON)
        for method, countermeasure in product(("paper", "exact", "robust"), ("none", COUNTERMEASURES[0])):
            yield Scoring("watermark", replace(watermark_run, method=method), model, WATERMARK, countermeasure)

    def generate_scorings(self) -> Iterator[Scoring]:
        for index, case in enumerate(self._list_cases()):
            for model in self.models:
                yield from self._generate_table_scorings("single", case, model)
                if index < self.extended_case_count:
                    yield from self._generate_figure_scorings(case, model)
            if index < self.extended_case_count and len(self.models) > 1:
                yield from self._generate_table_scorings("several", case, "+".join(self.models))
