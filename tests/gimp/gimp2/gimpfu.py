"""A fake of GIMP 2.10's gimpfu, for Python 2.7. `main` runs the plug-in on scene.json and writes outcome.json."""

import copy
import json

RGB, GRAY, INDEXED = range(3)
RGB_IMAGE, RGBA_IMAGE, GRAY_IMAGE, GRAYA_IMAGE = range(4)
LAYER_MODE_NORMAL, LAYER_COMPOSITE_CLIP_TO_BACKDROP = 28, 2
PF_IMAGE, PF_DRAWABLE, PF_LAYER, PF_OPTION, PF_COLOR, PF_FILE, PF_STRING, PF_INT, PF_TOGGLE = range(9)
_BYTES_PER_PIXEL = {RGB_IMAGE: 3, RGBA_IMAGE: 4, GRAY_IMAGE: 1, GRAYA_IMAGE: 2}
_registered = {}
_log = []


def _decode_text(value):
    assert type(value) is bytes, "pygimp takes encoded strings"
    return value.decode("utf-8")


class _Region(object):
    sample_bytes = 1

    def __init__(self, layer):
        self._layer = layer

    def _list_row_slices(self, key):
        (columns, rows), layer = key, self._layer
        assert 0 <= columns.start < columns.stop <= layer.width
        assert 0 <= rows.start < rows.stop <= layer.height
        for row in range(rows.start, rows.stop):
            yield slice((row * layer.width + columns.start) * layer.bpp, (row * layer.width + columns.stop) * layer.bpp)

    def __getitem__(self, key):
        return b"".join(bytes(self._layer.data[row]) for row in self._list_row_slices(key)) * self.sample_bytes

    def __setitem__(self, key, data):
        assert type(data) is bytes
        assert len(data) == len(self._layer.data) == len(self[key])
        self._layer.data[:] = data


class Layer(object):
    def __init__(self, image, name, width, height, layer_type, opacity=100, mode=LAYER_MODE_NORMAL):
        _decode_text(name)
        self.name, self.width, self.height, self.bpp = name, width, height, _BYTES_PER_PIXEL[layer_type]
        self.has_alpha, self.offsets, self.visible, self.composite = self.bpp % 2 == 0, (0, 0), True, None
        self.data = bytearray(width * height * self.bpp)

    def get_pixel_rgn(self, left, top, width, height, dirty, shadow):
        return _Region(self)

    def set_offsets(self, left, top):
        self.offsets = left, top

    def flush(self):
        pass


class Image(object):
    def __init__(self, width, height, base_type):
        self.width, self.height, self.base_type = width, height, base_type
        self.layers, self.floating_selection, self.filename = [], None, None
        gimp.images.append(self)


class _Gimp(object):
    Image, Layer = Image, Layer

    def __init__(self):
        self.images, self.messages = [], []

    def message(self, text):
        self.messages.append(_decode_text(text))

    def _do_nothing(self, *arguments):
        pass

    default_display = displays_flush = progress_init = progress_update = _do_nothing


class _Pdb(object):
    def gimp_image_is_valid(self, image):
        return image in gimp.images

    def gimp_item_is_valid(self, item):
        return any(item in image.layers for image in gimp.images)

    def gimp_image_get_precision(self, image):
        """Like GIMP's, this switches the calling plug-in from 8 bits to the image's own depth."""
        _Region.sample_bytes = image.scene["sample_bytes"]
        return 200 if image.scene["is_linear"] else 250

    def gimp_image_get_color_profile(self, image):
        return len(image.profile), tuple(image.profile)

    def gimp_image_set_color_profile(self, image, byte_count, profile):
        image.profile = profile

    def gimp_image_get_effective_color_profile(self, image):
        description = "GIMP built-in Linear sRGB" if image.scene["is_linear"] else "GIMP built-in sRGB"
        profile = tuple(image.profile or bytearray(description.encode("utf-16-be")))
        return len(profile), profile

    def gimp_image_duplicate(self, image):
        duplicate = copy.copy(image)
        duplicate.layers = [copy.copy(layer) for layer in image.layers]
        return duplicate

    def gimp_image_delete(self, image):
        assert image not in gimp.images

    def gimp_image_get_metadata(self, image):
        return None

    def gimp_layer_get_composite_mode(self, layer):
        return layer.composite

    def gimp_image_remove_layer(self, image, layer):
        image.layers.remove(layer)
        _log.append("remove")

    def gimp_selection_bounds(self, image):
        left, top, width, height = image.scene["selection"]
        return bool(width), left, top, left + width, top + height

    def gimp_layer_new_from_visible(self, image, destination, name):
        return _load_layer(image, "visible", image.scene["visible"], RGBA_IMAGE)

    def gimp_image_get_layer_by_name(self, image, name):
        return next((layer for layer in image.layers if layer.name == name), None)

    def gimp_layer_set_composite_mode(self, layer, mode):
        layer.composite = mode

    def gimp_image_insert_layer(self, image, layer, parent, position):
        image.layers.insert(position, layer)
        if image in gimp.images:
            _log.append("insert")

    def gimp_image_undo_group_start(self, image):
        _log.append("start")

    def gimp_image_undo_group_end(self, image):
        _log.append("end")

    def gimp_progress_set_text(self, text):
        _decode_text(text)


gimp, pdb = _Gimp(), _Pdb()


def _load_layer(image, name, path, layer_type):
    layer = Layer(image, name.encode("utf-8"), image.width, image.height, layer_type)
    with open(path, "rb") as file:
        layer.data[:] = file.read()
    return layer


def register(name, blurb, help, author, copyright, date, label, types, parameters, results, function, menu):
    _registered.update(label=_decode_text(label), menu=menu, parameters=parameters, function=function)


def main():
    with open("scene.json") as file:
        scene = json.load(file)
    image = Image(scene["size"][0], scene["size"][1], scene["base_type"])
    image.scene, image.selection = scene, _load_layer(image, "selection", "selection.raw", GRAY_IMAGE)
    image.layers = [_load_layer(image, *layer) for layer in scene["layers"]]
    image.active_layer, image.profile = image.layers[-1], scene["profile"]
    for layer in image.layers:
        layer.composite = LAYER_COMPOSITE_CLIP_TO_BACKDROP if layer.name.endswith(b"(mae)") else None
    arguments = [scene["arguments"].get(item[1], item[3]) for item in _registered["parameters"][2:]]
    arguments = [item.encode("utf-8") if hasattr(item, "isdecimal") else item for item in arguments]
    layer, _ = _registered["function"](image, image.active_layer, *arguments)
    outcome = {"label": _registered["label"], "messages": gimp.messages, "log": _log}
    outcome["layers"] = [[_decode_text(item.name) for item in open_image.layers] for open_image in gimp.images]
    if layer:
        outcome.update(box=layer.offsets + (layer.width, layer.height), composite=layer.composite)
        with open("layer.raw", "wb") as file:
            file.write(layer.data)
    with open("outcome.json", "w") as file:
        json.dump(outcome, file)
