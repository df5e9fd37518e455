"""Every kind of document, through the installed docker in real Krita and the real daemon."""

import numpy as np
import pytest
from PIL import Image

from markpaint_client import Client, Picture
from tests.editor_support import QUICK_OPTIONS
from tests.krita.documents import (
    ADOBE,
    CANVAS,
    GREY,
    LINEAR,
    LINEAR_GREY,
    MASK,
    ORIGINAL_LAYERS,
    PHOTO,
    SIZE,
    SRGB,
    SRGB_U8,
    activate_layer,
    encode_fill,
    encode_pixels,
    get_layer_name,
    open_photo,
    read_array,
    select_mask,
)

pytestmark = pytest.mark.krita
ALPHA_RAMP = np.linspace(0.2, 1, SIZE[0])


def export_array(krita, path):
    krita.export_srgb_png(str(path))
    return np.asarray(Image.open(path).convert("RGB"))


def assert_equals_daemon_result(krita, before, mask, target="original", **options):
    """The document flattens to the pixels that the daemon returns to the Python client."""
    is_opaque = before[..., -1].min() == np.iinfo(before.dtype).max
    sent = np.ascontiguousarray(before[..., :-1] if is_opaque else before)
    expected = Client().protect(Picture(sent), mask, target, **QUICK_OPTIONS, **options).pixels
    assert (expected != sent).any()
    np.testing.assert_array_equal(read_array(krita)[..., : sent.shape[2]], expected)


@pytest.mark.parametrize(
    "colour_space",
    [
        SRGB_U8,
        ("RGBA", "U16", LINEAR),
        ("RGBA", "F16", LINEAR),
        ("RGBA", "F32", ADOBE),
        ("GRAYA", "U8", GREY),
        ("GRAYA", "U16", LINEAR_GREY),
        ("GRAYA", "F16", LINEAR_GREY),
        ("GRAYA", "F32", GREY),
    ],
    ids="-".join,
)
def test_a_half_transparent_document_changes_only_where_the_new_layer_is_opaque(krita, colour_space, tmp_path):
    open_photo(krita, colour_space, ALPHA_RAMP)
    art, before, exported = read_array(krita, "art"), read_array(krita), export_array(krita, tmp_path / "before.png")
    state = krita.protect_and_keep()
    assert "Source: the active layer" in state["details"]

    layer, after = read_array(krita, get_layer_name(state)), read_array(krita)
    changed = layer[..., -1] > 0
    assert changed.any()
    assert not changed[MASK > 127].any()
    assert read_array(krita, "art").tobytes() == art.tobytes()
    assert after[~changed].tobytes() == before[~changed].tobytes()
    assert after[changed, :-1].tobytes() == layer[changed, :-1].tobytes()
    assert after[..., -1].tobytes() == before[..., -1].tobytes()
    # Swapped channels or a wrong profile would go far beyond the 8 levels of the normal strength.
    assert 0 < np.abs(export_array(krita, tmp_path / "after.png").astype(int) - exported).max() <= 10


def test_the_export_of_a_deep_or_wide_document_steers_the_remover_as_well_as_an_srgb_one(krita, tmp_path):
    krita.set_field("form.target", "colour")
    krita.set_field("form.colour", "#0000ff")
    krita.set_field("form.options.steps", "12")
    pulls = []
    for colour_space in (SRGB_U8, ("RGBA", "U16", LINEAR), ("RGBA", "U16", ADOBE)):
        open_photo(krita, ("RGBA", "U16", SRGB))
        krita.evaluate("document.setColorSpace(*colour_space), document.waitForDone()", colour_space=colour_space)
        original = export_array(krita, tmp_path / "original.png")
        krita.protect_and_keep()
        copy = export_array(krita, tmp_path / "protected.png")
        fills = [Client().inpaint(image, MASK, models="mae").pixels[MASK > 127] for image in (original, copy)]
        control_error, protected_error = (np.abs(fill.astype(int) - (0, 0, 255)).mean() for fill in fills)
        pulls.append(1 - protected_error / control_error)
    print(f"Pulls towards blue: {np.round(pulls, 3)}")
    assert pulls[0] > 0.2
    assert min(pulls) > 0.85 * pulls[0]


def test_a_layered_image_with_a_feathered_selection_flattens_to_the_daemons_pixels(krita):
    krita.create_document("layered", SIZE, ("RGBA", "U16", SRGB))
    krita.add_group("group")
    padded_photo = np.pad(PHOTO, ((30, 10), (50, 0), (0, 0)), "reflect")
    alpha_ramp = np.linspace(0.3, 1, 350)
    krita.add_layer("art", (-50, -30, 350, 240), encode_pixels(padded_photo, alpha=alpha_ramp), SRGB_U8, "group")
    tint = encode_pixels(np.full((100, 200, 3), (250, 200, 90)), ("RGBA", "F32", LINEAR))
    krita.add_layer("tint", (200, 120, 200, 100), tint, ("RGBA", "F32", LINEAR), BlendingMode="multiply")
    select_mask(krita, MASK)
    krita.evaluate("(lambda selection: (selection.feather(3), document.setSelection(selection)))(document.selection())")
    activate_layer(krita, "art")
    before, selection = read_array(krita), krita.read_selection()
    assert len(set(selection)) > 20

    assert "Source: the visible image" in krita.protect_and_keep()["details"]
    assert_equals_daemon_result(krita, before, np.frombuffer(selection, np.uint8).reshape(MASK.shape))
    assert krita.read_selection() == selection


def test_an_inverted_selection_is_read_from_an_active_group(krita):
    krita.create_document("inverted", SIZE, SRGB_U8)
    krita.add_group("group")
    krita.add_layer("art", CANVAS, encode_pixels(PHOTO), parent="group")
    activate_layer(krita, "group")
    mark = np.zeros_like(MASK)
    mark[120:160, 100:] = 255
    select_mask(krita, 255 - mark)
    krita.trigger_action("invert_selection")
    before = read_array(krita)
    assert "Source: the active layer" in krita.protect_and_keep()["details"]
    assert_equals_daemon_result(krita, before, mark)


def test_a_signatures_shape_is_the_selection_and_hidden_layers_are_target_and_keep_out(krita):
    open_photo(krita, mask=None)
    krita.add_layer("signature", CANVAS, encode_pixels(np.full_like(PHOTO, 255), alpha=MASK / 255))
    krita.add_layer("<b>face</b>", (0, 0, 150, 120), encode_fill((0, 0, 150, 120), 0), Visible=False)
    krita.add_layer("logo", (400, 0, 40, 20), encode_pixels(PHOTO[:20, :40]), Visible=False)
    activate_layer(krita, "signature")
    krita.set_field("form.target", "layer")
    krita.set_field("form.layer", "logo")
    krita.set_field("form.keep_out", "<b>face</b>")
    before, keep_out = read_array(krita), np.zeros_like(MASK)
    keep_out[:120, :150] = 255

    state = krita.protect_and_keep()
    assert "layer's shape served as the selection" in state["details"]
    assert not read_array(krita, get_layer_name(state))[:120, :150].any()
    assert_equals_daemon_result(krita, before, MASK, PHOTO[:20, :40], keep_out=keep_out)


def test_isolating_a_layer_does_not_change_what_is_protected(krita):
    open_photo(krita)
    krita.add_layer("spot", (10, 10, 30, 30), encode_fill((10, 10, 30, 30), 200))
    activate_layer(krita, "spot")
    before = read_array(krita)
    krita.trigger_action("isolate_active_layer")
    krita.protect_and_keep()
    krita.evaluate("KRITA.action('isolate_active_layer').setChecked(False)")
    assert_equals_daemon_result(krita, before, MASK)


@pytest.mark.parametrize(("model", "name"), [("CMYKA", "CMYK"), ("LABA", "Lab")])
def test_other_colour_models_are_refused_with_the_command_that_converts_them(krita, model, name):
    krita.create_document("print", SIZE, (model, "U16", ""))
    select_mask(krita, MASK)
    message = krita.protect_and_keep()["message"]
    assert f"is {name}" in message
    assert "Image > Convert Image Color Space" in message


def test_anywhere_needs_no_selection_and_gives_the_daemons_pixels(krita):
    open_photo(krita, mask=None)
    krita.set_field("form.options.anywhere", "on")
    assert krita.protect_and_keep()["headline"]
    expected = Client().protect(PHOTO, anywhere=True, **QUICK_OPTIONS).pixels
    assert np.array_equal(read_array(krita)[..., :3], expected)


def test_bad_input_gets_an_error_message_and_no_layer(krita):
    assert "Open an image" in krita.protect_and_keep()["message"]
    open_photo(krita, mask=None)
    assert "Nothing is selected" in krita.protect_and_keep()["message"]
    assert "Nothing is selected" in krita.run_action("position")["message"]
    krita.trigger_action("select_all")
    assert "covers the whole" in krita.protect_and_keep()["message"]
    select_mask(krita, MASK)
    krita.set_field("form.target", "layer")
    assert "target layer is not in this image" in krita.protect_and_keep()["message"]
    krita.set_field("form.target", "image")
    krita.set_field("form.image", "/no/such/logo.png")
    assert "logo.png" in krita.protect_and_keep()["message"]
    krita.set_field("form.options.steps", "many")
    assert "steps must be" in krita.protect_and_keep()["message"]
    assert krita.list_layers() == ORIGINAL_LAYERS
