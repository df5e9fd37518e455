"""What `batch` prints when it ends, and its exit code."""

import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from markpaint.batch.inputs import InputFile
from markpaint.batch.preview import BatchPreview
from markpaint.batch.result import REPORT_NAME, SHEET_NAME, BatchResult, Failure, get_retry_overrides
from markpaint.cli.output import EXIT_NOT_PROTECTED
from markpaint.stamping.damage import format_damage

_MAX_IGNORED_NAMES = 5


def _get_failure_exit_code(failures: list[Failure]) -> int:
    if not failures:
        return 0
    return 2 if all(failure["error"] == "bad_input" for failure in failures) else 1


def _format_skipped_lines(failures: list[Failure], ignored: list[tuple[InputFile, str]]) -> Iterator[str]:
    yield from (f"Failed: {failure['input']}: {failure['message']}" for failure in failures)
    names_by_reason = defaultdict(list)
    for entry, reason in ignored:
        names_by_reason[reason].append(entry.name)
    for reason, names in names_by_reason.items():
        omitted = f" and {len(names) - _MAX_IGNORED_NAMES} more" * (len(names) > _MAX_IGNORED_NAMES)
        subject, shown_names = "each" if len(names) > 1 else "it", ", ".join(names[:_MAX_IGNORED_NAMES])
        yield f"Ignored, as {subject} {reason}: {shown_names}{omitted}"


def _format_retry_command() -> str:
    arguments = ["markpaint", "batch", "--retry", *(argument for argument in sys.argv[2:] if argument != "--retry")]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)


def _format_unprotected_lines(result: BatchResult) -> Iterator[str]:
    records = [record for _, record in result.list_ranked_records() if not record["report"]["protected"]]
    if removed_records := [record for record in records if record["report"]["verdict"] == "removed"]:
        yield f"Not protected, as a remover wins on {len(removed_records)} of {len(result.records)}:"
        for record in removed_records:
            damage = record.get("damage")
            yield f"  {record['output']}" + ("" if damage is None else f"  {format_damage(damage)}")
    yield from dict.fromkeys(filter(None, (record["report"].get("advice") for record in records)))
    if retry_count := sum(get_retry_overrides(record) is not None for record in records):
        yield f"To try {retry_count} again, harder, and keep the rest:"
        yield f"  {_format_retry_command()}"


def print_batch_result(result: BatchResult, as_json: bool) -> int:
    """Print the result, and return the exit code."""
    summary = result.to_json()
    sheet_path, report_path = result.report_directory / SHEET_NAME, result.report_directory / REPORT_NAME
    if as_json:
        print(json.dumps(summary | {"sheet": str(sheet_path), "report": str(report_path)}))
    else:
        print(
            f"Made {summary['made']}, kept {summary['kept']} from before, failed {len(result.failures)}.",
            *(f"  {verdict}: {count}" for verdict, count in summary["verdicts"].items()),
            *_format_skipped_lines(summary["failed"], result.ignored),
            *(f"Note: {note}" for note in summary["notes"]),
            *_format_unprotected_lines(result),
            f"Pictures: {result.output_directory}",
            f"Contact sheet (private): {sheet_path.absolute().as_uri()}",
            f"JSON report (private): {report_path}",
            sep="\n",
        )
    is_protected = all(record["report"]["protected"] for record in result.records.values())
    return _get_failure_exit_code(result.failures) or (0 if is_protected else EXIT_NOT_PROTECTED)


def print_batch_preview(preview: BatchPreview, ignored: list[tuple[InputFile, str]], path: Path, as_json: bool) -> int:
    """Print where the preview page is, and return the exit code."""
    if as_json:
        summary = {
            "preview": str(path),
            "previewed": len(preview.previews),
            "estimated_seconds": round(preview.duration.seconds),
            "failed": preview.failures,
            "ignored": [entry.name for entry, _ in ignored],
            "ignored_reasons": [reason for _, reason in ignored],
        }
        print(json.dumps(summary))
    else:
        print(
            f"Previewed {len(preview.previews)}; nothing is protected yet. That will take {preview.duration}.",
            *_format_skipped_lines(preview.failures, ignored),
            f"Preview: {path.absolute().as_uri()}",
            sep="\n",
        )
    return _get_failure_exit_code(preview.failures)
