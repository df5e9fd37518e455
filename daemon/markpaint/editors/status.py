"""The requests about the installation: its options, models and daemon, and installing a model.

The model store is imported lazily, so that a job does not wait for the download libraries to load.
"""

from pathlib import Path
from typing import Any

from editor_link import Message
from markpaint.editors.bridge import PluginConnection
from markpaint_client import CancelledError, Client
from markpaint_client.eta import EtaEstimator
lazy from markpaint.editors.declarations import DEVICE_LABELS, declare_options
lazy from markpaint.inpainters import store
lazy from markpaint.inpainters.choice import list_installed_inpainters, load_model_choice
lazy from markpaint.inpainters.registry import LAMA, find_model


def _describe_daemon() -> dict[str, Any]:
    status = Client().status()
    if status is None:
        return {"running": False, "device": None, "text": "markpaint starts when you protect."}
    device = (status["worker"] or {}).get("device")
    text = f"markpaint is {'busy' if status['job'] else 'ready'}"
    if device:
        text += f" ({DEVICE_LABELS.get(device, device)})"
    return {"running": True, "device": device, "text": f"{text}.", "pid": status["pid"]}


def _describe_setup() -> dict[str, Any] | None:
    """The prompt to install LaMa, or None if it is installed or the user has saved another choice of models."""
    if store.get_installed_path(LAMA) or load_model_choice():
        return None
    is_required = not list_installed_inpainters()
    lead = "To start, markpaint needs" if is_required else "For real protection, markpaint needs"
    text = f"{lead} LaMa, the remover that thieves use ({LAMA.size / 1e6:.0f} MB)."
    return {"model": LAMA.name, "text": text, "required": is_required}


def get_status(message: Message, connection: PluginConnection) -> Message:
    """It does not start the daemon."""
    return Message("result", {"daemon": _describe_daemon()})


def describe_installation(message: Message, connection: PluginConnection) -> Message:
    models = [
        {
            "name": model.name,
            "title": model.title,
            "licence": model.licence,
            "bytes": model.size,
            "installed": store.get_installed_path(model) is not None,
            "fetchable": model.pin is not None,
        }
        for model in store.known_models()
        if model.is_inpainter
    ]
    body = {"options": declare_options(), "models": models, "daemon": _describe_daemon(), "setup": _describe_setup()}
    return Message("result", body)


def _describe_after_install(message: Message, connection: PluginConnection) -> Message:
    description = describe_installation(message, connection)
    description.body["status"] = f"Installed {find_model(message.body['model']).title}."
    return description


def fetch_model(message: Message, connection: PluginConnection) -> Message:
    model, estimator = find_model(str(message.body.get("model"))), EtaEstimator()

    def on_bytes(byte_count: int) -> None:
        if connection.cancel_event.is_set():
            raise CancelledError
        seconds_left = estimator.update(byte_count, model.size)
        connection.send_progress(f"Downloading {model.title}", byte_count / model.size, seconds_left)

    if not store.get_installed_path(model):
        store.fetch(model, on_bytes)
    return _describe_after_install(message, connection)


def add_model(message: Message, connection: PluginConnection) -> Message:
    model, path = find_model(str(message.body.get("model"))), Path(str(message.body.get("path")))
    connection.send_progress(f"Reading {path.name}")
    store.add(model, path)
    return _describe_after_install(message, connection)
