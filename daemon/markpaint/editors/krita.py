"""Install the docker in one of Krita's resource directories, and enable it in the `kritarc` that goes with it."""

import shutil
import sys
from pathlib import Path

from markpaint.editors import kritarc, plugin_files
from markpaint.editors.directories import find_krita_resource_directories, get_environment_path

TITLE = "Krita"
DIRECTORY_HELP = "Krita's resource directory, which holds pykrita"
_PLUGIN_NAME = "markpaint_docker"
_ENABLE_ENTRY = "python", f"enable_{_PLUGIN_NAME}"
_SUPPORT_FILES = Path("pykrita", f"{_PLUGIN_NAME}.desktop"), Path("actions", f"{_PLUGIN_NAME}.action")


def _get_config_path(resources: Path) -> Path:
    """The `kritarc` of the Krita whose default resource directory this is."""
    home = Path.home()
    if sys.platform == "win32":
        if resources.parents[1].name == "LocalCache":
            return resources.parents[1] / "Local/kritarc"
        return get_environment_path("LOCALAPPDATA", "AppData/Local") / "kritarc"
    if sys.platform == "darwin":
        return home / "Library/Preferences/kritarc"
    if resources.is_relative_to(home / ".var/app"):
        return resources.parents[1] / "config/kritarc"
    if resources.is_relative_to(home / "snap"):
        return resources.parents[2] / ".config/kritarc"
    return get_environment_path("XDG_CONFIG_HOME", ".config") / "kritarc"


def _find_installations() -> dict[Path, Path]:
    """The resource directory that each Krita really uses, with its `kritarc`."""
    installations = {}
    for default_directory in find_krita_resource_directories():
        config_path = _get_config_path(default_directory)
        configured_directory = Path(kritarc.read_entry(config_path, "", "ResourceDirectory") or default_directory)
        is_moved = configured_directory.is_absolute() and configured_directory.is_dir()
        installations[configured_directory if is_moved else default_directory] = config_path
    return installations


def _find_config_path(resources: Path) -> Path | None:
    """None for a directory that no Krita here is known to use: no `kritarc` may then be changed."""
    return {directory.resolve(): path for directory, path in _find_installations().items()}.get(resources.resolve())


def _get_resource_directory(directory: Path) -> Path:
    return directory.parent if directory.name == "pykrita" else directory


def find_directories() -> list[Path]:
    return list(_find_installations())


def is_installed(directory: Path) -> bool:
    return plugin_files.is_plugin(_get_resource_directory(directory) / "pykrita" / _PLUGIN_NAME)


def install_plugin(directory: Path) -> str:
    resources, source = _get_resource_directory(directory), plugin_files.get_source_directory("krita")
    plugin_directory = resources / "pykrita" / _PLUGIN_NAME
    plugin_files.copy_plugin(source / _PLUGIN_NAME, plugin_directory)
    for support_file in _SUPPORT_FILES:
        (resources / support_file).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / support_file.name, resources / support_file)
    if config_path := _find_config_path(resources):
        kritarc.write_entry(config_path, *_ENABLE_ENTRY, "true")
        enable_hint = f" and enabled in {config_path}."
    else:
        enable_hint = ". Tick markpaint in Settings > Configure Krita > Python Plugin Manager."
    return f"installed in {plugin_directory}{enable_hint} Restart Krita, and choose Settings > Dockers > markpaint."


def remove_plugin(directory: Path) -> bool:
    resources = _get_resource_directory(directory)
    if not plugin_files.remove_plugin(resources / "pykrita" / _PLUGIN_NAME):
        return False
    for support_file in _SUPPORT_FILES:
        (resources / support_file).unlink(missing_ok=True)
    if config_path := _find_config_path(resources):
        kritarc.write_entry(config_path, *_ENABLE_ENTRY, None)
    return True
