"""The bridge's transport: one request on stdin, progress and a result or an error on stdout. See docs/bridge.md."""

import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from editor_link import CHUNK_BYTES, LinkError, Message, encode_message, read_messages
from markpaint_client.errors import CancelledError, InputError, MarkpaintError

_MIN_SECONDS_IN_MINUTES = 90


def _format_time_left(seconds: float) -> str:
    return f"{round(seconds / 60)} min left" if seconds >= _MIN_SECONDS_IN_MINUTES else f"{round(seconds)} s left"


class PluginConnection:
    """The pipes to the plug-in that started this process."""

    def __init__(self) -> None:
        self.cancel_event = threading.Event()
        """Set when the plug-in closes its pipe or exits."""
        # On private descriptors, the pipes cannot be corrupted by a library's print. On Windows, a blocking read of
        # descriptor 0 would also block the loading of any DLL that inspects stdin.
        self._input, self._output = os.dup(0), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        if sys.platform == "linux":
            import fcntl

            # The default 64 KiB buffer would cost thousands of context switches for one image.
            with suppress(OSError):
                fcntl.fcntl(self._input, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)

    def receive_request(self) -> Message:
        message = next(read_messages(self._input), None)
        if message is None:
            raise CancelledError
        threading.Thread(target=self._wait_for_eof, daemon=True).start()
        return message

    def _wait_for_eof(self) -> None:
        with suppress(OSError):
            while os.read(self._input, CHUNK_BYTES):
                pass
        self.cancel_event.set()

    def send_message(self, message: Message) -> None:
        try:
            self._output.writelines(encode_message(message))
            self._output.flush()
        except OSError:
            self.cancel_event.set()

    def send_progress(self, text: str, fraction: float = 0, seconds_left: float | None = None) -> None:
        """`fraction`, on [0, 1], and `seconds_left` cover the whole request."""
        if seconds_left is not None:
            text += f", {_format_time_left(seconds_left)}"
        self.send_message(Message("progress", {"text": text, "fraction": fraction, "seconds_left": seconds_left}))


Handler = Callable[[Message, PluginConnection], Message]


def serve_request(handlers: Mapping[str, Handler]) -> None:
    """Answer one request with a result or an error."""
    connection = PluginConnection()
    try:
        request = connection.receive_request()
        if request.kind not in handlers:
            raise InputError(f"Unknown request kind {request.kind!r}; expected one of {', '.join(handlers)}.")
        connection.send_message(handlers[request.kind](request, connection))
        return
    except (MarkpaintError, LinkError) as error:
        code, message = error.code, str(error)
    except MemoryError:
        code, message = "out_of_memory", "There is not enough memory for this image."
    except OSError as error:
        code, message = "failed", f"{error}."
    connection.send_message(Message("error", {"code": code, "message": message}))
