"""The installed docker on PyQt6, as in Krita 6. Krita is a fake; the bridge and the daemon are real."""

import importlib
import json
import sys
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
from PyQt6.QtCore import QEvent, Qt
from PyQt6.QtGui import QColor, QPalette
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QAbstractButton, QApplication, QDialog, QLabel

from markpaint.editors import krita as installer
from tests.editor_support import QUICK_OPTIONS, serve_http
from tests.krita import fake_krita
from tests.krita.documents import CANVAS, MASK, PHOTO, SIZE, encode_pixels
from tests.support import wait_until

RELEASED_SETTINGS = {
    "target": "colour",
    "colour": "#123456",
    "image": "/images/logo.png",
    "layer": "{bb4f20a1-4d20-4c20-900b-f4dec61965d8}",
    "keep_out": "{5defad45-a3ba-483b-a568-43c512d49e33}",
    "method": "exact",
    "strength": "normal",
    "epsilon": "6/255",
    "models": "mae",
    "steps": "7",
    "seed": "3",
    "device": "cpu",
    "site": "instagram",
    "anywhere": "on",
    "perturbation": "both",
    "classical": "on",
}
"""Every key that the previous release saved."""


@pytest.fixture(scope="module")
def application():
    return QApplication(["test", "-platform", "offscreen"])


@pytest.fixture
def krita(application, tmp_path, monkeypatch):
    installer.install_plugin(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "pykrita")
    monkeypatch.setitem(sys.modules, "krita", fake_krita)
    monkeypatch.setattr(fake_krita.Krita, "_instance", None)
    errors = []
    monkeypatch.setattr(sys, "excepthook", lambda *error: errors.append(error))
    importlib.import_module("markpaint_docker")
    yield fake_krita.Krita.instance()
    for window in application.topLevelWidgets():
        window.deleteLater()
    application.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    for name in [name for name in sys.modules if name.startswith("markpaint_docker")]:
        del sys.modules[name]
    assert errors == []


def process_events_until(condition):
    return wait_until(lambda: QApplication.processEvents() or condition())


def show_docker(krita):
    docker = krita.create_docker()
    docker.show()
    process_events_until(lambda: docker.panel.models.daemon_status.text() or docker.panel.message.text())
    return docker


def press_button(docker, button):
    QTest.mouseClick(button, Qt.MouseButton.LeftButton)
    process_events_until(lambda: not docker.controller.is_busy)
    return docker.panel.message.text()


def open_signed_document(krita):
    document = krita.createDocument(*SIZE, "photo")
    document.activeNode().setPixelData(encode_pixels(PHOTO), *CANVAS)
    document.rootNode().addChildNode(document.createNode("signature"), None)
    document.activeNode().setPixelData(encode_pixels(np.full_like(PHOTO, 255), alpha=MASK > 127), *CANVAS)
    krita.open_documents.append(document)
    return document


def test_the_panel_protects_shows_both_fills_and_checks_again_in_a_narrow_dock(krita, mae_weights):
    document, docker = open_signed_document(krita), show_docker(krita)
    panel, result = docker.panel, docker.panel.result
    for name, value in QUICK_OPTIONS.items():
        panel.form.options[name].set_value(str(value))
    press_button(docker, panel.protect)
    press_button(docker, panel.decisions["keep"])
    assert document.activeNode().name() == panel.headline.text().partition(":")[0] + " (mae)"
    unprotected, protected = (preview.grab().toImage() for preview in result.fills.previews.values())
    assert unprotected != protected
    press_button(docker, result.inspect)
    assert result.findChild(QDialog).isVisible()
    press_button(docker, result.check)
    assert "no worse" in panel.status.text()
    result.fills.set_result(SimpleNamespace(body={"removers": []}, frames={}))
    assert result.fills.isHidden(), "a missing mark has no fills"

    press_button(docker, panel.form.advanced.heading)
    panel.message.show_text("<img src=x>" + "long" * 30)
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in docker.findChildren(type(panel.message)))
    assert docker.minimumSizeHint().width() <= 220
    without_tooltip = {button.text() for button in panel.findChildren(QAbstractButton) if not button.toolTip()}
    assert without_tooltip == {"Advanced", "Cancel", "More removers"}


def test_every_label_follows_a_change_of_theme(krita, application):
    docker, default_palette = show_docker(krita), application.palette()
    application.setPalette(dark_palette := QPalette(QColor("#303030")))
    application.processEvents()
    text_colours = {label.palette().windowText().color().name() for label in docker.findChildren(QLabel)}
    application.setPalette(default_palette)
    assert text_colours == {dark_palette.windowText().color().name()}


def test_released_settings_load_whole_and_damaged_ones_give_the_defaults(krita, mae_weights):
    key = "markpaint", "settings"
    krita.settings[key] = json.dumps(RELEASED_SETTINGS)
    docker = show_docker(krita)
    krita.settings.clear()
    assert not docker.panel.form.options["method"].isVisible()
    assert "Open an image" in press_button(docker, docker.panel.protect)
    assert json.loads(krita.settings[key]) == RELEASED_SETTINGS
    for damaged in ("{", "[1]", '{"strength": "mighty", "target": 3}'):
        krita.settings[key] = damaged
        docker = krita.create_docker()
        form = docker.panel.form
        assert (form.target.get_value(), form.options["strength"].get_value()) == ("original", "auto")


def test_a_missing_manifest_gives_the_fix(krita, tmp_path):
    (tmp_path / "pykrita/markpaint_docker/markpaint.json").write_text("")
    docker = krita.create_docker()
    assert "markpaint install-plugins" in docker.widget().text()


def test_a_missing_python_gives_the_fix(krita, tmp_path):
    manifest = tmp_path / "pykrita/markpaint_docker/markpaint.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"python": str(tmp_path / "gone")}))
    open_signed_document(krita)
    docker = show_docker(krita)
    assert "markpaint install-plugins" in docker.panel.message.text()
    assert "markpaint install-plugins" in press_button(docker, docker.panel.protect)


def test_a_model_is_downloaded_from_the_panel_after_a_failed_attempt(krita, mae_weights, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        is_down = True

        def do_GET(self):
            if Hub.is_down:
                self.send_error(503)
                return
            self.send_response(200)
            self.end_headers()
            with mae_weights.open("rb") as weights:
                self.connection.sendfile(weights)

    with serve_http(Hub) as url:
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        docker, progress_values = show_docker(krita), []
        panel, models, model_field = docker.panel, docker.panel.models, docker.panel.form.options["models"]
        assert (models.setup_fetch.isVisible(), panel.protect.isVisible()) == (True, False)
        panel.progress_bar.valueChanged.connect(progress_values.append)
        models.missing_models.set_value("mae")
        assert (models.missing_models.currentText(), model_field.findData("mae")) == ("ViT-MAE (448 MB)", -1)
        assert "HTTP 503" in press_button(docker, models.fetch)
        Hub.is_down = False
        assert press_button(docker, models.fetch) == "Installed ViT-MAE."
    assert len(progress_values) > 10
    assert models.missing_models.findData("mae") < 0
    assert model_field.findData("mae") > 0
    assert panel.protect.isVisible()
    (downloaded,) = (tmp_path / "hub").rglob("*.safetensors")
    assert downloaded.stat().st_size == mae_weights.stat().st_size
    downloaded.unlink()
