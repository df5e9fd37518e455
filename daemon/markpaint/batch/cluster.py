"""A backend on an existing Dask cluster. It receives only resized, stamped pixels, so it needs no shared storage."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from contextlib import contextmanager
from typing import Any

import dask.config
from distributed import Client, KilledWorker
from distributed.comm.addressing import get_address_host_port

from markpaint.batch.worker import identify_models, protect_in_process
from markpaint_client import InputError, MarkpaintError, Options, Result, __version__
from markpaint_client.client import OnProgress
from markpaint_client.request import Request

_CONNECT_TIMEOUT_SECONDS = 10


def _identify_remote_models(release: str, names: Sequence[str] | None) -> dict[str, str]:
    if release != __version__:
        raise MarkpaintError(f"The cluster has markpaint {__version__}, and this is {release}.", "other_version")
    return identify_models(names)


class ClusterBackend:
    def __init__(self, address: str, log_message: Callable[[str], None]) -> None:
        self._address = address
        # Errors are reported as MarkpaintError instead, and large task arguments (images) are intended.
        for handler in logging.getLogger("distributed").handlers:
            handler.setLevel(logging.CRITICAL)
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "2GB"})
        try:
            # Dask would hang on a malformed address.
            if not 0 < get_address_host_port(address)[1] < 2**16:
                raise ValueError(address)
        except ValueError:
            raise InputError(f"The scheduler's address must be like tcp://HOST:8786, not {address!r}.") from None
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}.") from error
        if not self.count_workers():
            log_message(f"The cluster at {address} has no worker yet; waiting for one.")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MarkpaintError:
            raise
        except KilledWorker as error:
            raise MarkpaintError("Every worker that took this picture died.", "worker_died") from error
        except (Exception, futures.CancelledError) as error:
            message = f"The cluster at {self._address} is lost, or its workers lack markpaint ({type(error).__name__})."
            raise MarkpaintError(message, "cluster_lost") from error

    def _call_remotely(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self._translate_errors():
            return self._client.submit(function, *arguments, pure=False).result()

    def identify_models(self, options: Options) -> dict[str, str]:
        return dict(self._call_remotely(_identify_remote_models, __version__, options.models))

    def count_workers(self) -> int:
        with self._translate_errors():
            return len(self._client.nthreads())

    def protect(self, request: Request, on_progress: OnProgress) -> Result:
        result: Result = self._call_remotely(protect_in_process, request)
        return result

    def close(self) -> None:
        self._client.close()
