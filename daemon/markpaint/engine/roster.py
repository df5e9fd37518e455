"""The networks that take part in a job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import nn

from markpaint.engine.devices import select_device, tune_memory
from markpaint.inpainters.choice import list_installed_inpainters, resolve_models
from markpaint.inpainters.classical import Telea
from markpaint.inpainters.contract import Inpainter
from markpaint.inpainters.loading import load_inpainter, load_network
from markpaint.inpainters.registry import VGG, Model
from markpaint.inpainters.store import get_installed_path
from markpaint_client.errors import InputError
from markpaint_client.request import Request

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Roster:
    covered: Sequence[Inpainter]
    """The attacked models, which decide the verdict."""
    device: torch.device = _CPU
    """The device that holds the networks."""
    held_out_models: Sequence[Inpainter] = ()
    """Evaluated but not attacked."""
    vgg: nn.Module | None = None
    """Needed by the paper's method."""
    lama_missing: bool = False


class ModelCache:
    """Keeps installed models loaded between jobs, until their file or the device changes."""

    def __init__(self) -> None:
        tune_memory()
        self._loaded: dict[str, tuple[object, Inpainter | nn.Module]] = {}

    def loaded(self) -> list[str]:
        return list(self._loaded)

    def _get[T: (Inpainter, nn.Module)](
        self, model: Model, device: torch.device, load: Callable[[Model, torch.device], T]
    ) -> T:
        path = get_installed_path(model)
        cache_key = (device, path, path and path.stat().st_mtime_ns)
        if model.name not in self._loaded or self._loaded[model.name][0] != cache_key:
            self._loaded.pop(model.name, None)
            self._loaded[model.name] = cache_key, load(model, device)
        return cast(T, self._loaded[model.name][1])

    def roster(self, request: Request) -> Roster:
        options = request.options
        device = select_device(options.device)
        models, lama_missing = resolve_models(options.models)
        if request.kind == "inpaint" and len(models) > 1:
            raise InputError(f"inpaint runs one model; name one of {', '.join(model.name for model in models)}.")
        covered = [self._get(model, device, load_inpainter) for model in models]
        other_models = (
            [] if request.kind == "inpaint" else [model for model in list_installed_inpainters() if model not in models]
        )
        held_out_models = [self._get(model, device, load_inpainter) for model in other_models]
        if options.classical:
            held_out_models.append(Inpainter("opencv", Telea()))
        needs_vgg = request.kind == "protect" and options.method == "paper"
        return Roster(
            covered, device, held_out_models, self._get(VGG, device, load_network) if needs_vgg else None, lama_missing
        )
