"""The reproduction's rows as Markdown tables, with the paper's printed figures beside them."""

from collections.abc import Iterator
from importlib.resources import as_file, files

import pandas as pd

_PAPER_METRICS = [
    f"{reference}_{name}" for reference in ("original", "target", "benign") for name in ("loss", "l2", "psnr", "ssim")
]
_ADDED_METRICS = ["pull", "change_psnr", "seconds"]


def _load_published_results() -> pd.DataFrame:
    """Return the means in Tables 3, 4 and 5 of Khachaturov et al.; Table 2 is a part of Table 4."""
    with as_file(files(__package__) / "printed.csv") as path:
        return pd.read_csv(path).assign(method="printed")


def _compute_group_means(rows: pd.DataFrame, key_columns: list[str], columns: list[str]) -> pd.DataFrame:
    groups = rows.groupby(key_columns, sort=False)
    return groups[columns].mean().assign(cases=groups.size()).reset_index()


def build_tables(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each table with its title."""
    published, rows_by_experiment = _load_published_results(), dict(list(rows.groupby("experiment")))
    empty_rows = rows[:0]
    single, epsilons = rows_by_experiment.get("single", empty_rows), rows["epsilon"].unique()
    is_white_box = single["attacked"] == single["judge"]
    for title, table, table_rows in (
        ("One model", 4, single[is_white_box]),
        ("Several models at once", 3, rows_by_experiment.get("several", empty_rows)),
        ("Transfer", 5, single[~is_white_box]),
    ):
        if len(table_rows):
            keys = ["epsilon", *["attacked"] * (table == 5), "judge", "method"]
            published_rows = published[(published["table"] == table) & published["epsilon"].isin(epsilons)].assign(
                attacked="rn"
            )
            combined_rows = pd.concat(
                [
                    _compute_group_means(table_rows, keys, _PAPER_METRICS + _ADDED_METRICS),
                    published_rows[keys + _PAPER_METRICS],
                ]
            )
            yield title, combined_rows.sort_values(keys)
    for title, experiment, key in (
        ("Countermeasures", "countermeasures", "countermeasure"),
        ("Alpha", "alpha", "alpha"),
        ("Unknown masks", "anywhere", "hole"),
        ("Watermark", "watermark", "countermeasure"),
    ):
        if experiment in rows_by_experiment:
            yield (
                title,
                _compute_group_means(
                    rows_by_experiment[experiment],
                    ["judge", "method", key],
                    ["target_loss", "target_l2", *_ADDED_METRICS],
                ),
            )


def format_markdown(rows: pd.DataFrame) -> str:
    return "\n".join(
        f"## {title}\n\n{table.astype(object).where(table.notna(), None).to_markdown(index=False, floatfmt='.3f')}\n"
        for title, table in build_tables(rows)
    )
