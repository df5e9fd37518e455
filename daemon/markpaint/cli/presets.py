"""Named presets: TOML files whose keys are long option names. They are expanded into arguments before parsing."""

import os
import re
import tomllib
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import tomli_w

from markpaint.imaging.overwriting import check_output_path, write_output
from markpaint_client import InputError
from markpaint_client.home import get_home_directory

_RUN_SPECIFIC_KEYS = (
    *("help", "output", "report", "original", "batch", "force", "json", "preview", "retry", "preset", "save-preset"),
    # A preset from someone else must not send images to another machine.
    "scheduler",
)
_OVERRIDDEN_KEYS = {
    "strength": ("epsilon",),
    "position": ("tile",),
    "tile": ("position",),
    "logo": ("font", "colour"),
    **dict.fromkeys(
        ("mask", "box", "find", "anywhere", "batch"), ("position", "size", "opacity", "tile", "warp", "font", "colour")
    ),
}
"""The preset keys that an option on the command line makes void, beyond itself and its mutually exclusive group."""
_NAME_PATTERN = re.compile(r"\w[\w .-]{0,99}")


class RaisingParser(ArgumentParser):
    """Raises InputError where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}; see `{self.prog} --help`.")


@dataclass(frozen=True)
class ExpandedArguments:
    argv: list[str]
    """The preset's arguments, then the command line's."""
    settings: dict[str, Any]
    """The preset's and the command line's settings as a TOML table, with absolute paths."""


def add_preset_arguments(parser: ArgumentParser, *, can_save: bool) -> None:
    parser.add_argument("--preset", metavar="NAME", help="take settings from this preset; other options override it")
    if can_save:
        parser.add_argument("--save-preset", metavar="NAME", help="also save this command's settings as a preset")


def get_preset_path(name: str) -> Path:
    """`name` is a preset's name in any letter case, or the path of a .toml file."""
    if name.lower().endswith(".toml"):
        return Path(name).absolute()
    if not _NAME_PATTERN.fullmatch(name):
        raise InputError(f"A preset's name must be letters, digits, spaces and hyphens, or end in .toml, not {name!r}.")
    directory = _get_preset_directory()
    matches = (path for path in directory.glob("*.toml") if path.stem.casefold() == name.casefold())
    return next(matches, directory / f"{name}.toml")


def _get_preset_directory() -> Path:
    return get_home_directory() / "presets"


def _get_key(action: Action) -> str:
    return next(flag for flag in action.option_strings if flag.startswith("--")).removeprefix("--")


def _list_options(parser: ArgumentParser) -> list[Action]:
    return [action for action in parser._actions if action.option_strings]


def _read_preset(path: Path, known_actions: Mapping[str, Action]) -> dict[str, Any]:
    """The file's table, under each option's first long name."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        names = ", ".join(sorted(preset.stem for preset in _get_preset_directory().glob("*.toml"))) or "none"
        raise InputError(f"There is no preset {path}; --save-preset makes one. Saved presets: {names}.") from None
    except ValueError as error:
        hint = "Put text in quotes, and a Windows path in single quotes."
        raise InputError(f"The preset {path} is not UTF-8 TOML: {error}. {hint}") from error
    settings = {}
    for key, value in table.items():
        action = known_actions.get("--" + key.lower().replace("_", "-").removeprefix("--"))
        if action is None or _get_key(action) in _RUN_SPECIFIC_KEYS:
            keys = sorted({_get_key(action) for action in known_actions.values()}.difference(_RUN_SPECIFIC_KEYS))
            raise InputError(f"The preset {path} cannot set {key!r}; the keys are {', '.join(keys)}.")
        if isinstance(value, dict) or isinstance(value, bool) != (action.nargs == 0):
            expected = "true or false" if action.nargs == 0 else "a string or a number"
            raise InputError(f"In the preset {path}, {key} must be {expected}, not {value!r}.")
        settings[_get_key(action)] = _resolve_path(action, value, path.parent)
    return settings


def _resolve_path(action: Action, value: Any, base_directory: Path) -> Any:
    """Make a path absolute, and return any other value as it is."""
    if not isinstance(value, str) or not (action.type is Path or action.dest == "target"):
        return value
    path = base_directory / os.path.expanduser(value)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return str(path) if action.type is Path or path.is_file() else value


def _parse_typed_settings(parser: ArgumentParser, argv: Sequence[str]) -> dict[str, Any]:
    """The options that `argv` gives, as they were typed: no conversion, default or requirement applies."""
    raw_parser = RaisingParser(parser.prog, add_help=False, argument_default=SUPPRESS)
    for action in _list_options(parser):
        action_name = "store_true" if action.nargs == 0 else "store"
        options: dict[str, Any] = {"nargs": action.nargs} if action.nargs else {}
        raw_parser.add_argument(*action.option_strings, dest=_get_key(action), action=action_name, **options)
    return vars(raw_parser.parse_known_args(argv)[0])


def _list_overridden_keys(parser: ArgumentParser, typed_keys: Iterable[str]) -> Iterator[str]:
    groups = [set(map(_get_key, group._group_actions)) for group in parser._mutually_exclusive_groups]
    for key in typed_keys:
        yield key
        yield from _OVERRIDDEN_KEYS.get(key, ())
        yield from (other_key for group in groups if key in group for other_key in group)


def _format_argument(key: str, value: Any) -> str:
    if value is True:
        return f"--{key}"
    return f"--{key}={','.join(map(str, value)) if isinstance(value, list) else value}"


def expand_preset(
    parser: ArgumentParser, argv: Sequence[str], preset_parsers: Iterable[ArgumentParser]
) -> ExpandedArguments:
    """`argv` follows the name of `parser`'s command. A key that only others of `preset_parsers` have is skipped."""
    known_actions = {
        flag: action for other in preset_parsers for action in _list_options(other) for flag in action.option_strings
    }
    typed_settings, preset = _parse_typed_settings(parser, argv), {}
    if "preset" in typed_settings and "help" not in typed_settings:
        preset = _read_preset(get_preset_path(typed_settings["preset"]), known_actions)
    overridden_keys = set(_list_overridden_keys(parser, typed_settings))
    preset = {key: value for key, value in preset.items() if key not in overridden_keys and value is not False}
    own_keys = set(map(_get_key, _list_options(parser)))
    settings = preset | {
        key: _resolve_path(known_actions[f"--{key}"], value, Path.cwd())
        for key, value in typed_settings.items()
        if key not in _RUN_SPECIFIC_KEYS
    }
    preset_argv = [_format_argument(key, value) for key, value in preset.items() if key in own_keys]
    return ExpandedArguments([*preset_argv, *argv], settings)


def check_preset_path(name: str, *, force: bool) -> Path:
    """Return where the preset `name` will be saved. A preset that the user has edited is replaced only with `force`."""
    _get_preset_directory().mkdir(parents=True, exist_ok=True)
    check_output_path(path := get_preset_path(name), force=force)
    return path


def save_preset(path: Path, settings: Mapping[str, Any], *, force: bool) -> None:
    header = "# A markpaint preset. Each key is an option of `markpaint protect` or `markpaint batch`.\n"
    write_output(path, (header + tomli_w.dumps(settings)).encode(errors="replace"), force=force)
