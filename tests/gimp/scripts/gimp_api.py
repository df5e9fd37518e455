"""Image operations for the scripts that run inside GIMP, which has no numpy."""

import json
from pathlib import Path

import gi

gi.require_versions({"Babl": "0.1", "Gegl": "0.4", "Gimp": "3.0"})

from gi.repository import Babl, Gegl, Gimp, Gio  # noqa: E402

PROFILES = Path("/usr/share/color/icc/colord")


def to_gfile(path):
    return Gio.File.new_for_path(str(Path(path).absolute()))


def load_image(path):
    return Gimp.file_load(Gimp.RunMode.NONINTERACTIVE, to_gfile(path))


def load_layer(image, path, name, parent=None, offsets=(0, 0)):
    layer = Gimp.file_load_layer(Gimp.RunMode.NONINTERACTIVE, image, to_gfile(path))
    image.insert_layer(layer, parent, 0)
    layer.set_name(name)
    layer.set_offsets(*offsets)
    return layer


def select_box(image, xywh):
    image.select_rectangle(Gimp.ChannelOps.REPLACE, *xywh)


def convert_profile(image, profile):
    assert image.convert_color_profile(profile, Gimp.ColorRenderingIntent.RELATIVE_COLORIMETRIC, True)


def read_pixels(drawable, babl_format=None):
    """In the drawable's own format by default."""
    bounds = Gegl.Rectangle.new(0, 0, drawable.get_width(), drawable.get_height())
    babl_format = babl_format or Babl.get_name(drawable.get_format())
    return drawable.get_buffer().get(bounds, 1.0, babl_format, Gegl.AbyssPolicy.NONE)


def merge_copy(image):
    """A copy of the image with its visible layers merged, and that layer."""
    copy = image.duplicate()
    layer = copy.merge_visible_layers(Gimp.MergeType.CLIP_TO_IMAGE)
    layer.add_alpha()
    layer.resize_to_image_size()
    return copy, layer


def export_srgb(image, path):
    """As an 8-bit sRGB file, by GIMP's own conversions."""
    copy, _ = merge_copy(image)
    if copy.get_color_profile():
        copy.convert_precision(Gimp.Precision.FLOAT_NON_LINEAR)
        convert_profile(copy, Gimp.ColorProfile.new_rgb_srgb())
    if copy.get_precision() != Gimp.Precision.U8_NON_LINEAR:
        copy.convert_precision(Gimp.Precision.U8_NON_LINEAR)
    assert Gimp.file_save(Gimp.RunMode.NONINTERACTIVE, copy, to_gfile(path), None)
    copy.delete()


def _call_procedure(name, image, drawables, arguments):
    """The return values before `protected`, and the rest (or the error) as a dictionary."""
    pdb = Gimp.get_pdb()
    procedure = pdb.lookup_procedure(name)
    config = procedure.create_config()
    config.set_property("image", image)
    config.set_core_object_array("drawables", drawables or image.get_selected_drawables())
    for key, value in arguments.items():
        config.set_property(key.replace("_", "-"), value)
    values = procedure.run(config)
    if values.index(0) != Gimp.PDBStatusType.SUCCESS:
        return [None], {"error": pdb.get_last_error()}
    *leading, protected, summary, report = (values.index(index) for index in range(1, values.length()))
    return leading, {"protected": protected, "summary": summary, "report": json.loads(report)}


def protect_image(image, drawables=None, **arguments):
    """Call the plug-in as a batch script does. Returns the new layer or None, and the other return values."""
    (layer,), response = _call_procedure("plug-in-markpaint-protect", image, drawables, arguments)
    return layer, response


def check_image(image):
    return _call_procedure("plug-in-markpaint-check", image, None, {})[1]
