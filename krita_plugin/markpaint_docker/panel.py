"""The docker's layout and what it shows in each state. The buttons' behaviour is in `controller`."""

from __future__ import annotations

from typing import Any, Sequence

from . import editor_link as link
from .estimate import EstimateLabel
from .form import Form
from .model_view import ModelView
from .qt import Qt, QtCore, QtGui, QtWidgets
from .result_view import ResultView
from .widgets import Button, Label, create_button, create_column, create_row, wrap_layout

_PROGRESS_STEPS = 1000
_MIN_SCROLL_HEIGHT = 30


class VerticalScrollArea(QtWidgets.QScrollArea):
    def __init__(self, layout: QtWidgets.QLayout) -> None:
        super().__init__()
        self._contents = wrap_layout(layout)
        self.setWidget(self._contents)
        self.setWidgetResizable(True)
        self.setFrameShape(QtWidgets.QFrame.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def minimumSizeHint(self) -> QtCore.QSize:
        """Nothing scrolls horizontally, so the dock must be at least as wide as the contents."""
        scroll_bar = self.verticalScrollBar()
        assert scroll_bar
        return QtCore.QSize(
            self._contents.minimumSizeHint().width() + scroll_bar.sizeHint().width(), _MIN_SCROLL_HEIGHT
        )


class Panel(QtWidgets.QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._is_busy = False
        self._setup: dict[str, Any] | None = None
        self._result: link.Message | None = None
        self._actions: Sequence[str] = ()
        self.form, self.result, self.models = Form(link.read_manifest()["options"]), ResultView(), ModelView()
        self.headline, self.status, self.message, self.estimate = Label(is_bold=True), Label(), Label(), EstimateLabel()
        self.protect, self.export, self.position = map(create_button, ("protect", "export", "position"))
        self.decisions = {name: create_button(name) for name in ("keep", "retry", "discard")}
        self.cancel, self.progress_bar = Button("Cancel"), QtWidgets.QProgressBar()
        self.progress_bar.setMinimumWidth(40)
        self._outcome = wrap_layout(create_column(self.headline, self.status))
        self._decision_row = create_row(*self.decisions.values())
        self._progress_row = create_row(self.progress_bar, self.cancel)
        self._start_rows = wrap_layout(create_column(create_row(self.protect, self.export), self.estimate))

        scrolled = create_column(self.result, self.form, self.position)
        scrolled.addStretch(1)
        scrolled.addWidget(self.models)
        self.scroll_area = VerticalScrollArea(scrolled)
        # Only the scroll area shrinks in a short dock, so the outcome and the next action stay visible.
        pinned = self.models.setup, self._outcome, self.message, self._decision_row, self._progress_row
        layout = create_column(*pinned, self._start_rows, self.scroll_area)
        layout.setStretchFactor(self.scroll_area, 1)
        layout.setContentsMargins(6, 4, 6, 4)
        self.setLayout(layout)
        self.models.described.connect(self._show_description)
        self.models.failed.connect(self.message.show_text)
        self.form.options_changed.connect(self.refresh_estimate)
        self._update_visibility()

    def show_progress(self, text: str, fraction: float = 0) -> None:
        self._is_busy = True
        # An empty range makes the bar indeterminate.
        self.progress_bar.setRange(0, _PROGRESS_STEPS if fraction else 0)
        self.progress_bar.setValue(round(fraction * _PROGRESS_STEPS))
        self.message.show_text(text)
        self._update_visibility()

    def show_idle(self, message: str) -> None:
        self._is_busy = False
        self.message.show_text(message)
        # A finished job refines the estimates.
        self.estimate.invalidate()
        self._update_visibility()

    def show_result(self, result: link.Message | None, actions: Sequence[str], can_check: bool) -> None:
        """`actions` names the buttons of a pending decision."""
        if result is not self._result and (scroll_bar := self.scroll_area.verticalScrollBar()):
            scroll_bar.setValue(0)
        self._result, self._actions = result, actions
        body = result.body if result else {}
        self.headline.show_text(body.get("headline", ""))
        self.status.show_text(" ".join(filter(None, map(body.get, ("advice", "status")))))
        self.result.show_result(result, can_check)
        self._update_visibility()

    def refresh_estimate(self) -> None:
        if self._start_rows.isVisible():
            self.estimate.refresh(self.form.read_options())

    def _show_description(self, description: dict[str, Any]) -> None:
        self._setup = description["setup"]
        self.form.update_choices(description)
        self._update_visibility()
        self.refresh_estimate()

    def _update_visibility(self) -> None:
        is_idle, is_deciding = not self._is_busy, bool(self._actions)
        needs_model = bool(self._setup and self._setup["required"])
        is_setup_relevant = self._result is None or (self._result.body["report"]["lama_missing"] and not is_deciding)
        self.models.setup.setVisible(is_idle and bool(self._setup) and is_setup_relevant)
        self._outcome.setVisible(is_idle and self._result is not None)
        self._progress_row.setVisible(not is_idle)
        self._decision_row.setVisible(is_idle and is_deciding)
        self._start_rows.setVisible(is_idle and not is_deciding and not needs_model)
        for name, button in self.decisions.items():
            button.setVisible(name in self._actions)
        for widget in (self.form, self.position, self.result.check, self.models.downloads):
            widget.setEnabled(is_idle)

    def event(self, event: QtCore.QEvent | None) -> bool:
        if isinstance(event, (QtGui.QShowEvent, QtGui.QEnterEvent)):
            self.models.refresh_if_expired()
            self.refresh_estimate()
        return super().event(event)
