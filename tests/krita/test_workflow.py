"""From the first launch to a posted file, in real Krita with its default layout at 1366 x 768."""

import numpy as np
import pytest

from markpaint.inpainters import store
from markpaint.inpainters.registry import LAMA
from tests.editor_support import AUTHOR, assert_instagram_export
from tests.krita.documents import (
    CANVAS,
    MASK,
    ORIGINAL_LAYERS,
    PHOTO,
    activate_layer,
    encode_fill,
    encode_pixels,
    get_layer_name,
    open_photo,
    read_array,
)
from tests.support import wait_until

pytestmark = pytest.mark.krita


def assert_visible(krita, *widget_paths):
    wait_until(lambda: all(map(krita.is_fully_visible, widget_paths)), 10)


def press_keys(krita, keys):
    krita.run_xdotool("mousemove", *krita.get_canvas_centre(), "key", keys)


def wait_for_image(krita, layers, pixels):
    wait_until(lambda: krita.list_layers() == layers and np.array_equal(read_array(krita), pixels), 30)


def use_settings_that_hold(krita):
    krita.set_field("form.options.steps", "2")
    krita.set_field("form.options.strength", "strong")


def test_first_run_shows_the_missing_model_and_installs_it_from_a_file(krita, lama_file, tmp_path):
    open_photo(krita)
    assert "needs LaMa" in krita.read_panel()["setup"]
    assert_visible(krita, "models.setup_text", "models.setup_fetch", "models.setup_add", "protect")
    try:
        state, _ = krita.run_file_action("models.setup_add", lama_file)
        assert (state["message"], state["setup"]) == ("Installed LaMa.", "")
        assert store.get_installed_path(LAMA)
    finally:
        store.remove(LAMA)
        krita.evaluate("_get_widget('models').refresh()")
        krita.wait_for_panel(lambda state: state["setup"])


def test_failed_result_is_not_applied_and_try_stronger_runs_the_proposed_options(krita):
    # For a selected mark, the proposed options would be a full default job.
    open_photo(krita, mask=None)
    krita.set_field("form.options.anywhere", "on")
    krita.set_field("form.options.strength", "subtle")
    assert krita.wait_for_panel(lambda state: state["estimate"].startswith("Takes "))
    krita.click_with_mouse("protect")
    failed = krita.wait_for_panel(lambda state: state["headline"])
    assert failed["headline"].startswith("Not protected")
    assert failed["report"]["advice"] in failed["status"]
    assert failed["actions"] == ["keep", "retry", "discard"]
    assert krita.list_layers() == ORIGINAL_LAYERS
    assert_visible(krita, "headline", "status", "decisions.keep", "decisions.retry", "decisions.discard")

    krita.click_with_mouse("decisions.retry")
    retried = krita.wait_for_panel(lambda state: not state["busy"] and state["report"] != failed["report"])
    assert (failed["report"]["strength"], retried["report"]["strength"]) == ("subtle", "normal")
    assert krita.run_action("decisions.keep")["actions"] == []
    assert krita.list_layers() == [*ORIGINAL_LAYERS, get_layer_name(retried)]
    assert_visible(krita, "headline", "protect", "export")


def test_protecting_again_replaces_the_layer_in_one_undo_step(krita):
    open_photo(krita)
    original, selection = read_array(krita), krita.read_selection()
    krita.evaluate("document.setModified(False)")
    first_layers = [*ORIGINAL_LAYERS, get_layer_name(krita.protect_and_keep())]
    first = read_array(krita)
    assert krita.evaluate("document.modified()")
    wait_until(lambda: krita.get_active_layer_name() == "art", 10)
    krita.wait_for_panel(lambda state: state["daemon"] == "markpaint is ready (processor).")

    use_settings_that_hold(krita)
    state = krita.run_action("protect")
    assert (state["headline"][:10], state["actions"]) == ("Protected:", ["keep", "discard"])
    second_layers, second = [*ORIGINAL_LAYERS, "Protected (mae)"], read_array(krita)
    assert krita.list_layers() == second_layers
    # Stacked on the first perturbation, it would exceed the 16 levels of `strong`.
    assert 8 < np.abs(second.astype(int) - original).max() <= 16

    krita.click_widget("result.inspect")
    for (data, width, height), expected in zip(krita.read_inspection_window(), (second, original), strict=True):
        assert np.array_equal(np.frombuffer(data, np.uint8).reshape(height, width, 4)[..., 2::-1], expected[..., :3])

    krita.run_xdotool("mousemove", *krita.get_canvas_centre(), "click", 2)
    press_keys(krita, "ctrl+z")
    wait_for_image(krita, first_layers, first)
    press_keys(krita, "ctrl+shift+z")
    wait_for_image(krita, second_layers, second)
    krita.run_action("decisions.discard")
    wait_for_image(krita, first_layers, first)
    for layers, pixels in ((second_layers, second), (first_layers, first), (ORIGINAL_LAYERS, original)):
        press_keys(krita, "ctrl+z")
        wait_for_image(krita, layers, pixels)
    assert krita.read_selection() == selection


def test_check_again_distinguishes_a_harmless_edit_from_one_that_removes_the_protection(krita):
    open_photo(krita)
    use_settings_that_hold(krita)
    assert krita.protect_and_keep()["report"]["protected"]
    krita.add_layer("edit", (0, 0, 2, 2), encode_fill((0, 0, 2, 2), PHOTO[0, 0]))
    assert "no worse" in krita.run_action("result.check")["status"]
    krita.paint_layer("edit", CANVAS, encode_pixels(PHOTO))
    state = krita.run_action("result.check")
    assert "weakened the protection" in state["status"]
    assert state["headline"].startswith("Not protected")
    krita.evaluate("document.crop(0, 0, 280, 200)")
    assert "changed size" in krita.run_action("result.check")["message"]


def test_export_writes_the_sites_encoding_with_credits_and_verify_agrees(krita, tmp_path):
    open_photo(krita)
    krita.evaluate("document.setFileName(path)", path=str(tmp_path / "coffee.kra"))
    krita.evaluate("document.setDocumentInfo(document.documentInfo().replace('Unknown', name))", name=AUTHOR)
    krita.set_field("form.options.site", "instagram")
    path = tmp_path / "post.jpg"
    state, proposed_name = krita.run_file_action("export", path)
    assert proposed_name == "coffee-instagram.jpg"
    assert path.exists() == state["report"]["protected"]
    assert "Saved “post.jpg”" in krita.keep_result()["status"]
    assert_instagram_export(path, PHOTO, MASK, state["report"])
    assert krita.list_layers() == ORIGINAL_LAYERS
    assert krita.evaluate("len(KRITA.documents())") == 1


def test_suggest_position_moves_the_signature_in_one_undo_step(krita):
    open_photo(krita, mask=None)
    krita.add_layer("signature", (2, 2, 60, 16), encode_fill((2, 2, 60, 16), 255))
    activate_layer(krita, "signature")
    layers, original = krita.list_layers(), read_array(krita)
    assert krita.run_action("position")["message"].startswith("Moved")
    assert krita.list_layers() == layers
    painted = read_array(krita, "signature")[..., 3] > 0
    assert (painted.sum(), painted[2:18, 2:62].all()) == (60 * 16, False)
    assert np.array_equal(read_array(krita)[..., :3], np.where(painted[..., None], 255, PHOTO))
    wait_until(lambda: krita.get_active_layer_name() == "signature", 10)
    krita.trigger_action("edit_undo")
    wait_for_image(krita, layers, original)
