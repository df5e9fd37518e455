"""What Krita registers: the docker, and the action that can take a keyboard shortcut."""

from __future__ import annotations

from krita import Canvas, DockWidget, Extension, Krita, Window

from . import editor_link as link
from .controller import JobController
from .panel import Panel
from .qt import QtCore
from .widgets import Label


class Docker(DockWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("markpaint")
        self.controller: JobController | None = None
        # Krita reports a new canvas before its document has become the active one.
        self._switch_timer = QtCore.QTimer(self)
        self._switch_timer.setSingleShot(True)
        try:
            self.panel = Panel()
        except link.LinkError as error:
            self.setWidget(Label(error.message))
            return
        self.controller = JobController(self.panel)
        self.setWidget(self.panel)
        self._switch_timer.timeout.connect(self.controller.show_active_document)

    def canvasChanged(self, canvas: Canvas | None) -> None:
        self._switch_timer.start(0)


class ShortcutExtension(Extension):
    def setup(self) -> None:
        """Abstract in Krita's base class."""

    def createActions(self, window: Window) -> None:
        window.createAction("markpaint_protect", "Protect selection", "tools/scripts").triggered.connect(self._protect)

    def _protect(self) -> None:
        window = Krita.instance().activeWindow()
        docker = window.qwindow().findChild(Docker) if window else None
        if docker is not None:
            # Progress, Cancel and errors are all shown in the docker.
            docker.show()
            docker.raise_()
            if docker.controller:
                docker.controller.protect_document()
