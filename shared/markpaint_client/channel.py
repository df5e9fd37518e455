"""One authenticated socket to the daemon, used for one request."""

import time
from collections.abc import Sequence
from types import TracebackType
from typing import Self

import numpy as np
import zmq

from markpaint_client.connection import Connection
from markpaint_client.errors import MarkpaintError
from markpaint_client.home import get_log_path
from markpaint_client.messages import Message, decode, encode

_RECEIVE_TIMEOUT_SECONDS = 30
_SEND_TIMEOUT_MS = 2000
_FINAL_REPLY_TIMEOUT_MS = 20
_MIN_BYTES_PER_SECOND = 10_000_000
_CURVE_COPY_COUNT = 2
"""CURVE encrypts a frame into a new buffer, by way of a copy of its plaintext."""
_IO_THREAD_BYTES = 2**27
"""The address space that glibc maps for a thread's first allocation."""


def create_daemon_lost_error(symptom: str = "stopped") -> MarkpaintError:
    return MarkpaintError(f"The markpaint daemon {symptom}; its log is {get_log_path()}.", "daemon_lost")


def _check_send_memory(parts: Sequence[bytes | memoryview]) -> None:
    """libzmq aborts the process if an allocation fails, so what it will need is reserved and released first."""
    largest_part_bytes = max(map(len, parts))
    required_bytes = _CURVE_COPY_COUNT * largest_part_bytes + _IO_THREAD_BYTES
    try:
        np.empty(required_bytes, np.uint8)
    except MemoryError:
        message = f"There is not enough memory for this image: sending it takes {required_bytes / 1e6:,.0f} MB more."
        raise MarkpaintError(message, "out_of_memory") from None


class Channel:
    """A DEALER socket. Closing it cancels its unfinished job."""

    def __init__(self, connection: Connection) -> None:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
        self._socket = socket
        socket.linger = 0
        # A reconnecting socket would send a queued image to the next process that binds the port.
        socket.reconnect_ivl = -1
        socket.sndtimeo = _SEND_TIMEOUT_MS
        socket.curve_serverkey = connection.server_key.encode()
        socket.curve_publickey = connection.client_key.encode()
        socket.curve_secretkey = connection.client_secret.encode()
        self._monitor = socket.get_monitor_socket(zmq.EVENT_DISCONNECTED | zmq.EVENT_CLOSED)
        socket.connect(connection.endpoint)
        self._poller = zmq.Poller()
        self._poller.register(socket, zmq.POLLIN)
        self._poller.register(self._monitor, zmq.POLLIN)
        self._last_receive_time = time.monotonic()
        self._timeout_seconds = float(_RECEIVE_TIMEOUT_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: object, traceback: TracebackType | None) -> None:
        self._socket.disable_monitor()
        self._monitor.close(linger=0)
        self._socket.close()

    def send(self, message: Message) -> None:
        parts = encode(message)
        _check_send_memory(parts)
        # No message arrives while a large image is in transit, in either direction.
        self._timeout_seconds += sum(map(len, parts)) / _MIN_BYTES_PER_SECOND
        try:
            self._socket.send_multipart(parts, copy=False)
        except zmq.Again:
            raise create_daemon_lost_error() from None

    def receive(self, timeout_seconds: float) -> Message | None:
        """The next message, or None if there is none within `timeout_seconds`."""
        ready = dict(self._poller.poll(int(timeout_seconds * 1000)))
        # The final reply and the disconnect event can arrive together.
        if self._socket in ready or (ready and self._socket.poll(_FINAL_REPLY_TIMEOUT_MS)):
            self._last_receive_time = time.monotonic()
            return decode([part.buffer for part in self._socket.recv_multipart(copy=False)])
        if ready:
            raise create_daemon_lost_error()
        if time.monotonic() - self._last_receive_time > self._timeout_seconds:
            raise create_daemon_lost_error("does not answer")
        return None
