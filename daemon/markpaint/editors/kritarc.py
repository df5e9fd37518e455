"""One entry of Krita's settings file, read or changed without touching any other byte.

configparser cannot do this: it refuses entries before the first group, and it rewrites the whole file.
"""

import shutil
from pathlib import Path

from markpaint_client.home import atomic_replace


def _read_lines(path: Path) -> list[bytes]:
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def _find_entry_indices(lines: list[bytes], group: str, key: str) -> list[int]:
    """The indices of the lines that set `key`. The group before the first heading has no name."""
    indices, is_in_group = [], not group
    for index, line in enumerate(lines):
        if line.startswith(b"["):
            is_in_group = line.strip() == f"[{group}]".encode()
        elif is_in_group and line.partition(b"=")[0].strip() == key.encode():
            indices.append(index)
    return indices


def read_entry(path: Path, group: str, key: str) -> str | None:
    lines = _read_lines(path)
    if not (indices := _find_entry_indices(lines, group, key)):
        return None
    value = lines[indices[-1]].partition(b"=")[2].strip()
    return value.decode("utf-8", "replace").replace("\\\\", "\\")


def write_entry(path: Path, group: str, key: str, value: str | None) -> None:
    """None removes the entry, and its group's heading if that leaves the group empty."""
    if read_entry(path, group, key) == value:
        return
    old_lines = _read_lines(path)
    stale_indices = _find_entry_indices(old_lines, group, key)
    lines = [line for index, line in enumerate(old_lines) if index not in stale_indices]
    newline = b"\r\n" if old_lines and old_lines[0].endswith(b"\r\n") else b"\n"
    heading = f"[{group}]".encode()
    heading_index = next((index for index, line in enumerate(lines) if line.strip() == heading), len(lines))
    if value is not None:
        if lines and not lines[-1].endswith(b"\n"):
            lines[-1] += newline
        lines[heading_index : heading_index + 1] = [heading + newline, f"{key}={value}".encode() + newline]
    elif not b"".join(lines[heading_index + 1 :]).partition(b"[")[0].strip():
        del lines[heading_index]
    # The file may be a symbolic link into a dotfiles repository.
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_replace(path) as temporary_path:
        temporary_path.write_bytes(b"".join(lines))
        if path.exists():
            shutil.copymode(path, temporary_path)
