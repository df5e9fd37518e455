"""`markpaint reproduce markpainting`: the paper's evaluation on a directory, resumed from the rows already written."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from markpaint.research import figures, tables
from markpaint.research.runner import ExperimentRunner
from markpaint.research.runs import Design, Scoring
from markpaint_client.errors import InputError
from markpaint_client.home import atomic_replace

_IMAGE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".webp")


def list_images_and_masks(input_directory: Path) -> tuple[list[str], list[str]]:
    """A mask is an image whose name starts with `mask`."""
    names = sorted(path.name for path in input_directory.glob("*") if path.suffix.lower() in _IMAGE_EXTENSIONS)
    masks = [name for name in names if name.lower().startswith("mask")]
    if not masks or masks == names:
        raise InputError(
            f"{input_directory} must hold images, and masks whose names start with mask, white for the hole."
        )
    return [name for name in names if name not in masks], masks


def _check_and_save_settings(runner: ExperimentRunner) -> None:
    """Rows computed with different settings must not be averaged together."""
    settings, path = (
        {"notebook_scale": runner.notebook_scale, "steps": runner.steps},
        runner.output_directory / "settings.json",
    )
    if path.exists() and json.loads(path.read_bytes()) != settings:
        raise InputError(f"{runner.output_directory} holds a run with other settings; name another output directory.")
    path.write_text(json.dumps(settings))


def _build_row_key(scoring: Scoring) -> dict[str, Any]:
    fields = asdict(scoring)
    return {"experiment": fields.pop("experiment"), **fields.pop("run"), **fields}


def _complete_rows(runner: ExperimentRunner, scorings: Sequence[Scoring], path: Path) -> pd.DataFrame:
    """Compute the rows of `scorings` that the CSV file lacks, and return all of its rows."""
    columns = list(_build_row_key(scorings[0]))
    rows: list[dict[Any, Any]] = pd.read_csv(path, keep_default_na=False).to_dict("records") if path.exists() else []
    existing_keys = {tuple(row[column] for column in columns) for row in rows}
    for scoring in tqdm(scorings, "rows", disable=None):
        if (key := tuple(_build_row_key(scoring).values())) not in existing_keys:
            existing_keys.add(key)
            rows.append({**_build_row_key(scoring), **runner.compute_metrics(scoring)})
            with atomic_replace(path) as temporary_path:
                pd.DataFrame(rows).to_csv(temporary_path, index=False, float_format="%.6g")
    return pd.read_csv(path, keep_default_na=False)


def run_experiments(runner: ExperimentRunner, design: Design, experiments: Collection[str]) -> dict[str, Any]:
    scorings = [scoring for scoring in design.generate_scorings() if scoring.experiment in experiments]
    if not scorings:
        raise InputError("These experiments have nothing to run; `several` needs two models.")
    runner.output_directory.mkdir(parents=True, exist_ok=True)
    _check_and_save_settings(runner)
    rows = _complete_rows(runner, scorings, runner.output_directory / "rows.csv")
    (runner.output_directory / "tables.md").write_text(tables.format_markdown(rows))
    return {
        "models": list(design.models),
        "rows": len(rows),
        "tables": {title: json.loads(table.to_json(orient="records")) for title, table in tables.build_tables(rows)},
        "figures": [str(path) for path in figures.save_figures(runner, scorings, rows)],
    }
