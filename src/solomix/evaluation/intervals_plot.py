"""Place means and their intervals on one axis, for the macro in intervals.html."""

import math
from typing import Any

import polars as pl

from solomix.evaluation.scores import interval_text


def plotted(table: pl.DataFrame, sign: str = "") -> list[dict[str, Any]]:
    """A table's rows, with `mean`, `low` and `high` also as percentages of a width that holds 0."""
    rows = table.to_dicts()
    points = (
        point for row in rows for point in (row["mean"], row["low"], row["high"], *row.get("by_seed", ()))
    )
    ends = list(filter(math.isfinite, points))
    least, most = min([0, *ends]), max([0, *ends])

    def percent(value: float) -> float:
        return round(min(100, max(0, 2 + 96 * (value - least) / (most - least or 1))), 2)

    return [
        row
        | {f"{name}_at": percent(row[name]) for name in ("mean", "low", "high")}
        | {"zero_at": percent(0), "text": interval_text(row["mean"], row["low"], row["high"], sign)}
        | {"seeds_at": [percent(value) for value in row.get("by_seed", ())]}
        for row in rows
    ]
