"""Shares, intervals and agreement, on votes that are made up for the test."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from solomix.listening.results import agreement, vote_results


def table(points, benchmark="x", is_simulated=False):
    """`points` is (voters, items), with NaN for no vote."""
    rows = [
        (f"v{voter}", f"{benchmark}{item}", f"{benchmark}{item}.wav", benchmark, is_simulated, float(value))
        for (voter, item), value in np.ndenumerate(points)
        if not np.isnan(value)
    ]
    return pl.DataFrame(
        rows, ["voter", "item", "audio", "benchmark", "is_simulated", "points_a"], orient="row"
    )


def overall(points):
    return vote_results(table(points)).row(0, named=True)


def test_a_tie_is_half_a_point_and_half_an_agreement():
    row = overall([[1, 1, 0.5, 0], [1, 0.5, 0.5, 1]])
    assert (row["wins_a"], row["ties"], row["wins_b"]) == (4, 3, 1)
    assert (row["share_a"], row["share_b"]) == (5.5 / 8, 2.5 / 8)
    assert row["agreement"] == (1 + 0.5 + 1 + 0) / 4


@pytest.mark.parametrize("seed", range(5))
def test_agreement_averages_over_shared_items_and_then_pairs(seed):
    points = np.random.default_rng(seed).choice([0, 0.5, 1, np.nan, np.nan], (6, 5))
    by_pair = []
    for one, other in combinations(points, 2):
        shared = [(x, y) for x, y in zip(one, other, strict=True) if not np.isnan(x + y)]
        by_pair += [np.mean([1 if x == y else 0.5 * (0.5 in (x, y)) for x, y in shared])] if shared else []
    assert agreement(table(points)) == pytest.approx(np.mean(by_pair))
    assert agreement(table(points[:1])) is None


@pytest.mark.parametrize("voters", [1, 4])
@pytest.mark.parametrize("items", [1, 3, 12])
def test_unanimous_votes_get_the_sign_test_over_recordings(voters, items):
    row, exact = overall(np.ones((voters, items))), binomtest(items, items)
    assert row["p_value"] == pytest.approx(exact.pvalue)
    assert (row["share_a_low"], row["share_a_high"]) == pytest.approx(
        (exact.proportion_ci().low * (items > 1), 1)
    )


def test_repeated_opinions_are_not_new_evidence():
    opinions = np.arange(20) < 13
    same_clips, same_voters = np.tile(opinions, (30, 1)), np.tile(opinions[:, None], (1, 30))
    assert binomtest(13 * 30, 20 * 30).pvalue < 1e-9  # what counting votes alone would claim
    for points in (same_clips, same_voters):
        row = overall(points)
        assert row["p_value"] > 0.1 and row["share_a_low"] < 0.5
    row = overall(np.random.default_rng(0).random((20, 30)) < 0.65)
    assert row["p_value"] < 0.01 and 0.5 < row["share_a_low"] < 0.65 < row["share_a_high"]


def test_simulated_votes_never_join_peoples():
    votes = [table(np.ones((2, 3))), table(np.zeros((2, 1)), "y"), table(np.zeros((5, 3)), is_simulated=True)]
    assert vote_results(pl.concat(votes)).select("voted_by", "benchmark", "votes", "share_a").rows() == [
        ("people", None, 8, 0.75),
        ("people", "x", 6, 1),
        ("people", "y", 2, 0),
        ("simulated voters", None, 15, 0),
        ("simulated voters", "x", 15, 0),
    ]
