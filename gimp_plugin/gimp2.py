#!/usr/bin/env python2
"""The GIMP 2.10 front end, on gimpfu.

It reads and writes 8 bits a sample at any image depth. That is GIMP's compatibility mode, which lasts until a plug-in
calls `gimp_image_get_precision`, so that procedure must never be called here.
"""

import gimpfu as fu
import protection
from gimpfu import gimp, pdb

import editor_link as link

MYPY = False
if MYPY:
    from typing import Any, Sequence

_CHANNELS = {1: "Y", 2: "YA", 3: "RGB", 4: "RGBA"}
_CHOICE_OPTIONS = ("strength", "site", "method")
_LINEAR_MESSAGE = (
    "GIMP 2.10 cannot export the pixels of a linear image with its own profile to a plug-in. "
    "Choose Image > Precision > Perceptual gamma, and protect again."
)


def _encode_text(text):
    # type: (str) -> Any
    return text.encode("utf-8")


def _decode_text(text):
    # type: (Any) -> str
    return "" if text is None else text.decode("utf-8")


def _get_bounds(drawable):
    # type: (Any) -> link.Box
    return link.Box.from_xywh(drawable.offsets[0], drawable.offsets[1], drawable.width, drawable.height)


def _describe_layer(layer):
    # type: (Any) -> link.Layer
    return link.Layer(layer, _decode_text(layer.name), _get_bounds(layer))


def _read_region(drawable, box):
    # type: (Any, link.Box) -> bytearray
    (width, height), left, top = box.size, box.left - drawable.offsets[0], box.top - drawable.offsets[1]
    region = drawable.get_pixel_rgn(left, top, width, height, False, False)
    return bytearray(region[left : left + width, top : top + height])


def _create_layer(image, frame, name):
    # type: (Any, link.Frame, str) -> Any
    left, top, width, height = frame.box.xywh
    layer_type = {"YA": fu.GRAYA_IMAGE, "RGB": fu.RGB_IMAGE, "RGBA": fu.RGBA_IMAGE}[frame.channels]
    layer = gimp.Layer(image, _encode_text(name), width, height, layer_type, 100, fu.LAYER_MODE_NORMAL)
    layer.get_pixel_rgn(0, 0, width, height, True, False)[0:width, 0:height] = bytes(frame.data)
    layer.flush()
    layer.set_offsets(left, top)
    return layer


def _create_image(named_frames):
    # type: (list[tuple[str, link.Frame]]) -> Any
    """A new image with a layer for each frame. Returns the top layer."""
    width, height = named_frames[0][1].box.size
    image = gimp.Image(width, height, fu.RGB)
    for name, frame in named_frames:
        layer = _create_layer(image, frame, name)
        pdb.gimp_image_insert_layer(image, layer, None, 0)
    # A batch run has no display.
    if gimp.default_display():
        gimp.Display(image)
    return layer


def _is_linear(image):
    # type: (Any) -> bool
    """An image without a profile gets the built-in one for its precision, whose description says if it is linear."""
    copy = pdb.gimp_image_duplicate(image)
    try:
        pdb.gimp_image_set_color_profile(copy, 0, ())
        profile = bytes(bytearray(value & 255 for value in pdb.gimp_image_get_effective_color_profile(copy)[1]))
    finally:
        pdb.gimp_image_delete(copy)
    # The profile's description is UTF-16.
    return b"linear" in profile.replace(b"\0", b"").lower()


class Document(protection.GimpDocument):
    def __init__(self, image):
        # type: (Any) -> None
        if image.base_type == fu.INDEXED:
            raise link.LinkError(protection.INDEXED_MESSAGE)
        if image.floating_selection:
            raise link.LinkError(protection.FLOATING_MESSAGE)
        self._image, self._active = image, image.active_layer
        self.refresh()
        if self._profile and _is_linear(image):
            raise link.LinkError(_LINEAR_MESSAGE)

    def refresh(self):
        # type: () -> bool
        if not pdb.gimp_image_is_valid(self._image) or self._image.base_type == fu.INDEXED:
            return False
        self.canvas = link.Box(0, 0, self._image.width, self._image.height)
        _, profile = pdb.gimp_image_get_color_profile(self._image)
        self._profile = bytes(bytearray(value & 255 for value in profile)) or None
        return True

    def _read_frame(self, layer, box):
        # type: (Any, link.Box) -> link.Frame
        data, channel_count = _read_region(layer, box), layer.bpp
        if not layer.has_alpha:
            opaque = bytearray(b"\xff") * (box.area * (channel_count + 1))
            for channel in range(channel_count):
                opaque[channel :: channel_count + 1] = data[channel::channel_count]
            data, channel_count = opaque, channel_count + 1
        return link.Frame(data, box, _CHANNELS[channel_count], "u8", self._profile)

    def read_selection(self):
        # type: () -> link.Frame | None
        exists, left, top, right, bottom = pdb.gimp_selection_bounds(self._image)
        box = link.Box(left, top, right, bottom)
        return link.Frame(_read_region(self._image.selection, box), box, "Y") if exists else None

    def get_active_layer(self):
        # type: () -> link.Layer | None
        is_valid = self._active is not None and pdb.gimp_item_is_valid(self._active)
        return _describe_layer(self._active) if is_valid else None

    def read_layer(self, box=None):
        # type: (link.Box | None) -> link.Frame | None
        layer = self.get_active_layer()
        if layer is None:
            return None
        box = box or layer.box
        # A pixel region cannot extend past its layer. The caller then uses the visible image, with the same pixels.
        return self._read_frame(layer.handle, box) if box & layer.box == box else None

    def read_visible(self, box):
        # type: (link.Box) -> link.Frame
        copy = pdb.gimp_image_duplicate(self._image)
        try:
            for name in self.excluded_names:
                pdb.gimp_image_get_layer_by_name(copy, _encode_text(name)).visible = False
            layer = pdb.gimp_layer_new_from_visible(copy, copy, "visible")
            pdb.gimp_image_insert_layer(copy, layer, None, 0)
            return self._read_frame(layer, box)
        finally:
            pdb.gimp_image_delete(copy)

    def read_named_layer(self, name):
        # type: (str) -> tuple[link.Frame, bool] | None
        layer = pdb.gimp_image_get_layer_by_name(self._image, _encode_text(name))
        return None if layer is None else (self._read_frame(layer, _get_bounds(layer)), layer.visible)

    def list_clipped_layers(self):
        # type: () -> list[link.Layer]
        return [
            _describe_layer(layer)
            for layer in self._image.layers
            if layer.visible and pdb.gimp_layer_get_composite_mode(layer) == fu.LAYER_COMPOSITE_CLIP_TO_BACKDROP
        ]

    def get_path(self):
        # type: () -> str
        return _decode_text(self._image.filename)

    def read_metadata_xml(self):
        # type: () -> str
        return _decode_text(pdb.gimp_image_get_metadata(self._image))

    def add_layer(self, frame, name, replaced_layers, baseline):
        # type: (link.Frame, str, Sequence[link.Layer], link.Message) -> Any
        layer, active = _create_layer(self._image, frame, name), self.get_active_layer()
        pdb.gimp_layer_set_composite_mode(layer, fu.LAYER_COMPOSITE_CLIP_TO_BACKDROP)
        pdb.gimp_image_undo_group_start(self._image)
        try:
            for replaced in replaced_layers:
                pdb.gimp_image_remove_layer(self._image, replaced.handle)
            pdb.gimp_image_insert_layer(self._image, layer, None, 0)
            if active and active.name not in [replaced.name for replaced in replaced_layers]:
                self._image.active_layer = active.handle
        finally:
            pdb.gimp_image_undo_group_end(self._image)
        return layer

    def create_image(self, frame, name):
        # type: (link.Frame, str) -> Any
        return _create_image([(name, frame)])


def _show_progress(text, fraction):
    # type: (str, float) -> None
    pdb.gimp_progress_set_text(_encode_text(text))
    gimp.progress_update(fraction)


def _read_settings(arguments):
    # type: (dict[str, Any]) -> dict[str, Any]
    manifest, export_path = link.read_manifest(), _decode_text(arguments["export_file"])
    options = {name: manifest["options"][name]["choices"][arguments[name]][0] for name in _CHOICE_OPTIONS}
    options.update(
        models=_decode_text(arguments["models"]),
        steps=int(arguments["steps"]) or None,
        anywhere=bool(arguments["anywhere"]),
    )
    return {
        "target": manifest["controls"]["target"]["choices"][arguments["target"]][0],
        "colour": "#{:02x}{:02x}{:02x}".format(*[arguments["colour"][index] for index in range(3)]),
        "image": _decode_text(arguments["target_file"]),
        "layer": _decode_text(arguments["target_layer"]),
        "keep-out": _decode_text(arguments["keep_out"]),
        "options": options,
        "output": {"path": export_path, "overwrite": False} if export_path else None,
    }


def _protect(image, arguments):
    # type: (Any, dict[str, Any]) -> tuple[Any, str]
    document = Document(image)
    notes = []  # type: list[str]
    gimp.progress_init(_encode_text(protection.TITLE))
    request, result = protection.run_protection(document, _read_settings(arguments), _show_progress, notes)
    layer = protection.keep_result(document, request, result)
    if arguments["show_fills"]:
        names = [remover + side for remover in result.body["removers"] for side in ("/unprotected", "/protected")]
        _create_image([(name, result.frames[name]) for name in names])
    gimp.displays_flush()
    return layer, protection.format_summary(result, notes)


def run_procedure(image, drawable, *values):
    # type: (Any, Any, *Any) -> tuple[Any, Any]
    try:
        link.get_command()
        layer, summary = _protect(image, dict(zip([parameter[1] for parameter in _list_parameters()], values)))
    except link.LinkError as error:
        # gimpfu would show an exception as a traceback.
        layer, summary = None, error.message
    gimp.message(_encode_text(summary))
    return layer, _encode_text(summary)


def _list_parameters():
    # type: () -> list[tuple[Any, ...]]
    try:
        manifest = link.read_manifest()
    except link.LinkError:
        # Without a manifest the menu item must still exist, so that it can report the fix.
        return []
    declarations = dict(manifest["options"], **manifest["controls"])

    def declare(kind, name, default, hint=""):
        # type: (int, str, object, str) -> tuple[Any, ...]
        return kind, name, _encode_text(declarations[name.replace("_", "-")]["label"] + hint), default

    def declare_choice(name):
        # type: (str) -> tuple[Any, ...]
        values, labels = zip(*declarations[name]["choices"])
        index = values.index(declarations[name].get("default") or values[0])
        return declare(fu.PF_OPTION, name, index) + ([_encode_text(label) for label in labels],)

    return (
        [
            declare_choice("target"),
            declare(fu.PF_COLOR, "colour", (255, 0, 0)),
            declare(fu.PF_FILE, "target_file", ""),
            declare(fu.PF_STRING, "target_layer", "", " (its name)"),
        ]
        + [declare_choice(name) for name in _CHOICE_OPTIONS]
        + [
            declare(fu.PF_STRING, "models", "", " (empty: the default)"),
            declare(fu.PF_STRING, "keep_out", "", " (a layer's name)"),
            declare(fu.PF_INT, "steps", 0, " (0: automatic)"),
            (fu.PF_TOGGLE, "show_fills", "Show what the remover makes of it", True),
            declare(fu.PF_TOGGLE, "anywhere", False),
            (fu.PF_STRING, "export_file", "Export for posting (a new file's full path)", ""),
        ]
    )


if __name__ == "__main__":
    fu.register(
        _encode_text(protection.PROCEDURE),
        _encode_text(protection.BLURB),
        _encode_text(protection.BLURB),
        "markpaint",
        "MIT licence",
        "",
        _encode_text(protection.TITLE + "..."),
        "*",
        [(fu.PF_IMAGE, "image", "Image", None), (fu.PF_DRAWABLE, "drawable", "Drawable", None)] + _list_parameters(),
        [(fu.PF_LAYER, "layer", "The new layer, if there is one"), (fu.PF_STRING, "summary", "The outcome")],
        run_procedure,
        menu="<Image>/Filters",
    )
    fu.main()
