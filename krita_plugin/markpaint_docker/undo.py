"""Make a replacement of layers one Undo and one Redo.

Krita's API has no undo macros, so each added or removed layer is a step of its own. Between those steps the document
holds both an added and a removed layer. After an Undo or Redo that ends in that state, the action is repeated.
"""

from __future__ import annotations

from functools import partial
from typing import Sequence

from krita import Krita, Node

from .document import KritaDocument, get_layer_id
from .qt import QtCore, QtGui

_POLL_MILLISECONDS = 20


class UndoGrouper(QtCore.QObject):
    def __init__(self, parent: QtCore.QObject) -> None:
        super().__init__(parent)
        self._groups: list[tuple[set[str], set[str]]] = []
        self._last_action: QtGui.QAction | None = None
        self._timer = QtCore.QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._complete_group)

    def replace_layers(
        self, document: KritaDocument, added: Sequence[Node], removed: Sequence[Node], sibling: Node | None = None
    ) -> None:
        if added and removed:
            if not self._groups:
                self._connect_actions()
            self._groups.append((set(map(get_layer_id, added)), set(map(get_layer_id, removed))))
        document.replace_layers(added, removed, sibling)

    def _connect_actions(self) -> None:
        for name in ("edit_undo", "edit_redo"):
            if action := Krita.instance().action(name):
                action.triggered.connect(partial(self._on_triggered, action))

    def _on_triggered(self, action: QtGui.QAction, *_: object) -> None:
        self._last_action = action
        self._timer.start(0)

    def _complete_group(self) -> None:
        document = KritaDocument.get_active()
        if document is None or self._last_action is None:
            return
        # Polled, because waiting for the document would end a transform that the user has open.
        if not document.is_idle():
            self._timer.start(_POLL_MILLISECONDS)
            return
        layer_ids = document.get_layers_by_id().keys()
        if any(layer_ids & added_ids and layer_ids & removed_ids for added_ids, removed_ids in self._groups):
            self._last_action.trigger()
