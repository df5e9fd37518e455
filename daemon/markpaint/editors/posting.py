"""Export for posting: protect the flattened image at a site's size, and write the bytes that were checked."""

from pathlib import Path

import editor_link
from editor_link import Frame, Message
from markpaint.editors.bridge import PluginConnection
from markpaint.editors.frames import get_box, to_picture
from markpaint.editors.inputs import get_picture_frame, parse_keep_out, parse_mask, parse_options, parse_target
from markpaint.editors.jobs import run_job
from markpaint.editors.outcome import build_outcome, create_detail_frames, get_changed_box
from markpaint_client import InputError
from markpaint_client.sites import find_site
lazy from markpaint.api.formats import choose_encoding
lazy from markpaint.api.jobs import prepare_marked_image, prepare_protect_job
lazy from markpaint.editors.credits import collect_metadata, has_credits
lazy from markpaint.imaging.colour import flatten_to_srgb, to_srgb
lazy from markpaint.imaging.lossy import round_trip
lazy from markpaint.imaging.overwriting import check_not_an_input, check_output_path, is_recorded_output, write_output
lazy from markpaint.imaging.reading import ImageFile
lazy from markpaint.imaging.writing import encode_image, get_extension, get_output_format


def get_default_extension(site: str | None) -> str:
    return get_extension(find_site(site).encoding.format if site else "PNG")


def _parse_output(message: Message) -> tuple[Path, bool]:
    """The output path, and whether the user has agreed to replace a file there that markpaint did not write."""
    path, overwrite = Path(message.body["path"]), bool(message.body.get("overwrite"))
    if not path.suffix:
        # The file dialog's overwrite prompt was for the name without an extension.
        path, overwrite = path.with_suffix(get_default_extension(parse_options(message).site)), False
    if document_path := message.body.get("document_path"):
        check_not_an_input(path, [Path(document_path)])
    check_output_path(path, force=True)
    if path.exists() and not overwrite and not is_recorded_output(path):
        raise InputError(f"{path} already exists; choose another name.")
    return path, overwrite


def _write_file(path: Path, data: bytes, overwrite: bool) -> str:
    """Returns the status to show."""
    write_output(path, data, force=overwrite)
    return f"Saved “{path.name}”. The verdict is of that file, so do not edit or resize it."


def export_document(message: Message, connection: PluginConnection) -> Message:
    """A protected file is written at once. Any other is returned as the frame `file`, for a `save` request."""
    frame, options = get_picture_frame(message), parse_options(message)
    path, overwrite = _parse_output(message)
    file_format, picture, canvas = get_output_format(path), to_picture(frame), get_box(frame)
    if not options.site:
        # Fitting to a site converts to sRGB too.
        picture = flatten_to_srgb(picture) if file_format == "JPEG" else to_srgb(picture)
    metadata = collect_metadata(message.body.get("metadata_xml", ""), message.body.get("document_path", ""))
    source = ImageFile(picture, metadata, picture.size)
    encoding = choose_encoding(file_format, source, options.site, None)
    marked = prepare_marked_image(source, parse_mask(message, canvas), options, parse_keep_out(message, canvas))
    job = prepare_protect_job(marked, parse_target(message), options, file_format, encoding)
    result = job.complete_report(run_job(job.request, connection))
    data = encode_image(file_format, result.picture, metadata, encoding)

    frames: dict[str, Frame] = {}
    if changed_box := get_changed_box(result.report):
        original, protected = round_trip(job.request.picture, encoding), round_trip(result.picture, encoding)
        frames = create_detail_frames(original, protected, changed_box)
    notes = [] if has_credits(metadata) else ["The image names no author or copyright, so the file has no credits."]
    if result.report["protected"]:
        return build_outcome(message, result, _write_file(path, data, overwrite), frames, notes)
    frames["file"] = Frame(data, editor_link.Box(0, 0, len(data), 1), "Y")
    outcome = build_outcome(message, result, f"Nothing was saved. Keep saves “{path.name}” anyway.", frames, notes)
    outcome.body["output"] = {"path": str(path), "overwrite": overwrite}
    return outcome


def save_file(message: Message, connection: PluginConnection) -> Message:
    path, overwrite = _parse_output(message)
    return Message("result", {"status": _write_file(path, bytes(message.frames["file"].data), overwrite)})
