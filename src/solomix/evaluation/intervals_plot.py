"""Place means and their intervals on one axis, for the macro in intervals.html."""

import math
from typing import Any

import polars as pl

from solomix.evaluation.scores import interval_text


def plotted(table: pl.DataFrame, sign: str = "") -> list[dict[str, Any]]:
    """A table's rows, with `mean`, `low` and `high` also as percentages of a width that holds 0.

    The axis holds every mean and seed. One wide interval would flatten the other rows, so the axis grows for
    intervals by at most its own length on each side, and the rest of them is cut off.
    """
    rows = table.to_dicts()
    points = [0.0, *(point for row in rows for point in (row["mean"], *row.get("by_seed", ())))]
    ends = [row[end] for row in rows for end in ("low", "high") if math.isfinite(row[end])]
    reach = max(max(points) - min(points), 1.0)
    least = max(min(points + ends), min(points) - reach)
    most = min(max(points + ends), max(points) + reach)

    def percent(value: float) -> float:
        return round(min(98, max(2, 2 + 96 * (value - least) / (most - least or 1))), 2)

    return [
        row
        | {f"{name}_at": percent(row[name]) for name in ("mean", "low", "high")}
        | {
            "has_interval": math.isfinite(row["low"]),
            "is_cut": {"low": row["low"] < least, "high": row["high"] > most},
            "zero_at": percent(0),
            "seeds_at": [percent(value) for value in row.get("by_seed", ())],
            "text": interval_text(row["mean"], row["low"], row["high"], sign),
        }
        for row in rows
    ]
