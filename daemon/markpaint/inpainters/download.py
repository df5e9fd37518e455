"""Resumable downloads, verified against a pinned checksum."""

import hashlib
from collections.abc import Callable, Sequence
from http import HTTPStatus
from pathlib import Path

import requests
from filelock import FileLock

from markpaint_client.errors import MarkpaintError

ProgressCallback = Callable[[int], object]
"""Receives the number of the file's bytes downloaded so far."""
_MAX_BYTES = 2_000_000_000


def matches_checksum(path: Path, checksum: str | None) -> bool:
    """`checksum` is `sha256:`, `md5:` or `git:` (a blob's id) and the digest, whichever the file's publisher gives."""
    if checksum is None:
        return False
    algorithm, _, expected_digest = checksum.partition(":")
    hasher = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if algorithm == "git" else hashlib.new(algorithm)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest() == expected_digest


def _append_remaining_bytes(url: str, partial_path: Path, on_progress: ProgressCallback) -> None:
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    with requests.get(url, headers={"Range": f"bytes={offset}-"}, stream=True, timeout=(15, 120)) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return
        response.raise_for_status()
        with partial_path.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            for chunk in response.iter_content(1 << 18):
                file.write(chunk)
                on_progress(file.tell())
                if file.tell() > _MAX_BYTES:
                    return


def download_file(urls: Sequence[str], path: Path, checksum: str | None, on_progress: ProgressCallback) -> None:
    """Fetch `path` from the first of `urls` that delivers it, resuming the partial file of any earlier attempt."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_suffix(".part")
    with FileLock(path.with_suffix(".lock")):
        if path.exists() and matches_checksum(path, checksum):
            return
        failures = []
        for url in urls:
            try:
                _append_remaining_bytes(url, partial_path, on_progress)
            except requests.RequestException as error:
                cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
                failures.append(f"{url} ({cause})")
                continue
            if matches_checksum(partial_path, checksum):
                partial_path.replace(path)
                return
            partial_path.unlink()
            failures.append(f"{url} (not the pinned file, so it was discarded)")
    raise MarkpaintError(f"Could not download {' or '.join(failures)}; the same command resumes it.", "download")
