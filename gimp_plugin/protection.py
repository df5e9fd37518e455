"""The protect action, shared by the GIMP 3 and GIMP 2.10 front ends. It runs on Python 2.7 and 3."""

from __future__ import unicode_literals

from contextlib import contextmanager

import editor_link as link

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator, Sequence

    OnProgress = Callable[[str, float], object]

PROCEDURE = "plug-in-markpaint-protect"
TITLE = "Protect selection"
BLURB = "Make AI inpainters redraw or scar the selected mark instead of erasing it"
INDEXED_MESSAGE = "A palette would erase the protection. Choose Image > Mode > RGB, and protect again."
FLOATING_MESSAGE = "There is a floating selection. Anchor it or make it a layer, and protect again."


class GimpDocument(link.Document):
    # The layers that `read_visible` omits. GIMP keeps names unique, and they also identify a duplicate's layers.
    excluded_names = ()  # type: Sequence[str]

    @contextmanager
    def exclude_layers(self, layers):
        # type: (Sequence[link.Layer]) -> Iterator[None]
        self.excluded_names = [layer.name for layer in layers]
        try:
            yield
        finally:
            self.excluded_names = ()

    def read_named_layer(self, name):
        # type: (str) -> tuple[link.Frame, bool] | None
        """The layer's pixels and whether it is visible, or None if there is no such layer."""
        raise NotImplementedError

    def refresh(self):
        # type: () -> bool
        """Reread the canvas size and pixel format. False if the image has been closed or made indexed."""
        raise NotImplementedError

    def add_layer(self, frame, name, replaced_layers, baseline):
        # type: (link.Frame, str, Sequence[link.Layer], link.Message) -> Any
        """In one undo step, remove `replaced_layers` and add a top layer, which is returned."""
        raise NotImplementedError

    def create_image(self, frame, name):
        # type: (link.Frame, str) -> Any
        """Returns the only layer of a new 8-bit sRGB image."""
        raise NotImplementedError


def read_guide_layer(document, name, role, notes):
    # type: (GimpDocument, str, str, list[str]) -> link.Frame
    """Read the target or keep-out layer, and append to `notes` if it is visible."""
    match = document.read_named_layer(name) if name else None
    if match is None:
        cause = 'This image has no layer named "{}"'.format(name) if name else "No layer is chosen"
        raise link.LinkError("{}; choose the {} layer.".format(cause, role), "bad_input")
    frame, is_visible = match
    if is_visible:
        notes.append("The {} layer is visible, so it counts as artwork. Hide it if it is a guide.".format(role))
    return frame


def run_protection(document, settings, on_progress, notes):
    # type: (GimpDocument, dict[str, Any], OnProgress, list[str]) -> tuple[link.Message, link.Message]
    """Returns the request and its result. The image is not modified, since GIMP's Cancel kills the plug-in.

    `settings` holds `target`, `colour` (#rrggbb), `image` (a path), the layer names `layer` and `keep-out`, `options`,
    and `output` (None, or as for `link.build_protect_request`). Warnings about them are appended to `notes`.
    """
    with link.Bridge() as bridge:
        on_progress("Reading the image", 0)
        target = "original"  # type: str | link.Frame
        if settings["target"] == "layer":
            target = read_guide_layer(document, settings["layer"], "target", notes)
        elif settings["target"] != "original":
            target = settings["colour"] if settings["target"] == "colour" else "file:" + settings["image"]
        keep_out = read_guide_layer(document, settings["keep-out"], "keep-out", notes) if settings["keep-out"] else None
        request = link.build_protect_request(document, settings["options"], target, keep_out, settings["output"])
        return request, bridge.run(request, on_progress)


def keep_result(document, request, result):
    # type: (GimpDocument, link.Message, link.Message) -> Any
    """Apply `result`, and update its status. Returns the new layer, or None if there is none."""
    body, frames = result.body, result.frames
    if "file" in frames:
        body["status"] = link.Bridge().run(link.build_save_request(result)).body["status"]
    if "image" in frames:
        return document.create_image(frames["image"], body["name"])
    if "layer" not in frames:
        return None
    # The user can edit the image while the job runs.
    if not document.refresh():
        raise link.create_changed_error()
    link.require_unchanged(document, request, result)
    body["status"] = body["applied_status"]
    replaced_layers = link.find_replaced_layers(document, request)
    return document.add_layer(frames["layer"], body["name"], replaced_layers, link.create_baseline(request, result))


def format_summary(result, notes=()):
    # type: (link.Message, Sequence[str]) -> str
    body = result.body
    lines = [body["headline"], body["advice"], body["status"]] + body["lines"]
    return "\n".join([line for line in lines if line] + ["Note: " + note for note in body["notes"] + list(notes)])
