"""A batch's result: as data, as a JSON file and as a contact sheet."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

lazy import jinja2

from markpaint.batch.assets import FILL_KINDS, get_fill_asset_name
from markpaint.batch.inputs import InputFile
from markpaint.batch.state import Overrides, Record, get_asset_path
from markpaint.imaging.overwriting import check_output_path, write_output
from markpaint.stamping.damage import format_damage
from markpaint_client import MarkpaintError, __version__
from markpaint_client.results import VERDICTS
from markpaint_client.summary import format_headline, format_strength

SHEET_NAME, REPORT_NAME = "markpaint-sheet.html", "markpaint-report.json"
REPORT_FORMAT = 1


class Failure(TypedDict):
    input: str
    path: str
    error: str
    message: str


def create_failure(input_file: InputFile, error: MarkpaintError) -> Failure:
    return Failure(input=input_file.name, path=str(input_file.path), error=error.code, message=str(error))


def get_retry_overrides(record: Record) -> Overrides | None:
    """Return the option overrides for another attempt at an unprotected image, or None if none can help."""
    # A format 1 report has no "retry" key, and gets a first attempt with the current defaults.
    overrides = None if record["report"]["protected"] else record["report"].get("retry", {})
    return None if overrides is None else record.get("overrides", {}) | overrides


def _rank_record(record: Record) -> tuple[bool, tuple[int, float, float], str]:
    """Return a sort key that puts the weakest protection first, judged by the most successful covered remover."""
    weakest = min(
        (VERDICTS.index(remover["verdict"]), remover["held"] / len(remover["trials"]), remover["pull"])
        for remover in record["report"]["removers"]
        if remover["covered"]
    )
    return record["report"]["protected"], weakest, record["input"]


@dataclass
class BatchResult:
    output_directory: Path
    report_directory: Path
    settings: dict[str, Any]
    ignored: list[tuple[InputFile, str]]
    records: dict[InputFile, Record] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    made_count: int = 0
    """The number of `records` from this run; the others are from earlier runs."""

    def list_ranked_records(self) -> list[tuple[InputFile, Record]]:
        return sorted(self.records.items(), key=lambda item: _rank_record(item[1]))

    def to_json(self) -> dict[str, Any]:
        reports = [record["report"] for record in self.records.values()]
        return {
            "format": REPORT_FORMAT,
            "release": __version__,
            "settings": self.settings,
            "made": self.made_count,
            "kept": len(self.records) - self.made_count,
            "verdicts": dict(sorted(Counter(report["verdict"] for report in reports).items())),
            "notes": [
                note
                for first_report in reports[:1]
                for note in first_report["notes"]
                if all(note in report["notes"] for report in reports)
            ],
            "pictures": [
                {
                    "input": record["input"],
                    "path": str(input_file.path),
                    "output": record["output"],
                    "sha256": record["output_sha256"],
                    "mark": record["mark"],
                    **record["report"],
                    "damage": record.get("damage"),
                    "overrides": record.get("overrides", {}),
                }
                for input_file, record in self.list_ranked_records()
            ],
            "failed": sorted(self.failures, key=lambda failure: failure["input"]),
            "ignored": [entry.name for entry, _ in self.ignored],
            "ignored_reasons": [reason for _, reason in self.ignored],
        }


def discard_reports(report_directory: Path, *, force: bool) -> None:
    """Delete an earlier run's reports. Raise, and delete nothing, if a user's own file has one of their names."""
    paths = [report_directory / name for name in (SHEET_NAME, REPORT_NAME)]
    for path in paths:
        check_output_path(path, force=force)
    for path in paths:
        path.unlink(missing_ok=True)


def _list_fill_uris(record: Record) -> dict[str, list[str]]:
    """Return the URIs of each remover's unprotected and protected fill, where they are stored."""
    paths = {
        remover["name"]: [get_asset_path(record, get_fill_asset_name(remover["name"], kind)) for kind in FILL_KINDS]
        for remover in record["report"]["removers"]
    }
    return {name: [path.as_uri() for path in pair] for name, pair in paths.items() if all(map(Path.exists, pair))}


def write_reports(result: BatchResult) -> None:
    summary, output_directory = result.to_json(), result.output_directory.resolve()
    write_output(result.report_directory / REPORT_NAME, json.dumps(summary, indent=1).encode())
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(f"markpaint.{name}", "") for name in ("batch", "stamping")])
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters |= {
        "format_headline": format_headline,
        "format_damage": format_damage,
        "format_strength": format_strength,
    }
    links = [
        {"output": (output_directory / record["output"]).as_uri(), "fills": _list_fill_uris(record)}
        for _, record in result.list_ranked_records()
    ]
    can_retry = any(get_retry_overrides(record) is not None for record in result.records.values())
    page = environment.get_template("sheet.html").render(
        summary, name=output_directory.name, links=links, can_retry=can_retry
    )
    write_output(result.report_directory / SHEET_NAME, page.encode(errors="replace"))
