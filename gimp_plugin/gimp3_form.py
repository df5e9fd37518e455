"""The settings' widgets. Each is bound to an argument, so GIMP remembers, resets and saves them all."""

from collections.abc import Iterator
from typing import Any

from gi.repository import Gimp, GimpUi, GObject, Gtk, Pango
from gimp3_widgets import add_mnemonic, create_box, get_controls, set_shown

_BINDING_FLAGS = GObject.BindingFlags.BIDIRECTIONAL | GObject.BindingFlags.SYNC_CREATE
_COMBO_WIDTH_CHARS = 18


def _list_layer_names(layers: list[Gimp.Layer]) -> Iterator[str]:
    for layer in layers:
        yield layer.get_name()
        if layer.is_group():
            yield from _list_layer_names(layer.get_children())


class SettingsForm:
    def __init__(self, config: Gimp.ProcedureConfig, image: Gimp.Image, options: dict[str, Any]) -> None:
        self._config = config
        self._label_group = Gtk.SizeGroup(mode=Gtk.SizeGroupMode.HORIZONTAL)
        self._model_grid = Gtk.Grid(column_spacing=12)
        self._model_buttons: dict[str, Gtk.CheckButton] = {}
        layers = [("", "None"), *((name, name) for name in _list_layer_names(image.get_layers()))]
        steps = GimpUi.prop_spin_button_new(config, "steps", 10, 100, 0)
        steps.connect("output", self._show_automatic_steps)
        advanced = create_box(
            self._create_row("models", self._model_grid),
            *(self._create_combo_row(name, options[name]["choices"]) for name in ("method", "perturbation")),
            self._create_row("anywhere", GimpUi.prop_check_button_new(config, "anywhere", "With nothing selected")),
            self._create_combo_row("keep-out", layers),
            self._create_combo_row("device", options["device"]["choices"]),
            self._create_row("steps", steps),
        )
        advanced.set_margin_start(12)
        set_shown(advanced, False)
        # Beside the main settings, since the dialog would not fit a 768-pixel screen with these below them.
        expander = Gtk.Expander(label="_Advanced", use_underline=True, resize_toplevel=True)
        expander.bind_property("expanded", advanced, "visible")
        main = create_box(
            self._create_combo_row("strength", options["strength"]["choices"]),
            *self._create_target_rows(layers),
            self._create_combo_row("destination", options["site"]["choices"]),
            expander,
        )
        main.set_hexpand(True)
        self.widget = create_box(main, advanced, vertical=False)
        config.connect("notify::models", self._load_models)

    @staticmethod
    def _show_automatic_steps(spin_button: Gtk.SpinButton) -> bool:
        if is_automatic := not spin_button.get_value():
            spin_button.set_text("Automatic")
        return is_automatic

    def _create_row(self, argument: str, widget: Gtk.Widget) -> Gtk.Box:
        spec = self._config.find_property(argument)
        text = f"{add_mnemonic(argument, spec.nick)}:"
        label = Gtk.Label(label=text, use_underline=True, xalign=0, mnemonic_widget=widget)
        self._label_group.add_widget(label)
        row = Gtk.Box(spacing=12, tooltip_text=spec.blurb)
        row.pack_start(label, False, False, 0)
        row.pack_start(widget, True, True, 0)
        return row

    def _create_combo_row(self, argument: str, choices: list[tuple[str, str]]) -> Gtk.Box:
        combo = Gtk.ComboBoxText()
        combo.get_cells()[0].set_properties(ellipsize=Pango.EllipsizeMode.END, width_chars=_COMBO_WIDTH_CHARS)
        for value, label in choices:
            combo.append(value, label)
        # A saved layer name may belong to another image.
        if self._config.get_property(argument) not in dict(choices):
            self._config.set_property(argument, choices[0][0])
        self._config.bind_property(argument, combo, "active-id", _BINDING_FLAGS)
        return self._create_row(argument, combo)

    def _create_target_rows(self, layers: list[tuple[str, str]]) -> list[Gtk.Box]:
        config = self._config
        colour = GimpUi.prop_color_select_new(config, "colour", 64, 24, GimpUi.ColorAreaType.FLAT)
        file = GimpUi.prop_file_chooser_button_new(config, "target-file", "Target image", Gtk.FileChooserAction.OPEN)
        rows = {
            "colour": self._create_row("colour", colour),
            "image": self._create_row("target-file", file),
            "layer": self._create_combo_row("target-layer", layers),
        }

        def update_visibility(*_: object) -> None:
            for target, row in rows.items():
                set_shown(row, config.get_property("target") == target)

        update_visibility()
        config.connect("notify::target", update_visibility)
        return [self._create_combo_row("target", get_controls()["target"]["choices"]), *rows.values()]

    def set_models(self, models: list[dict[str, Any]]) -> None:
        buttons = {model["name"]: Gtk.CheckButton(label=model["title"]) for model in models if model["installed"]}
        self._model_buttons = buttons
        self._model_grid.foreach(Gtk.Widget.destroy)
        for index, widget in enumerate(buttons.values() or [Gtk.Label(label="None is installed")]):
            self._model_grid.attach(widget, index % 2, index // 2, 1, 1)
        self._model_grid.show_all()
        self._load_models()
        self._store_models()
        for button in buttons.values():
            button.connect("toggled", self._store_models)

    def _load_models(self, *_: object) -> None:
        names = (self._config.get_property("models") or "").split(",")
        for name, button in self._model_buttons.items():
            button.set_active(name in names)

    def _store_models(self, *_: object) -> None:
        names = (name for name, button in self._model_buttons.items() if button.get_active())
        self._config.set_property("models", ",".join(names))
