"""Functions that run where the networks are, such as on a Dask worker. torch is imported lazily."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from functools import cache

from markpaint.inpainters.choice import resolve_models
from markpaint.inpainters.store import format_install_hint, get_installed_path
from markpaint.service.worker import execute_job
from markpaint_client import MarkpaintError, Progress, Result
from markpaint_client.request import Request
lazy from markpaint.engine.roster import ModelCache

_JOB_LOCK = threading.Lock()
_HASHED_BYTE_COUNT = 2**20


def identify_models(names: Sequence[str] | None) -> dict[str, str]:
    """Return the SHA-256 of the last MiB of each covered model's weights file, by model name."""
    digests = {}
    for model in resolve_models(names)[0]:
        path = get_installed_path(model)
        if path is None:
            raise MarkpaintError(f"{model.title} is not installed; {format_install_hint(model)}.", "no_model")
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _HASHED_BYTE_COUNT))
            digests[model.name] = hashlib.sha256(file.read()).hexdigest()
    return digests


@cache
def _get_model_cache() -> ModelCache:
    return ModelCache()


def protect_in_process(request: Request, on_progress: Callable[[Progress], None] = lambda _: None) -> Result:
    """Run one job at a time: while a CUDA graph is being captured, no other thread of the process may use CUDA."""
    with _JOB_LOCK:
        return execute_job(request, _get_model_cache(), on_progress)
