"""The requests that precede a job: its estimated duration, and a position for the mark."""

from dataclasses import replace

from editor_link import Message
from markpaint.editors.bridge import PluginConnection
from markpaint.editors.frames import get_box, to_picture
from markpaint.editors.inputs import get_picture_frame, parse_keep_out, parse_mask, parse_options
from markpaint_client import InputError
from markpaint_client.pictures import check_size
lazy from markpaint.imaging.geometry import Box
lazy from markpaint.service.durations import estimate_job_duration
lazy from markpaint.stamping.placement import suggest_offset


def estimate_duration(message: Message, connection: PluginConnection) -> Message:
    """Of a layer at full size and, if the option `site` makes a difference, of an export. It starts no daemon."""
    width, height = message.body["size"]
    check_size(width, height)
    options = parse_options(message)
    try:
        mask = parse_mask(message, Box(0, 0, width, height))
    except InputError:
        text = "Select the mark, or make its own transparent layer the active one."
        return Message("result", {"text": text, "seconds": None})
    protect, export = (
        estimate_job_duration(replace(options, site=site), (width, height), None if options.anywhere else mask)
        for site in (None, options.site)
    )
    text = f"Takes {protect}." if str(protect) == str(export) else f"Takes {protect}, or {export} to export."
    return Message("result", {"text": text, "seconds": protect.seconds})


def suggest_position(message: Message, connection: PluginConnection) -> Message:
    frame = get_picture_frame(message)
    if "marked" not in message.frames:
        raise InputError("The request has no marked frame.")
    canvas = get_box(frame)
    mask, keep_out = parse_mask(message, canvas), parse_keep_out(message, canvas)
    connection.send_progress("Looking for a position")
    dx, dy = suggest_offset(to_picture(frame), mask, keep_out, to_picture(message.frames["marked"]))
    status = "Moved the mark to where removing it does most damage." if dx or dy else "The mark is well placed already."
    return Message("result", {"offset": [int(dx), int(dy)], "status": status})
