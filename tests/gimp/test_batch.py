"""The installed plug-in, called from a batch script in real GIMP 3, against the real daemon and ViT-MAE."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from markpaint.imaging.sample_text import stamp_text
from markpaint_client import Client, Picture
from tests.editor_support import QUICK_OPTIONS
from tests.gimp.editor import SCRIPTS
from tests.support import create_marked_photo

pytestmark = pytest.mark.gimp
DTYPES = {"u8": "u1", "u16": "<u2", "u32": "<u4", "half": "<f2", "float": "<f4"}
GUIDE = Image.new("RGBA", (80, 60), (0, 200, 90, 255))
SOURCES = {
    "8 bits": "layer",
    "16 bits, translucent": "layer",
    "32 bits": "layer",
    "half": "layer",
    "float, translucent": "layer",
    "float, linear": "layer",
    "8 bits, linear": "layer",
    "16 bits, perceptual": "layer",
    "grey, translucent": "layer",
    "grey, 16 bits, linear": "layer",
    "ProPhoto, float, linear": "layer",
    "offset layer": "layer",
    "in a group": "layer",
    "active group": "layer",
    "feathered": "layer",
    "far from other layers": "layer",
    "layer mask": "visible",
    "under a tint": "visible",
    "signature layer": "visible",
}


@dataclass
class Outcome:
    response: dict
    directory: Path

    def read_array(self, name, dtype="u1"):
        return np.fromfile(self.directory / name, dtype).reshape(*self.response["size"][::-1], -1)

    def read_stored(self, name):
        return self.read_array(f"{name}.raw", DTYPES[self.response["encoding"].split()[-1]])

    @property
    def selection(self):
        return self.read_array("selection.raw")[..., 0]

    @property
    def changed(self):
        return self.read_array("changed.raw")[..., 0] > 0

    def run_on_daemon(self, **arguments):
        """The same job, sent straight to the daemon."""
        before = self.read_stored("before")
        is_opaque = before[..., -1].min() == (1 if before.dtype.kind == "f" else np.iinfo(before.dtype).max)
        sent = before[..., :-1] if is_opaque else before
        sent = sent.clip(0, 1) if sent.dtype.kind == "f" else sent
        pixels = (
            Client().protect(Picture(np.ascontiguousarray(sent)), self.selection, **QUICK_OPTIONS, **arguments).pixels
        )
        return np.dstack([pixels, before[..., -1]]) if is_opaque else pixels


@pytest.fixture(scope="module")
def outcomes(gimp):
    directory = gimp.directory / "batch"
    directory.mkdir()
    photo = create_marked_photo()[0]
    photo.save(directory / "photo.png")
    photo.putalpha(Image.linear_gradient("L").resize(photo.size).point(lambda value: 2 * value - 60))
    photo.save(directory / "translucent.png")
    create_marked_photo((1400, 400), centre=(1250, 340))[0].save(directory / "wide.png")
    signature = Image.new("RGBA", (120, 50), "white")
    signature.putalpha(stamp_text(signature, "IL", 40, (60, 25))[1])
    signature.save(directory / "signature.png")
    GUIDE.save(directory / "guide.png")
    gimp.run_script(SCRIPTS / "cases.py", "run_cases", directory)
    responses = json.loads((directory / "outcomes.json").read_text())
    return {name: Outcome(response, directory / response["directory"]) for name, response in responses.items()}


@pytest.mark.parametrize("name", SOURCES)
def test_the_result_is_one_new_layer_and_the_rest_stays(outcomes, name):
    response = outcomes[name].response
    assert "error" not in response
    assert (response["new_layers"], response["new_images"]) == (1, 0)
    assert response["on_top"]
    assert response["dirty"]
    assert response["original_kept"]


@pytest.mark.parametrize("name", SOURCES)
def test_untouched_pixels_come_back_bit_for_bit(outcomes, name):
    outcome = outcomes[name]
    before, after = outcome.read_stored("before"), outcome.read_stored("after")
    non_transparent = before[..., -1] > 0
    untouched = ~outcome.changed & non_transparent
    assert not outcome.changed[outcome.selection > 0].any()
    assert (before != after)[outcome.changed].any()
    assert untouched.any()
    assert np.array_equal(before[..., -1], after[..., -1])
    # GIMP composites any two layers in 32-bit floats, which hold 24 of a 32-bit integer's bits.
    tolerance = 2**8 if before.dtype == np.uint32 else 0
    assert np.abs(before[untouched].astype(float) - after[untouched]).max() <= tolerance


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "8 bits, linear"])
def test_the_change_in_srgb_stays_within_the_strength(outcomes, name):
    before, after = (outcomes[name].read_array(f"{moment}.srgb", "<f4") for moment in ("before", "after"))
    assert np.abs(before - after)[before[..., 3] > 0].max() < 9 / 255


@pytest.mark.parametrize(("name", "source"), SOURCES.items())
def test_the_summary_says_what_was_sent(outcomes, name, source):
    summary = outcomes[name].response["summary"]
    assert {"layer": "Source: the active layer", "visible": "Source: the visible image"}[source] in summary
    assert "Models: mae" in summary


@pytest.mark.parametrize(
    "name", ["8 bits", "16 bits, translucent", "float, translucent", "grey, translucent", "layer mask", "under a tint"]
)
def test_flattening_gives_exactly_the_daemons_pixels(outcomes, name):
    outcome = outcomes[name]
    before, after, expected = outcome.read_stored("before"), outcome.read_stored("after"), outcome.run_on_daemon()
    compared = (before[..., -1:] > 0) & (before >= 0) & ((before <= 1) | (before.dtype.kind != "f"))
    assert np.array_equal(after[compared], expected[compared])


@pytest.mark.parametrize(("name", "target"), [("colour", "#2080ff"), ("layer", GUIDE), ("file", GUIDE)])
def test_the_target_reaches_the_daemon(outcomes, name, target):
    outcome = outcomes[f"{name} target"]
    assert np.array_equal(outcome.read_stored("after"), outcome.run_on_daemon(target=target))
    assert not np.array_equal(outcome.read_stored("after"), outcomes["8 bits"].read_stored("after"))


def test_nothing_changes_under_the_keep_out_layer(outcomes):
    window = np.s_[90:150, :70]
    assert outcomes["8 bits"].changed[window].any()
    assert not outcomes["keep-out"].changed[window].any()
    assert outcomes["keep-out"].changed[90:150, 70:80].any()


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("visible guide", "The keep-out layer is visible"),
        ("8 bits, linear", "8-bit linear light"),
        ("export of 16-bit AdobeRGB", "The document is not sRGB"),
    ],
)
def test_the_summary_warns_of_conditions_that_weaken_a_result(outcomes, name, note):
    assert note in outcomes[name].response["summary"]
    assert note not in outcomes["keep-out"].response["summary"]


def test_a_signature_on_its_own_layer_is_the_selection(outcomes):
    outcome = outcomes["signature layer"]
    strokes = np.asarray(Image.open(outcome.directory.parent / "signature.png"))[..., 3] > 0
    changed = outcome.changed[20:70, 90:210]
    assert not changed[strokes].any()
    assert changed[~strokes].any()
    assert "shape served as the selection" in outcome.response["summary"]


def test_anywhere_needs_no_selection_and_gives_the_daemons_pixels(outcomes):
    outcome = outcomes["anywhere"]
    expected = Client().protect(outcome.read_stored("before")[..., :3], anywhere=True, **QUICK_OPTIONS).pixels
    assert "unseen holes" in outcome.response["report"]["claim"]
    assert np.array_equal(outcome.read_stored("after")[..., :3], expected)


def test_a_site_gets_a_smaller_flat_copy_as_a_new_image(outcomes):
    response = outcomes["site"].response
    assert (response["new_layers"], response["new_images"], response["dirty"]) == (0, 1, False)
    before = outcomes["site"].read_stored("before")[..., :3]
    expected = Client().protect(before, outcomes["site"].selection, site="deviantart", **QUICK_OPTIONS).pixels
    assert expected.shape[1] == 1280
    assert np.array_equal(Image.open(outcomes["site"].directory / "export.png").convert("RGB"), expected)


def test_a_script_can_export_a_file_for_a_site(outcomes):
    outcome = outcomes["file for a site"]
    assert (outcome.response["new_layers"], outcome.response["new_images"], outcome.response["dirty"]) == (0, 0, False)
    assert "Saved “post.jpg”" in outcome.response["summary"]
    with Image.open(outcome.directory.parent / "post.jpg") as exported:
        assert (exported.format, exported.width) == ("JPEG", 1280)


def test_protecting_again_replaces_only_markpaints_layer(outcomes):
    outcome = outcomes["protected before"]
    assert (outcome.response["new_layers"], outcome.response["original_kept"]) == (0, True)
    assert "in place of" in outcome.response["summary"]
    assert np.array_equal(outcome.read_stored("after"), outcomes["8 bits"].read_stored("after"))


def test_check_again_survives_flattening_and_detects_an_edit(outcomes):
    responses = outcomes["check"].response
    assert "has not been protected" in responses["unprotected"]["error"]
    assert responses["flattened"]["report"]["removers"] == responses["protected"]["report"]["removers"]
    assert "no worse" in responses["flattened"]["summary"]
    assert not responses["painted over"]["protected"]
    assert "weakened the protection" in responses["painted over"]["summary"]


def test_the_export_steers_the_remover_whatever_the_documents_colours(outcomes):
    def measure_pull(name):
        outcome = outcomes[name]
        exported = np.asarray(Image.open(outcome.directory / "export.png").convert("RGB"))
        report = (
            Client().verify(exported, create_marked_photo()[0], outcome.selection, models="mae", method="exact").report
        )
        assert report["protected"], name
        return report["removers"][0]["pull"]

    srgb_pull = measure_pull("export of sRGB")
    assert srgb_pull > 0.3
    assert measure_pull("export of 16-bit linear") > srgb_pull - 0.05
    assert measure_pull("export of 16-bit AdobeRGB") > srgb_pull - 0.05


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("indexed", "Image > Mode > RGB"),
        ("no selection", "select the mark"),
        ("all selected", "select only the mark"),
        ("missing layer", 'no layer named "Gone"'),
        ("missing file", "choose a file"),
        ("existing file", "guide.png already exists"),
        ("unknown site", "choose from"),
        ("no python", "/gone/python, is missing. Run `markpaint install-plugins`"),
        ("no manifest", "Run `markpaint install-plugins`"),
    ],
)
def test_a_refusal_says_what_to_do_and_leaves_the_image_alone(outcomes, name, expected_message):
    response = outcomes[name].response
    assert expected_message in response["error"]
    assert (response["new_layers"], response["new_images"], response["dirty"]) == (0, 0, False)
