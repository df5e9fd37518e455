"""The worker process: it keeps models loaded, and runs one job at a time.

The daemon imports this module too, so torch must be imported lazily.
"""

import os
import queue
import signal
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict
from multiprocessing.connection import Connection

from markpaint.inpainters import store
from markpaint.inpainters.registry import VGG
from markpaint.service.durations import record_job_duration
from markpaint_client.errors import CancelledError, MarkpaintError
from markpaint_client.eta import EtaEstimator
from markpaint_client.home import get_log_path
from markpaint_client.messages import Message, create_error_message
from markpaint_client.request import Request
from markpaint_client.results import Progress, Result
lazy from markpaint.engine.devices import return_freed_memory, select_device
lazy from markpaint.engine.jobs import run
lazy from markpaint.engine.roster import ModelCache

FATAL_CODES = ("out_of_memory", "crashed")
"""After these errors the worker is replaced: torch may still hold the memory, or a corrupted CUDA context."""


def _to_markpaint_error(error: Exception) -> MarkpaintError:
    traceback.print_exception(error)
    text = str(error).lower()
    # torch and OpenCV raise no dedicated exception type for most failed allocations.
    if isinstance(error, MemoryError) or any(phrase in text for phrase in ("out of memory", "allocate")):
        advice = "select less, shrink the picture with --for, or use --device cpu"
        return MarkpaintError(f"The job ran out of memory; {advice}.", "out_of_memory")
    summary = str(error).partition("\n")[0]
    return MarkpaintError(f"The job failed with {type(error).__name__} ({summary}); see {get_log_path()}.", "crashed")


def _fetch_loss_network(request: Request, on_progress: Callable[[Progress], None]) -> None:
    """Download VGG-16 on the first use of the paper's method, whichever interface sent the job."""
    if request.kind == "protect" and request.options.method == "paper" and not store.get_installed_path(VGG):
        eta = EtaEstimator()
        store.fetch(VGG, lambda count: on_progress(Progress("loading", count, VGG.size, eta.update(count, VGG.size))))


def execute_job(request: Request, model_cache: ModelCache, on_progress: Callable[[Progress], None]) -> Result:
    """Run `request` in this process and record its duration. Every failure is raised as a MarkpaintError."""
    try:
        _fetch_loss_network(request, on_progress)
        result = run(request, model_cache.roster(request), on_progress)
    except MarkpaintError:
        raise
    except Exception as error:
        raise _to_markpaint_error(error) from None
    if request.kind == "protect":
        record_job_duration(request, result.report["seconds"])
    return result


def _receive_messages(pipe: Connection, jobs: queue.SimpleQueue[Message], cancel_event: threading.Event) -> None:
    try:
        while True:
            message = pipe.recv()
            if message.type == "cancel":
                cancel_event.set()
            else:
                cancel_event.clear()
                jobs.put(message)
            del message
    finally:
        # The pipe closes when the parent dies, and the running job's result then has no recipient.
        os._exit(0)


def _apply_environment(environment: dict[str, str]) -> None:
    # torch reads these variables on import, which has not happened yet.
    os.environ.update(environment)
    with get_log_path().open("ab") as log_file:
        for descriptor in (1, 2):
            os.dup2(log_file.fileno(), descriptor)
    print(f"Worker {os.getpid()} starts with {environment}", flush=True)


def run_worker(pipe: Connection, environment: dict[str, str] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if environment is not None:
        _apply_environment(environment)
    jobs: queue.SimpleQueue[Message] = queue.SimpleQueue()
    cancel_event = threading.Event()
    threading.Thread(target=_receive_messages, args=(pipe, jobs, cancel_event), daemon=True).start()
    model_cache = ModelCache()

    def handle_job(message: Message) -> Message:
        def send_progress(progress: Progress) -> None:
            if cancel_event.is_set():
                raise CancelledError
            pipe.send(Message("progress", message.id, asdict(progress)))

        try:
            request = Request.from_message(message)
            return execute_job(request, model_cache, send_progress).to_message(message.id, request.picture)
        except MarkpaintError as error:
            return create_error_message(message.id, error)

    def send_state() -> None:
        pipe.send(Message("state", "", {"device": select_device("auto").type, "models": model_cache.loaded()}))

    send_state()
    while True:
        final_message = handle_job(jobs.get())
        return_freed_memory()
        send_state()
        pipe.send(final_message)
        del final_message
