"""The label that gives a job's estimated duration, or says why it cannot start."""

from __future__ import annotations

from typing import Any

from . import editor_link as link
from .bridge import AsyncBridge
from .document import KritaDocument
from .widgets import Label


class EstimateLabel(Label):
    def __init__(self) -> None:
        super().__init__()
        self._cache_key: object = None
        self._bridge = AsyncBridge(self)
        self._bridge.failed.connect(self.show_text)

    def invalidate(self) -> None:
        self._cache_key = None

    def refresh(self, options: dict[str, Any]) -> None:
        """It starts a bridge only if the options, the canvas or the mask's bounds have changed."""
        document = KritaDocument.get_active()
        if document is None:
            self._bridge.cancel()
            self.invalidate()
            self.show_text("Open an image, and select its mark.")
        elif document.is_idle():
            layer = document.get_active_layer()
            cache_key = options, document.canvas, document.get_selection_box() or (layer and (layer.name, layer.box))
            if cache_key != self._cache_key:
                self._cache_key = cache_key
                self._request_estimate(document, options)

    def _request_estimate(self, document: KritaDocument, options: dict[str, Any]) -> None:
        try:
            request = link.build_estimate_request(document, options)
        except link.LinkError as error:
            self._bridge.cancel()
            self.show_text(error.message)
        else:
            self._bridge.send_request(request, lambda result: self.show_text(result.body["text"]))
