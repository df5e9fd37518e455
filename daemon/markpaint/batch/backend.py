"""The interface between a batch and the processes that run the networks, and its default: the user's daemon."""

import threading
from typing import Protocol

from markpaint.batch.worker import identify_models
from markpaint_client import Client, Options, Result
from markpaint_client.client import OnProgress
from markpaint_client.request import Request

SLOTS_PER_WORKER = 2
"""Images in flight for each worker: while one is protected, the other is decoded or encoded."""


class Backend(Protocol):
    def identify_models(self, options: Options) -> dict[str, str]:
        """Return `worker.identify_models`, evaluated where the networks run."""

    def count_workers(self) -> int:
        """Return the number of jobs that can currently run in parallel."""

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        """Called from `SLOTS_PER_WORKER` threads for each worker."""

    def close(self) -> None:
        """Abort every call of `protect` that is in progress."""


class DaemonBackend:
    def __init__(self) -> None:
        self._closed_event = threading.Event()
        self._start_lock = threading.Lock()

    def identify_models(self, options: Options) -> dict[str, str]:
        return identify_models(options.models)

    def count_workers(self) -> int:
        return 1

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        client = Client()
        with self._start_lock:
            client.start()
        return client.run(request, on_progress, self._closed_event)

    def close(self) -> None:
        self._closed_event.set()
