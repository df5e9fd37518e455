"""The daemon's event loop: it queues requests, dispatches them to the worker, and detects disconnected clients."""

import logging
import os
import time
from contextlib import suppress
from dataclasses import asdict

import zmq
from filelock import Timeout

from markpaint.service.queue import Job, JobQueue
from markpaint.service.server_socket import ServerSocket
from markpaint.service.supervisor import Worker, WorkerDiedError, create_worker_died_error
from markpaint.service.worker import FATAL_CODES
from markpaint_client.connection import create_instance_lock, get_connection_path
from markpaint_client.errors import CancelledError, InputError, MarkpaintError
from markpaint_client.messages import (
    MAX_FRAME_BYTES,
    PROTOCOL,
    TERMINAL_MESSAGE_TYPES,
    Message,
    create_error_message,
    decode,
    encode,
)
from markpaint_client.pictures import MAX_PIXELS
from markpaint_client.request import JOB_TYPES, Request
from markpaint_client.results import Progress
from markpaint_client.version import __version__

log = logging.getLogger(__name__)

_HEARTBEAT_INTERVAL_SECONDS = 1
_MIN_PROGRESS_INTERVAL_SECONDS = 0.1
_CANCEL_GRACE_SECONDS = 5
_WORKER_IDLE_TIMEOUT_SECONDS = 300


class Daemon:
    def __init__(self, server: ServerSocket, idle_timeout_seconds: float | None) -> None:
        self._server = server
        self._idle_timeout_seconds = idle_timeout_seconds
        self._queue = JobQueue()
        self._running_job: Job | None = None
        self._worker: Worker | None = None
        self._is_stopping = False
        self._last_activity_time = self._last_heartbeat_time = self._last_progress_time = time.monotonic()

    def run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._server.socket, zmq.POLLIN)
        poller.register(self._server.zap_socket, zmq.POLLIN)
        try:
            while not self._is_stopping:
                # Windows cannot poll the worker's pipe together with sockets, so the timeout is short during jobs.
                ready = dict(poller.poll(20 if self._list_jobs() else 500))
                if self._server.zap_socket in ready:
                    self._server.handle_zap_request()
                if self._server.socket in ready:
                    self._receive_request()
                self._poll_worker()
                self._check_timeouts()
        finally:
            for job in self._list_jobs():
                self._finish_job(
                    job, create_error_message(job.message.id, MarkpaintError("The daemon was stopped.", "stopped"))
                )
            self._stop_worker()

    def _list_jobs(self) -> list[Job]:
        return [self._running_job, *self._queue] if self._running_job else list(self._queue)

    def _send_message(self, client_id: bytes, message: Message) -> bool:
        """Return False if the client has disconnected or has reached the high-water mark of 1,000 messages."""
        try:
            self._server.socket.send_multipart([client_id, *encode(message)], zmq.NOBLOCK, copy=False)
        except zmq.ZMQError:
            return False
        return True

    def _receive_request(self) -> None:
        address, *parts = self._server.socket.recv_multipart(copy=False)
        client_id, job_id = address.bytes, ""
        try:
            message = decode([part.buffer for part in parts])
            job_id = message.id
            self._handle_request(client_id, message)
        except MarkpaintError as error:
            self._send_message(client_id, create_error_message(job_id, error))

    def _handle_request(self, client_id: bytes, message: Message) -> None:
        # These are accepted from any protocol version, so that a newer release can replace this daemon.
        if message.type in ("hello", "status", "shutdown"):
            self._is_stopping |= message.type == "shutdown"
            if message.type == "hello":
                self._last_activity_time = time.monotonic()
            self._send_message(client_id, Message("result", message.id, self._get_status()))
        elif message.version != PROTOCOL:
            error_message = f"This daemon speaks protocol {PROTOCOL}, not {message.version}; run `markpaint stop`."
            raise MarkpaintError(error_message, "other_version")
        elif message.type == "cancel":
            for job in self._list_jobs():
                if (job.client_id, job.message.id) == (client_id, message.id):
                    self._cancel_job(job)
        elif message.type in JOB_TYPES:
            Request.from_message(message)
            self._queue.add(Job(client_id, message))
            self._send_message(client_id, Message("accepted", message.id))
        else:
            raise InputError(f"There is no request named {message.type!r}.")

    def _get_status(self) -> dict[str, object]:
        worker = self._worker
        return {
            "release": __version__,
            "pid": os.getpid(),
            "endpoint": self._server.connection.endpoint,
            "limits": {"pixels": MAX_PIXELS, "frame_bytes": MAX_FRAME_BYTES},
            "worker": worker and {"pid": worker.pid, "device": worker.device, "models": worker.models},
            "job": self._running_job and {"type": self._running_job.message.type, **asdict(self._running_job.progress)},
            "queued": len(self._queue),
        }

    def _cancel_job(self, job: Job) -> None:
        if job is not self._running_job:
            self._finish_job(job, create_error_message(job.message.id, CancelledError()))
        elif job.cancelled_at is None and self._worker:
            job.cancelled_at = time.monotonic()
            # A dead worker is detected by the next read of its pipe.
            with suppress(WorkerDiedError):
                self._worker.send(Message("cancel", job.message.id))

    def _finish_job(self, job: Job, final_message: Message) -> None:
        if job is self._running_job:
            self._running_job = None
        else:
            self._queue.remove(job)
        log.info("%s ended: %s", job.message.type, final_message.body.get("code", final_message.type))
        self._send_message(job.client_id, final_message)

    def _poll_worker(self) -> None:
        if self._worker is None and self._queue:
            self._worker = Worker()
        worker = self._worker
        if worker is None:
            return
        try:
            for event in worker.receive_events():
                self._relay_event(event)
                if event.body.get("code") in FATAL_CODES:
                    self._stop_worker()
                    return
            if worker.device and self._running_job is None and self._queue:
                self._running_job = self._queue.pop()
                self._running_job.progress = Progress("loading")
                worker.send(self._running_job.message)
        except WorkerDiedError:
            # A crash during start-up also fails a job; otherwise the worker would be restarted indefinitely.
            failed_job = self._running_job if worker.device else next(iter(self._queue), None)
            error = create_worker_died_error(self._stop_worker())
            if failed_job:
                self._finish_job(failed_job, create_error_message(failed_job.message.id, error))

    def _relay_event(self, event: Message) -> None:
        job = self._running_job
        if job is None:
            return
        if event.type in TERMINAL_MESSAGE_TYPES:
            self._finish_job(job, event)
            return
        previous_progress, job.progress = job.progress, Progress(**event.body)
        if (
            previous_progress.stage != job.progress.stage
            or time.monotonic() - self._last_progress_time > _MIN_PROGRESS_INTERVAL_SECONDS
        ):
            self._last_progress_time = time.monotonic()
            self._send_progress(job)

    def _send_progress(self, job: Job) -> None:
        if not self._send_message(job.client_id, Message("progress", job.message.id, asdict(job.progress))):
            self._cancel_job(job)

    def _check_timeouts(self) -> None:
        now = time.monotonic()
        if self._list_jobs():
            self._last_activity_time = now
        if now - self._last_heartbeat_time > _HEARTBEAT_INTERVAL_SECONDS:
            self._last_heartbeat_time = now
            for index, job in enumerate(self._list_jobs()):
                if job is not self._running_job:
                    job.progress = Progress("queued" if index else "loading")
                self._send_progress(job)
        running_job = self._running_job
        if (
            running_job
            and running_job.cancelled_at is not None
            and now - running_job.cancelled_at > _CANCEL_GRACE_SECONDS
        ):
            self._stop_worker()
            self._finish_job(running_job, create_error_message(running_job.message.id, CancelledError()))
        if now - self._last_activity_time > _WORKER_IDLE_TIMEOUT_SECONDS:
            self._stop_worker()
        if self._idle_timeout_seconds is not None and now - self._last_activity_time > self._idle_timeout_seconds:
            self._is_stopping = True

    def _stop_worker(self) -> int | None:
        worker, self._worker = self._worker, None
        return worker.stop() if worker else None


def serve(idle_timeout_seconds: float | None = None) -> bool:
    """Run until stopped. Return False immediately if this user's daemon is already running."""
    try:
        # Clients hold the lock briefly when they test whether a daemon is running.
        lock = create_instance_lock().acquire(timeout=0.3, poll_interval=0.01)
    except Timeout:
        return False
    with lock:
        context = zmq.Context()
        try:
            server = ServerSocket(context)
            server.connection.publish()
            log.info("markpaint %s listens on %s", __version__, server.connection.endpoint)
            Daemon(server, idle_timeout_seconds).run()
        finally:
            get_connection_path().unlink(missing_ok=True)
            context.destroy(linger=500)
    return True
