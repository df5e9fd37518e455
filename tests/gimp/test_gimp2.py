"""The GIMP 2.10 front end, on real Python 2.7 against the real daemon, with a fake gimpfu."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from markpaint.editors import gimp
from markpaint.imaging.colour import build_adobe_rgb_profile
from markpaint_client import Client
from markpaint_client.options import OPTIONS
from markpaint_client.sites import load_sites
from tests.editor_support import QUICK_OPTIONS
from tests.support import create_marked_photo

pytestmark = pytest.mark.gimp
QUICK_ARGUMENTS = {"models": "mae", "method": 1, "strength": OPTIONS["strength"].choices.index("normal"), "steps": 1}
RGB_IMAGE, RGBA_IMAGE, INDEXED, CLIP_TO_BACKDROP = 0, 1, 2, 2
PHOTO = np.asarray(create_marked_photo()[0])
SELECTION = np.zeros(PHOTO.shape[:2], np.uint8)
SELECTION[127:160, 84:217] = 255


@pytest.fixture
def plugin(tmp_path):
    profile = tmp_path / "Zoë" / "GIMP" / "2.10"
    gimp.install_plugin(profile)
    return profile / "plug-ins" / "markpaint-protect"


@pytest.fixture
def run_plugin(python2, plugin, tmp_path):
    def run(visible=PHOTO, base_type=0, profile=b"", is_linear=False, top_layer="Zoë's guide", **arguments):
        guide = np.zeros((200, 300, 4), np.uint8)
        guide[:, :60] = 255
        visible_rgba = np.dstack([visible, np.full_like(SELECTION, 255)])
        for name, pixels in {"photo": PHOTO, "guide": guide, "visible": visible_rgba, "selection": SELECTION}.items():
            pixels.tofile(tmp_path / f"{name}.raw")
        scene = {
            "size": [300, 200],
            "base_type": base_type,
            "profile": list(profile),
            "is_linear": is_linear,
            "sample_bytes": 2,
            "selection": [84, 127, 133, 33],
            "visible": "visible.raw",
            "layers": [[top_layer, "guide.raw", RGBA_IMAGE], ["Photo", "photo.raw", RGB_IMAGE]],
            "arguments": QUICK_ARGUMENTS | arguments,
        }
        (tmp_path / "scene.json").write_text(json.dumps(scene))
        # The bridge would not start on Python 2's PYTHONHOME.
        variables = {"PYTHONPATH": str(Path(__file__).parent / "gimp2"), "PYTHONHOME": str(python2.parents[1])}
        command = [python2, "-B", plugin / "markpaint-protect.py"]
        subprocess.run(command, cwd=tmp_path, env=os.environ | variables, check=True)
        return json.loads((tmp_path / "outcome.json").read_text())

    return run


def test_it_adds_the_daemons_pixels_as_one_layer_in_one_undo_step(run_plugin, tmp_path, mae_weights):
    outcome = run_plugin(target=1, colour=[32, 128, 255], keep_out="Zoë's guide")
    keep_out = np.tile(np.arange(300) < 60, (200, 1))
    expected = Client().protect(PHOTO, SELECTION, "#2080ff", keep_out=keep_out, **QUICK_OPTIONS)
    name = "Protected (mae)" if expected.report["protected"] else "Not protected (mae)"
    assert outcome["label"] == "Protect selection..."
    assert outcome["log"][:3] == ["start", "insert", "end"]
    assert outcome["layers"] == [[name, "Zoë's guide", "Photo"], ["mae/protected", "mae/unprotected"]]
    assert outcome["composite"] == CLIP_TO_BACKDROP
    assert "Source: the active layer" in outcome["messages"][0]

    left, top, width, height = outcome["box"]
    layer = np.fromfile(tmp_path / "layer.raw", np.uint8).reshape(height, width, 4)
    flattened = PHOTO.copy()
    np.copyto(flattened[top : top + height, left : left + width], layer[..., :3], where=layer[..., 3:] == 255)
    assert np.array_equal(flattened, expected.pixels)


def test_a_site_gets_the_visible_image_as_a_new_image(run_plugin, mae_weights):
    outcome = run_plugin(visible=255 - PHOTO, site=1, show_fills=False)
    assert outcome["layers"] == [["Zoë's guide", "Photo"], [outcome["messages"][0].partition(":")[0] + " (mae)"]]
    assert "Source: the visible image" in outcome["messages"][0]


def test_a_deep_image_with_a_profile_is_protected_and_its_earlier_protection_replaced(run_plugin, mae_weights):
    outcome = run_plugin(profile=build_adobe_rgb_profile(), top_layer="Not protected (mae)", show_fills=False)
    assert outcome["log"] == ["start", "remove", "insert", "end"]
    assert "The document is not sRGB" in outcome["messages"][0]


def test_export_writes_a_file_and_leaves_the_image_unchanged(run_plugin, tmp_path, mae_weights):
    site_index = 1 + sorted(load_sites()).index("instagram")
    outcome = run_plugin(site=site_index, export_file=str(tmp_path / "Größe"), show_fills=False)
    assert not outcome["log"]
    with Image.open(tmp_path / "Größe.jpg") as exported:
        assert (exported.format, exported.size) == ("JPEG", (300, 200))


@pytest.mark.parametrize(
    ("scene", "expected_message"),
    [
        ({"base_type": INDEXED}, "Image > Mode > RGB"),
        ({"profile": build_adobe_rgb_profile(), "is_linear": True}, "Perceptual gamma"),
        ({"keep_out": "Größe"}, 'no layer named "Größe"'),
        ({"target": 2, "target_file": "/nowhere/Größe.png"}, "Cannot read /nowhere/Größe.png"),
    ],
)
def test_a_refusal_is_one_message_and_no_change(run_plugin, scene, expected_message):
    outcome = run_plugin(**scene)
    (message,) = outcome["messages"]
    assert expected_message in message
    assert not outcome["log"]


def test_a_broken_installation_gives_the_fix(run_plugin, plugin):
    (plugin / "markpaint.json").unlink()
    assert "Run `markpaint install-plugins`" in run_plugin()["messages"][0]
