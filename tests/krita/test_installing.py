"""`markpaint install-plugins` and Krita's settings. No Krita is needed."""

import sys

import pytest

from markpaint.editors import krita, kritarc

ENTRY = b"enable_markpaint_docker=true"
SETTINGS = [
    b"",
    b"Top=1\n\n[General]\nName[fr]=\xe9t\xe9\nPath[$e]=$HOME/%x\n",
    b"[python]\nenable_scripter=false\n\n[theme]\nTheme=Krita dark\n",
    b"Top=1\r\n\r\n[python][other]\r\nenable_markpaint_docker=false\r\n[python]\r\nenable_scripter=true\r\n",
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "APPDATA", "LOCALAPPDATA"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def create_directory(directory):
    directory.mkdir(parents=True)
    return directory


@pytest.mark.parametrize("settings", SETTINGS)
def test_installing_twice_adds_one_entry_and_removing_restores_every_byte(home, settings):
    resources, file = create_directory(home / ".local/share/krita"), create_directory(home / ".config") / "kritarc"
    file.write_bytes(settings)
    file.chmod(0o600)
    for _ in range(2):
        assert f"enabled in {file}" in krita.install_plugin(resources)
    assert file.read_bytes().count(ENTRY) == 1
    assert kritarc.read_entry(file, "python", "enable_markpaint_docker") == "true"
    assert file.stat().st_mode & 0o777 == 0o600
    assert krita.is_installed(resources)

    assert krita.remove_plugin(resources)
    assert file.read_bytes() == settings
    assert not [path for path in resources.rglob("*") if path.is_file()]
    assert not krita.remove_plugin(resources)


def test_a_docker_that_was_disabled_is_enabled_through_a_linked_settings_file(home):
    link_target = home / "dotfiles"
    link_target.write_bytes(b"[python]\nenable_markpaint_docker = false\nenable_scripter=true")
    (create_directory(home / ".config") / "kritarc").symlink_to(link_target)
    krita.install_plugin(create_directory(home / ".local/share/krita"))
    assert link_target.read_bytes() == b"[python]\n" + ENTRY + b"\nenable_scripter=true\n"


@pytest.mark.parametrize(
    ("platform", "resources", "settings"),
    [
        ("linux", ".var/app/org.kde.krita/data/krita", ".var/app/org.kde.krita/config/kritarc"),
        ("linux", "snap/krita/current/.local/share/krita", "snap/krita/current/.config/kritarc"),
        ("darwin", "Library/Application Support/krita", "Library/Preferences/kritarc"),
        ("win32", "AppData/Roaming/krita", "AppData/Local/kritarc"),
        (
            "win32",
            "AppData/Local/Packages/49800Krita.x/LocalCache/Roaming/krita",
            "AppData/Local/Packages/49800Krita.x/LocalCache/Local/kritarc",
        ),
    ],
)
def test_each_kind_of_package_has_its_own_settings_file(home, monkeypatch, platform, resources, settings):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        krita.install_plugin(create_directory(home / resources))
    assert ENTRY in (home / settings).read_bytes()


def test_a_resource_directory_that_the_user_moved_is_followed(home):
    create_directory(home / ".local/share/krita")
    moved, file = create_directory(home / "Zoë's brushes"), create_directory(home / ".config") / "kritarc"
    file.write_text(f"ResourceDirectory={moved}\n", encoding="utf-8")
    assert krita.find_directories() == [moved]
    krita.install_plugin(create_directory(moved / "pykrita"))
    assert (moved / "pykrita/markpaint_docker.desktop").is_file()
    assert ENTRY in file.read_bytes()


def test_an_unknown_directory_changes_no_settings_and_says_what_to_tick(home):
    create_directory(home / ".local/share/krita")
    assert "Python Plugin Manager" in krita.install_plugin(create_directory(home / "portable"))
    assert not (home / ".config").exists()
