"""Run a batch: keep the backend's workers busy, and store each output as soon as it is finished."""

import errno
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from markpaint.batch.backend import SLOTS_PER_WORKER, Backend
from markpaint.batch.config import BatchConfig
from markpaint.batch.inputs import InputFile, Listing
from markpaint.batch.migration import migrate_output_directory
from markpaint.batch.pipeline import TaskOutput, process_task
from markpaint.batch.planner import Task, TaskPlanner
from markpaint.batch.result import BatchResult, create_failure, discard_reports, get_retry_overrides, write_reports
from markpaint.batch.state import State, create_private_directory, lock_output_directory, open_state
from markpaint.imaging.writing import translate_write_errors, write_atomically
from markpaint.service.worker import FATAL_CODES
from markpaint_client import InputError, MarkpaintError, Progress
from markpaint_client.eta import EtaEstimator

_TRANSIENT_ERROR_CODES = (*FATAL_CODES, "worker_died", "daemon_lost")
"""Another image in flight may have caused these, so the task is repeated once, alone."""
_FILE_NAME_ERRNOS = (errno.ENAMETOOLONG, errno.EEXIST, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EILSEQ)
_MAX_THREAD_COUNT = 1024
_PROGRESS_INTERVAL_SECONDS = 0.5
_PROGRESS_UNITS_PER_IMAGE = 1000

type ShowProgress = Callable[[str, int, int, float | None], None]
"""Takes a label, the completed and total amounts, and the remaining seconds."""


@dataclass(frozen=True)
class RunOptions:
    """The options of a run that do not affect any output's content."""

    output_directory: Path
    show_progress: ShowProgress
    log_message: Callable[[str], None]
    report_directory: Path | None = None
    """None for the batch's private directory."""
    force: bool = False
    """Whether a user's own file in `report_directory` may be replaced."""
    retry: bool = False
    """Whether up-to-date but unprotected outputs are made again, with their report's retry overrides."""


class _Run:
    def __init__(
        self,
        result: BatchResult,
        planner: TaskPlanner,
        state: State,
        config: BatchConfig,
        backend: Backend,
        options: RunOptions,
    ) -> None:
        self._result, self._planner, self._state = result, planner, state
        self._config, self._backend, self._options = config, backend, options
        self._fractions: dict[InputFile, float] = {}
        self._deferred_tasks: list[Task] = []
        self._eta = EtaEstimator()

    def _record_failure(self, input_file: InputFile, error: MarkpaintError) -> None:
        self._result.failures.append(create_failure(input_file, error))
        self._options.log_message(f"Failed: {input_file.name}: {error}")

    @contextmanager
    def _isolate_errors(self, input_file: InputFile) -> Iterator[None]:
        """An error specific to this image fails only it. One that every image would raise ends the run."""
        try:
            yield
        except MarkpaintError as error:
            is_name_error = getattr(error.__cause__, "errno", None) in _FILE_NAME_ERRNOS
            if not (isinstance(error, InputError) or error.code in _TRANSIENT_ERROR_CODES or is_name_error):
                raise
            self._record_failure(input_file, error)

    def list_pending_tasks(self, listing: Listing) -> list[Task]:
        for directory in listing.unreadable_directories:
            self._record_failure(directory, InputError("This directory cannot be read."))
        tasks = []
        for input_file in listing.images:
            with self._isolate_errors(input_file):
                task = self._planner.create_task(input_file)
                if (record := self._planner.find_current_record(task)) is None:
                    tasks.append(task)
                elif self._options.retry and (overrides := get_retry_overrides(record)) is not None:
                    tasks.append(replace(task, overrides=overrides))
                else:
                    self._result.records[input_file] = record
        return tasks

    def _process_task(self, task: Task) -> TaskOutput:
        def on_progress(progress: Progress) -> None:
            self._fractions[task.input_file] = progress.fraction

        try:
            return process_task(task, self._config, lambda request: self._backend.protect(request, on_progress))
        except MarkpaintError:
            raise
        except Exception as error:
            raise MarkpaintError(f"It failed with {type(error).__name__} ({error}).", "crashed") from error

    def _store_output(self, task: Task, output: TaskOutput) -> None:
        """In this order, a kill at any point leaves either no output or one that matches its record."""
        path = self._result.output_directory / task.output_name
        self._planner.check_output(task)
        with translate_write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
        self._state.save(output.record, len(output.data), output.assets)
        write_atomically(path, output.data)
        self._result.records[task.input_file] = output.record
        self._result.made_count += 1

    def _report_progress(self, total_count: int) -> None:
        result, in_flight = self._result, sum(list(self._fractions.values()))
        # A failed file takes almost no time, so it does not count towards the rate.
        completed = result.made_count + in_flight
        remaining = total_count - len(result.records) - len(result.failures) - in_flight
        # The rate is measured from the first progress, as the models are loaded only once.
        remaining_seconds = self._eta.update(completed, completed + remaining) if completed else None
        self._options.show_progress(
            f"{len(result.records)} of {total_count} pictures,",
            round(_PROGRESS_UNITS_PER_IMAGE * (total_count - remaining)),
            _PROGRESS_UNITS_PER_IMAGE * total_count,
            remaining_seconds,
        )

    def _execute_tasks(
        self, executor: ThreadPoolExecutor, tasks: list[Task], total_count: int, *, is_last_attempt: bool
    ) -> None:
        queued_tasks, running_tasks = deque(tasks), dict[Future[TaskOutput], Task]()
        while queued_tasks or running_tasks:
            slot_count = 1 if is_last_attempt else SLOTS_PER_WORKER * max(1, self._backend.count_workers())
            while queued_tasks and len(running_tasks) < slot_count:
                task = queued_tasks.popleft()
                running_tasks[executor.submit(self._process_task, task)] = task
            for future in wait(running_tasks, _PROGRESS_INTERVAL_SECONDS, FIRST_COMPLETED).done:
                task = running_tasks.pop(future)
                self._fractions.pop(task.input_file, None)
                if not is_last_attempt and getattr(future.exception(), "code", None) in _TRANSIENT_ERROR_CODES:
                    self._deferred_tasks.append(task)
                    continue
                with self._isolate_errors(task.input_file):
                    self._store_output(task, future.result())
            self._report_progress(total_count)

    def execute(self, tasks: list[Task], total_count: int) -> None:
        # The backend closes first, which aborts the calls that the executor's threads are blocked in.
        with ThreadPoolExecutor(_MAX_THREAD_COUNT) as executor, closing(self._backend):
            self._execute_tasks(executor, tasks, total_count, is_last_attempt=False)
            self._execute_tasks(executor, self._deferred_tasks, total_count, is_last_attempt=True)


def run_batch(listing: Listing, config: BatchConfig, backend: Backend, options: RunOptions) -> BatchResult:
    """Make the outputs that are missing or out of date, then write the contact sheet and the JSON report."""
    settings = config.to_settings() | {"weights": backend.identify_models(config.options)}
    output_directory = options.output_directory
    with lock_output_directory(output_directory), open_state(output_directory) as state:
        if backup_directory := migrate_output_directory(output_directory, state):
            options.log_message(
                f"Moved the earlier release's private files from {output_directory} to {backup_directory}."
            )
        for partial_path in output_directory.rglob(".markpaint-*.part"):
            partial_path.unlink(missing_ok=True)
        state.synchronise()
        report_directory = options.report_directory or create_private_directory(output_directory)
        report_directory.mkdir(parents=True, exist_ok=True)
        # If this run is interrupted, the old reports would describe files that it has replaced.
        discard_reports(report_directory, force=options.force or not options.report_directory)
        result = BatchResult(output_directory, report_directory, settings, listing.ignored)
        planner = TaskPlanner(listing.images, output_directory, config, settings, state)
        run = _Run(result, planner, state, config, backend, options)
        run.execute(run.list_pending_tasks(listing), len(listing.images) + len(listing.unreadable_directories))
        write_reports(result)
    return result
