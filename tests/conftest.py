"""Tests use a temporary home directory, and share one real daemon unless they request `isolated_home`."""

import os
import signal

import hypothesis
import pytest
import torch
from safetensors.torch import save_file

from markpaint.engine.roster import Roster
from markpaint.inpainters import store
from markpaint.inpainters.loading import load_inpainter
from markpaint.inpainters.registry import MAE, VGG
from markpaint_client import Client
from tests.support import ROOT, create_marked_photo, synthetic_lama

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In a parallel run, tests that share an editor or a file's fixtures go to the same process."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.relative_to(ROOT / "tests").parts[0]))


@pytest.fixture(scope="session", autouse=True)
def shared_home(tmp_path_factory):
    """Its daemon starts on demand and stays warm. It has no LaMa."""
    home = tmp_path_factory.mktemp("home")
    os.environ["MARKPAINT_HOME"] = str(home)
    yield home
    Client().stop()


@pytest.fixture
def isolated_home(tmp_path, monkeypatch):
    """An empty home, for a test that kills its daemon or changes what is stored."""
    home = tmp_path / "home of Zoë"
    monkeypatch.setenv("MARKPAINT_HOME", str(home))
    yield home
    Client().stop()


@pytest.fixture(scope="session")
def mae_weights():
    store.fetch(MAE, lambda _: None)
    return store.get_installed_path(MAE)


@pytest.fixture(scope="session")
def vgg_weights():
    store.fetch(VGG, lambda _: None)


@pytest.fixture(scope="session")
def mae_roster(mae_weights):
    """ViT-MAE on its real weights, in this process."""
    return Roster([load_inpainter(MAE, torch.device("cpu"))])


@pytest.fixture(scope="session")
def lama_file(tmp_path_factory):
    """Synthetic weights with big-lama's keys and shapes."""
    path = tmp_path_factory.mktemp("weights") / "lama.safetensors"
    save_file(synthetic_lama(), path)
    return path


@pytest.fixture
def photo_files(tmp_path):
    """The paths of a marked photo and its mask."""
    paths = tmp_path / "photo.png", tmp_path / "mask.png"
    for image, path in zip(create_marked_photo(), paths, strict=True):
        image.save(path)
    return paths
