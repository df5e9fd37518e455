"""The parent's handle on a worker process. The daemon and the batch's GPU pool both use it."""

import multiprocessing
from collections.abc import Iterator

from markpaint.service.worker import run_worker
from markpaint_client.errors import MarkpaintError
from markpaint_client.home import get_log_path
from markpaint_client.messages import Message


class WorkerDiedError(Exception):
    """The pipe to the worker has closed."""


def create_worker_died_error(exit_code: int | None) -> MarkpaintError:
    message = f"The worker died (exit code {exit_code}), perhaps for lack of memory; see {get_log_path()}."
    return MarkpaintError(message, "worker_died")


class Worker:
    """A spawned process, so that a crash or a corrupted CUDA context fails one job and not the parent.

    With `environment`, the process gets these variables and writes to the log file instead of the parent's streams.
    """

    def __init__(self, environment: dict[str, str] | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._process = context.Process(target=run_worker, args=(child_pipe, environment), daemon=True)
        self._process.start()
        child_pipe.close()
        self.pid = self._process.pid
        self.device: str | None = None
        """The type of its default device; None until it is ready for jobs."""
        self.models: list[str] = []

    def send(self, message: Message) -> None:
        try:
            self._pipe.send(message)
        except OSError as error:
            raise WorkerDiedError from error

    def receive_events(self, timeout_seconds: float = 0) -> Iterator[Message]:
        """Yield the running job's messages, until none arrives for `timeout_seconds`."""
        try:
            while self._pipe.poll(timeout_seconds):
                message: Message = self._pipe.recv()
                if message.type == "state":
                    self.device, self.models = message.body["device"], message.body["models"]
                else:
                    yield message
        except (EOFError, OSError) as error:
            raise WorkerDiedError from error

    def stop(self) -> int | None:
        """Kill the process, and return its exit code."""
        self._process.kill()
        self._process.join()
        self._pipe.close()
        exit_code = self._process.exitcode
        self._process.close()
        return exit_code
