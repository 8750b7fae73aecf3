"""Shares, intervals and agreement, on votes that are made up for the test."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, ttest_1samp

from solomix.listening.results import agreement, finding, vote_results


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


def test_one_voter_gets_students_interval_and_the_sign_test():
    points = np.random.default_rng(0).choice([0, 0.5, 1], 80, p=[0.3, 0.1, 0.6])
    row, plain = overall([points]), ttest_1samp(points, 0.5)
    assert (row["share_a_low"], row["share_a_high"]) == pytest.approx(plain.confidence_interval())
    assert row["p_value"] == pytest.approx(plain.pvalue)
    wins, losses = int((points == 1).sum()), int((points == 0).sum())
    assert row["recordings_p_value"] == pytest.approx(binomtest(wins, wins + losses).pvalue)


@pytest.mark.parametrize("vote", [0, 0.5, 1])
def test_a_second_voters_single_vote_changes_little(vote):
    alone, late = np.arange(100) < 90, np.r_[vote, np.full(99, np.nan)]
    before, after = overall([alone]), overall([alone, late])
    assert after["p_value"] < 1e-6 and after["share_a_low"] == pytest.approx(before["share_a_low"], abs=0.015)


@pytest.mark.parametrize("for_b", [(0, 11, 22), (0, 10, 20), (0, 1, 12), (0, 1, 2)])
def test_27_to_3_from_three_voters_names_the_winner(for_b):
    row = overall(~np.isin(np.arange(30), for_b).reshape(3, 10))
    assert row["p_value"] < 0.05 and row["share_a_low"] > 0.5 and "The votes favour A" in finding(row)
    assert (row["voters_for_a"], row["voters_p_value"]) == (3, 0.25)


def test_no_winner_comes_with_its_reason():
    assert "that takes 6 recordings" in finding(overall(np.ones((3, 4))))
    assert "could be anywhere from" in finding(overall([np.arange(20) % 2]))
    differing = overall([np.arange(100) < 95, np.arange(100) < 55])
    assert "These voters favour A on 55 of 60 recordings. But they differ" in finding(differing)


def test_simulated_votes_never_join_peoples():
    votes = [table(np.ones((2, 3))), table(np.zeros((2, 1)), "y"), table(np.zeros((5, 3)), is_simulated=True)]
    assert vote_results(pl.concat(votes)).select("voted_by", "benchmark", "votes", "share_a").rows() == [
        ("people", None, 8, 0.75),
        ("people", "x", 6, 1),
        ("people", "y", 2, 0),
        ("simulated voters", None, 15, 0),
        ("simulated voters", "x", 15, 0),
    ]
