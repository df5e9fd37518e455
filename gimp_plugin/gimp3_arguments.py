"""The protect procedure's arguments. Scripts and GIMP's saved settings use their names."""

from typing import Any

from gi.repository import Babl, Gegl, Gimp, GLib, GObject

FLAGS = GObject.ParamFlags.READWRITE
_CHOICE_OPTIONS = ("strength", "method", "perturbation", "device")
_PLAIN_OPTIONS = {"destination": "site", "models": "models", "steps": "steps", "seed": "seed", "anywhere": "anywhere"}
"""Argument to option. The bridge validates these: sites and models can change after GIMP caches the procedure."""


def _add_choice(procedure: Gimp.Procedure, name: str, declaration: dict[str, Any], default: str) -> None:
    choice = Gimp.Choice.new()
    for index, (value, label) in enumerate(declaration["choices"]):
        choice.add(value, index, label, "")
    procedure.add_choice_argument(name, declaration["label"], declaration["help"], choice, default, FLAGS)


def add_arguments(procedure: Gimp.Procedure, manifest: dict[str, Any]) -> None:
    options, controls = manifest["options"], manifest["controls"]

    def describe(name: str) -> tuple[str, str, str]:
        declaration = controls.get(name) or options[_PLAIN_OPTIONS[name]]
        return name, declaration["label"], declaration["help"]

    Gegl.init(None)
    _add_choice(procedure, "target", controls["target"], "original")
    procedure.add_color_argument(*describe("colour"), False, Gegl.Color.new("red"), FLAGS)
    procedure.add_file_argument(*describe("target-file"), Gimp.FileChooserAction.OPEN, True, None, FLAGS)
    procedure.add_string_argument(*describe("target-layer"), "", FLAGS)
    procedure.add_string_argument(*describe("keep-out"), "", FLAGS)
    for name in _CHOICE_OPTIONS:
        _add_choice(procedure, name, options[name], options[name]["default"])
    for name in _PLAIN_OPTIONS:
        if name in ("steps", "seed"):
            procedure.add_int_argument(*describe(name), 0, GLib.MAXINT32, 0, FLAGS)
        elif name == "anywhere":
            procedure.add_boolean_argument(*describe(name), False, FLAGS)
        else:
            procedure.add_string_argument(*describe(name), "", FLAGS)
    procedure.add_file_argument(
        "export-file", "Export file", "A new file to export to", Gimp.FileChooserAction.SAVE, True, None, FLAGS
    )


def get_file_path(config: Gimp.ProcedureConfig, name: str) -> str:
    file = config.get_property(name)
    return (file and file.get_path()) or ""


def read_options(config: Gimp.ProcedureConfig) -> dict[str, Any]:
    options = {name: config.get_property(name) for name in _CHOICE_OPTIONS}
    return options | {option: config.get_property(name) or None for name, option in _PLAIN_OPTIONS.items()}


def read_settings(config: Gimp.ProcedureConfig, output: dict[str, Any] | None) -> dict[str, Any]:
    """The `settings` of `protection.run_protection`."""
    colour = config.get_property("colour") or Gegl.Color.new("red")
    return {
        "target": config.get_property("target"),
        "colour": "#" + colour.get_bytes(Babl.format("R'G'B' u8")).get_data().hex(),
        "image": get_file_path(config, "target-file"),
        "layer": config.get_property("target-layer"),
        "keep-out": config.get_property("keep-out"),
        "options": read_options(config),
        "output": output,
    }
