"""Print a job's result, and choose the exit code."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping

from markpaint.cli.arguments import get_option_flag, parse_options
from markpaint.stamping.damage import format_damage
from markpaint_client import MarkpaintError, Options, Report, Result
from markpaint_client.summary import format_report_lines

EXIT_FAILURE = 1
EXIT_NOT_PROTECTED = 3


def is_protected(report: Report) -> bool:
    return report.get("protected", False) and not report["lama_missing"]


def print_error(message: str) -> None:
    print(f"markpaint: {message}", file=sys.stderr)


def _format_retry(overrides: Mapping[str, object], options: Options) -> str:
    """Only the overrides that differ from `options` are named. None resets an option."""
    changes = {get_option_flag(name): value for name, value in overrides.items() if getattr(options, name) != value}
    added_flags = " ".join(f"{flag} {value}" for flag, value in changes.items() if value is not None)
    removed_flags = " or ".join(flag for flag, value in changes.items() if value is None)
    clauses = [f"with `{added_flags}`"] * bool(added_flags) + [f"without {removed_flags}"] * bool(removed_flags)
    return f"For a stronger attempt, run the same command {' and '.join(clauses)}."


def _format_result_lines(report: Report, arguments: Namespace) -> Iterator[str]:
    yield from format_report_lines(report)
    if "damage" in report:
        yield format_damage(report["damage"])
    if not (output_path := vars(arguments).get("output")):
        return
    if "verdict" not in report or is_protected(report):
        yield f"Wrote {output_path}"
        return
    yield f"Wrote {output_path}, which is not protected{' against LaMa' * report['lama_missing']}."
    if retry := report.get("retry"):
        yield _format_retry(retry, parse_options(arguments))


def print_result(arguments: Namespace, result: Result, late_error: MarkpaintError | None = None) -> int:
    """Print the result, and return the exit code. `late_error` is a failure after the job had succeeded."""
    report, output_path = result.report, vars(arguments).get("output")
    if vars(arguments).get("json"):
        output_fields = {"output": str(output_path)} if output_path else {}
        error_fields = {"error": late_error.code, "message": str(late_error)} if late_error else {}
        print(json.dumps({**report, **output_fields, **error_fields}))
    else:
        print(*_format_result_lines(report, arguments), sep="\n", flush=True)
    if late_error:
        print_error(str(late_error))
        return EXIT_FAILURE
    # An inpaint job has no verdict.
    return 0 if report.get("protected", True) and not report["lama_missing"] else EXIT_NOT_PROTECTED
