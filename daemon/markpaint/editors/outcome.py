"""What both editors show for a finished job: the wording, the buttons and the previews."""

from collections.abc import Sequence

from editor_link import LAYER_PREFIXES, Frame, Message
from markpaint.editors.frames import create_rgb_frame
from markpaint_client import Picture, Report, Result
from markpaint_client.summary import format_headline, format_report_lines
lazy from markpaint.imaging.colour import flatten_to_srgb
lazy from markpaint.imaging.geometry import Box

_SOURCES = {
    "layer": "Source: the active layer, which is all that shows around the selection.",
    "visible": "Source: the visible image, which is what a thief sees.",
}
_DETAIL_MARGIN = 48
_MAX_DETAIL_SIDE = 2048


def get_changed_box(report: Report) -> Box | None:
    """The bounding box of the perturbation, or None if the image came back unchanged."""
    if not (visibility := report.get("visibility")):
        return None
    left, top, width, height = visibility["window"]
    return Box(left, top, left + width, top + height)


def create_detail_frames(original: Picture, protected: Picture, changed_box: Box) -> dict[str, Frame]:
    """Unscaled 8-bit sRGB crops around the centre of `changed_box`, for inspection at 100%."""
    x, y = (changed_box.left + changed_box.right) // 2, (changed_box.top + changed_box.bottom) // 2
    limit = Box(x, y, x, y).expand(_MAX_DETAIL_SIDE // 2)
    window = (changed_box.expand(_DETAIL_MARGIN) & limit & Box.from_shape(original.pixels.shape)).slices
    return {
        f"detail/{name}": create_rgb_frame(flatten_to_srgb(Picture(picture.pixels[window], picture.profile)).pixels)
        for name, picture in (("before", original), ("after", protected))
    }


def _format_details(request: Message, report: Report) -> list[str]:
    """The trials and figures, without the headline, the advice and the notes, which have fields of their own."""
    source = _SOURCES["layer" if request.body.get("source") == "layer" else "visible"]
    if "shape" in request.frames:
        source += " The active layer's shape served as the selection."
    figures = report.copy()
    figures["notes"], figures["advice"] = [], None
    return [source, *(line for line in format_report_lines(figures) if line != format_headline(report))]


def _list_actions(report: Report, can_keep: bool) -> list[str]:
    """The names of the buttons to offer, in `controls`. The first is the default."""
    retry = ["retry"] if report.get("retry") else []
    if not can_keep:
        return retry + ["discard"] * len(retry)
    return ["keep", *retry, "discard"] if report["protected"] else [*retry, "discard", "keep"]


def build_outcome(
    request: Message, result: Result, status: str, frames: dict[str, Frame], notes: Sequence[str] = ()
) -> Message:
    """`status` says what became of the result. A `layer`, `image` or `file` in `frames` is for the user to keep."""
    report = result.report
    body = {
        "protected": report["protected"],
        "verdict": report["verdict"],
        "headline": format_headline(report),
        "advice": report.get("advice") or "",
        "status": status,
        "notes": [*report["notes"], *notes],
        "lines": _format_details(request, report),
        "actions": _list_actions(report, not frames.keys().isdisjoint({"layer", "image", "file"})),
        "removers": [remover["name"] for remover in report["removers"]],
        "name": f"{LAYER_PREFIXES[report['protected']]}{', '.join(report['models'])})",
        "report": report,
    }
    previews = {name: create_rgb_frame(pixels) for name, pixels in result.previews.items()}
    return Message("result", body, frames | previews)
