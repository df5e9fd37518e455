"""Requests to markpaint's bridge, which wait on a worker thread and call back on Krita's GUI thread."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial
from typing import Callable

from . import editor_link as link
from .qt import QtCore

_QUIT_TIMEOUT_SECONDS = 5
OnResult = Callable[[link.Message], None]


class AsyncBridge(QtCore.QObject):
    """One request at a time. Each ends in its `on_result` or in `failed`, unless it is cancelled."""

    progressed = QtCore.pyqtSignal(str, float)
    failed = QtCore.pyqtSignal(str)
    _posted = QtCore.pyqtSignal(object, object, bool)

    def __init__(self, parent: QtCore.QObject) -> None:
        super().__init__(parent)
        self._running: list[tuple[link.Bridge, threading.Thread]] = []
        self._posted.connect(self._dispatch)
        # No thread may outlive the window or the application, and signal a deleted object.
        self.destroyed.connect(partial(_cancel_all, self._running, _QUIT_TIMEOUT_SECONDS))
        application = QtCore.QCoreApplication.instance()
        assert application
        application.aboutToQuit.connect(partial(_cancel_all, self._running, _QUIT_TIMEOUT_SECONDS))

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def send_request(self, request: link.Message, on_result: OnResult) -> None:
        self.cancel()
        try:
            process = link.Bridge()
        except link.LinkError as error:
            self.failed.emit(error.message)
            return
        thread = threading.Thread(target=self._run, args=(process, request, on_result), daemon=True)
        self._running.append((process, thread))
        thread.start()

    def cancel(self) -> None:
        _cancel_all(self._running, 0)

    def _run(self, process: link.Bridge, request: link.Message, on_result: OnResult) -> None:
        def post_callback(is_final: bool, callback: Callable[..., None], *arguments: object) -> None:
            # PyQt raises RuntimeError once this object has been deleted with its window.
            with suppress(RuntimeError):
                self._posted.emit(process, partial(callback, *arguments), is_final)

        on_error, on_progress = self.failed.emit, self.progressed.emit
        try:
            post_callback(True, on_result, process.run(request, partial(post_callback, False, on_progress)))
        except link.LinkError as error:
            post_callback(True, on_error, error.message)
        except (OSError, MemoryError) as error:
            post_callback(True, on_error, f"Cannot read markpaint's response: {error!r}.")

    def _dispatch(self, process: link.Bridge, callback: Callable[[], None], is_final: bool) -> None:
        """Callbacks that a cancelled request had already posted are dropped."""
        if self._running and self._running[0][0] is process:
            if is_final:
                self._running.clear()
            callback()


def _cancel_all(running: list[tuple[link.Bridge, threading.Thread]], timeout_seconds: float, *_: object) -> None:
    while running:
        process, thread = running.pop()
        process.cancel()
        thread.join(timeout_seconds)
