"""Install the plug-ins in GIMP and Krita, or remove them."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Protocol

from markpaint.editors import gimp, krita
from markpaint.editors.directories import is_sandboxed
from markpaint_client import InputError, MarkpaintError


class Installer(Protocol):
    """What each editor's module in `markpaint.editors` provides."""

    TITLE: str
    DIRECTORY_HELP: str

    def find_directories(self) -> list[Path]: ...

    def is_installed(self, directory: Path, /) -> bool: ...

    def install_plugin(self, directory: Path, /) -> str:
        """Returns the message to print after the editor's name."""

    def remove_plugin(self, directory: Path, /) -> bool:
        """False if the plug-in was not there."""


_INSTALLERS: dict[str, Installer] = {"gimp": gimp, "krita": krita}


def configure(parser: ArgumentParser) -> None:
    for name, installer in _INSTALLERS.items():
        parser.add_argument(
            f"--{name}", metavar="DIRECTORY", type=Path, action="append", default=[], help=installer.DIRECTORY_HELP
        )
    parser.add_argument("--remove", action="store_true", help="remove the plug-ins")
    parser.epilog = "With a DIRECTORY, no other directory is searched."


def describe_editors() -> list[str]:
    """One line for each editor's directory, saying whether the plug-in is in it."""
    lines = []
    for installer in _INSTALLERS.values():
        states = [
            f"the plug-in is in {directory}"
            if installer.is_installed(directory)
            else f"no plug-in in {directory}; run `markpaint install-plugins`"
            for directory in installer.find_directories()
        ]
        lines += [f"{installer.TITLE}: {state}" for state in states or ["not found"]]
    return lines


def _format_sandbox_advice() -> str:
    advice = "run `markpaint serve` outside it before you protect, so that jobs get your GPU"
    prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
    if not all(prefix.is_relative_to(Path.home().resolve()) for prefix in prefixes):
        advice = "it may not see this Python; install markpaint on a Python in your home directory (docs/gimp.md)"
    return f"  If this editor is a Flatpak or Snap, it runs in a sandbox: {advice}."


def _install_or_remove(installer: Installer, directory: Path, remove: bool) -> str:
    if remove:
        was_installed = installer.remove_plugin(directory)
        return f"removed the plug-in from {directory}." if was_installed else f"no plug-in in {directory}."
    return installer.install_plugin(directory) + f"\n{_format_sandbox_advice()}" * is_sandboxed(directory)


def run(arguments: Namespace) -> int:
    explicit = {name: [path.expanduser().absolute() for path in getattr(arguments, name)] for name in _INSTALLERS}
    for directory in (path for paths in explicit.values() for path in paths):
        if not directory.is_dir():
            raise InputError(f"{directory} is not a directory; start the editor once, so that it makes its own.")
    is_searching, has_failed = not any(explicit.values()), False
    for name, installer in _INSTALLERS.items():
        directories = installer.find_directories() if is_searching else explicit[name]
        if is_searching and not directories:
            advice = f" If you have it, start it once and run this again, or give --{name} DIRECTORY."
            print(f"{installer.TITLE}: not found.{'' if arguments.remove else advice}")
        for directory in directories:
            # An unwritable directory must not stop the installation in the others.
            try:
                print(f"{installer.TITLE}: {_install_or_remove(installer, directory, arguments.remove)}")
            except (OSError, MarkpaintError) as error:
                print(f"markpaint: {installer.TITLE}: {error}", file=sys.stderr)
                has_failed = True
    return int(has_failed)
