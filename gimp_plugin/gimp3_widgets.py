"""The GTK helpers that the settings dialog and the result window share."""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any

from gi.repository import GLib, Gtk

import editor_link as link

_MNEMONICS = {
    "target": "m",
    "colour": "o",
    "target-file": "e",
    "target-layer": "e",
    "strength": "g",
    "destination": "f",
    "method": "o",
    "models": "",
    "perturbation": "b",
    "device": "n",
    "steps": "t",
    "export": "x",
    "position": "u",
    "add": "i",
    "details": "e",
}
"""By control or argument name, where the label's first letter is already in use."""
_LABEL_WIDTH_CHARS = 52


@cache
def get_controls() -> dict[str, dict[str, Any]]:
    return dict(link.read_manifest()["controls"])


def add_mnemonic(name: str, label: str) -> str:
    letter = _MNEMONICS.get(name, label[0])
    return label.replace(letter, f"_{letter}", 1) if letter else label


def create_control(widget_type: type, name: str) -> Gtk.Widget:
    """A button or an expander, with the label and tooltip of the control `name`."""
    control = get_controls()[name]
    return widget_type(label=add_mnemonic(name, control["label"]), use_underline=True, tooltip_text=control["help"])


def create_label(text: str = "") -> Gtk.Label:
    """Plain, wrapped text."""
    return Gtk.Label(label=text, xalign=0, yalign=0, wrap=True, max_width_chars=_LABEL_WIDTH_CHARS)


def create_box(*widgets: Gtk.Widget, vertical: bool = True) -> Gtk.Box:
    box = Gtk.Box(orientation=Gtk.Orientation.VERTICAL if vertical else Gtk.Orientation.HORIZONTAL, spacing=6)
    for widget in widgets:
        box.add(widget)
    return box


def set_shown(widget: Gtk.Widget, is_shown: bool) -> None:
    """Unlike `set_visible`, this outlasts a parent's `show_all`."""
    widget.set_no_show_all(False)
    widget.show_all()
    widget.set_no_show_all(True)
    widget.set_visible(is_shown)


def close_window(window: Gtk.Window) -> None:
    window.destroy()
    # A job blocks the main loop, so the window must be unmapped before one starts.
    while Gtk.events_pending():
        Gtk.main_iteration()


def choose_file(parent: Gtk.Window, control_name: str, suggested_path: str | None = None) -> str | None:
    """An open dialog or, with `suggested_path`, a save dialog. None if the user cancels."""
    action = Gtk.FileChooserAction.SAVE if suggested_path else Gtk.FileChooserAction.OPEN
    chooser = Gtk.FileChooserNative.new(get_controls()[control_name]["label"].rstrip("…"), parent, action, None, None)
    if suggested_path:
        chooser.set_do_overwrite_confirmation(True)
        chooser.set_current_folder(GLib.path_get_dirname(suggested_path).rstrip(".") or GLib.get_home_dir())
        chooser.set_current_name(GLib.path_get_basename(suggested_path))
    try:
        return chooser.get_filename() if chooser.run() == Gtk.ResponseType.ACCEPT else None
    finally:
        chooser.destroy()


class AsyncBridge:
    """Runs one request at a time on a thread, and calls back on GTK's main loop. A cancelled request calls nothing."""

    def __init__(self, on_error: Callable[[str], None], on_progress: Callable[[str, float], None]) -> None:
        self._on_error, self._on_progress = on_error, on_progress
        self._bridge: link.Bridge | None = None

    def send_request(self, build: Callable[[], link.Message], on_result: Callable[[link.Message], None]) -> None:
        self.cancel()
        try:
            request = build()
            self._bridge = link.Bridge()
        except link.LinkError as error:
            self._on_error(error.message)
            return
        threading.Thread(target=self._run, args=(self._bridge, request, on_result), daemon=True).start()

    def cancel(self) -> None:
        if self._bridge:
            self._bridge.cancel()
        self._bridge = None

    def _run(self, bridge: link.Bridge, request: link.Message, on_result: Callable[[link.Message], None]) -> None:
        def dispatch(callback: Callable[..., None], *arguments: object) -> None:
            if bridge is self._bridge:
                callback(*arguments)

        try:
            result = bridge.run(request, lambda *progress: GLib.idle_add(dispatch, self._on_progress, *progress))
            GLib.idle_add(dispatch, on_result, result)
        except link.LinkError as error:
            GLib.idle_add(dispatch, self._on_error, error.message)
