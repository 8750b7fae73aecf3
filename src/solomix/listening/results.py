"""What the votes of a listening test say: shares, intervals, a test, and agreement between voters.

A table of votes has a row for each voter and item: `voter`, `item`, `audio`, `benchmark`, `is_simulated`
and `points_a`, which is 1 for system A, 0 for system B and 0.5 for a tie.
"""

from typing import Any

import numpy as np
import polars as pl

from solomix.evaluation.intervals import bootstrap

TAIL = 0.025  # each side of a 95% interval
RESULT_SCHEMA = pl.Schema(
    {
        "voted_by": pl.String(),  # "people" or "simulated voters"
        "benchmark": pl.String(),  # null for all of them together
        "voters": pl.Int64(),
        "items": pl.Int64(),
        "votes": pl.Int64(),
        "wins_a": pl.Int64(),
        "ties": pl.Int64(),
        "wins_b": pl.Int64(),
        "share_a": pl.Float64(),
        "share_b": pl.Float64(),
        "share_a_low": pl.Float64(),
        "share_a_high": pl.Float64(),
        "p_value": pl.Float64(),
        "agreement": pl.Float64(),
    }
)
PEOPLE, SIMULATED = "people", "simulated voters"


def vote_results(votes: pl.DataFrame) -> pl.DataFrame:
    """A row for all votes, then one for each benchmark. People and simulated voters are never pooled."""
    rows = []
    for voted_by, is_simulated in ((PEOPLE, False), (SIMULATED, True)):
        theirs = votes.filter(is_simulated=is_simulated).sort("benchmark", "item", "voter")
        parts = theirs.group_by("benchmark", maintain_order=True)
        found = [(name, summary(part)) for (name,), part in parts]
        if found:
            found.insert(0, (None, found[0][1] if len(found) == 1 else summary(theirs)))
        rows += [{"voted_by": voted_by, "benchmark": name} | row for name, row in found]
    return pl.DataFrame(rows, RESULT_SCHEMA)


def agreement(votes: pl.DataFrame) -> float | None:
    """Park et al.'s measure: 1 for the same choice, 0.5 for a system against a tie, 0 for opposite choices.

    It is averaged over the items that two voters share, then over pairs. None if no two share an item.
    """
    numbered = votes.with_columns(pl.col("voter").rank("dense").cast(pl.String))
    points = numbered.pivot("voter", index="item", values="points_a").drop("item").to_numpy().T
    by_pair: list[float] = []
    for at in range(1, len(points)):
        alike = 1 - abs(points[:at] - points[at])  # NaN where either has not voted
        shared = np.isfinite(alike).sum(axis=1)
        by_pair += list(np.nansum(alike, axis=1)[shared > 0] / shared[shared > 0])
    return float(np.mean(by_pair)) if by_pair else None


def summary(votes: pl.DataFrame) -> dict[str, Any]:
    """One row of the results."""
    points, num_voters = votes["points_a"].to_numpy(), votes["voter"].n_unique()
    # Items cut from one file are one recording. A lone voter's interval holds for that voter alone.
    clusters = [votes[name].rank("dense") for name in ("audio", "voter")[: min(2, num_voters)]]
    draws = bootstrap(points, *clusters)
    share, low, high = draws.interval()
    # A bootstrap sees no doubt in unanimous votes. So leave room for a kind of recording that is rare
    # enough to have been missed, and goes the other way. For unanimous votes this is the sign test.
    num_recordings = votes["audio"].n_unique()
    seen = TAIL ** (1 / num_recordings)
    least_p = min(1.0, 2 * (0.5 / max(share, 1 - share)) ** num_recordings)
    return {
        "voters": num_voters,
        "items": votes["item"].n_unique(),
        "votes": len(votes),
        "wins_a": int((points == 1).sum()),
        "ties": int((points == 0.5).sum()),
        "wins_b": int((points == 0).sum()),
        "share_a": share,
        "share_b": 1 - share,
        "share_a_low": max(0.0, min(low, share * seen)),
        "share_a_high": min(1.0, max(high, 1 - (1 - share) * seen)),
        "p_value": max(least_p, draws.p_value(0.5)),
        "agreement": agreement(votes),
    }
