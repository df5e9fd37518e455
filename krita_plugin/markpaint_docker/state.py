"""What the docker remembers about each open document, and the edits that a decision makes to it."""

from __future__ import annotations

from dataclasses import dataclass

from krita import Node

from . import editor_link as link
from .document import KritaDocument, get_layer_id
from .undo import UndoGrouper


@dataclass
class _Replacement:
    """What Discard needs to revert an applied layer."""

    layer_id: str
    replaced_copies: list[Node]
    previous_baseline: link.Message | None


@dataclass
class DocumentState:
    document: KritaDocument
    undo_grouper: UndoGrouper
    result: link.Message | None = None
    pending_request: link.Message | None = None
    """The request of `result`, until the user has decided on it."""
    baseline: link.Message | None = None
    """For checking the last applied layer again."""
    _replacement: _Replacement | None = None

    def get_actions(self) -> list[str]:
        return list(self.result.body["actions"]) if self.result and self.pending_request else []

    def receive_result(self, request: link.Message, result: link.Message) -> None:
        """A protected layer is applied at once, so that a forgotten Keep cannot leave the image unprotected."""
        self.result, self._replacement = result, None
        self.pending_request = request if result.body["actions"] else None
        if result.body["protected"]:
            self._apply_layer(request, result)

    def keep_layer(self) -> None:
        if self.pending_request and self.result:
            self._apply_layer(self.pending_request, self.result)
        self.pending_request = self._replacement = None

    def discard_result(self) -> None:
        replacement, layers = self._replacement, self.document.get_layers_by_id()
        # The user may have undone or deleted the layer already.
        if replacement and replacement.layer_id in layers:
            self.undo_grouper.replace_layers(self.document, replacement.replaced_copies, [layers[replacement.layer_id]])
            self.baseline = replacement.previous_baseline
        self.result = self.pending_request = self._replacement = None

    def move_layer(self, layer_id: str, dx: int, dy: int) -> None:
        """`Node.move` cannot be undone, so a moved duplicate replaces the layer and its old position's protection."""
        node, active = self.document.get_layers_by_id().get(layer_id), self.document.get_active_layer()
        if node is None or active is None or get_layer_id(active.handle) != layer_id:
            raise link.LinkError("The active layer has changed, so nothing was moved.")
        moved = node.duplicate()
        moved.move(node.position().x() + dx, node.position().y() + dy)
        protections = [layer.handle for layer in link.find_protections(self.document, active.box)]
        self.undo_grouper.replace_layers(self.document, [moved], [*protections, node], sibling=node)
        self.result = self.pending_request = self._replacement = None

    def _apply_layer(self, request: link.Message, result: link.Message) -> None:
        """Does nothing if `result` has no layer, or if it has been applied."""
        document, frame = self.document, result.frames.pop("layer", None)
        if frame is None:
            return
        try:
            if not document.is_supported():
                raise link.create_changed_error()
            link.require_unchanged(document, request, result)
        except link.LinkError:
            self.discard_result()
            raise
        layer = document.create_result_layer(result.body["name"], frame)
        replaced = [layer.handle for layer in link.find_replaced_layers(document, request)]
        self._replacement = _Replacement(get_layer_id(layer), [node.duplicate() for node in replaced], self.baseline)
        self.undo_grouper.replace_layers(document, [layer], replaced)
        self.baseline, result.body["status"] = link.create_baseline(request, result), result.body["applied_status"]
