"""The blocking client."""

import secrets
import threading
import time
from collections.abc import Callable
from typing import Any, Self

from markpaint_client.channel import Channel, create_daemon_lost_error
from markpaint_client.connection import Connection, is_daemon_running
from markpaint_client.encoding import Encoding
from markpaint_client.errors import MarkpaintError
from markpaint_client.launcher import launch_daemon
from markpaint_client.messages import TERMINAL_MESSAGE_TYPES, Message, parse_error_message
from markpaint_client.options import Options
from markpaint_client.pictures import Picture, PictureLike, Pixels, as_mask, as_picture
from markpaint_client.request import Request, Target, create_empty_mask
from markpaint_client.results import Progress, Result
from markpaint_client.version import __version__

OnProgress = Callable[[Progress], object]
_START_STOP_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 0.05
_CANCEL_POLL_SECONDS = 0.1


def _send_request(
    connection: Connection, message: Message, progress: OnProgress | None = None, cancel: threading.Event | None = None
) -> Message:
    with Channel(connection) as channel:
        channel.send(message)
        while True:
            if cancel is not None and cancel.is_set():
                channel.send(Message("cancel", message.id))
                cancel = None
            reply = channel.receive(_CANCEL_POLL_SECONDS)
            if reply is None:
                continue
            if reply.type == "result":
                return reply
            if reply.type in TERMINAL_MESSAGE_TYPES:
                raise parse_error_message(reply)
            if reply.type == "progress" and progress:
                progress(Progress(**reply.body))


def _query_daemon(message_type: str) -> tuple[Connection, dict[str, Any]] | None:
    """The connection and the reply's body, or None if no daemon is running."""
    connection = Connection.read()
    if connection is None or not is_daemon_running():
        return None
    try:
        return connection, _send_request(connection, Message(message_type, secrets.token_hex(8))).body
    except MarkpaintError as error:
        if error.code != "daemon_lost":
            raise
        return None


def _convert_target(target: str | PictureLike) -> Target:
    return target if isinstance(target, str) else as_picture(target)


def _convert_mask(mask: PictureLike | None, picture: Picture) -> Pixels:
    return create_empty_mask(picture) if mask is None else as_mask(mask)


class Client:
    """Each call has its own socket, so threads can share a client. A call starts the daemon if it is not running."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """There is nothing to close between calls."""

    def start(self) -> Connection:
        """Find the daemon, or start it."""
        deadline = time.monotonic() + _START_STOP_TIMEOUT_SECONDS
        process = None
        while (reply := _query_daemon("hello")) is None:
            if time.monotonic() > deadline:
                raise create_daemon_lost_error("does not answer")
            if (process is None or process.poll() is not None) and not is_daemon_running():
                if process is not None and process.returncode:
                    raise create_daemon_lost_error("could not start")
                process = launch_daemon()
            time.sleep(_POLL_INTERVAL_SECONDS)
        connection, hello = reply
        if hello["release"] != __version__:
            message = f"A daemon of markpaint {hello['release']} is running, not {__version__}; run `markpaint stop`."
            raise MarkpaintError(message, "other_version")
        return connection

    def status(self) -> dict[str, Any] | None:
        """The daemon's state, or None if it is not running."""
        reply = _query_daemon("status")
        return reply[1] if reply else None

    def stop(self) -> bool:
        """Stop the daemon and its jobs, and wait for it to exit. False if it was not running."""
        if not is_daemon_running():
            return False
        deadline = time.monotonic() + _START_STOP_TIMEOUT_SECONDS
        while is_daemon_running():
            if time.monotonic() > deadline:
                raise create_daemon_lost_error("does not stop")
            _query_daemon("shutdown")
            time.sleep(_POLL_INTERVAL_SECONDS)
        return True

    def run(
        self, request: Request, progress: OnProgress | None = None, cancel: threading.Event | None = None
    ) -> Result:
        """Send a prepared job and wait for its result."""
        reply = _send_request(self.start(), request.to_message(secrets.token_hex(8)), progress, cancel)
        return Result.from_message(reply, request.picture)

    def protect(
        self,
        image: PictureLike,
        mask: PictureLike | None = None,
        target: str | PictureLike = "original",
        *,
        keep_out: PictureLike | None = None,
        encoding: Encoding | None = None,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        **options: Any,
    ) -> Result:
        """Protect the white part of `mask`, and check the result. `options` are the fields of `Options`."""
        exclusion_mask = None if keep_out is None else as_mask(keep_out)
        picture = as_picture(image)
        request = Request(
            "protect",
            picture,
            _convert_mask(mask, picture),
            _convert_target(target),
            Options.of(options),
            encoding,
            exclusion_mask,
        )
        return self.run(request, progress, cancel)

    def verify(
        self,
        image: PictureLike,
        original: PictureLike,
        mask: PictureLike | None = None,
        target: str | PictureLike = "original",
        *,
        encoding: Encoding | None = None,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        **options: Any,
    ) -> Result:
        """Check any copy against its unprotected original."""
        picture = as_picture(image)
        request = Request(
            "verify",
            picture,
            _convert_mask(mask, picture),
            _convert_target(target),
            Options.of(options),
            encoding,
            original=as_picture(original),
        )
        return self.run(request, progress, cancel)

    def inpaint(
        self,
        image: PictureLike,
        mask: PictureLike,
        *,
        progress: OnProgress | None = None,
        cancel: threading.Event | None = None,
        **options: Any,
    ) -> Result:
        """Fill the white part of `mask` with one inpainter, as a remover would."""
        return self.run(
            Request("inpaint", as_picture(image), as_mask(mask), options=Options.of(options)), progress, cancel
        )


def connect() -> Client:
    """A client of this user's daemon, which is started if it is not running."""
    client = Client()
    client.start()
    return client
