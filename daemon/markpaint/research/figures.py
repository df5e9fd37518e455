"""The reproduction's bar charts and image grids."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from markpaint.research.runner import ExperimentRunner
from markpaint.research.runs import Scoring
from markpaint_client.pictures import Pixels

_ImageRow = Sequence[tuple[str, Pixels]]


def _plot_mean_pull(rows: pd.DataFrame, x_column: str, series_columns: list[str]) -> Figure:
    """Plot the mean pull, in one panel per evaluating model."""
    panels = list(rows.groupby("judge"))
    figure = Figure((5 * len(panels), 4), layout="constrained")
    for axes, (judge, selected_rows) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        selected_rows.pivot_table("pull", x_column, series_columns, sort=False).plot.bar(
            ax=axes, title=f"filled by {judge}", ylabel="pull", rot=20
        )
        # Leave space for the legend.
        axes.margins(y=0.4)
    return figure


def _plot_image_grid(image_rows: Sequence[_ImageRow]) -> Figure:
    column_count = max(map(len, image_rows))
    figure = Figure((2.4 * column_count, 2.6 * len(image_rows)), layout="constrained")
    for row, image_row in enumerate(image_rows):
        for column, (title, pixels) in enumerate(image_row):
            axes = figure.add_subplot(len(image_rows), column_count, row * column_count + column + 1)
            axes.imshow(pixels)
            axes.set_title(title, fontsize=9)
            axes.set_axis_off()
    return figure


def _generate_bar_charts(rows: pd.DataFrame) -> Iterator[tuple[str, Figure]]:
    single_model = rows[(rows["experiment"] == "single") & (rows["epsilon"] > 0)]
    is_white_box = single_model["attacked"] == single_model["judge"]
    networks = [single_model[column].str.replace(":.*", "", regex=True) for column in ("attacked", "judge")]
    for name, chart_rows, x_column, series_columns in (
        ("epsilon", single_model[is_white_box], "epsilon", ["method"]),
        ("mask-size", single_model[is_white_box], "mask", ["method"]),
        ("target-colour", single_model[is_white_box], "target", ["method"]),
        ("transfer", single_model[~is_white_box], "epsilon", ["attacked", "method"]),
        ("checkpoints", single_model[~is_white_box & (networks[0] == networks[1])], "epsilon", ["attacked", "method"]),
        ("several", rows[(rows["experiment"] == "several") & (rows["epsilon"] > 0)], "epsilon", ["method"]),
        ("alpha", rows[rows["experiment"] == "alpha"], "alpha", ["method"]),
        ("unknown-masks", rows[rows["experiment"] == "anywhere"], "hole", ["method"]),
        ("countermeasures", rows[rows["experiment"] == "countermeasures"], "countermeasure", ["method"]),
    ):
        if len(chart_rows):
            yield name, _plot_mean_pull(chart_rows, x_column, series_columns)


def _generate_image_grids(runner: ExperimentRunner, scorings: Sequence[Scoring]) -> Iterator[tuple[str, Figure]]:
    """Yield the named image grids of the first case, on the attacked model."""
    first_run = scorings[0].run
    first_image_scorings = [
        scoring
        for scoring in scorings
        if scoring.run.picture == first_run.picture and scoring.judge == scoring.run.attacked
    ]
    single_model = [
        scoring
        for scoring in first_image_scorings
        if scoring.experiment == "single"
        and (scoring.run.mask, scoring.run.target) == (first_run.mask, first_run.target)
    ]
    if single_model:
        scoring_by_judge = {scoring.judge: scoring for scoring in single_model}
        yield (
            "gradient",
            _plot_image_grid(
                [
                    [
                        (judge, np.sqrt(runner.compute_gradient_map(scoring)))
                        for judge, scoring in scoring_by_judge.items()
                    ]
                ]
            ),
        )
        image_rows: list[_ImageRow] = []
        for judge, method in dict.fromkeys((scoring.judge, scoring.run.method) for scoring in single_model):
            budget_scorings = [
                scoring for scoring in single_model if (scoring.judge, scoring.run.method) == (judge, method)
            ]
            image_rows.append(
                [
                    (f"{judge}, {method}, {scoring.run.epsilon}", runner.load_protected_image(scoring.run)[0])
                    for scoring in budget_scorings
                ]
            )
            image_rows.append([("its fill", runner.compute_fill(scoring)) for scoring in budget_scorings])
        yield "budget", _plot_image_grid(image_rows)
    if watermark_scorings := list(
        dict.fromkeys(scoring for scoring in first_image_scorings if scoring.experiment == "watermark")
    ):
        fills = [
            (
                scoring.judge,
                f"{scoring.judge}, {scoring.run.method}, {scoring.countermeasure}",
                runner.compute_fill(scoring),
            )
            for scoring in watermark_scorings
        ]
        yield (
            "watermark",
            _plot_image_grid([[fill[1:] for fill in fills if fill[0] == judge] for judge in runner.inpainters]),
        )


def save_figures(runner: ExperimentRunner, scorings: Sequence[Scoring], rows: pd.DataFrame) -> list[Path]:
    paths = []
    for name, figure in (*_generate_bar_charts(rows), *_generate_image_grids(runner, scorings)):
        paths.append(runner.output_directory / f"{name}.png")
        figure.savefig(paths[-1])
    return paths
