"""The docker in real Krita during a job: cancelling, concurrent edits, and processes that exit."""

from contextlib import contextmanager

import psutil
import pytest

from markpaint_client import Client
from tests.editor_support import get_current_job
from tests.krita import editor
from tests.krita.documents import MASK, ORIGINAL_LAYERS, PHOTO, get_layer_name, open_photo
from tests.support import wait_until

pytestmark = pytest.mark.krita


def list_bridge_processes(krita):
    children = psutil.Process(krita.process.pid).children(recursive=True)
    return [child for child in children if child.status() != "zombie" and "markpaint.editors" in child.cmdline()]


def start_endless_job(krita):
    krita.set_field("form.options.steps", "100000")
    krita.click_widget("protect")
    return krita.wait_for_panel(lambda state: state["message"].startswith("Protecting, "))


@contextmanager
def start_blocked_job(krita):
    """A job that has read its pixels, and cannot finish before the block ends."""
    daemon = psutil.Process(Client().start().pid)
    daemon.suspend()
    try:
        krita.click_widget("protect")
        krita.wait_for_panel(lambda state: state["message"] == "Starting markpaint")
        yield
    finally:
        daemon.resume()


@pytest.mark.parametrize("interruption", ["cancel", "close"])
def test_cancelling_or_closing_the_document_stops_the_daemons_work(krita, interruption):
    open_photo(krita)
    start_endless_job(krita)
    if interruption == "cancel":
        krita.click_with_mouse("cancel")
        assert krita.wait_until_idle()["message"] == "Cancelled."
        assert krita.list_layers() == ORIGINAL_LAYERS
    else:
        krita.close_documents()
        assert "was closed" in krita.wait_until_idle()["message"]
    assert wait_until(lambda: not get_current_job())


def test_the_result_goes_to_its_own_document_after_a_switch(krita):
    open_photo(krita, name="first")
    with start_blocked_job(krita):
        open_photo(krita, name="second")
    state = krita.wait_until_idle()
    assert ("“first”" in state["message"], state["headline"], state["actions"]) == (True, "", [])
    krita.activate_document("first")
    krita.wait_for_panel(lambda state: state["headline"])
    layer_name = get_layer_name(krita.keep_result())
    assert (krita.list_layers("first"), krita.list_layers("second")) == (
        [*ORIGINAL_LAYERS, layer_name],
        ORIGINAL_LAYERS,
    )


@pytest.mark.parametrize(
    "edit",
    [
        "document.nodeByName('art').setPixelData(bytes([9] * 64), 150, 110, 4, 4), document.refreshProjection()",
        "document.resizeImage(0, 0, 320, 200)",
        "document.setColorSpace('CMYKA', 'U8', KRITA.profiles('CMYKA', 'U8')[0])",
    ],
    ids=["painted", "resized", "converted"],
)
def test_a_result_for_outdated_pixels_is_not_applied(krita, edit):
    open_photo(krita)
    with start_blocked_job(krita):
        krita.evaluate(edit)
    assert "nothing was added" in krita.keep_result()["message"]
    assert krita.list_layers() == ORIGINAL_LAYERS


def test_the_result_waits_for_the_end_of_a_brush_stroke(krita):
    open_photo(krita)
    krita.trigger_action("KritaShape/KisToolBrush")
    with start_blocked_job(krita):
        # Without a selection the brush paints anywhere.
        krita.trigger_action("deselect")
        before = krita.evaluate("document.pixelData(0, 0, 300, 200).data()")
        x, y = krita.get_canvas_centre()
        krita.run_xdotool("mousemove", x, y, "sleep", 0.3, "mousedown", 1)
        wait_until(
            lambda: (
                krita.run_xdotool("mousemove", x + 30, y, "sleep", 0.05, "mousemove", x, y + 30)
                or krita.evaluate("document.pixelData(0, 0, 300, 200).data()") != before
            )
        )
    try:
        krita.wait_for_panel(lambda state: state["message"].startswith("Waiting for Krita"))
    finally:
        krita.run_xdotool("mouseup", 1)
    assert "nothing was added" in krita.keep_result()["message"]


def test_krita_survives_a_bridge_that_exits_while_pixels_are_being_written(krita):
    open_photo(krita, photo=PHOTO.repeat(8, 0).repeat(8, 1), mask=MASK.repeat(8, 0).repeat(8, 1))
    krita.restore_default_sigpipe()
    wait_until(lambda: not list_bridge_processes(krita))
    krita.click_widget("protect")
    for bridge in wait_until(lambda: list_bridge_processes(krita)):
        bridge.kill()
    assert "bridge was stopped" in krita.wait_until_idle()["message"]
    assert krita.list_layers() == ORIGINAL_LAYERS


def test_a_daemon_killed_in_mid_job_is_reported_and_the_action_starts_another(krita):
    open_photo(krita)
    start_endless_job(krita)
    psutil.Process(Client().status()["pid"]).kill()
    assert "daemon stopped" in krita.wait_until_idle()["message"]
    assert krita.list_layers() == ORIGINAL_LAYERS
    krita.set_field("form.options.steps", "1")
    krita.evaluate("_get_docker().hide()")
    krita.trigger_action("markpaint_protect")
    assert krita.evaluate("_get_docker().isVisible()")
    assert krita.wait_until_idle()["headline"]


def test_krita_quits_cleanly_in_mid_job_and_remembers_the_settings(shared_krita, tmp_path):
    home = shared_krita.copy_home(tmp_path / "home")
    with editor.start_krita(home) as krita:
        open_photo(krita)
        krita.set_field("form.options.strength", "subtle")
        krita.set_field("form.options.method", "exact")
        start_endless_job(krita)
        krita.quit_krita()
        assert krita.process.wait(120) == 0
    assert wait_until(lambda: not get_current_job())
    with editor.start_krita(home) as krita:
        assert krita.evaluate("_get_widget('form.options.strength').currentText()") == "Subtle"
        assert krita.pop_errors() == []
