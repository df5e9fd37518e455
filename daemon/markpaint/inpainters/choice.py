"""Which models a job covers: those that it names, the user's saved choice, or LaMa."""

import json
from collections.abc import Sequence
from pathlib import Path

from markpaint.inpainters.registry import INPAINTERS, LAMA, Model, find_model
from markpaint.inpainters.store import format_install_hint, get_installed_path, known_models
from markpaint_client.errors import MarkpaintError
from markpaint_client.home import atomic_replace, get_home_directory


def _get_settings_path() -> Path:
    return get_home_directory() / "settings.json"


def load_model_choice() -> list[str]:
    path = _get_settings_path()
    try:
        return [str(name) for name in json.loads(path.read_bytes())["models"]]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError, KeyError) as error:
        raise MarkpaintError(f"{path} is damaged; save your choice again with `markpaint models use`.") from error


def save_model_choice(names: Sequence[str]) -> None:
    """An empty `names` restores the default."""
    settings = {"format": 1, "models": [find_model(name, INPAINTERS).name for name in names]}
    get_home_directory().mkdir(parents=True, exist_ok=True)
    with atomic_replace(_get_settings_path()) as partial:
        partial.write_text(json.dumps(settings))


def list_installed_inpainters() -> list[Model]:
    return [model for model in known_models() if model.is_inpainter and get_installed_path(model)]


def resolve_models(requested_names: Sequence[str] | None) -> tuple[list[Model], bool]:
    """Return the models to cover, and whether they are the fallback for a missing LaMa."""
    if names := requested_names or load_model_choice():
        return [find_model(name, INPAINTERS) for name in names], False
    installed = list_installed_inpainters()
    if not installed:
        raise MarkpaintError(f"No model is installed; {format_install_hint(LAMA)}.", "no_model")
    return ([LAMA], False) if LAMA in installed else (installed, True)
