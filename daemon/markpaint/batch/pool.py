"""A backend with its own worker processes, by default one for each GPU."""

import os
import queue
import shutil
import subprocess
import sys
import threading

from markpaint.batch.worker import identify_models
from markpaint.service.supervisor import Worker, WorkerDiedError, create_worker_died_error
from markpaint.service.worker import FATAL_CODES
from markpaint_client import CancelledError, InputError, MarkpaintError, Options, Progress, Result
from markpaint_client.client import OnProgress
from markpaint_client.messages import Message
from markpaint_client.request import Request

_VISIBLE_DEVICES_VARIABLE = "CUDA_VISIBLE_DEVICES"
_POLL_INTERVAL_SECONDS = 0.2


def _count_gpus() -> int:
    """Query torch in a subprocess, so that its memory and CUDA context are released afterwards."""
    if not (shutil.which("nvidia-smi") or shutil.which("rocm-smi")):
        return 0
    script = "import torch; print(torch.cuda.is_available() and torch.cuda.device_count() or 0)"
    process = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, check=False)
    return 0 if process.returncode else int(process.stdout.split()[-1])


def create_worker_environments(device: str, worker_count: int | None) -> list[dict[str, str]]:
    """Return each worker's additional environment variables. Empty if there is no GPU and `worker_count` is None."""
    gpu_count = _count_gpus() if device in ("auto", "cuda") else 0
    gpu_ids = (os.environ.get(_VISIBLE_DEVICES_VARIABLE) or ",".join(map(str, range(gpu_count)))).split(",")[:gpu_count]
    worker_count = worker_count or gpu_count
    return [
        {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str((os.process_cpu_count() or 1) // worker_count or 1))}
        | ({_VISIBLE_DEVICES_VARIABLE: gpu_ids[index % gpu_count].strip()} if gpu_ids else {})
        for index in range(worker_count)
    ]


class PoolBackend:
    """Each worker runs one job at a time. It is started on first use, and again after it has died."""

    def __init__(self, environments: list[dict[str, str]]) -> None:
        self._environments = environments
        self._workers: dict[int, Worker] = {}
        self._idle_indices: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._closed_event = threading.Event()
        for index in range(len(environments)):
            self._idle_indices.put(index)

    def identify_models(self, options: Options) -> dict[str, str]:
        return identify_models(options.models)

    def count_workers(self) -> int:
        return len(self._environments)

    def _exchange_messages(self, index: int, request: Request, on_progress: OnProgress) -> Message:
        """Send `request` to worker `index`, and return the job's final message."""
        if not self._closed_event.is_set():
            if index not in self._workers:
                self._workers[index] = Worker(self._environments[index])
            self._workers[index].send(request.to_message(""))
        while not self._closed_event.is_set():
            for event in self._workers[index].receive_events(_POLL_INTERVAL_SECONDS):
                if event.type != "progress":
                    return event
                on_progress(Progress(**event.body))
                if self._closed_event.is_set():
                    break
        raise CancelledError

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        index = self._idle_indices.get()
        try:
            message = self._exchange_messages(index, request, on_progress)
            if message.type == "result":
                return Result.from_message(message, request.picture)
            text, code = message.body["message"], message.body["code"]
            if code in FATAL_CODES:
                self._workers.pop(index).stop()
            raise InputError(text) if code == "bad_input" else MarkpaintError(text, code)
        except WorkerDiedError:
            raise create_worker_died_error(self._workers.pop(index).stop()) from None
        finally:
            self._idle_indices.put(index)

    def close(self) -> None:
        self._closed_event.set()
        # Holding every index guarantees that no thread still uses a worker's pipe.
        indices = [self._idle_indices.get() for _ in self._environments]
        while self._workers:
            self._workers.popitem()[1].stop()
        for index in indices:
            self._idle_indices.put(index)
