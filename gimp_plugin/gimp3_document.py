"""A GIMP 3 image: reading its pixels and metadata, and applying a result."""

import base64
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gi.repository import Babl, Gegl, Gimp
from protection import FLOATING_MESSAGE, INDEXED_MESSAGE, GimpDocument

from editor_link import Box, Decoder, Frame, Layer, LinkError, Message, encode_message, find_protections

_BABL_COMPONENTS = {"YA": "Y'A", "RGBA": "R'G'B'A"}
_DEPTHS = {"U8": "u8", "U16": "u16", "U32": "u32", "HALF": "half"}
_WIDER_DEPTHS = {"u8": "u16", "half": "float"}
_BASELINE_PARASITE = "markpaint-baseline-{}"
_PARASITE_BYTES = 3 << 20
"""PyGObject returns a parasite's data as a list of integers, so a baseline is stored in chunks."""


def _get_bounds(layer: Gimp.Layer) -> Box:
    _, left, top = layer.get_offsets()
    return Box.from_xywh(left, top, layer.get_width(), layer.get_height())


def _describe_layer(layer: Gimp.Layer) -> Layer:
    return Layer(layer, layer.get_name(), _get_bounds(layer))


def _read_buffer(drawable: Gimp.Drawable, box: Box, babl_format: str) -> bytes:
    """`box` is in canvas coordinates. Pixels outside the drawable are zero."""
    _, left, top = drawable.get_offsets()
    rectangle = Gegl.Rectangle.new(box.left - left, box.top - top, *box.size)
    data: bytes = drawable.get_buffer().get(rectangle, 1.0, babl_format, Gegl.AbyssPolicy.NONE)
    return data


def _write_buffer(layer: Gimp.Layer, frame: Frame, babl_format: str) -> None:
    buffer = layer.get_buffer()
    # PyGObject converts anything but `bytes` one element at a time.
    buffer.set(Gegl.Rectangle.new(0, 0, *frame.box.size), babl_format, bytes(frame.data))
    buffer.flush()
    layer.update(0, 0, *frame.box.size)


def _get_format_in_space(encoding: str, drawable: Gimp.Drawable) -> str:
    """`encoding` in the drawable's colour space. A plain format name means sRGB, and would convert the pixels."""
    return str(Babl.get_name(Babl.format_with_space(encoding, drawable.get_format())))


def _clear_timestamp(profile: bytes) -> bytes:
    """A profile that GIMP derives holds its creation time, and must compare equal to one derived earlier."""
    return profile[:24] + bytes(12) + profile[36:]


class Document(GimpDocument):
    def __init__(self, image: Gimp.Image, drawables: list[Gimp.Drawable]) -> None:
        if image.get_base_type() == Gimp.ImageBaseType.INDEXED:
            raise LinkError(INDEXED_MESSAGE, "bad_input")
        if image.get_floating_sel():
            raise LinkError(FLOATING_MESSAGE, "bad_input")
        self.image = image
        active = drawables[0] if len(drawables) == 1 else None
        if isinstance(active, Gimp.LayerMask):
            active = Gimp.Layer.from_mask(active)
        self._active = active if isinstance(active, Gimp.Layer) else None
        self.refresh()

    def refresh(self) -> bool:
        image = self.image
        if not image.is_valid() or image.get_base_type() == Gimp.ImageBaseType.INDEXED:
            return False
        self.canvas = Box(0, 0, image.get_width(), image.get_height())
        self._channels = "YA" if image.get_base_type() == Gimp.ImageBaseType.GRAY else "RGBA"
        bits, _, self._curve = image.get_precision().value_nick.upper().replace("-", "_").partition("_")
        depth = _DEPTHS.get(bits, "float")
        # Pixels are read on their profile's tone curve. Converting from another curve needs more bits to be lossless.
        self._depth = depth if self._curve == "NON_LINEAR" else _WIDER_DEPTHS.get(depth, depth)
        profile = image.get_color_profile()
        self._components = _BABL_COMPONENTS[self._channels]
        # A plain gamma curve cannot encode the negative values of linear floats.
        is_linear_float = self._depth == "float" and self._curve != "NON_LINEAR"
        if profile and is_linear_float and (linear_profile := profile.new_linear_from_color_profile()):
            profile, self._components = linear_profile, self._channels
        self._profile = _clear_timestamp(bytes(profile.get_icc_profile())) if profile else None
        return True

    def _get_format(self, layer: Gimp.Layer) -> str:
        return _get_format_in_space(f"{self._components} {self._depth}", layer)

    def _read_frame(self, layer: Gimp.Layer, box: Box | None = None) -> Frame:
        box = box or _get_bounds(layer)
        return Frame(_read_buffer(layer, box, self._get_format(layer)), box, self._channels, self._depth, self._profile)

    def read_selection(self) -> Frame | None:
        _, exists, *corners = Gimp.Selection.bounds(self.image)
        box = Box(*corners)
        # Y' would apply gamma to the feathering.
        return Frame(_read_buffer(self.image.get_selection(), box, "Y u8"), box, "Y") if exists else None

    def get_active_layer(self) -> Layer | None:
        return _describe_layer(self._active) if self._active is not None and self._active.is_valid() else None

    def read_layer(self, box: Box | None = None) -> Frame | None:
        return self._read_frame(self._active, box) if self.get_active_layer() else None

    def read_named_layer(self, name: str) -> tuple[Frame, bool] | None:
        layer = self.image.get_layer_by_name(name)
        if layer is None:
            return None
        hidden_ancestor = layer
        while hidden_ancestor and hidden_ancestor.get_visible():
            hidden_ancestor = hidden_ancestor.get_parent()
        return self._read_frame(layer), hidden_ancestor is None

    def list_clipped_layers(self) -> list[Layer]:
        return [
            _describe_layer(layer)
            for layer in self.image.get_layers()
            if layer.get_visible() and layer.get_composite_mode() == Gimp.LayerCompositeMode.CLIP_TO_BACKDROP
        ]

    @contextmanager
    def _render_visible(self, box: Box) -> Iterator[Gimp.Layer]:
        # A duplicate shares its tiles with the image, and with a smaller canvas only that part is rendered.
        copy = self.image.duplicate()
        try:
            copy.undo_disable()
            copy.resize(*box.size, -box.left, -box.top)
            for name in self.excluded_names:
                copy.get_layer_by_name(name).set_visible(False)
            # The image's own projection is already rendered, for the display.
            source = self.image if box == self.canvas and not self.excluded_names else copy
            layer = Gimp.Layer.new_from_visible(source, copy, "visible")
            copy.insert_layer(layer, None, 0)
            layer.set_offsets(box.left, box.top)
            yield layer
        finally:
            copy.delete()

    def read_visible(self, box: Box) -> Frame:
        with self._render_visible(box) as layer:
            return self._read_frame(layer, box)

    def is_only_visible_layer(self, box: Box) -> bool:
        if not self.get_active_layer():
            return False
        # Rendering drops colour under zero alpha, and the low bits of u32. Premultiplied u16 ignores both.
        babl_format = _get_format_in_space("R'aG'aB'aA u16", self._active)
        with self._render_visible(box) as visible:
            return _read_buffer(visible, box, babl_format) == _read_buffer(self._active, box, babl_format)

    def get_path(self) -> str:
        file = self.image.get_imported_file() or self.image.get_file()
        return (file and file.get_path()) or ""

    def read_metadata_xml(self) -> str:
        metadata = self.image.get_metadata()
        return str(metadata.serialize()) if metadata else ""

    def list_warnings(self) -> list[str]:
        if self.image.get_precision() == Gimp.Precision.U8_LINEAR:
            return ["8-bit linear light rounds off part of the protection; Image > Encoding > 16-bit keeps it all."]
        return []

    @contextmanager
    def _undo_group(self) -> Iterator[None]:
        selected_layers = self.image.get_selected_layers()
        self.image.undo_group_start()
        try:
            yield
            # Inserting a layer selects it, but the next brush stroke belongs on the artwork.
            if remaining := [layer for layer in selected_layers if layer.is_valid() and self._contains(layer)]:
                self.image.set_selected_layers(remaining)
        finally:
            self.image.undo_group_end()

    def _contains(self, layer: Gimp.Layer) -> bool:
        """A removed layer stays valid while the undo history holds it."""
        return bool(self.image.get_layer_by_name(layer.get_name()) == layer)

    def add_layer(self, frame: Frame, name: str, replaced_layers: Sequence[Layer], baseline: Message) -> Gimp.Layer:
        image = self.image
        layer_type = Gimp.ImageType.GRAYA_IMAGE if frame.channels == "YA" else Gimp.ImageType.RGBA_IMAGE
        layer = Gimp.Layer.new(image, name, *frame.box.size, layer_type, 100, Gimp.LayerMode.NORMAL)
        layer.set_offsets(frame.box.left, frame.box.top)
        layer.set_composite_mode(Gimp.LayerCompositeMode.CLIP_TO_BACKDROP)
        # On the image's own tone curve, compositing converts nothing and so rounds nothing.
        layer.set_composite_space(getattr(Gimp.LayerColorSpace, f"RGB_{self._curve}"))
        with self._undo_group():
            for replaced in replaced_layers:
                image.remove_layer(replaced.handle)
            image.insert_layer(layer, None, 0)
            _write_buffer(layer, frame, self._get_format(layer))
            self._store_baseline(baseline)
        return layer

    def move_active_layer(self, dx: int, dy: int) -> None:
        """In the same undo step, remove the protection of its old position."""
        layer = self.get_active_layer()
        if layer and (dx or dy):
            with self._undo_group():
                for protection in find_protections(self, layer.box):
                    self.image.remove_layer(protection.handle)
                layer.handle.set_offsets(layer.box.left + dx, layer.box.top + dy)

    def _store_baseline(self, baseline: Message) -> None:
        """The parasites are not persistent: the unprotected pixels never reach a saved file this way."""
        data = b"".join(encode_message(baseline))
        for index, offset in enumerate(range(0, len(data), _PARASITE_BYTES)):
            # The binding takes signed bytes, which ASCII satisfies.
            chunk = base64.b64encode(data[offset : offset + _PARASITE_BYTES])
            parasite = Gimp.Parasite.new(_BASELINE_PARASITE.format(index), Gimp.PARASITE_UNDOABLE, chunk)
            self.image.attach_parasite(parasite)

    def load_baseline(self) -> Message:
        decoder, names = Decoder(), self.image.get_parasite_list()
        for name in itertools.takewhile(names.__contains__, map(_BASELINE_PARASITE.format, itertools.count())):
            if messages := decoder.feed(base64.b64decode(bytes(self.image.get_parasite(name).get_data()))):
                return messages[0]
        raise LinkError("This image has not been protected since it was opened. Protect it first.", "bad_input")

    def create_image(self, frame: Frame, name: str) -> Gimp.Layer:
        image = Gimp.Image.new(*frame.box.size, Gimp.ImageBaseType.RGB)
        image.undo_disable()
        layer = Gimp.Layer.new(image, name, *frame.box.size, Gimp.ImageType.RGB_IMAGE, 100, Gimp.LayerMode.NORMAL)
        image.insert_layer(layer, None, 0)
        _write_buffer(layer, frame, "R'G'B' u8")
        if self.image.is_valid() and (metadata := self.image.get_metadata()):
            image.set_metadata(metadata)
        image.undo_enable()
        if Gimp.default_display():
            Gimp.Display.new(image)
        return layer
