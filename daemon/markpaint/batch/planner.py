"""Assign each input its output name, and decide which outputs are up to date."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import count, islice
from pathlib import Path, PurePosixPath
from typing import Any

from markpaint.batch.config import BatchConfig
from markpaint.batch.files import fold_name, get_stat_signature, hash_file, hash_json
from markpaint.batch.inputs import InputFile
from markpaint.batch.migration import to_format_1_settings
from markpaint.batch.state import Overrides, Record, State
from markpaint.imaging.reading import read_image
from markpaint.imaging.writing import get_extension
from markpaint.imaging.xmp import find_sidecar_path
from markpaint_client.errors import InputError


@dataclass(frozen=True)
class Task:
    input_file: InputFile
    output_name: str
    settings_hash: str
    overrides: Overrides = field(default_factory=dict)
    """Options that replace the batch's for this image, in a retry."""


def _generate_output_names(name: str, extension: str) -> Iterator[str]:
    path = PurePosixPath(name)
    yield f"{path.with_suffix('')}{extension}"
    if path.suffix and path.suffix.lower() != extension:
        yield f"{path.with_suffix('')}-{path.suffix[1:].lower()}{extension}"
    yield from (f"{path.with_suffix('')}-{number}{extension}" for number in count(2))


def _is_readable_image(path: Path) -> bool:
    with suppress(InputError):
        return bool(read_image(path))
    return False


class TaskPlanner:
    def __init__(
        self,
        input_files: Sequence[InputFile],
        output_directory: Path,
        config: BatchConfig,
        settings: dict[str, Any],
        state: State,
    ) -> None:
        self._output_directory, self._config, self._settings, self._state = output_directory, config, settings, state
        self._extension = get_extension(config.encoding.format)
        self._hash_file = cache(hash_file)
        records = state.load_records()
        self._records = self._match_records(input_files, records)
        self._output_names = self._assign_output_names(input_files, records)

    def _match_records(self, input_files: Sequence[InputFile], records: list[Record]) -> dict[InputFile, Record]:
        """Match by name and root directory or, if the root has moved, by name and content."""
        unmatched_records, matches = defaultdict(list), {}
        for record in records:
            if record["output"].endswith(self._extension):
                unmatched_records[record["input"]].append(record)

        def has_same_root(input_file: InputFile, record: Record) -> bool:
            return record["folder"] == input_file.root_key

        def has_same_content(input_file: InputFile, record: Record) -> bool:
            with suppress(InputError):
                return record["input_sha256"] == self._hash_file(input_file.path)
            return False

        for is_match in (has_same_root, has_same_content):
            for input_file in input_files:
                candidates = [] if input_file in matches else unmatched_records[input_file.name]
                if match := next((record for record in candidates if is_match(input_file, record)), None):
                    matches[input_file] = match
                    candidates.remove(match)
        return matches

    def _assign_output_names(self, input_files: Sequence[InputFile], records: list[Record]) -> dict[InputFile, str]:
        """A name that was assigned once stays, whichever inputs are added or removed."""
        output_names = {input_file: record["output"] for input_file, record in self._records.items()}
        used_names = {fold_name(record["output"]) for record in records}
        used_names |= {fold_name(parent) for file in input_files for parent in PurePosixPath(file.name).parents}
        ordered_files = sorted(
            input_files, key=lambda file: (not file.name.lower().endswith(self._extension), file.name)
        )
        # Every input gets a chance at its plain name before any is assigned a suffixed one.
        for attempt_count in (1, None):
            for input_file in (file for file in ordered_files if file not in output_names):
                candidates = islice(_generate_output_names(input_file.name, self._extension), attempt_count)
                if output_name := next((name for name in candidates if fold_name(name) not in used_names), None):
                    output_names[input_file] = output_name
                    used_names.add(fold_name(output_name))
        return output_names

    def _hash_settings(self, settings: dict[str, Any], input_file: InputFile) -> str:
        mask_paths = self._config.find_mask_paths(input_file.name)
        return hash_json([settings, *(path and self._hash_file(path) for path in mask_paths)])

    def create_task(self, input_file: InputFile) -> Task:
        sidecar_path = find_sidecar_path(input_file.path)
        settings = self._settings | ({"sidecar": self._hash_file(sidecar_path)} if sidecar_path else {})
        return Task(input_file, self._output_names[input_file], self._hash_settings(settings, input_file))

    def check_output(self, task: Task) -> bool:
        """Return whether the output exists unmodified. Raise if its path holds a file that must not be replaced."""
        path, record = self._output_directory / task.output_name, self._records.get(task.input_file)
        if not os.path.lexists(path):
            return False
        if record is None:
            raise InputError(f"{path} was not made by this batch, and is never overwritten; move it away.")
        if hash_file(path) == record["output_sha256"]:
            return True
        if _is_readable_image(path):
            raise InputError(f"{path} has been changed since it was checked; move it away to have it made again.")
        return False

    def _has_current_settings(self, task: Task, record: Record) -> bool:
        if record["settings"] == task.settings_hash:
            return True
        old_settings_hash = self._hash_settings(to_format_1_settings(self._settings), task.input_file)
        return self._config.accepts_old_defaults and record["settings"] == old_settings_hash

    def find_current_record(self, task: Task) -> Record | None:
        """Return the task's record, unless the input, the settings or the output has changed."""
        input_file, record = task.input_file, self._records.get(task.input_file)
        if not self.check_output(task) or record is None or not self._has_current_settings(task, record):
            return None
        signature = get_stat_signature(input_file.path)
        if signature != record["input_stamp"] and self._hash_file(input_file.path) != record["input_sha256"]:
            return None
        if (signature, input_file.root_key) != (record["input_stamp"], record["folder"]):
            record["input_stamp"], record["folder"] = signature, input_file.root_key
            self._state.save(record, (self._output_directory / task.output_name).stat().st_size)
        return record
