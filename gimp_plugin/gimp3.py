#!/usr/bin/env python3
"""The GIMP 3 plug-in's entry point, with its two procedures: protect, and check again."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import gi

gi.require_versions({"Babl": "0.1", "Gegl": "0.4", "Gimp": "3.0", "GimpUi": "3.0", "Gtk": "3.0"})

import protection  # noqa: E402
from gi.repository import Gimp, GLib, GObject  # noqa: E402
from gimp3_arguments import FLAGS, add_arguments, get_file_path, read_settings  # noqa: E402
from gimp3_document import Document  # noqa: E402

import editor_link as link  # noqa: E402

_CHECK_PROCEDURE = "plug-in-markpaint-check"
Action = Callable[[Gimp.Procedure, Gimp.RunMode, Document, Gimp.ProcedureConfig], Gimp.ValueArray]


@contextmanager
def _open_progress_bar() -> Iterator[Callable[[str, float], None]]:
    def on_progress(text: str, fraction: float) -> None:
        Gimp.progress_set_text(text)
        Gimp.progress_update(fraction)

    Gimp.progress_init(protection.TITLE)
    try:
        yield on_progress
    finally:
        Gimp.progress_end()


def _create_return_values(
    procedure: Gimp.Procedure, result: link.Message, notes: list[str], *leading: GObject.Value
) -> Gimp.ValueArray:
    values = procedure.new_return_values(Gimp.PDBStatusType.SUCCESS, GLib.Error())
    values.truncate(1)
    for value in (
        *leading,
        GObject.Value(bool, result.body["protected"]),
        GObject.Value(str, protection.format_summary(result, notes)),
        GObject.Value(str, json.dumps(result.body["report"])),
    ):
        values.append(value)
    return values


def _review_result(request: link.Message, result: link.Message, notes: list[str]) -> tuple[link.Message, bool]:
    """Repeat Try stronger until the user decides. Returns the last result, and whether to keep it."""
    from gimp3_result import show_result

    while (action := show_result(result, notes)) == "retry":
        request = link.build_retry_request(request, result)
        with _open_progress_bar() as on_progress:
            result = link.Bridge().run(request, on_progress)
    return result, action == "keep"


def _protect(
    procedure: Gimp.Procedure, mode: Gimp.RunMode, document: Document, config: Gimp.ProcedureConfig
) -> Gimp.ValueArray:
    output = None
    if mode == Gimp.RunMode.INTERACTIVE:
        from gimp3_dialog import SettingsDialog

        dialog = SettingsDialog(procedure, config, document)
        if not dialog.run():
            return procedure.new_return_values(Gimp.PDBStatusType.CANCEL, GLib.Error())
        if not document.refresh():
            raise link.LinkError("The image has been closed or made indexed.")
        output = dialog.output
    elif mode == Gimp.RunMode.NONINTERACTIVE and (path := get_file_path(config, "export-file")):
        output = {"path": path, "overwrite": False}
    settings = read_settings(config, output)
    if mode != Gimp.RunMode.NONINTERACTIVE and not output:
        # In the dialog, the site applies to Export for posting only.
        settings["options"]["site"] = None
    notes = [] if output or settings["options"]["site"] else document.list_warnings()
    with _open_progress_bar() as on_progress:
        request, result = protection.run_protection(document, settings, on_progress, notes)
    result, is_kept = _review_result(request, result, notes) if mode == Gimp.RunMode.INTERACTIVE else (result, True)
    layer = protection.keep_result(document, request, result) if is_kept else None
    Gimp.displays_flush()
    if mode != Gimp.RunMode.INTERACTIVE and not result.body["protected"] and Gimp.default_display():
        # Filters > Repeat opens no window, so a failure needs its own message.
        Gimp.message(result.body["headline"])
    return _create_return_values(procedure, result, notes, GObject.Value(Gimp.Layer, layer))


def _check(
    procedure: Gimp.Procedure, mode: Gimp.RunMode, document: Document, config: Gimp.ProcedureConfig
) -> Gimp.ValueArray:
    with _open_progress_bar() as on_progress, link.Bridge() as bridge:
        result = bridge.run(link.build_verify_request(document, document.load_baseline()), on_progress)
    if mode != Gimp.RunMode.NONINTERACTIVE:
        from gimp3_result import show_result

        show_result(result, [])
    return _create_return_values(procedure, result, [])


def _run_procedure(
    procedure: Gimp.Procedure,
    mode: Gimp.RunMode,
    image: Gimp.Image,
    drawables: list[Gimp.Drawable],
    config: Gimp.ProcedureConfig,
    action: Action,
) -> Gimp.ValueArray:
    try:
        link.get_command()
        return action(procedure, mode, Document(image, drawables), config)
    except link.LinkError as error:
        return procedure.new_return_values(Gimp.PDBStatusType.EXECUTION_ERROR, GLib.Error(error.message))


class Markpaint(Gimp.PlugIn):  # type: ignore[misc]
    def do_set_i18n(self, name: str) -> bool:
        return False

    def do_query_procedures(self) -> list[str]:
        return [protection.PROCEDURE, _CHECK_PROCEDURE]

    def do_create_procedure(self, name: str) -> Gimp.Procedure:
        action = _check if name == _CHECK_PROCEDURE else _protect
        procedure = Gimp.ImageProcedure.new(self, name, Gimp.PDBProcType.PLUGIN, _run_procedure, action)
        # A disabled menu item could not explain why an indexed image is refused.
        procedure.set_image_types("*")
        mask = Gimp.ProcedureSensitivityMask
        procedure.set_sensitivity_mask(mask.DRAWABLE | mask.DRAWABLES | mask.NO_DRAWABLES)
        procedure.set_attribution("markpaint", "MIT licence", "")
        if name == _CHECK_PROCEDURE:
            procedure.set_menu_label("Check protection again")
            procedure.set_documentation("Find out whether your edits have weakened the protection", None, name)
        else:
            procedure.set_menu_label(f"{protection.TITLE}...")
            procedure.set_documentation(protection.BLURB, "Adds a protected layer, or exports a file to post.", name)
            # Without a manifest the menu item must still exist, so that it can report the fix.
            with suppress(link.LinkError):
                add_arguments(procedure, link.read_manifest())
            procedure.add_layer_return_value("layer", "Layer", "The new layer, if there is one", True, FLAGS)
        procedure.add_menu_path("<Image>/Filters")
        procedure.add_boolean_return_value("protected", "Protected", "False if a remover wins", False, FLAGS)
        procedure.add_string_return_value("summary", "Summary", "The verdict in words", "", FLAGS)
        procedure.add_string_return_value("report", "Report", "What `markpaint protect --json` prints", "", FLAGS)
        return procedure


if __name__ == "__main__":
    Gimp.main(Markpaint.__gtype__, sys.argv)
