"""What a test can do in Krita. Arguments and results are plain values, since they cross a socket."""

import signal
import sys
import time
import traceback
from functools import partial

from krita import InfoObject, Krita, Selection
from PyQt5.QtCore import QAbstractItemModel, QCoreApplication, QEventLoop, QMetaObject, QRect, QTimer
from PyQt5.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit, QMdiArea

KRITA = Krita.instance()
_errors = []
_documents = {}
_pending_clicks = []
# Krita's own hook would show a modal dialog.
sys.excepthook = lambda *error: _errors.append("".join(traceback.format_exception(*error)))


def _get_window():
    return KRITA.windows()[0]


def _get_docker():
    matches = [docker for docker in KRITA.dockers() if docker.objectName() == "markpaint"]
    assert matches, _errors
    return matches[0]


def _get_widget(path):
    """`path` is dotted, from the panel: `form.target`, or `form.options.steps`."""
    value = _get_docker().panel
    for name in path.split("."):
        value = value[name] if isinstance(value, dict) else getattr(value, name)
    return value


def _get_document(name=None):
    return _documents[name] if name else KRITA.activeDocument()


def _refresh_projection(document):
    document.refreshProjection()
    document.waitForDone()


def prepare_window():
    KRITA.setBatchmode(True)
    _get_window().qwindow().showMaximized()
    _get_docker().show()


def pop_errors():
    errors, _errors[:] = list(_errors), []
    return errors


def evaluate(expression, **names):
    return eval(expression, {**globals(), "document": _get_document(), **names})


def create_document(name, size, colour_space):
    document = _documents[name] = KRITA.createDocument(*size, name, *colour_space, 72.0)
    document.setBatchmode(True)
    document.topLevelNodes()[0].setVisible(False)
    _get_window().addView(document)


def add_layer(name, xywh, data, colour_space=None, parent=None, **properties):
    document = _get_document()
    layer = document.createNode(name, "paintlayer")
    if colour_space:
        layer.setColorSpace(*colour_space)
    layer.setPixelData(data, *xywh)
    for key, value in properties.items():
        getattr(layer, f"set{key}")(value)
    (document.nodeByName(parent) if parent else document.rootNode()).addChildNode(layer, None)
    _refresh_projection(document)


def add_group(name):
    _get_document().rootNode().addChildNode(_get_document().createGroupLayer(name), None)


def paint_layer(name, xywh, data):
    _get_document().nodeByName(name).setPixelData(data, *xywh)
    _refresh_projection(_get_document())


def get_active_layer_name():
    node = _get_document().activeNode()
    return node and node.name()


def activate_layer(name):
    """Whether it is active yet: the Layers docker learns of new layers asynchronously."""
    _get_document().setActiveNode(_get_document().nodeByName(name))
    return get_active_layer_name() == name


def set_selection(xywh, data):
    selection = Selection()
    selection.setPixelData(data, *xywh)
    _get_document().setSelection(selection)
    _get_document().waitForDone()


def read_selection():
    document = _get_document()
    selection = document.selection()
    return selection and selection.pixelData(0, 0, document.width(), document.height()).data()


def read_pixels(layer_name=None):
    """Of a layer or the flattened image, over the canvas."""
    document = _get_document()
    document.waitForDone()
    source = document.nodeByName(layer_name) if layer_name else document
    size = document.width(), document.height()
    return source.pixelData(0, 0, *size).data(), size, source.colorModel(), source.colorDepth()


def list_layers(document_name=None):
    return [node.name() for node in _get_document(document_name).topLevelNodes() if node.type().endswith("layer")]


def export_srgb_png(path):
    """Flattened, and converted to 8-bit sRGB by Krita."""
    copy = _get_document().clone()
    copy.setBatchmode(True)
    copy.flatten()
    copy.setColorSpace("RGBA", "U8", "sRGB-elle-V2-srgbtrc.icc")
    _refresh_projection(copy)
    assert copy.exportImage(path, InfoObject())
    copy.close()


def trigger_action(name):
    KRITA.action(name).trigger()
    if _get_document():
        _get_document().waitForDone()


def activate_document(name):
    area = _get_window().qwindow().findChild(QMdiArea)
    area.setActiveSubWindow(area.subWindowList()[list(_documents).index(name)])


def close_documents():
    for document in KRITA.documents():
        document.waitForDone()
        document.setModified(False)
    # Krita 5.1's Layers docker crashes if a document closes within a second of a change.
    QCoreApplication.processEvents()
    window = _get_window().qwindow()
    for model in window.findChildren(QAbstractItemModel):
        if model.metaObject().indexOfSlot("processUpdateQueue()") >= 0:
            QMetaObject.invokeMethod(model, "processUpdateQueue")
    window.findChild(QMdiArea).closeAllSubWindows()
    _documents.clear()


def set_field(path, value):
    """As a click in its list or a keystroke would. A combo box's item is named by its value or its label."""
    widget = _get_widget(path)
    if not hasattr(widget, "about_to_open"):
        widget.set_value(value)
        return
    widget.about_to_open.emit()
    index = max(widget.findData(value), widget.findText(value))
    assert index >= 0, [widget.itemText(index) for index in range(widget.count())]
    widget.setCurrentIndex(index)
    widget.activated.emit(index)


def click_widget(path):
    assert _get_widget(path).isEnabled()
    assert _get_widget(path).isVisible()
    _get_widget(path).click()


def click_widget_later(path):
    """For a button that blocks in a modal dialog."""
    _pending_clicks.append(path)
    QTimer.singleShot(0, lambda: (click_widget(path), _pending_clicks.remove(path)))


def accept_file_dialog(path):
    """None until the dialog is open, and then the file name that it proposed, in a list."""
    dialog = QApplication.activeModalWidget()
    if not isinstance(dialog, QFileDialog):
        return None
    name_edit = dialog.findChild(QLineEdit, "fileNameEdit")
    proposed_name = name_edit.text()
    name_edit.setText(path)
    QMetaObject.invokeMethod(dialog, "accept")
    return [proposed_name]


def _get_screen_centre(widget):
    point = widget.mapToGlobal(widget.rect().center())
    return point.x(), point.y()


def get_widget_centre(path):
    """In screen coordinates, after scrolling to the widget."""
    scroll_area, widget = _get_docker().panel.scroll_area, _get_widget(path)
    if scroll_area.isAncestorOf(widget):
        scroll_area.ensureWidgetVisible(widget)
    return _get_screen_centre(widget)


def get_canvas_centre():
    return _get_screen_centre(_get_window().qwindow().findChild(QMdiArea))


def is_fully_visible(path):
    """Whether the widget is unclipped, on the screen, and tall enough for its text."""
    widget = _get_widget(path)
    on_screen = QRect(widget.mapToGlobal(widget.rect().topLeft()), widget.size())
    return (
        widget.visibleRegion().boundingRect() == widget.rect()
        and QApplication.primaryScreen().geometry().contains(on_screen)
        and widget.height() >= max(widget.heightForWidth(widget.width()), widget.fontMetrics().height())
    )


def _read_pixmap(pixmap):
    image = pixmap.toImage()
    return image.bits().asstring(image.sizeInBytes()), image.width(), image.height()


def read_inspection_window():
    """The BGRA bytes, width and height that it shows with the protection on, and off. It is then closed."""
    window = _get_docker().panel.result.findChild(QDialog)
    protected = _read_pixmap(window.image.grab())
    window.toggle.click()
    unprotected = _read_pixmap(window.image.grab())
    window.close()
    return protected, unprotected


def read_panel():
    panel, controller = _get_docker().panel, _get_docker().controller
    state = controller.get_active_state()
    labels = {name: getattr(panel, name) for name in ("headline", "status", "message", "estimate")}
    return {
        **{name: label.text() * label.isVisibleTo(panel) for name, label in labels.items()},
        "busy": controller.is_busy,
        "fraction": max(0, panel.progress_bar.value()) / panel.progress_bar.maximum()
        if panel.progress_bar.maximum()
        else 0,
        "setup": panel.models.setup_text.text() * panel.models.setup.isVisibleTo(panel),
        "daemon": panel.models.daemon_status.text(),
        "details": panel.result.details.text(),
        "actions": [name for name, button in panel.decisions.items() if button.isVisibleTo(panel)],
        "report": state and state.result and state.result.body["report"],
    }


def time_read_and_write(name):
    """CPU seconds for Krita alone to read a layer's pixels and write them to a new layer."""
    document = _get_document()
    xywh, copy = (0, 0, document.width(), document.height()), document.createNode("copy", "paintlayer")
    start_time = time.thread_time()
    copy.setPixelData(document.nodeByName(name).pixelData(*xywh), *xywh)
    return time.thread_time() - start_time


def time_protection():
    """Seconds from the click to the added layer: wall time, CPU time on the GUI thread, and the engine's time."""
    controller, loop, cpu_seconds = _get_docker().controller, QEventLoop(), []

    def run_timed(step, *arguments):
        step_start_time = time.thread_time()
        step(*arguments)
        cpu_seconds.append(time.thread_time() - step_start_time)

    controller._run_when_idle = lambda step: type(controller)._run_when_idle(controller, partial(run_timed, step))
    start_time = time.perf_counter()
    for path in ("protect", "decisions.keep"):
        click_widget(path)
        while controller.is_busy:
            loop.processEvents(QEventLoop.WaitForMoreEvents)
    _get_document().waitForDone()
    del controller._run_when_idle
    return time.perf_counter() - start_time, sum(cpu_seconds), read_panel()["report"]["seconds"]


def restore_default_sigpipe():
    """As in a Krita that has not yet started a QProcess, where SIGPIPE is fatal."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def quit_krita():
    for document in KRITA.documents():
        document.setModified(False)
    QTimer.singleShot(100, KRITA.action("file_quit").trigger)
