"""From the first launch to a posted file, through the menus and dialogs of real GIMP 3 at 1366 x 768."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from markpaint.inpainters import store
from markpaint.inpainters.registry import LAMA
from markpaint_client import Client
from markpaint_client.sites import find_site
from tests.editor_support import AUTHOR, QUICK_OPTIONS, assert_instagram_export, get_current_job
from tests.gimp.desktop import SCREEN_SIZE, start_desktop
from tests.support import create_marked_photo, wait_until

pytestmark = pytest.mark.gimp
MAIN, DIALOG, RESULT = " GIMP$", "^Protect selection$", "^Protection result$"
PHOTO = np.asarray(create_marked_photo()[0])
MASK = np.zeros(PHOTO.shape[:2], np.uint8)
MASK[127:160, 84:217] = 255
SETTINGS_NAME = "GimpProcedureConfigRun-plug-in-markpaint-protect.last"
SAVED_OPTIONS = QUICK_OPTIONS | {"strength": "subtle"}
"""With a red target and Instagram, what the file SETTINGS_NAME holds. The previous release's plug-in wrote it."""


@pytest.fixture(scope="module")
def desktop(gimp):
    path, exif = gimp.directory / "photo.png", Image.Exif()
    exif[ExifTags.Base.Artist] = AUTHOR.encode()
    Image.fromarray(PHOTO).save(path, exif=exif)
    (gimp.profile / "plug-in-settings").mkdir(exist_ok=True)
    shutil.copy(Path(__file__).with_name(SETTINGS_NAME), gimp.profile / "plug-in-settings")
    with start_desktop(gimp, path, (84, 127, 133, 33)) as desktop:
        desktop.read_state()
        yield desktop


def open_dialog(desktop):
    desktop.focus_window(MAIN)
    desktop.press_keys("alt+r", "End", "Return")
    return desktop.focus_window(DIALOG)


def set_steps(desktop, step_count):
    desktop.press_keys("alt+a", "alt+t", "ctrl+a", *str(step_count), "Tab")


def choose_file(desktop, title, path):
    desktop.focus_window(title)
    desktop.press_keys("ctrl+l", "ctrl+a")
    desktop.run_xdotool("type", path)

    def accept():
        desktop.press_keys("Return")
        return not desktop.find_window(title)

    wait_until(accept)


def answer_result(desktop, *keys):
    window = desktop.focus_window(RESULT)
    assert desktop.get_window_size(window)[1] < SCREEN_SIZE[1]
    desktop.press_keys(*keys)
    wait_until(lambda: desktop.find_window(RESULT) != window)


def wait_for_change(desktop, previous_state, key="top"):
    return wait_until(lambda: (state := desktop.read_state())[key] != previous_state[key] and state)


def undo_step(desktop, state, key="top"):
    desktop.focus_window(MAIN)
    desktop.press_keys("ctrl+z")
    return wait_for_change(desktop, state, key)


@contextmanager
def keep_daemon_busy():
    cancel = threading.Event()
    with ThreadPoolExecutor() as pool:
        pool.submit(Client().protect, PHOTO, MASK, **QUICK_OPTIONS | {"steps": 100_000}, cancel=cancel)
        try:
            wait_until(get_current_job)
            yield
        finally:
            cancel.set()


def test_export_uses_the_saved_settings_and_verify_agrees_with_its_file(desktop, gimp):
    before, path = desktop.read_state(), gimp.directory / "post.jpg"
    open_dialog(desktop)
    desktop.press_keys("alt+x")
    choose_file(desktop, "^Export for posting$", "~/post.jpg")
    desktop.focus_window(RESULT)
    assert not path.exists()
    answer_result(desktop, "alt+k")
    wait_until(path.exists)
    encoding = find_site("instagram").encoding
    expected = Client().protect(PHOTO, MASK, "#ff0000", site="instagram", encoding=encoding, **SAVED_OPTIONS)
    assert_instagram_export(path, PHOTO, MASK, expected.report, "#ff0000")
    assert desktop.read_state() == before


def test_first_run_installs_the_missing_model_from_a_file(desktop, gimp, lama_file):
    (gimp.directory / "lama.safetensors").hardlink_to(lama_file)
    window = open_dialog(desktop)
    desktop.press_keys("alt+i")
    try:
        choose_file(desktop, "^Choose file$", "~/lama.safetensors")
        wait_until(lambda: store.get_installed_path(LAMA))
    finally:
        desktop.focus_window(DIALOG)
        desktop.press_keys("alt+c")
        wait_until(lambda: desktop.find_window(DIALOG) != window)
        store.remove(LAMA)


def test_discard_leaves_the_image_unchanged(desktop):
    before = desktop.read_state()
    open_dialog(desktop)
    desktop.press_keys("alt+p")
    answer_result(desktop, "alt+d")
    open_dialog(desktop)
    desktop.press_keys("alt+c")
    assert desktop.read_state() == before


def test_suggest_position_moves_the_signature_in_one_undo_step(desktop):
    before = desktop.read_state()
    desktop.focus_window(MAIN)
    desktop.press_keys("ctrl+c", "ctrl+v")
    pasted = wait_for_change(desktop, before)
    desktop.press_keys("ctrl+shift+a")
    deselected = wait_for_change(desktop, pasted, "selection")
    open_dialog(desktop)
    desktop.press_keys("alt+u")
    moved = wait_for_change(desktop, deselected, "offsets")
    desktop.press_keys("alt+c")
    assert moved | {"offsets": deselected["offsets"]} == deselected
    assert undo_step(desktop, moved, "offsets") == deselected
    assert undo_step(desktop, undo_step(desktop, deselected, "selection")) == before


def test_cancel_stops_the_daemons_work_and_leaves_the_image_unchanged(desktop):
    before = desktop.read_state()
    open_dialog(desktop)
    set_steps(desktop, 99999)
    desktop.press_keys("alt+p")
    wait_until(lambda: (job := get_current_job()) and job["done"])
    window = desktop.focus_window(MAIN)
    width, height = desktop.get_window_size(window)
    # The status bar's Cancel has no key. It is just left of the right-hand dock.
    desktop.run_xdotool("mousemove", "--window", window, width - 285, height - 18, "click", 1)
    wait_until(lambda: not get_current_job())
    assert desktop.read_state() == before


def test_result_is_not_applied_to_an_image_that_was_edited_during_the_job(desktop):
    before = desktop.read_state()
    open_dialog(desktop)
    set_steps(desktop, 1)
    with keep_daemon_busy():
        desktop.press_keys("alt+p")
        wait_until(lambda: Client().status()["queued"])
        desktop.focus_window(MAIN)
        desktop.press_keys("ctrl+comma")
        wait_for_change(desktop, before, "artwork")
    answer_result(desktop, "alt+k")
    desktop.focus_window("^GIMP Message$")
    desktop.press_keys("alt+o")
    assert undo_step(desktop, desktop.read_state(), "artwork") == before


def test_failed_result_then_try_stronger_then_a_replacement_in_one_undo_step(desktop):
    """It uses Whole image: for a selected mark, Try stronger would run a full default job."""
    selected = desktop.read_state()
    desktop.focus_window(MAIN)
    desktop.press_keys("ctrl+shift+a")
    before = wait_for_change(desktop, selected, "selection")
    open_dialog(desktop)
    desktop.press_keys("alt+a", "alt+w", "alt+p")
    answer_result(desktop, "alt+k")
    failed = wait_for_change(desktop, before)
    assert failed["layers"] == ["Not protected (mae)", *before["layers"]]
    assert all(failed[key] == before[key] for key in ("artwork", "selection", "active"))

    # The same job, since the settings are saved. Only Try stronger can change its pixels.
    open_dialog(desktop)
    desktop.press_keys("alt+p")
    answer_result(desktop, "alt+t")
    answer_result(desktop, "alt+k")
    retried = wait_for_change(desktop, failed)
    assert retried["layers"][1:] == before["layers"]
    # GIMP selects a layer that an undo restores.
    assert undo_step(desktop, retried) == failed | {"active": failed["layers"][:1]}
    assert undo_step(desktop, failed) == before
