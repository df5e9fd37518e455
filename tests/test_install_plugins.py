"""`markpaint install-plugins`, in temporary home directories."""

import json
import os
import sys
from pathlib import Path

import pytest

from markpaint.cli.install_plugins import describe_editors
from markpaint.cli.main import main
from markpaint.editors import directories

PLUGIN = "plug-ins/markpaint-protect"
posix = pytest.mark.skipif(os.name != "posix", reason="it needs execute bits")


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home without editors, and a PATH without them."""
    home = tmp_path / "home of Zoë"
    home.mkdir()
    monkeypatch.setattr(Path, "home", lambda: home)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "APPDATA", "LOCALAPPDATA", "GIMP3_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def install(monkeypatch, capsys):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["markpaint", "install-plugins", *map(str, arguments)])
        exit_code = main()
        return exit_code, "".join(capsys.readouterr())

    return run_command


def create_directory(directory):
    directory.mkdir(parents=True)
    return directory


@pytest.mark.parametrize("arguments", [[], ["--remove"]])
def test_no_editor_is_no_failure(home, install, arguments):
    exit_code, output = install(*arguments)
    assert exit_code == 0
    assert "GIMP: not found" in output
    assert "Krita: not found" in output
    assert not any(home.iterdir())


@pytest.mark.parametrize(
    ("platform", "gimp", "krita"),
    [
        ("linux", ".config/GIMP/3.0", ".local/share/krita"),
        ("linux", ".var/app/org.gimp.GIMP/config/GIMP/2.10", ".var/app/org.kde.krita/data/krita"),
        ("linux", "snap/gimp/current/.config/GIMP/3.2", "snap/krita/current/.local/share/krita"),
        ("darwin", "Library/Application Support/GIMP/3.2", "Library/Application Support/krita"),
        ("win32", "AppData/Roaming/GIMP/3.0", "AppData/Roaming/krita"),
        (
            "win32",
            "AppData/Local/Packages/GIMP.43237F745459_nq49gba4h4mx8/LocalCache/Roaming/GIMP/3.0",
            "AppData/Local/Packages/49800KritaProject.Krita_n3kgb906j1zjg/LocalCache/Roaming/krita",
        ),
    ],
)
def test_each_platforms_directories_are_found(home, monkeypatch, platform, gimp, krita):
    monkeypatch.setattr(sys, "platform", platform)
    profile, resources = create_directory(home / gimp), create_directory(home / krita)
    create_directory(profile.with_name("2.8"))
    assert directories.find_gimp_profiles() == [profile]
    assert directories.find_krita_resource_directories() == [resources]


def test_moved_directories_are_found(home, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GIMP3_DIRECTORY", "portable")
    profile, portable = create_directory(tmp_path / "config/GIMP/3.0"), create_directory(home / "portable")
    assert directories.find_gimp_profiles() == [profile, portable]


@posix
def test_no_profile_is_created_for_a_gimp_that_has_never_started(home, install, tmp_path, monkeypatch):
    """GIMP would skip its first-run set-up."""
    program = create_directory(tmp_path / "bin") / "gimp"
    program.write_text("#!/bin/sh\necho GNU Image Manipulation Program version 3.2.6\n")
    program.chmod(0o755)
    monkeypatch.setenv("GIMP3_DIRECTORY", "portable")
    exit_code, output = install()
    assert exit_code == 0
    assert "start it once" in output
    assert not any(home.iterdir())


@pytest.mark.parametrize("sandbox", [".var/app/org.gimp.GIMP", "snap/gimp", None])
def test_a_sandboxed_gimp_with_its_profile_in_the_real_home_gets_the_advice(home, install, monkeypatch, sandbox):
    profile = create_directory(home / ".config/GIMP/3.2")
    if sandbox:
        create_directory(home / sandbox)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "elsewhere"))
    assert ("runs in a sandbox" in install()[1]) == bool(sandbox)
    assert (profile / PLUGIN).is_dir()


@posix
def test_each_version_gets_its_own_front_end_and_a_manifest(home, install):
    profiles = {version: create_directory(home / ".config/GIMP" / version) for version in ("2.10", "3.0", "3.2")}
    exit_code, output = install()
    assert exit_code == 0
    for version, profile in profiles.items():
        entry = profile / PLUGIN / "markpaint-protect.py"
        assert str(entry.parent) in output
        assert os.access(entry, os.X_OK)
        assert entry.read_text().startswith(f"#!/usr/bin/env python{version[0]}\n")
        manifest = json.loads((entry.parent / "markpaint.json").read_text())
        assert manifest["python"] == sys.executable
        assert manifest["environment"]["MARKPAINT_HOME"] == os.environ["MARKPAINT_HOME"]


def test_installing_again_replaces_the_old_copy_and_removing_leaves_the_neighbours(home, install):
    profile = create_directory(home / ".config/GIMP/3.0")
    neighbour = create_directory(profile / "plug-ins/another")
    assert f"no plug-in in {profile}" in describe_editors()[0]
    install()
    stale = profile / PLUGIN / "stale.py"
    stale.touch()
    install()
    assert not stale.exists()
    assert f"the plug-in is in {profile}" in describe_editors()[0]
    assert install("--remove")[0] == 0
    assert list((profile / "plug-ins").iterdir()) == [neighbour]


@pytest.mark.parametrize("subdirectory", ["", "plug-ins"])
def test_a_named_directory_is_the_only_one_used(home, install, tmp_path, subdirectory):
    default_profile = create_directory(home / ".config/GIMP/3.0")
    assert install("--gimp", create_directory(tmp_path / "portable" / subdirectory))[0] == 0
    assert (tmp_path / "portable" / PLUGIN / "editor_link.py").exists()
    assert not any(default_profile.iterdir())


def test_a_mistyped_directory_is_refused(home, install):
    exit_code, output = install("--gimp", home / "GIPM")
    assert exit_code == 2
    assert "GIPM is not a directory" in output


def test_a_foreign_directory_is_kept_and_the_other_profiles_get_the_plugin(home, install):
    foreign_file = create_directory(home / ".config/GIMP/3.0" / PLUGIN) / "other.py"
    foreign_file.touch()
    other = create_directory(home / ".config/GIMP/3.2")
    exit_code, output = install()
    assert exit_code == 1
    assert "is not markpaint's plug-in" in output
    assert (other / PLUGIN).is_dir()
    install("--remove")
    assert foreign_file.exists()


@pytest.mark.parametrize(("python", "advice"), [("/usr", "a Python in your home directory"), (None, "markpaint serve")])
def test_a_flatpak_user_gets_setup_advice(home, install, monkeypatch, python, advice):
    create_directory(home / ".var/app/org.gimp.GIMP/config/GIMP/3.0")
    monkeypatch.setattr(sys, "prefix", str(home / "markpaint/.venv"))
    monkeypatch.setattr(sys, "base_prefix", python or str(home / "python"))
    assert advice in install()[1]
