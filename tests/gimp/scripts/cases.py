"""The documents of test_batch.py. Each is built, protected and recorded in one run of GIMP."""

import functools
import json
import os
import re
from pathlib import Path

from gimp_api import (
    PROFILES,
    Babl,
    Gegl,
    Gimp,
    check_image,
    convert_profile,
    export_srgb,
    load_image,
    load_layer,
    merge_copy,
    protect_image,
    read_pixels,
    select_box,
    to_gfile,
)

QUICK_OPTIONS = {"models": "mae", "method": "exact", "strength": "normal", "steps": 1}
MARK_XYWH = (84, 127, 133, 33)
WIDE_MARK_XYWH = (1184, 327, 133, 33)


# Each load starts a file plug-in.
load_cached_image = functools.cache(load_image)


def create_document(name, precision="U8_NON_LINEAR", profile=None, grey=False):
    image = load_cached_image(name).duplicate()
    if grey:
        image.convert_grayscale()
    if precision != "U8_NON_LINEAR":
        image.convert_precision(getattr(Gimp.Precision, precision))
    if profile:
        convert_profile(image, Gimp.ColorProfile.new_from_file(to_gfile(PROFILES / f"{profile}.icc")))
    select_box(image, MARK_XYWH)
    return image


def create_deep_document(name, precision, profile=None, grey=False):
    """Resampling fills the low bits, and overshoots the range of a float image."""
    image = create_document(name, precision, profile, grey)
    image.scale(310, 207)
    image.scale(300, 200)
    select_box(image, MARK_XYWH)
    return image


def create_offset_layer():
    image = create_document("photo.png")
    image.get_layers()[0].set_offsets(-20, 15)
    return image


def create_grouped_layer():
    image = create_document("photo.png")
    layer, group = image.get_layers()[0], Gimp.GroupLayer.new(image, "Group")
    image.insert_layer(group, None, 0)
    image.reorder_item(layer, group, 0)
    image.set_selected_layers([layer])
    return image


def create_active_group():
    image = create_grouped_layer()
    group = image.get_layers()[0]
    load_layer(image, "signature.png", "Signature", group, (90, 20))
    image.set_selected_layers([group])
    return image


def create_masked_layer():
    image = create_document("photo.png")
    layer = image.get_layers()[0]
    layer.add_mask(layer.create_mask(Gimp.AddMaskType.COPY))
    return image


def create_tinted_layer():
    image = create_document("photo.png")
    artwork, tint = image.get_layers()[0], load_layer(image, "translucent.png", "Tint")
    tint.set_mode(Gimp.LayerMode.MULTIPLY)
    image.set_selected_layers([artwork])
    return image


def create_feathered():
    image = create_document("photo.png")
    Gimp.Selection.feather(image, 8)
    return image


def create_signature_layer():
    image = create_document("photo.png")
    Gimp.Selection.none(image)
    load_layer(image, "signature.png", "Signature", offsets=(90, 20))
    return image


def create_wide():
    image = load_image("wide.png")
    artwork = image.get_layers()[0]
    load_layer(image, "signature.png", "Far away", offsets=(10, 10))
    image.set_selected_layers([artwork])
    select_box(image, WIDE_MARK_XYWH)
    return image


def create_with_guide():
    image = create_document("photo.png")
    artwork = image.get_layers()[0]
    load_layer(image, "guide.png", "<b>Zoë</b> & co", offsets=(-10, 90)).set_visible(False)
    image.set_selected_layers([artwork])
    return image


def create_protected():
    image = create_with_guide()
    protect_image(image, **QUICK_OPTIONS | {"strength": "strong", "target": "colour"})
    load_layer(image, "guide.png", "Protected (the user's own layer)", offsets=(100, 130)).set_opacity(0)
    image.set_selected_layers(image.get_layers()[-1:])
    return image


def create_visible_guide():
    image = create_with_guide()
    image.get_layers()[0].set_visible(True)
    return image


def create_indexed():
    image = create_document("photo.png")
    image.convert_indexed(Gimp.ConvertDitherType.NONE, Gimp.ConvertPaletteType.GENERATE, 16, False, False, "")
    return image


def create_with_selection(change_selection):
    image = create_document("photo.png")
    change_selection(image)
    return image


def list_cases():
    """Each name, with its document's factory and the arguments that differ from QUICK_OPTIONS."""
    guide, five_steps = "<b>Zoë</b> & co", {"steps": 5}
    return {
        "8 bits": (lambda: create_document("photo.png"), {}),
        "16 bits, translucent": (lambda: create_deep_document("translucent.png", "U16_NON_LINEAR"), {}),
        "32 bits": (lambda: create_deep_document("photo.png", "U32_NON_LINEAR"), {}),
        "half": (lambda: create_deep_document("photo.png", "HALF_NON_LINEAR"), {}),
        "float, translucent": (lambda: create_deep_document("translucent.png", "FLOAT_NON_LINEAR"), {}),
        "float, linear": (lambda: create_deep_document("photo.png", "FLOAT_LINEAR"), {}),
        "8 bits, linear": (lambda: create_document("photo.png", "U8_LINEAR"), {}),
        "16 bits, perceptual": (lambda: create_deep_document("photo.png", "U16_PERCEPTUAL"), {}),
        "grey, translucent": (lambda: create_document("translucent.png", grey=True), {}),
        "grey, 16 bits, linear": (lambda: create_deep_document("photo.png", "U16_LINEAR", grey=True), {}),
        "ProPhoto, float, linear": (lambda: create_deep_document("photo.png", "FLOAT_LINEAR", "ProPhotoRGB"), {}),
        "offset layer": (create_offset_layer, {}),
        "in a group": (create_grouped_layer, {}),
        "active group": (create_active_group, {}),
        "layer mask": (create_masked_layer, {}),
        "under a tint": (create_tinted_layer, {}),
        "feathered": (create_feathered, {}),
        "signature layer": (create_signature_layer, {}),
        "far from other layers": (create_wide, {}),
        "site": (create_wide, {"destination": "deviantart"}),
        "keep-out": (create_with_guide, {"keep_out": guide}),
        "visible guide": (create_visible_guide, {"keep_out": guide}),
        "protected before": (create_protected, {}),
        "file for a site": (create_wide, {"destination": "deviantart", "export_file": to_gfile("post.jpg")}),
        "existing file": (create_with_guide, {"export_file": to_gfile("guide.png")}),
        "colour target": (create_with_guide, {"target": "colour", "colour": Gegl.Color.new("#2080ff")}),
        "layer target": (create_with_guide, {"target": "layer", "target_layer": guide}),
        "file target": (create_with_guide, {"target": "image", "target_file": to_gfile("guide.png")}),
        "export of sRGB": (lambda: create_document("photo.png"), five_steps),
        "export of 16-bit linear": (lambda: create_document("photo.png", "U16_LINEAR"), five_steps),
        "export of 16-bit AdobeRGB": (
            lambda: create_document("photo.png", "U16_NON_LINEAR", "AdobeRGB1998"),
            five_steps,
        ),
        "indexed": (create_indexed, {}),
        "no selection": (lambda: create_with_selection(Gimp.Selection.none), {}),
        "anywhere": (lambda: create_with_selection(Gimp.Selection.none), {"anywhere": True}),
        "all selected": (lambda: create_with_selection(Gimp.Selection.all), {}),
        "missing layer": (create_with_guide, {"keep_out": "Gone"}),
        "missing file": (create_with_guide, {"target": "image"}),
        "unknown site": (create_with_guide, {"destination": "myspace"}),
    }


def _save_snapshot(image, directory, name):
    """The flattened pixels as they are stored, and in sRGB."""
    copy, layer = merge_copy(image)
    (directory / f"{name}.raw").write_bytes(read_pixels(layer))
    (directory / f"{name}.srgb").write_bytes(read_pixels(layer, "R'G'B'A float"))
    encoding = Babl.format_get_encoding(layer.get_format())
    copy.delete()
    return encoding


def _read_invariants(image, layers):
    return [read_pixels(drawable) for drawable in (image.get_selection(), *layers)], image.get_selected_layers()


def _run_case(name, create, arguments):
    directory = Path(re.sub(r"\W+", "-", name))
    directory.mkdir()
    image = create()
    layers, image_count = image.get_layers(), len(Gimp.get_images())
    layer_count, layers = len(layers), [layer for layer in layers if not layer.get_name().endswith("(mae)")]
    encoding, before = _save_snapshot(image, directory, "before"), _read_invariants(image, layers)
    (directory / "selection.raw").write_bytes(read_pixels(image.get_selection(), "Y u8"))
    image.clean_all()
    layer, response = protect_image(image, **QUICK_OPTIONS | arguments)
    response |= {
        "directory": str(directory),
        "encoding": encoding,
        "size": [image.get_width(), image.get_height()],
        "original_kept": _read_invariants(image, layers) == before,
        "new_layers": len(image.get_layers()) - layer_count,
        "new_images": len(Gimp.get_images()) - image_count,
        "dirty": image.is_dirty(),
    }
    if layer:
        result = layer.get_image()
        response["on_top"] = result.get_layers()[0] == layer
        _save_snapshot(result, directory, "after")
        if name == "site" or name.startswith("export"):
            export_srgb(result, directory / "export.png")
        layer.resize_to_image_size()
        (directory / "changed.raw").write_bytes(read_pixels(layer, "A u8"))
    image.delete()
    return response


def _run_checks():
    image = create_document("photo.png")
    responses = {"unprotected": check_image(image)}
    _, responses["protected"] = protect_image(image, **QUICK_OPTIONS | {"steps": 5})
    image.flatten()
    responses["flattened"] = check_image(image)
    load_layer(image, "photo.png", "Painted over")
    responses["painted over"] = check_image(image)
    return responses | {"directory": "."}


def run_cases(directory):
    os.chdir(directory)
    outcomes = {name: _run_case(name, create, arguments) for name, (create, arguments) in list_cases().items()}
    outcomes["check"] = _run_checks()
    plugin = Path(Gimp.directory(), "plug-ins", "markpaint-protect")
    manifest = plugin / "markpaint.json"
    manifest_text = manifest.read_text()
    try:
        manifest.write_text(json.dumps(json.loads(manifest_text) | {"python": "/gone/python"}))
        outcomes["no python"] = _run_case("no python", create_with_guide, {})
        manifest.unlink()
        outcomes["no manifest"] = _run_case("no manifest", create_with_guide, {})
    finally:
        manifest.write_text(manifest_text)
    Path("outcomes.json").write_text(json.dumps(outcomes))


def export_documents(directory, documents, xywh, settings):
    """For benchmarks/gimp_colour.py."""
    os.chdir(directory)
    for name, (precision, profile) in documents.items():
        image = create_document("photo.png", precision, profile)
        select_box(image, xywh)
        layer, response = protect_image(image, models="mae", **settings)
        assert layer, response
        export_srgb(image, f"{name}.png")
