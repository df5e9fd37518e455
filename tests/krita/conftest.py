"""One Krita process serves every test, because its first start takes half a minute."""

import os

import pytest

from tests.krita import editor

_QUICK_SETTINGS = {
    "target": "original",
    "options.strength": "normal",
    "options.site": "",
    "options.method": "exact",
    "options.models": "mae",
    "options.steps": "1",
    "options.anywhere": "",
}


@pytest.fixture(scope="session")
def krita_programs():
    if missing := editor.list_missing_programs():
        abort = pytest.fail if os.environ.get("MARKPAINT_REQUIRE_EDITORS") == "1" else pytest.skip
        abort(f"not installed: {', '.join(missing)}")


@pytest.fixture(scope="package")
def shared_krita(krita_programs, mae_weights, tmp_path_factory):
    with editor.start_krita(tmp_path_factory.mktemp("krita") / "home of Zoë") as krita:
        krita.wait_for_panel(lambda state: state["daemon"])
        yield krita


@pytest.fixture
def krita(shared_krita):
    """With no document open, and the panel set for the quickest job."""
    for path, value in _QUICK_SETTINGS.items():
        shared_krita.set_field(f"form.{path}", value)
    yield shared_krita
    shared_krita.evaluate("_get_widget('cancel').click()")
    shared_krita.close_documents()
    assert shared_krita.pop_errors() == []
