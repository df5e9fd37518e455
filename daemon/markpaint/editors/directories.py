"""Where each editor keeps a user's files, on each platform and in each kind of package."""

import os
import re
import shutil
import sys
from pathlib import Path

_GIMP_VERSION = re.compile(r"2\.10|3\.\d+")
_SANDBOX_DIRECTORIES = {
    "GIMP": (".var/app/org.gimp.GIMP", "snap/gimp"),
    "krita": (".var/app/org.kde.krita", "snap/krita"),
}
"""The private directories, under the home directory, that Flatpak and Snap create when the editor first runs."""


def get_environment_path(variable: str, default: str) -> Path:
    """`default` is relative to the home directory."""
    return Path(os.environ.get(variable) or Path.home() / default)


def _list_base_directories(name: str, native: Path, flatpak: str, snap: str, store_pattern: str) -> list[Path]:
    """The existing directories of the editor `name`. `store_pattern` matches its Microsoft Store package."""
    home = Path.home()
    if sys.platform == "win32":
        packages = get_environment_path("LOCALAPPDATA", "AppData/Local") / "Packages"
        roaming = get_environment_path("APPDATA", "AppData/Roaming")
        candidates = [roaming / name, *packages.glob(f"{store_pattern}/LocalCache/Roaming/{name}")]
    elif sys.platform == "darwin":
        candidates = [home / "Library/Application Support" / name]
    else:
        flatpak_root, snap_root = (home / directory for directory in _SANDBOX_DIRECTORIES[name])
        candidates = [native / name, flatpak_root / flatpak / name, snap_root / snap / name]
    return [directory for directory in candidates if directory.is_dir()]


def find_gimp_profiles() -> list[Path]:
    """One for each minor version, such as `GIMP/3.0`.

    Only existing ones: GIMP skips its first-run set-up, and the migration of older settings, if its profile exists.
    """
    config = get_environment_path("XDG_CONFIG_HOME", ".config")
    bases = _list_base_directories("GIMP", config, "config", "current/.config", "GIMP.*")
    # A sandboxed GIMP 3.2 uses the real ~/.config, whatever XDG_CONFIG_HOME is.
    if _has_sandboxed_gimp() and (host_base := Path.home() / ".config/GIMP").is_dir():
        bases.append(host_base)
    profiles = [path for base in bases for path in sorted(base.iterdir()) if _GIMP_VERSION.fullmatch(path.name)]
    if override := os.environ.get("GIMP3_DIRECTORY"):
        # GIMP resolves a relative path against the home directory.
        profiles.append(Path.home() / override)
    return [profile for profile in dict.fromkeys(profiles) if profile.is_dir()]


def find_krita_resource_directories() -> list[Path]:
    """The default parents of `pykrita`. The user may have moved them; see `krita.find_directories`."""
    data = get_environment_path("XDG_DATA_HOME", ".local/share")
    directories = _list_base_directories("krita", data, "data", "current/.local/share", "49800Krita*")
    return directories or [data / "krita"] * bool(sys.platform == "linux" and shutil.which("krita"))


def _has_sandboxed_gimp() -> bool:
    return sys.platform == "linux" and any((Path.home() / path).is_dir() for path in _SANDBOX_DIRECTORIES["GIMP"])


def is_sandboxed(directory: Path) -> bool:
    """Whether a Flatpak or Snap editor may load plug-ins from `directory`."""
    home = Path.home()
    if any(directory.is_relative_to(home / root) for root in (".var/app", "snap")):
        return True
    return _has_sandboxed_gimp() and directory.is_relative_to(home / ".config/GIMP")
