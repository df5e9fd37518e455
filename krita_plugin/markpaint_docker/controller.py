"""What the panel's buttons do. One request runs at a time, and it stays with the document that it started on."""

from __future__ import annotations

from functools import partial
from typing import Any, Callable

from . import editor_link as link
from .bridge import AsyncBridge
from .document import KritaDocument, get_layer_id
from .panel import Panel
from .qt import QtCore, QtWidgets
from .state import DocumentState
from .undo import UndoGrouper
from .widgets import get_control

_POLL_MILLISECONDS = 50
_WAITING_MESSAGE = "Waiting for Krita. If a move or a transform is open, finish it."
_CLOSED_MESSAGE = "The image was closed, so the job was cancelled."
Step = Callable[[DocumentState], None]


class JobController(QtCore.QObject):
    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.is_busy = self._has_progressed = False
        self._panel, self._undo_grouper = panel, UndoGrouper(self)
        self._states: list[DocumentState] = []
        self._job_state: DocumentState | None = None
        self._next_step: Step | None = None
        self._step_timer = QtCore.QTimer(self)
        self._step_timer.setSingleShot(True)
        self._step_timer.timeout.connect(self._try_next_step)
        self._bridge = AsyncBridge(self)
        self._bridge.progressed.connect(self._show_progress)
        self._bridge.failed.connect(self._finish)
        panel.protect.clicked.connect(self.protect_document)
        panel.export.clicked.connect(self._export_document)
        panel.cancel.clicked.connect(lambda: self._finish("Cancelled."))
        panel.models.install_requested.connect(self._install_model)
        for button, step in (
            (panel.position, self._send_position),
            (panel.result.check, self._send_check),
            (panel.decisions["keep"], self._keep_result),
            (panel.decisions["retry"], self._send_retry),
            (panel.decisions["discard"], self._discard_result),
        ):
            button.clicked.connect(partial(self._start, step))

    def protect_document(self) -> None:
        self._panel.form.save_settings()
        self._start(partial(self._send_protect, None))

    def show_active_document(self) -> None:
        self._states = [state for state in self._states if state.document.is_open()]
        if self._job_state and not self._job_state.document.is_open():
            self._finish(_CLOSED_MESSAGE)
        if state := self.get_active_state():
            self._panel.show_result(state.result, state.get_actions(), can_check=state.baseline is not None)
        else:
            self._panel.show_result(None, (), can_check=False)
        self._panel.form.refresh_layers()
        self._panel.refresh_estimate()

    def get_active_state(self) -> DocumentState | None:
        document = KritaDocument.get_active()
        if document and all(state.document != document for state in self._states):
            self._states.append(DocumentState(document, self._undo_grouper))
        return next((state for state in self._states if state.document == document), None)

    # The life cycle of a request.

    def _start(self, step: Step, *_: object) -> None:
        if self.is_busy:
            return
        if state := self.get_active_state():
            self._set_busy(state)
            self._run_when_idle(step)
        else:
            self._panel.show_idle("Open an image first.")

    def _set_busy(self, state: DocumentState | None) -> None:
        self.is_busy, self._has_progressed, self._job_state = True, False, state
        self._panel.show_progress("Starting")

    def _finish(self, message: str = "") -> None:
        self._bridge.cancel()
        self._step_timer.stop()
        self.is_busy, self._job_state, self._next_step = False, None, None
        self._panel.show_idle(message)
        if self._has_progressed:
            self._panel.models.refresh_daemon()
        self.show_active_document()

    def _show_progress(self, text: str, fraction: float) -> None:
        if self._job_state and not self._job_state.document.is_open():
            self._finish(_CLOSED_MESSAGE)
            return
        self._panel.show_progress(text, fraction)
        if fraction and not self._has_progressed:
            self._has_progressed = True
            self._panel.models.refresh_daemon()

    def _run_when_idle(self, step: Step) -> None:
        """Run `step` once no stroke is in progress in the job's document."""
        self._next_step = step
        self._step_timer.start(0)

    def _try_next_step(self) -> None:
        state, step = self._job_state, self._next_step
        assert state
        assert step
        if not state.document.is_open():
            self._finish(_CLOSED_MESSAGE)
        elif not state.document.is_idle():
            self._panel.show_progress(_WAITING_MESSAGE)
            self._step_timer.start(_POLL_MILLISECONDS)
        else:
            try:
                step(state)
            except link.LinkError as error:
                self._finish(error.message)
            except Exception as error:
                # Krita shows the traceback. The panel must not stay busy.
                self._finish(f"The docker failed: {error!r}")
                raise

    def _send_request(self, request: link.Message, on_result: Callable[[link.Message, DocumentState], None]) -> None:
        self._bridge.send_request(request, lambda result: self._run_when_idle(partial(on_result, result)))

    # Each button's steps.

    def _install_model(self, request: link.Message) -> None:
        def on_result(result: link.Message) -> None:
            self._panel.models.show_description(result)
            self._finish(result.body["status"])

        self._set_busy(None)
        self._bridge.send_request(request, on_result)

    def _export_document(self) -> None:
        form, document = self._panel.form, KritaDocument.get_active()
        form.save_settings()
        path = ""
        if document:
            suggested_path = link.suggest_output_path(document, form.read_options()["site"], form.declarations)
            title, name_filter = get_control("export")["label"].rstrip("…"), "Images (*.jpg *.jpeg *.png *.webp)"
            path = QtWidgets.QFileDialog.getSaveFileName(self._panel, title, suggested_path, name_filter)[0]
        if path or not document:
            self._start(partial(self._send_protect, {"path": path, "overwrite": True}))

    def _send_protect(self, output: dict[str, Any] | None, state: DocumentState) -> None:
        request = self._panel.form.build_request(state.document, output)
        self._send_request(request, partial(self._receive_result, request))

    def _send_retry(self, state: DocumentState) -> None:
        assert state.pending_request
        assert state.result
        request = link.build_retry_request(state.pending_request, state.result)
        self._send_request(request, partial(self._receive_result, request))

    def _send_check(self, state: DocumentState) -> None:
        assert state.baseline
        request = link.build_verify_request(state.document, state.baseline)
        self._send_request(request, partial(self._receive_result, request))

    def _receive_result(self, request: link.Message, result: link.Message, state: DocumentState) -> None:
        state.receive_result(request, result)
        is_active = state is self.get_active_state()
        self._finish("" if is_active else f"“{state.document.name}”: {result.body['headline']}")

    def _keep_result(self, state: DocumentState) -> None:
        def on_saved(saved: link.Message, state: DocumentState) -> None:
            result.body["status"], state.pending_request = saved.body["status"], None
            self._finish()

        assert state.result
        result = state.result
        if "file" in result.frames:
            self._send_request(link.build_save_request(result), on_saved)
        else:
            state.keep_layer()
            self._finish()

    def _discard_result(self, state: DocumentState) -> None:
        state.discard_result()
        self._finish()

    def _send_position(self, state: DocumentState) -> None:
        def on_result(result: link.Message, state: DocumentState) -> None:
            if layer and any(result.body["offset"]):
                state.move_layer(get_layer_id(layer.handle), *result.body["offset"])
            self._finish(result.body["status"])

        layer, keep_out = state.document.get_active_layer(), self._panel.form.read_keep_out(state.document)
        self._send_request(link.build_position_request(state.document, keep_out), on_result)
