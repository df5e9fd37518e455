"""The state of the installation: the prompt for a missing LaMa, the other downloads, and the daemon."""

from __future__ import annotations

import time

from . import editor_link as link
from .bridge import AsyncBridge
from .qt import QtCore, QtWidgets
from .widgets import (
    CollapsibleSection,
    ComboBox,
    Label,
    SizePolicy,
    create_button,
    create_column,
    create_row,
    set_tooltip,
    wrap_layout,
)

_MAX_AGE_SECONDS = 15


class ModelView(QtWidgets.QWidget):
    described = QtCore.pyqtSignal(object)
    install_requested = QtCore.pyqtSignal(object)
    failed = QtCore.pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self._setup_model = ""
        self._licences: dict[str, str] = {}
        self.setup_text, self.setup_fetch, self.setup_add = (
            Label(is_bold=True),
            create_button("fetch"),
            create_button("add"),
        )
        self.setup = wrap_layout(create_column(self.setup_text, create_row(self.setup_fetch, self.setup_add)))
        """Not part of this widget: the panel shows it first."""
        self.setup.hide()
        self.setup_fetch.clicked.connect(lambda: self._fetch_model(self._setup_model))
        self.setup_add.clicked.connect(lambda: self._add_model(self._setup_model))

        self.daemon_status, self.missing_models = Label(), ComboBox()
        self.fetch, self.add = create_button("fetch"), create_button("add")
        self.missing_models.setSizePolicy(SizePolicy.Expanding, SizePolicy.Fixed)
        self.missing_models.currentIndexChanged.connect(self._show_licence)
        self.fetch.clicked.connect(lambda: self._fetch_model(self.missing_models.get_value()))
        self.add.clicked.connect(lambda: self._add_model(self.missing_models.get_value()))
        downloads = wrap_layout(create_column(self.missing_models, create_row(self.fetch, self.add)))
        self.downloads = CollapsibleSection("More removers", downloads)
        self.setLayout(create_column(self.downloads, self.daemon_status))
        self._last_refresh_time = -float("inf")
        self._bridge = AsyncBridge(self)
        self._bridge.failed.connect(self.failed)

    def refresh(self) -> None:
        """It does not start the daemon."""
        self._last_refresh_time = time.monotonic()
        self._bridge.send_request(link.Message("describe"), self.show_description)

    def refresh_daemon(self) -> None:
        """Faster than `refresh`, since it omits the models."""
        if self._bridge.is_busy:
            # The pending request is out of date, and may be a `describe`.
            self.refresh()
        else:
            self._bridge.send_request(link.Message("status"), self._show_daemon)

    def refresh_if_expired(self) -> None:
        """Each request starts a process, so there is no polling while the user paints."""
        if not self._bridge.is_busy and time.monotonic() - self._last_refresh_time > _MAX_AGE_SECONDS:
            self.refresh()

    def _show_daemon(self, result: link.Message) -> None:
        self.daemon_status.show_text(result.body["daemon"]["text"])

    def show_description(self, result: link.Message) -> None:
        self._show_daemon(result)
        setup = result.body["setup"] or {"model": "", "text": ""}
        self._setup_model = setup["model"]
        self.setup_text.show_text(setup["text"])
        missing = [model for model in result.body["models"] if not model["installed"]]
        self._licences = {model["name"]: model["licence"] for model in missing}
        self.missing_models.set_items(
            (model["name"], f"{model['title']} ({model['bytes'] / 1e6:.0f} MB)") for model in missing
        )
        self.downloads.setVisible(bool(missing))
        self.described.emit(result.body)

    def _show_licence(self) -> None:
        licence = self._licences.get(self.missing_models.get_value())
        set_tooltip(self.missing_models, f"A remover that is not installed. Licence: {licence}")

    def _fetch_model(self, name: str) -> None:
        self.install_requested.emit(link.Message("fetch", {"model": name}))

    def _add_model(self, name: str) -> None:
        if path := QtWidgets.QFileDialog.getOpenFileName(self, "Choose file")[0]:
            self.install_requested.emit(link.Message("add", {"model": name, "path": path}))
