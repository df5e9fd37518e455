"""The settings of a job. The options, their defaults and their tooltips come from markpaint's declarations."""

from __future__ import annotations

import json
from typing import Any, Protocol

from krita import Krita

from . import editor_link as link
from .document import KritaDocument
from .qt import QtCore, QtWidgets
from .widgets import (
    CheckBox,
    CollapsibleSection,
    ColourButton,
    ComboBox,
    FileButton,
    LineEdit,
    create_column,
    get_control,
    set_tooltip,
    wrap_layout,
)

_SETTING_KEY = "markpaint", "settings"
_MAIN_OPTIONS = "strength", "site"
_MAX_SAVED_LAYER_IDS = 50


class Field(Protocol):
    """A widget whose value is saved as a string."""

    def get_value(self) -> str: ...

    def set_value(self, value: str) -> None: ...


class LayerComboBox(ComboBox):
    """It saves a layer for each document, so that working on another one does not lose a keep-out."""

    def __init__(self, placeholder: str) -> None:
        super().__init__([("", placeholder)])
        self._placeholder = placeholder
        self._chosen_ids: list[str] = []
        self.about_to_open.connect(self.refresh_layers)
        self.activated.connect(self._record_choice)

    def refresh_layers(self) -> None:
        document = KritaDocument.get_active()
        layers = document.get_layers_by_id() if document else {}
        self.set_items([("", self._placeholder), *((layer_id, node.name()) for layer_id, node in layers.items())])
        self.select_item(next((layer_id for layer_id in self._chosen_ids if layer_id in layers), ""))

    def get_layer_id(self) -> str:
        return str(self.currentData())

    def get_value(self) -> str:
        return " ".join(self._chosen_ids[:_MAX_SAVED_LAYER_IDS])

    def set_value(self, value: str) -> None:
        self._chosen_ids = value.split()

    def _record_choice(self) -> None:
        other_documents_ids = (layer_id for layer_id in self._chosen_ids if self.findData(layer_id) < 0)
        self._chosen_ids = [*self.get_layer_id().split(), *other_documents_ids]


def _create_form_layout() -> QtWidgets.QFormLayout:
    layout = QtWidgets.QFormLayout()
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setFieldGrowthPolicy(layout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    layout.setRowWrapPolicy(layout.RowWrapPolicy.WrapLongRows)
    return layout


def _add_row(layout: QtWidgets.QFormLayout, declaration: dict[str, Any], widget: QtWidgets.QWidget) -> None:
    label = QtWidgets.QLabel(declaration["label"])
    for part in (label, widget):
        set_tooltip(part, declaration["help"])
    layout.addRow(label, widget)


class Form(QtWidgets.QWidget):
    options_changed = QtCore.pyqtSignal()

    def __init__(self, declarations: dict[str, Any]) -> None:
        super().__init__()
        self.declarations = declarations
        self.target, self.keep_out = ComboBox(get_control("target")["choices"]), LayerComboBox("Nothing")
        self.colour, self.image, self.layer = ColourButton(), FileButton(), LayerComboBox("Choose…")
        self.options = {name: self._create_field(name, declaration) for name, declaration in declarations.items()}
        set_tooltip(self.colour, get_control("colour")["help"])
        set_tooltip(self.layer, get_control("target-layer")["help"])

        main_rows, advanced_rows = _create_form_layout(), _create_form_layout()
        for name, field in self.options.items():
            _add_row(main_rows if name in _MAIN_OPTIONS else advanced_rows, declarations[name], field)
        target_fields = wrap_layout(create_column(self.target, self.colour, self.image, self.layer))
        _add_row(main_rows, get_control("target"), target_fields)
        _add_row(main_rows, get_control("keep-out"), self.keep_out)
        self.advanced = CollapsibleSection("Advanced", wrap_layout(advanced_rows))
        self.setLayout(create_column(wrap_layout(main_rows), self.advanced))

        self.target.currentIndexChanged.connect(self._show_target_field)
        self._load_settings()
        self._show_target_field()

    def _create_field(self, name: str, declaration: dict[str, Any]) -> ComboBox | CheckBox | LineEdit:
        default = declaration["default"]
        if declaration["choices"] or name == "models":
            combo_box = ComboBox(declaration["choices"] or [("", "Default")])
            combo_box.set_value(default or "")
            combo_box.activated.connect(self.options_changed)
            return combo_box
        if isinstance(default, bool):
            check_box = CheckBox()
            check_box.setChecked(default)
            check_box.clicked.connect(self.options_changed)
            return check_box
        line_edit = LineEdit()
        line_edit.setPlaceholderText("Automatic" if default is None else str(default))
        line_edit.editingFinished.connect(self.options_changed)
        return line_edit

    def update_choices(self, description: dict[str, Any]) -> None:
        """List the sites and the models of a `describe` result."""
        self.declarations = description["options"]
        models = [(model["name"], model["title"]) for model in description["models"] if model["installed"]]
        all_models = [(",".join(name for name, _ in models), "All installed")] * (len(models) > 1)
        choices = {"site": self.declarations["site"]["choices"], "models": [("", "Default"), *models, *all_models]}
        for name, items in choices.items():
            if isinstance(field := self.options[name], ComboBox):
                field.set_items(items)

    def refresh_layers(self) -> None:
        self.layer.refresh_layers()
        self.keep_out.refresh_layers()

    def read_options(self) -> dict[str, Any]:
        return {
            name: field.isChecked() if isinstance(field, CheckBox) else field.get_value()
            for name, field in self.options.items()
        }

    def read_keep_out(self, document: KritaDocument) -> link.Frame | None:
        layer_id = self.keep_out.get_layer_id()
        return document.read_guide_layer(layer_id, "keep-out") if layer_id else None

    def build_request(self, document: KritaDocument, output: dict[str, Any] | None) -> link.Message:
        """The site applies only to an export, which has an `output`."""
        options = self.read_options() if output else {**self.read_options(), "site": None}
        target, keep_out = self._read_target(document), self.read_keep_out(document)
        return link.build_protect_request(document, options, target, keep_out, output)

    def _get_saved_fields(self) -> dict[str, Field]:
        """By their keys in `kritarc`."""
        target: dict[str, Field] = {"target": self.target, "colour": self.colour, "image": self.image}
        return {**target, "layer": self.layer, "keep_out": self.keep_out, **self.options}

    def save_settings(self) -> None:
        values = {key: field.get_value() for key, field in self._get_saved_fields().items()}
        Krita.instance().writeSetting(*_SETTING_KEY, json.dumps(values))

    def _load_settings(self) -> None:
        try:
            values = dict(json.loads(Krita.instance().readSetting(*_SETTING_KEY, "{}")))
        except (ValueError, TypeError):
            return
        for key, field in self._get_saved_fields().items():
            if not isinstance(value := values.get(key), str):
                continue
            # `update_choices` lists the models and the user's sites later, and the shortcut may not wait for it.
            if key in ("models", "site") and isinstance(field, ComboBox) and field.findData(value) < 0:
                field.addItem(value, value)
            field.set_value(value)

    def _read_target(self, document: KritaDocument) -> str | link.Frame:
        kind = self.target.get_value()
        if kind == "layer":
            return document.read_guide_layer(self.layer.get_layer_id(), "target")
        return {"colour": self.colour.get_value(), "image": f"file:{self.image.get_value()}"}.get(kind, kind)

    def _show_target_field(self) -> None:
        for kind, widget in (("colour", self.colour), ("image", self.image), ("layer", self.layer)):
            widget.setVisible(self.target.get_value() == kind)
