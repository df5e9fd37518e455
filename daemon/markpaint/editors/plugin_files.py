"""Copy a plug-in into an editor's directory, with the manifest that points back to this installation."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

lazy from huggingface_hub import constants

import editor_link
from markpaint_client.errors import MarkpaintError
from markpaint_client.home import get_home_directory
lazy from markpaint.editors.declarations import declare_controls, declare_options

_PACKAGE_DIRECTORY = Path(__file__).parents[1]


def get_source_directory(editor: str) -> Path:
    """A wheel has the plug-ins inside the package; an editable install leaves them in the checkout."""
    packaged = _PACKAGE_DIRECTORY / "plugins" / editor
    return packaged if packaged.is_dir() else _PACKAGE_DIRECTORY.parents[1] / f"{editor}_plugin"


def _format_manifest() -> str:
    # An editor seldom inherits a shell's environment, and a Flatpak overrides the XDG directories.
    environment = {"MARKPAINT_HOME": str(get_home_directory()), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    if library_path := os.environ.get("LD_LIBRARY_PATH"):
        environment["LD_LIBRARY_PATH"] = library_path
    declarations = {"options": declare_options(), "controls": declare_controls()}
    return json.dumps({"python": sys.executable, "environment": environment, **declarations}, indent=1)


def is_plugin(directory: Path) -> bool:
    """Whether `copy_plugin` created `directory`."""
    return any((directory / name).is_file() for name in (editor_link.MANIFEST_NAME, "editor_link.py"))


def remove_plugin(directory: Path) -> bool:
    """False, and nothing is deleted, if `directory` is not markpaint's plug-in."""
    if not is_plugin(directory):
        return False
    if directory.is_symlink():
        directory.unlink()
    else:
        shutil.rmtree(directory)
    return True


def copy_plugin(source: Path, destination: Path) -> None:
    """Replace `destination` with a copy of `source`, plus `editor_link.py` and the manifest."""
    if destination.exists() and not is_plugin(destination):
        raise MarkpaintError(f"{destination} is not markpaint's plug-in; move it away, and install again.")
    destination.parent.mkdir(parents=True, exist_ok=True)
    # Staged, so that a failure leaves the installed copy intact.
    with tempfile.TemporaryDirectory(prefix=".markpaint-", dir=destination.parent) as temporary:
        staged = Path(shutil.copytree(source, Path(temporary, "new"), ignore=shutil.ignore_patterns("__pycache__")))
        shutil.copyfile(editor_link.__file__, staged / "editor_link.py")
        (staged / editor_link.MANIFEST_NAME).write_text(_format_manifest())
        remove_plugin(destination)
        staged.rename(destination)
