"""The next step after a protection that failed."""

from markpaint.engine.attack.configs import FRAMED
from markpaint_client.options import STRENGTHS, Options
from markpaint_client.results import FrameReport

_LONG_RUN_STEPS = 4 * FRAMED.step_count
_MOVE_WATERMARK = "Put the mark over detail that matters, where any removal does the most damage."


def suggest_retry(options: Options, frame: FrameReport | None) -> tuple[str, dict[str, str | int | None] | None]:
    """A sentence for the user, and the option overrides that it describes, if there is a stronger attempt."""
    if options.anywhere:
        stronger = next((name for name, epsilon in STRENGTHS.items() if epsilon > options.linf_bound), None)
        if stronger is None:
            return "Protect a selected mark instead, which holds far better.", None
        return f"The strength {stronger} may hold.", {"strength": stronger, "epsilon": None}
    if not options.allows_frame:
        overrides = {"method": "robust", "strength": "auto", "perturbation": "pixels", "epsilon": None, "steps": None}
        return "The automatic strength may hold: it adds a translucent frame around the mark.", {**overrides}
    if options.steps and options.steps < FRAMED.step_count:
        return "The default number of steps may hold.", {"steps": None}
    if frame is None or not frame["is_at_cap"]:
        return "The strongest frame may hold.", {"strength": "frame"}
    if (options.steps or 0) < _LONG_RUN_STEPS:
        return f"A longer run may hold. {_MOVE_WATERMARK}", {"steps": _LONG_RUN_STEPS}
    return _MOVE_WATERMARK, None
