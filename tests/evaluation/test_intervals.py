import math

import numpy as np
import pytest
from scipy import stats

from solomix.evaluation.intervals import bootstrap, mean_interval


@pytest.mark.parametrize("count", [3, 5, 40, 900])
def test_independent_values_get_students_interval(count):
    values = np.random.default_rng(count).normal(2, 3, count)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    found = mean_interval(values)
    assert found.mean == pytest.approx(values.mean())
    assert found.high - found.low == pytest.approx(high - low, rel=0.08)


def test_repeats_of_a_cluster_add_no_certainty():
    values = np.random.default_rng(0).normal(size=30)
    names = [f"recording {number}" for number in range(30)]
    assert mean_interval(np.tile(values, 20), names * 20) == pytest.approx(mean_interval(values, names))


def test_a_grouping_given_twice_counts_once():
    values, ids = np.random.default_rng(0).normal(size=60), np.arange(60) // 2
    assert mean_interval(values, ids, ids) == pytest.approx(mean_interval(values, ids))


@pytest.mark.parametrize(
    ("rows", "row_spread", "column_spread", "kept", "most"),
    [
        (3, 1, 0.3, 1, 0.98),
        (3, 0.1, 1, 1, 1),
        (3, 0, 0, 1, 1),
        (4, 0.5, 0.5, 0.5, 0.99),
        (20, 0.3, 0.3, 0.3, 0.98),
    ],
)
def test_crossed_intervals_cover_the_truth(rows, row_spread, column_spread, kept, most):
    random, trials = np.random.default_rng(rows), 400
    covered = plainly_covered = 0
    for trial in range(trials):
        row, column = np.nonzero(random.random((rows, 40)) < kept)
        values = random.normal(size=len(row))
        values += random.normal(0, row_spread, rows)[row] + random.normal(0, column_spread, 40)[column]
        found = mean_interval(values, row, column, seed=trial, draws=399)
        covered += found.low <= 0 <= found.high
        plainly_covered += abs(values.mean()) <= 1.96 * stats.tstd(values) / len(values) ** 0.5
    assert 0.92 <= covered / trials <= most
    assert not row_spread or plainly_covered / trials < 0.85


def test_the_p_value_agrees_with_the_interval():
    random = np.random.default_rng(1)
    values, groupings = random.exponential(size=80), (np.arange(80) % 4, np.arange(80) // 4)
    found = mean_interval(values, *groupings)
    for end, outwards in ((found.low, -1e-9), (found.high, 1e-9)):
        assert bootstrap(values, *groupings).p_value(end + outwards) <= 0.05
        assert bootstrap(values, *groupings).p_value(end - outwards) > 0.05


def test_one_or_two_clusters_prove_nothing():
    assert mean_interval([1, 3]) == (2, -math.inf, math.inf)
    assert mean_interval([1, 2, 3], ["a"] * 3, [0, 1, 2]) == (2, -math.inf, math.inf)
    assert bootstrap([1, 2, 3], ["a"] * 3).p_value() == 1
    assert mean_interval([0, 0, 0]) == (0, 0, 0)
    assert bootstrap([0, 0, 0]).p_value() == 1


@pytest.mark.parametrize("arguments", [([],), ([1, math.nan],), ([1, 2], [0])])
def test_bad_values_are_refused(arguments):
    with pytest.raises(ValueError, match="needs"):
        mean_interval(*arguments)
