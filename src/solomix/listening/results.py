"""What the votes of a listening test say: shares, intervals, a test, and agreement between voters.

A table of votes has a row for each voter and item: `voter`, `item`, `audio`, `benchmark`, `is_simulated`
and `points_a`, which is 1 for system A, 0 for system B and 0.5 for a tie.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.special import bdtr, stdtr, stdtrit

from solomix.messages import counted

TAIL = 0.025  # each side of a 95% interval
MIN_FOR_A_SIGN_TEST = 6  # five that all agree give p = 0.0625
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
        # Sign tests: how many gave most of their points to each system, and the p-value of that split.
        "recordings_for_a": pl.Int64(),
        "recordings_for_b": pl.Int64(),
        "recordings_p_value": pl.Float64(),
        "voters_for_a": pl.Int64(),
        "voters_for_b": pl.Int64(),
        "voters_p_value": pl.Float64(),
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
    points = votes["points_a"].to_numpy()
    share, (low, high, p_value) = float(points.mean()), _clustered_t_test(votes)
    # Unanimous votes have no variance, so a t-test alone would give them an interval of no width. It is
    # widened to allow for rare, unsampled recordings that go the other way, as an exact sign test does.
    num_recordings = votes["audio"].n_unique()
    seen = TAIL ** (1 / num_recordings)
    least_p = min(1.0, 2 * (0.5 / max(share, 1 - share)) ** num_recordings)
    return {
        "voters": votes["voter"].n_unique(),
        "items": votes["item"].n_unique(),
        "votes": len(votes),
        "wins_a": int((points == 1).sum()),
        "ties": int((points == 0.5).sum()),
        "wins_b": int((points == 0).sum()),
        "share_a": share,
        "share_b": 1 - share,
        "share_a_low": max(0.0, min(low, share * seen)),
        "share_a_high": min(1.0, max(high, 1 - (1 - share) * seen)),
        "p_value": max(least_p, p_value),
        "agreement": agreement(votes),
        **_sign_test(votes, "audio", "recordings"),
        **_sign_test(votes, "voter", "voters"),
    }


def finding(row: Mapping[str, Any]) -> str:
    """What a row of the results shows, in words, and the reason if it shows no preference."""
    side = "a" if row["share_a"] > 0.5 else "b"
    leader, share = side.upper(), row[f"share_{side}"]
    if row["p_value"] <= 2 * TAIL:
        found = f"The votes favour {leader}, with {share:.1%} of the points."
        if row["voters"] < MIN_FOR_A_SIGN_TEST:
            found += f" With {counted(row['voters'], 'voter')}, that says little of other listeners."
        return found
    won, decided = row[f"recordings_for_{side}"], row["recordings_for_a"] + row["recordings_for_b"]
    if row["recordings_p_value"] <= 2 * TAIL and won > decided / 2 and row["voters"] > 1:
        return (
            f"These voters favour {leader} on {won:,} of {decided:,} recordings. But they differ too much "
            "from each other to say that other listeners would. More voters would tell."
        )
    if row["items"] < MIN_FOR_A_SIGN_TEST:
        return f"The votes cannot show a preference yet: that takes {MIN_FOR_A_SIGN_TEST} recordings or more."
    return (
        f"The votes do not show that either system is preferred: A's share could be anywhere from "
        f"{row['share_a_low']:.1%} to {row['share_a_high']:.1%}. More votes would narrow that."
    )


def item_results(votes: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """A row for each of `items` and each kind of voter, also where nobody has voted on it yet."""
    points = pl.col("points_a")
    tallies = votes.group_by("is_simulated", "item").agg(
        wins_a=(points == 1).sum(),
        ties=(points == 0.5).sum(),
        wins_b=(points == 0).sum(),
        share_a=points.mean(),
    )
    kinds = pl.DataFrame({"is_simulated": sorted(set(votes["is_simulated"])) or [False]})
    return (
        kinds.join(items, how="cross")
        .join(tallies, ["is_simulated", "item"], "left")
        .with_columns(pl.col("wins_a", "ties", "wins_b").fill_null(0))
        .sort("is_simulated", "item")
    )


def _clustered_t_test(votes: pl.DataFrame) -> tuple[float, float, float]:
    """The 95% interval of A's share, and the p-value of an even split.

    The variance is clustered by recording and by voter (Cameron, Gelbach and Miller), with Satterthwaite's
    degrees of freedom. Items cut from one file are one recording. Voters add to the variance only as far as
    they differ by more than chance, so one who casts a few votes changes little.
    """
    share = votes["points_a"].to_numpy().mean()
    recordings, voters = votes["audio"].n_unique(), votes["voter"].n_unique()
    if recordings == 1:
        return 0.0, 1.0, 1.0

    def variance(*cluster: str) -> float:
        sums = votes.group_by(cluster).agg((pl.col("points_a") - share).sum())["points_a"].to_numpy()
        return float(sums @ sums) / len(votes) ** 2 * len(sums) / (len(sums) - 1)

    of_recordings = variance("audio")
    of_voters = max(0.0, variance("voter") - variance("voter", "audio")) if voters > 1 else 0.0
    if (total := of_recordings + of_voters) < 1e-20:
        return share, share, float(share == 0.5)
    freedom = total**2 / (of_recordings**2 / (recordings - 1) + of_voters**2 / max(voters - 1, 1))
    margin = float(stdtrit(freedom, 1 - TAIL)) * total**0.5
    return share - margin, share + margin, 2 * float(stdtr(freedom, -abs(share - 0.5) / total**0.5))


def _sign_test(votes: pl.DataFrame, column: str, name: str) -> dict[str, Any]:
    """Each value of `column` counts once, for the system that got most of its points. Draws are left out."""
    shares = votes.group_by(column).agg(pl.col("points_a").mean())["points_a"]
    for_a, for_b = int((shares > 0.5).sum()), int((shares < 0.5).sum())
    p_value = min(1.0, 2 * float(bdtr(min(for_a, for_b), for_a + for_b, 0.5)))
    return {f"{name}_for_a": for_a, f"{name}_for_b": for_b, f"{name}_p_value": p_value}
