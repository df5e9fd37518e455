"""A Krita document: reading its pixels and metadata, and adding, replacing and moving layers."""

from __future__ import annotations

from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

from krita import Document, Krita, Node

from . import editor_link as link
from . import formats
from .qt import QtCore


def get_layer_id(node: Node) -> str:
    """It survives renaming and saving. A duplicate gets another."""
    return node.uniqueId().toString()


def _get_bounds(node: Node) -> link.Box:
    rectangle = node.bounds()
    return link.Box.from_xywh(rectangle.x(), rectangle.y(), rectangle.width(), rectangle.height())


def _describe_layer(node: Node) -> link.Layer:
    return link.Layer(node, node.name(), _get_bounds(node))


def _is_layer(node: Node) -> bool:
    """Masks are nodes too."""
    return node.type().endswith("layer")


def _walk_layers(parent: Node) -> Iterator[Node]:
    """From top to bottom, as the Layers docker lists them."""
    for node in filter(_is_layer, reversed(parent.childNodes())):
        yield node
        yield from _walk_layers(node)


class KritaDocument(link.Document):
    def __init__(self, document: Document) -> None:
        self._document = document

    @classmethod
    def get_active(cls) -> KritaDocument | None:
        document = Krita.instance().activeDocument()
        return None if document is None else cls(document)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, KritaDocument) and self._document == other._document

    @property
    def canvas(self) -> link.Box:  # type: ignore[override]
        return link.Box(0, 0, self._document.width(), self._document.height())

    @property
    def name(self) -> str:
        return Path(self.get_path()).stem or self._document.name() or "Unnamed"

    def get_path(self) -> str:
        return self._document.fileName()

    def read_metadata_xml(self) -> str:
        return self._document.documentInfo()

    def is_open(self) -> bool:
        return self._document in Krita.instance().documents()

    def is_idle(self) -> bool:
        """False during a stroke or a transform, when pixels are incomplete and adding a layer would block Krita."""
        if not self._document.tryBarrierLock():
            return False
        self._document.unlock()
        return True

    def get_selection_box(self) -> link.Box | None:
        selection = self._document.selection()
        if selection is None:
            return None
        return link.Box.from_xywh(selection.x(), selection.y(), selection.width(), selection.height()) & self.canvas

    def read_selection(self) -> link.Frame | None:
        selection, box = self._document.selection(), self.get_selection_box()
        if selection is None or box is None:
            return None
        return link.Frame(selection.pixelData(*box.xywh).data() if box.area else b"", box, "Y")

    def get_active_layer(self) -> link.Layer | None:
        node = self._document.activeNode()
        return _describe_layer(node) if node is not None and _is_layer(node) else None

    def read_layer(self, box: link.Box | None = None) -> link.Frame | None:
        layer = self.get_active_layer()
        if layer is None or not formats.is_supported(layer.handle):
            return None
        return formats.read_projection(layer.handle, box or layer.box & self.canvas)

    def read_visible(self, box: link.Box) -> link.Frame:
        root = self._document.rootNode()
        formats.require_supported(root, "This image", "Image > Convert Image Color Space")
        return formats.read_projection(root, box)

    def is_supported(self) -> bool:
        return formats.is_supported(self._document.rootNode())

    def get_layers_by_id(self) -> dict[str, Node]:
        return {get_layer_id(node): node for node in _walk_layers(self._document.rootNode())}

    def read_guide_layer(self, layer_id: str, role: str) -> link.Frame:
        """The target or keep-out layer over its own bounds, even if it is hidden."""
        node = self.get_layers_by_id().get(layer_id)
        if node is None:
            raise link.LinkError(f"The {role} layer is not in this image; choose one.")
        formats.require_supported(node, f"The {role} layer", "Layer > Convert > Convert Layer Color Space")
        return formats.read_projection(node, _get_bounds(node))

    def list_clipped_layers(self) -> list[link.Layer]:
        nodes = filter(_is_layer, self._document.rootNode().childNodes())
        return [_describe_layer(node) for node in nodes if node.inheritAlpha() and node.visible()]

    def _set_visible(self, nodes: Sequence[Node], is_visible: bool) -> None:
        for node in nodes:
            node.setVisible(is_visible)
        if nodes:
            self._document.refreshProjection()
            self._document.waitForDone()

    @contextmanager
    def exclude_layers(self, layers: Sequence[link.Layer]) -> Iterator[None]:
        visible_nodes = [layer.handle for layer in layers if layer.handle.visible()]
        self._set_visible(visible_nodes, False)
        try:
            yield
        finally:
            self._set_visible(visible_nodes, True)

    def create_result_layer(self, name: str, frame: link.Frame) -> Node:
        """It is filled before it is added, because writing pixels makes no undo step."""
        node = self._document.createNode(name, "paintlayer")
        node.setPixelData(frame.data, *frame.box.xywh)
        # It replaces its backdrop's colour and keeps the alpha, which is exact under partial transparency too.
        node.setInheritAlpha(True)
        return node

    def replace_layers(self, added: Sequence[Node], removed: Sequence[Node], sibling: Node | None = None) -> None:
        """Add layers on top, or above `sibling`, and then remove others. Each is an undo step; see `undo.py`."""
        parent = sibling.parentNode() if sibling else self._document.rootNode()
        active = self._document.activeNode()
        for node in added:
            parent.addChildNode(node, sibling)
        for node in removed:
            node.remove()
        self._document.waitForDone()
        self._document.setModified(True)
        # Krita activates an added layer from its event loop, but the next brush stroke belongs on the artwork.
        if active := (added[-1] if sibling else active):
            QtCore.QTimer.singleShot(0, partial(self._activate_layer, get_layer_id(active)))

    def _activate_layer(self, layer_id: str) -> None:
        if self.is_open() and (node := self.get_layers_by_id().get(layer_id)):
            self._document.setActiveNode(node)
