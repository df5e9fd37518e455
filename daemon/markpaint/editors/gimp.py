"""Install the plug-in in one GIMP profile, such as `GIMP/3.0`."""

from pathlib import Path

from markpaint.editors import plugin_files
from markpaint.editors.directories import find_gimp_profiles

TITLE = "GIMP"
DIRECTORY_HELP = "GIMP's profile directory, such as GIMP/3.0, or a plug-ins directory"
_PLUGIN_NAME = "markpaint-protect"


def find_directories() -> list[Path]:
    return find_gimp_profiles()


def _get_plugin_directory(profile: Path) -> Path:
    return (profile if profile.name == "plug-ins" else profile / "plug-ins") / _PLUGIN_NAME


def is_installed(profile: Path) -> bool:
    return plugin_files.is_plugin(_get_plugin_directory(profile))


def install_plugin(profile: Path) -> str:
    directory = _get_plugin_directory(profile)
    plugin_files.copy_plugin(plugin_files.get_source_directory("gimp"), directory)
    entry_point = directory / ("gimp2.py" if "2.10" in directory.parts[-3:] else "gimp3.py")
    # GIMP runs the executable file that has its directory's name, and a wheel keeps no execute bits.
    entry_point.rename(directory / f"{_PLUGIN_NAME}.py").chmod(0o755)
    return f"installed in {directory}. Restart GIMP, and choose Filters > Protect selection."


def remove_plugin(profile: Path) -> bool:
    return plugin_files.remove_plugin(_get_plugin_directory(profile))
