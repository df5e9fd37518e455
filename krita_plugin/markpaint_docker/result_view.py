"""A result's evidence: the remover's fills, the notes and the figures, and a window with the change at 100%."""

from __future__ import annotations

from . import editor_link as link
from .formats import create_pixmap
from .qt import Qt, QtCore, QtGui, QtWidgets
from .widgets import (
    CollapsibleSection,
    ComboBox,
    Label,
    SizePolicy,
    create_button,
    create_column,
    create_row,
    get_control,
    set_tooltip,
    wrap_layout,
)

_MAX_PREVIEW_HEIGHT = 220
_INSPECTION_WINDOW_SIZE = 760, 640


class Preview(QtWidgets.QWidget):
    """A pixmap scaled to the widget's width."""

    def __init__(self) -> None:
        super().__init__()
        self.pixmap = QtGui.QPixmap()
        policy = QtWidgets.QSizePolicy(SizePolicy.Preferred, SizePolicy.Preferred)
        policy.setHeightForWidth(True)
        self.setSizePolicy(policy)

    def set_frame(self, frame: link.Frame) -> None:
        self.pixmap = create_pixmap(frame)
        self.updateGeometry()
        self.update()

    def heightForWidth(self, width: int) -> int:
        return min(_MAX_PREVIEW_HEIGHT, width * self.pixmap.height() // max(1, self.pixmap.width()))

    def paintEvent(self, event: QtGui.QPaintEvent | None) -> None:
        size = self.pixmap.size().scaled(self.size(), Qt.AspectRatioMode.KeepAspectRatio)
        rectangle = QtCore.QRect(QtCore.QPoint(), size)
        rectangle.moveCenter(self.rect().center())
        with QtGui.QPainter(self) as painter:
            painter.setRenderHint(QtGui.QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawPixmap(rectangle, self.pixmap)


class FillComparison(QtWidgets.QWidget):
    """One remover's fills, without and with protection, side by side."""

    def __init__(self) -> None:
        super().__init__()
        self._frames: dict[str, link.Frame] = {}
        self.remover, self.previews = ComboBox(), {"unprotected": Preview(), "protected": Preview()}
        self.remover.activated.connect(self._show_fills)
        grid = QtWidgets.QGridLayout()
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(2)
        for column, (name, preview) in enumerate(self.previews.items()):
            caption = Label(get_control(name)["label"])
            caption.setAlignment(Qt.AlignmentFlag.AlignHCenter)
            set_tooltip(preview, get_control(name)["help"])
            grid.addWidget(preview, 0, column)
            grid.addWidget(caption, 1, column)
            grid.setColumnStretch(column, 1)
        self.setLayout(create_column(wrap_layout(grid), self.remover))

    def set_result(self, result: link.Message) -> None:
        self._frames = result.frames
        self.remover.set_items((name, f"After removal by {name}") for name in result.body["removers"])
        self.remover.setVisible(len(result.body["removers"]) > 1)
        # No remover runs on an image whose mark is missing.
        self.setVisible(bool(result.body["removers"]))
        if result.body["removers"]:
            self._show_fills()

    def _show_fills(self) -> None:
        for name, preview in self.previews.items():
            preview.set_frame(self._frames[f"{self.remover.get_value()}/{name}"])


class InspectionWindow(QtWidgets.QDialog):
    """The changed region, one image pixel to a screen pixel, above larger fills than the dock has room for."""

    def __init__(self, parent: QtWidgets.QWidget, result: link.Message) -> None:
        super().__init__(parent)
        self.setWindowTitle(get_control("inspect")["label"])
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._pixmaps = [create_pixmap(result.frames[f"detail/{name}"]) for name in ("before", "after")]
        for pixmap in self._pixmaps:
            pixmap.setDevicePixelRatio(self.devicePixelRatioF())
        self.image, self.toggle = QtWidgets.QLabel(), QtWidgets.QCheckBox(get_control("toggle")["label"])
        set_tooltip(self.toggle, get_control("toggle")["help"])
        self.toggle.toggled.connect(self._show_pixmap)
        self.toggle.setChecked(True)
        scroll_area, fills = QtWidgets.QScrollArea(), FillComparison()
        scroll_area.setAlignment(Qt.AlignmentFlag.AlignCenter)
        scroll_area.setWidget(self.image)
        fills.set_result(result)
        layout = create_column(scroll_area, self.toggle, fills)
        layout.setContentsMargins(8, 8, 8, 8)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.resize(*_INSPECTION_WINDOW_SIZE)
        self.show()
        for scroll_bar in (scroll_area.horizontalScrollBar(), scroll_area.verticalScrollBar()):
            if scroll_bar:
                scroll_bar.setValue(scroll_bar.maximum() // 2)

    def _show_pixmap(self, is_protected: bool) -> None:
        self.image.setPixmap(self._pixmaps[is_protected])


class ResultView(QtWidgets.QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._result = link.Message("result")
        self.fills, self.notes, self.details = FillComparison(), Label(), Label()
        self.inspect, self.check = create_button("inspect"), create_button("check")
        self.inspect.clicked.connect(lambda: InspectionWindow(self, self._result))
        details = CollapsibleSection(get_control("details")["label"], create_row(self.details))
        set_tooltip(details.heading, get_control("details")["help"])
        self._evidence = wrap_layout(create_column(self.notes, details))
        self.setLayout(create_column(self.fills, create_row(self.inspect, self.check), self._evidence))
        self.show_result(None, can_check=False)

    def show_result(self, result: link.Message | None, can_check: bool) -> None:
        self._result = result or link.Message("result")
        self.setVisible(result is not None or can_check)
        self.check.setVisible(can_check)
        self.inspect.setVisible("detail/after" in self._result.frames)
        self._evidence.setVisible(result is not None)
        # No remover runs on an image whose mark is missing.
        self.fills.setVisible(bool(result and result.body["removers"]))
        if result and result.body["removers"]:
            self.fills.set_result(result)
        if result:
            self.notes.show_text("\n".join(result.body["notes"]))
            self.details.show_text("\n".join(line.strip() for line in result.body["lines"]))
