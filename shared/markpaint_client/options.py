"""A job's options, with their ranges, defaults and help. Every interface reads them from here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from markpaint_client.errors import InputError

STRENGTHS = {"subtle": 4 / 255, "normal": 8 / 255, "strong": 16 / 255}
"""The largest change of any channel, on [0, 1]."""


@dataclass(frozen=True)
class Option:
    """How one option is described, read and checked."""

    help: str
    expects: str
    parse: Callable[[Any], Any]
    """Takes a value or its spelling, and raises ValueError or TypeError if it is out of range."""
    metavar: str
    flag: str | None = None
    choices: tuple[str, ...] = ()
    """The valid values, if they are a fixed set."""


def _declare_choice(help: str, *choices: str) -> dict[str, Option]:
    expects = f"{', '.join(choices[:-1])} or {choices[-1]}"
    option = Option(
        help, expects, lambda value: choices[choices.index(value.lower())], "|".join(choices), choices=choices
    )
    return {"option": option}


def _declare_number(help: str, expects: str, number_type: type, minimum: float, maximum: float) -> dict[str, Option]:
    def parse(value: object) -> Any:
        numerator, _, denominator = str(value).partition("/")
        number = float(numerator) / float(denominator or 1)
        if not minimum <= number <= maximum or (number_type is int and not number.is_integer()):
            raise ValueError(value)
        return number_type(number)

    return {"option": Option(help, expects, parse, "N")}


def _parse_names(value: Any) -> tuple[str, ...]:
    names = tuple(
        dict.fromkeys(name.strip().lower() for name in (value.split(",") if isinstance(value, str) else value))
    )
    if not names or not all(names):
        raise ValueError(value)
    return names


def _parse_bool(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(value)
    return value


_METHOD = _declare_choice(
    "robust survives the thief's own mask, crop and JPEG; exact is quick, for this mask and a lossless copy only;"
    " paper is the published baseline",
    *("robust", "exact", "paper"),
)
_STRENGTH = _declare_choice(
    "auto makes the least visible change that holds, up to a translucent frame around the mark; frame always draws"
    " that, at its strongest; the others change pixels by at most 4, 8 or 16 levels of 255",
    *("auto", *STRENGTHS, "frame"),
)
_EPSILON = _declare_number(
    "the largest change of any channel, such as 8/255 or 0.031, in place of a strength",
    *("a number from 1/255 to 1, such as 8/255", float, 0.0039, 1),
)
_MODELS = Option(
    "the removers to work against (default: your saved choice, or else lama)",
    "a list of names",
    _parse_names,
    "NAME[,NAME]",
)
_STEPS = _declare_number(
    "steps for each mark (default: the method's own)", "a whole number from 1 to 100000", int, 1, 100_000
)
_SEED = _declare_number("the same seed repeats a CPU run", "a whole number from 0 to 4294967295", int, 0, 2**32 - 1)
_DEVICE = _declare_choice("where to compute", "auto", "cpu", "cuda", "mps", "xpu")
_SITE = Option(
    "resize as this site would, then protect: a name such as instagram, a longest side such as 2048,"
    " or a size such as 1600x1200",
    *("a site's name or a size", lambda value: str(value).lower(), "SITE", "--for"),
)
_ANYWHERE = Option(
    "with no selection: make a hole at any place fill with the target, red by default", "true or false", _parse_bool, ""
)
_PERTURBATION = _declare_choice(
    "recolour pixels, move them by less than a pixel, or both; epsilon bounds only the recolouring",
    *("pixels", "flow", "both"),
)
_CLASSICAL = Option("also check with OpenCV's filler, which has no network to steer", "true or false", _parse_bool, "")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checked on creation. Each field also takes its command-line spelling, such as `epsilon="8/255"`."""

    method: str = field(default="robust", metadata=_METHOD)
    strength: str = field(default="auto", metadata=_STRENGTH)
    epsilon: float | None = field(default=None, metadata=_EPSILON)
    models: tuple[str, ...] | None = field(default=None, metadata={"option": _MODELS})
    steps: int | None = field(default=None, metadata=_STEPS)
    seed: int = field(default=0, metadata=_SEED)
    device: str = field(default="auto", metadata=_DEVICE)
    site: str | None = field(default=None, metadata={"option": _SITE})
    anywhere: bool = field(default=False, metadata={"option": _ANYWHERE})
    perturbation: str = field(default="pixels", metadata=_PERTURBATION)
    classical: bool = field(default=False, metadata={"option": _CLASSICAL})

    def __post_init__(self) -> None:
        for option_field in fields(self):
            value, option = getattr(self, option_field.name), OPTIONS[option_field.name]
            if value is None and option_field.default is None:
                continue
            try:
                object.__setattr__(self, option_field.name, option.parse(value))
            except ValueError, TypeError, AttributeError, ZeroDivisionError:
                raise InputError(f"The option {option_field.name} must be {option.expects}, not {value!r}.") from None
        if self.method == "paper" and self.perturbation != "pixels":
            raise InputError("The paper's method only recolours pixels; choose another method for a flow field.")
        if self.strength == "frame" and not self.allows_frame:
            raise InputError(
                "The strength frame needs a selection, the method robust, the perturbation pixels, and no epsilon."
            )

    @property
    def allows_frame(self) -> bool:
        is_default_attack = (self.method, self.perturbation, self.anywhere) == ("robust", "pixels", False)
        return is_default_attack and self.strength not in STRENGTHS and self.epsilon is None

    @property
    def linf_bound(self) -> float:
        """The largest additive change of any channel, on [0, 1], besides a frame."""
        return self.epsilon or STRENGTHS.get(self.strength, STRENGTHS["normal"])

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Options:
        if unknown := values.keys() - OPTIONS.keys():
            raise InputError(f"There is no option {unknown.pop()!r}; the options are {', '.join(OPTIONS)}.")
        return cls(**values)


OPTIONS: dict[str, Option] = {option_field.name: option_field.metadata["option"] for option_field in fields(Options)}
