"""The dialog before a job: the prompt for a missing model, the settings, the estimate and the buttons."""

from collections.abc import Callable
from typing import Any

import protection
from gi.repository import Gimp, GimpUi, GLib, Gtk
from gimp3_arguments import read_options
from gimp3_document import Document
from gimp3_form import SettingsForm
from gimp3_widgets import (
    AsyncBridge,
    add_mnemonic,
    choose_file,
    close_window,
    create_box,
    create_control,
    create_label,
    get_controls,
    set_shown,
)

import editor_link as link

_ESTIMATE_DEBOUNCE_MILLISECONDS = 300


class SettingsDialog:
    def __init__(self, procedure: Gimp.Procedure, config: Gimp.ProcedureConfig, document: Document) -> None:
        self.output: dict[str, Any] | None = None
        """Set if the user chose Export for posting."""
        self._config, self._document, self._estimate_timer = config, document, 0
        with link.Bridge() as bridge:
            GimpUi.init(protection.PROCEDURE)
            self._installation = bridge.run(link.Message("describe")).body
        self._form = SettingsForm(config, document.image, self._installation["options"])
        self._setup_text, self._estimate, self._status = create_label(), create_label(), create_label()
        self._progress_bar = Gtk.ProgressBar(show_text=True)
        self._task = AsyncBridge(self._finish_task, self._show_progress)
        self._estimator = AsyncBridge(self._estimate.set_text, lambda *_: None)

        setup_buttons = self._create_button("fetch", self._fetch_model), self._create_button("add", self._add_model)
        self._setup = create_box(self._setup_text, create_box(*setup_buttons, vertical=False), Gtk.Separator())
        self._position = self._create_button("position", self._suggest_position)
        self._export = self._create_button("export", self._choose_output)
        actions = create_box(self._position, self._export, vertical=False)
        content = create_box(self._setup, self._progress_bar, self._status, self._form.widget, actions, self._estimate)
        content.set_border_width(12)
        content.show_all()

        self._dialog = GimpUi.ProcedureDialog.new(procedure, config, protection.TITLE)
        self._dialog.set_ok_label(add_mnemonic("protect", get_controls()["protect"]["label"]))
        self._dialog.get_widget_for_response(Gtk.ResponseType.OK).set_tooltip_text(get_controls()["protect"]["help"])
        self._dialog.get_content_area().add(content)
        self._notify_handler = config.connect("notify", self._schedule_estimate)
        self._show_installation(link.Message("result", self._installation))

    def run(self) -> bool:
        """False if the user cancels."""
        try:
            return bool(self._dialog.run())
        finally:
            self._config.disconnect(self._notify_handler)
            if self._estimate_timer:
                GLib.source_remove(self._estimate_timer)
            self._task.cancel()
            self._estimator.cancel()
            close_window(self._dialog)

    @staticmethod
    def _create_button(name: str, on_click: Callable[[], None]) -> Gtk.Button:
        button = create_control(Gtk.Button, name)
        button.connect("clicked", lambda _: on_click())
        return button

    def _set_busy(self, is_busy: bool) -> None:
        setup = self._installation["setup"]
        can_start = not is_busy and not (setup and setup["required"])
        set_shown(self._progress_bar, is_busy)
        self._dialog.set_response_sensitive(Gtk.ResponseType.OK, can_start)
        self._export.set_sensitive(can_start)
        self._setup.set_sensitive(not is_busy)
        self._position.set_sensitive(not is_busy)

    def _start_task(self, build: Callable[[], link.Message], on_result: Callable[[link.Message], None]) -> None:
        self._set_busy(True)
        set_shown(self._status, False)
        self._show_progress("Starting", 0)
        self._task.send_request(build, on_result)

    def _show_progress(self, text: str, fraction: float) -> None:
        self._progress_bar.set_text(text)
        self._progress_bar.set_fraction(fraction)

    def _finish_task(self, status: str) -> None:
        self._set_busy(False)
        self._status.set_text(status)
        set_shown(self._status, bool(status))
        self._schedule_estimate()

    def _show_installation(self, description: link.Message) -> None:
        self._installation = description.body
        if setup := description.body["setup"]:
            self._setup_text.set_markup(f"<b>{GLib.markup_escape_text(setup['text'])}</b>")
        set_shown(self._setup, bool(setup))
        self._form.set_models(description.body["models"])
        self._finish_task(description.body.get("status", ""))

    def _install_model(self, kind: str, **body: str) -> None:
        request = link.Message(kind, {"model": self._installation["setup"]["model"], **body})
        self._start_task(lambda: request, self._show_installation)

    def _fetch_model(self) -> None:
        self._install_model("fetch")

    def _add_model(self) -> None:
        if path := choose_file(self._dialog, "add"):
            self._install_model("add", path=path)

    def _get_document(self) -> Document:
        if not self._document.refresh():
            raise link.LinkError("The image has been closed or made indexed.")
        return self._document

    def _schedule_estimate(self, *_: object) -> None:
        self._estimate_timer = self._estimate_timer or GLib.timeout_add(
            _ESTIMATE_DEBOUNCE_MILLISECONDS, self._request_estimate
        )

    def _request_estimate(self) -> None:
        self._estimate_timer, setup = 0, self._installation["setup"]
        if not (setup and setup["required"]):
            self._estimator.send_request(
                lambda: link.build_estimate_request(self._get_document(), read_options(self._config)),
                lambda result: self._estimate.set_text(result.body["text"]),
            )

    def _suggest_position(self) -> None:
        def build_request() -> link.Message:
            document, name = self._get_document(), self._config.get_property("keep-out")
            keep_out = protection.read_guide_layer(document, name, "keep-out", []) if name else None
            return link.build_position_request(document, keep_out)

        def move_layer(result: link.Message) -> None:
            self._document.move_active_layer(*result.body["offset"])
            Gimp.displays_flush()
            self._finish_task(result.body["status"])

        self._start_task(build_request, move_layer)

    def _choose_output(self) -> None:
        site = self._config.get_property("destination")
        suggested_path = link.suggest_output_path(self._document, site, self._installation["options"])
        if path := choose_file(self._dialog, "export", suggested_path):
            self.output = {"path": path, "overwrite": True}
            self._dialog.response(Gtk.ResponseType.OK)
