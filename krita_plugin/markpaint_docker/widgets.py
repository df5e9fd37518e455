"""Small widgets that can be as narrow as the dock, and that show names and messages as plain text."""

from __future__ import annotations

import html
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Sequence

from . import editor_link as link
from .qt import Qt, QtCore, QtGui, QtWidgets

SizePolicy = QtWidgets.QSizePolicy.Policy
_MIN_BUTTON_WIDTH = 40
_MAX_POPUP_WIDTH = 400


@lru_cache(maxsize=None)
def get_control(name: str) -> dict[str, Any]:
    """The `label` and `help` that both editors use."""
    return dict(link.read_manifest()["controls"][name])


def create_column(*widgets: QtWidgets.QWidget) -> QtWidgets.QVBoxLayout:
    layout = QtWidgets.QVBoxLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(4)
    for widget in widgets:
        layout.addWidget(widget)
    return layout


def wrap_layout(layout: QtWidgets.QLayout) -> QtWidgets.QWidget:
    container = QtWidgets.QWidget()
    container.setLayout(layout)
    return container


def create_row(*widgets: QtWidgets.QWidget) -> QtWidgets.QWidget:
    layout = create_column(*widgets)
    layout.setDirection(QtWidgets.QBoxLayout.Direction.LeftToRight)
    return wrap_layout(layout)


def set_tooltip(widget: QtWidgets.QWidget, text: str) -> None:
    """Qt wraps a tooltip only if it is rich text."""
    widget.setToolTip(f"<p>{html.escape(text)}</p>")


class Label(QtWidgets.QLabel):
    """Wrapped plain text, hidden while it is empty."""

    def __init__(self, text: str = "", is_bold: bool = False) -> None:
        super().__init__(text)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        # A long path cannot wrap, and must not widen the dock.
        self.setMinimumWidth(1)
        if is_bold:
            # A style sheet would stop the label from following the theme.
            font = self.font()
            font.setBold(True)
            self.setFont(font)
        if not text:
            self.hide()

    def show_text(self, text: str) -> None:
        self.setText(text)
        self.setVisible(bool(text))
        self._reserve_height()

    def resizeEvent(self, event: QtGui.QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._reserve_height()

    def _reserve_height(self) -> None:
        """A dock ignores height-for-width, and would clip the wrapped lines."""
        self.setMinimumHeight(0)
        # A label that has never been shown has a default width.
        if self.isVisible():
            self.setMinimumHeight(max(0, self.heightForWidth(self.width())))


class Button(QtWidgets.QPushButton):
    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.setMinimumWidth(_MIN_BUTTON_WIDTH)
        self.set_plain_text(text)

    def set_plain_text(self, text: str) -> None:
        self.setText(text.replace("&", "&&"))


def create_button(control_name: str) -> Button:
    button = Button(get_control(control_name)["label"])
    set_tooltip(button, get_control(control_name)["help"])
    return button


class CollapsibleSection(QtWidgets.QWidget):
    def __init__(self, title: str, contents: QtWidgets.QWidget) -> None:
        super().__init__()
        self.heading, self._contents = QtWidgets.QToolButton(), contents
        self.heading.setText(title)
        self.heading.setAutoRaise(True)
        self.heading.setCheckable(True)
        self.heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.heading.toggled.connect(self._set_expanded)
        self.setLayout(create_column(self.heading, contents))
        self._set_expanded(False)

    def _set_expanded(self, is_expanded: bool) -> None:
        self.heading.setArrowType(Qt.ArrowType.DownArrow if is_expanded else Qt.ArrowType.RightArrow)
        self._contents.setVisible(is_expanded)


class ComboBox(QtWidgets.QComboBox):
    about_to_open = QtCore.pyqtSignal()

    def __init__(self, items: Iterable[Sequence[str]] = ()) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(self.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setMinimumContentsLength(5)
        # Scrolling the panel must not change a setting.
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.set_items(items)

    def set_items(self, items: Iterable[Sequence[str]]) -> None:
        """Each item is (value, label). The current value stays selected if it is among them."""
        current_value = self.currentData()
        self.clear()
        for value, label in items:
            self.addItem(label, value)
        self.select_item(current_value)

    def select_item(self, value: str) -> None:
        """An unknown `value` selects the first item."""
        self.setCurrentIndex(max(0, self.findData(value)))

    def get_value(self) -> str:
        return str(self.currentData() or "")

    def set_value(self, value: str) -> None:
        if self.findData(value) >= 0:
            self.select_item(value)

    def showPopup(self) -> None:
        self.about_to_open.emit()
        if view := self.view():
            view.setMinimumWidth(min(_MAX_POPUP_WIDTH, view.sizeHintForColumn(0) + 30))
        super().showPopup()

    def wheelEvent(self, event: QtGui.QWheelEvent | None) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        elif event:
            event.ignore()


class CheckBox(QtWidgets.QCheckBox):
    def get_value(self) -> str:
        return "on" * self.isChecked()

    def set_value(self, value: str) -> None:
        self.setChecked(bool(value))


class LineEdit(QtWidgets.QLineEdit):
    def get_value(self) -> str:
        return self.text().strip()

    def set_value(self, value: str) -> None:
        self.setText(value)


class ColourButton(Button):
    def __init__(self) -> None:
        super().__init__()
        self.set_value("")
        self.clicked.connect(self._choose_colour)

    def get_value(self) -> str:
        return self.text()

    def set_value(self, value: str) -> None:
        colour = QtGui.QColor(value)
        colour = colour if colour.isValid() else QtGui.QColor("red")
        swatch = QtGui.QPixmap(self.iconSize())
        swatch.fill(colour)
        self.setIcon(QtGui.QIcon(swatch))
        self.setText(colour.name())

    def _choose_colour(self) -> None:
        colour = QtWidgets.QColorDialog.getColor(QtGui.QColor(self.get_value()), self, "Target colour")
        if colour.isValid():
            self.set_value(colour.name())


class FileButton(Button):
    def __init__(self) -> None:
        super().__init__()
        self.set_value("")
        self.clicked.connect(self._choose_file)

    def get_value(self) -> str:
        return self._path

    def set_value(self, value: str) -> None:
        self._path = value
        self.set_plain_text(Path(value).name or "Choose…")
        set_tooltip(self, value or get_control("target-file")["help"])

    def _choose_file(self) -> None:
        name_filters = "Images (*.png *.jpg *.jpeg *.webp *.tif *.tiff);;All files (*)"
        if path := QtWidgets.QFileDialog.getOpenFileName(self, "Target image", self._path, name_filters)[0]:
            self.set_value(path)
