"""The `protect` and `verify` requests, run as jobs on the daemon."""

from editor_link import Box as CanvasBox
from editor_link import Frame, Message, compute_context_box
from markpaint.editors.bridge import PluginConnection
from markpaint.editors.frames import convert_depth, create_rgb_frame, get_box, to_picture
from markpaint.editors.inputs import get_picture_frame, parse_keep_out, parse_mask, parse_options, parse_target
from markpaint.editors.outcome import build_outcome, create_detail_frames, get_changed_box
from markpaint.editors.srgb import build_perturbation_layer, convert_to_srgb, get_non_srgb_profile
from markpaint_client import Client, InputError, Picture, Progress, Report, Result
from markpaint_client.request import Request
from markpaint_client.results import VERDICTS
from markpaint_client.sites import find_site
lazy from markpaint.imaging.geometry import Box
lazy from markpaint.imaging.resizing import fit_to_site

_STAGE_LABELS = {
    "queued": "Waiting for another job",
    "loading": "Loading the remover",
    "protecting": "Protecting",
    "checking": "Trying to remove the mark",
}
_MIN_REPORTED_DROP = 0.1
"""The fraction of the perturbation that must fall outside sRGB to get a note."""


def run_job(request: Request, connection: PluginConnection) -> Result:
    def on_progress(progress: Progress) -> None:
        label = _STAGE_LABELS.get(progress.stage, progress.stage.capitalize())
        connection.send_progress(label, progress.fraction, progress.seconds_left)

    connection.send_progress("Starting markpaint")
    return Client().run(request, on_progress, connection.cancel_event)


def _protect_layer(message: Message, frame: Frame, connection: PluginConnection) -> Message:
    canvas = get_box(frame)
    mask = parse_mask(message, canvas)
    mask_box = Box.from_mask(mask > 0) if mask.any() else canvas
    original = Picture(convert_to_srgb(frame, Box(*compute_context_box(CanvasBox(*mask_box), frame.box))))
    target, options, keep_out = parse_target(message), parse_options(message), parse_keep_out(message, canvas)
    result = run_job(Request("protect", original, mask, target, options, keep_out=keep_out), connection)
    changed_box = get_changed_box(result.report)
    if changed_box is None:
        return build_outcome(message, result, "The image is unchanged, and no layer was added.", {})

    layer, dropped_fraction = build_perturbation_layer(frame, changed_box, original.pixels, result.pixels)
    notes = []
    if get_non_srgb_profile(frame):
        notes.append("The document is not sRGB. The verdict is for its export in sRGB, which Export for posting makes.")
    if dropped_fraction > _MIN_REPORTED_DROP:
        notes.append(f"{dropped_fraction:.0%} of the change fell on colours outside sRGB and was left out.")
    replaced = " and ".join(f"“{name}”" for name in message.body.get("replaces", ()))
    status = f"Keep replaces the layer {replaced}." if replaced else "Keep adds it as a layer."
    frames = {"layer": layer} | create_detail_frames(original, result.picture, changed_box)
    outcome = build_outcome(message, result, status, frames, notes)
    outcome.body["applied_status"] = f"Added the layer “{outcome.body['name']}”" + (
        f" in place of {replaced}." if replaced else "."
    )
    outcome.body["context_box"] = CanvasBox(*(changed_box | mask_box)).xywh
    return outcome


def protect_document(message: Message, connection: PluginConnection) -> Message:
    """The result has the frame `layer`, unless nothing changed. With the option `site` it has `image` instead."""
    frame = get_picture_frame(message)
    options, canvas = parse_options(message), get_box(frame)
    if not options.site:
        return _protect_layer(message, frame, connection)
    mask, keep_out = parse_mask(message, canvas), parse_keep_out(message, canvas)
    fitted = fit_to_site(to_picture(frame), find_site(options.site), mask, keep_out)
    assert fitted.mask is not None
    request = Request("protect", fitted.picture, fitted.mask, parse_target(message), options, keep_out=fitted.keep_out)
    result = run_job(request, connection)
    frames = {"image": create_rgb_frame(result.pixels)}
    return build_outcome(message, result, "The copy is a new image.", frames, fitted.notes)


def _is_weaker(report: Report, baseline: dict[str, tuple[str, float]]) -> bool:
    """Whether a covered model's verdict is worse than its (verdict, pull) in `baseline`."""
    return any(
        VERDICTS.index(remover["verdict"]) < VERDICTS.index(baseline[remover["name"]][0])
        and remover["pull"] < baseline[remover["name"]][1]
        for remover in report["removers"]
        if remover["covered"] and remover["name"] in baseline
    )


def verify_document(message: Message, connection: PluginConnection) -> Message:
    frame, original_frame = get_picture_frame(message), message.frames.get("original")
    if original_frame is None or not original_frame.data or original_frame.box & frame.box != original_frame.box:
        raise InputError("The request has no original frame inside the picture frame.")
    box = get_box(original_frame)
    current, original_crop = convert_to_srgb(frame, box), convert_to_srgb(original_frame, box)
    colour_count = len(frame.channels.removesuffix("A"))
    if colour_count != len(original_frame.channels.removesuffix("A")):
        raise InputError("The image has changed between grey and colour since it was protected; protect it again.")
    # Edits outside the context box belong to the unprotected control too.
    control = current.copy()
    control[box.slices][..., :colour_count] = convert_depth(original_crop[..., :colour_count], current.dtype)
    mask, target, options = parse_mask(message, get_box(frame)), parse_target(message), parse_options(message)
    result = run_job(Request("verify", Picture(current), mask, target, options, original=Picture(control)), connection)
    result.report["retry"] = None
    if not result.report["removers"]:
        return build_outcome(message, result, "Bring the mark back, and protect again.", {})
    if _is_weaker(result.report, message.body.get("baseline", {})):
        return build_outcome(message, result, "Your edits have weakened the protection. Protect again.", {})
    return build_outcome(message, result, "The verdict is no worse than before your edits.", {})
