"""Intervals for a mean whose values come in clusters, such as seeds, recordings or clips.

Each grouping is bootstrapped by weighting whole clusters at random. A plain bootstrap of three clusters is
less than half as wide as it should be, so its draws are scaled to the jackknife's variance and given the
tails of Student's t. The errors of crossed groupings are added, with what they share counted once.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

DRAWS = 9_999
DRAWS_AT_ONCE = 512  # so that their weights stay in the processor's cache
MIN_CLUSTERS = 3  # of two, Student's t makes a 95% interval 25 standard errors wide
MAX_CLUSTERS = 500  # more are pooled at random for the draws, which bounds time and memory


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


class Bootstrap(NamedTuple):
    mean: float
    errors: np.ndarray  # sorted; none if a grouping has too few clusters

    def interval(self, confidence: float = 0.95) -> Interval:
        if not 0 < confidence < 1:
            raise ValueError(f"confidence must be between 0 and 1, not {confidence}")
        mean, errors = self
        # The rank at which `p_value` reaches 1 - confidence, so that the two never disagree.
        rank = math.floor(round((1 - confidence) / 2 * (len(errors) + 1), 6))
        if rank < 1:
            return Interval(mean, -math.inf, math.inf)
        return Interval(mean, mean + float(errors[rank - 1]), mean + float(errors[-rank]))

    def p_value(self, null: float = 0.0) -> float:
        """Two-sided. It is at most 0.05 exactly when the 95% interval leaves out `null`."""
        means = self.mean + self.errors
        beyond = min(np.sum(means <= null), np.sum(means >= null))
        return min(1.0, 2 * (int(beyond) + 1) / (len(means) + 1))


def mean_interval(
    values: ArrayLike, *cluster_ids: ArrayLike, confidence: float = 0.95, seed: int = 0, draws: int = DRAWS
) -> Interval:
    """The mean of `values`, and its interval. Each of `cluster_ids` names every value's cluster.

    Fewer than MIN_CLUSTERS say too little of other clusters, so the ends are then infinite. Values that are
    all equal give no width.
    """
    return bootstrap(values, *cluster_ids, seed=seed, draws=draws).interval(confidence)


def bootstrap(values: ArrayLike, *cluster_ids: ArrayLike, seed: int = 0, draws: int = DRAWS) -> Bootstrap:
    """The draws behind `mean_interval`, for a caller that also wants a p-value."""
    numbers = np.asarray(values, np.float64)
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise ValueError("an interval needs a list of one or more finite numbers")
    groupings = [_numbered(ids) for ids in cluster_ids] or [np.arange(len(numbers))]
    if any(clusters.shape != numbers.shape for clusters in groupings):
        raise ValueError("each grouping needs one cluster id for each value")
    groupings.sort(key=np.max)
    mean = float(numbers.mean())
    if groupings[0].max() + 1 < MIN_CLUSTERS:
        return Bootstrap(mean, np.zeros(0))

    centred, rng, errors = numbers - mean, np.random.default_rng(seed), np.zeros(draws)
    variances = [_jackknife_variance(centred, clusters) for clusters in groupings]
    for position, (clusters, variance) in enumerate(zip(groupings, variances, strict=True)):
        # What two groupings share stays with the one that has fewer clusters, whose tails are wider.
        shared = [
            min(counted, _jackknife_variance(centred, _numbered(fewer * len(numbers) + clusters)))
            for fewer, counted in zip(groupings[:position], variances, strict=False)
        ]
        if (own := variance - max(shared, default=0)) > 0:
            errors += math.sqrt(own) * _unit_errors(centred, clusters, rng, draws)
    return Bootstrap(mean, np.sort(errors))


def _numbered(ids: ArrayLike) -> np.ndarray:
    return np.unique(np.asarray(ids), return_inverse=True)[1]


def _jackknife_variance(centred: np.ndarray, clusters: np.ndarray) -> float:
    sums, sizes = np.bincount(clusters, centred), np.bincount(clusters)
    return float(np.mean((sums / (len(centred) - sizes)) ** 2) * (len(sizes) - 1))


def _unit_errors(
    centred: np.ndarray, clusters: np.ndarray, rng: np.random.Generator, draws: int
) -> np.ndarray:
    """Draws of the mean's error, in standard errors, with the skew of the data."""
    sums, sizes = np.bincount(clusters, centred), np.bincount(clusters).astype(np.float64)
    # Where a few clusters hold most of the values, there are in effect only those few.
    freedom = max(1.0, sizes.sum() ** 2 / (sizes @ sizes) - 1)
    if len(sizes) > MAX_CLUSTERS:
        pools = rng.permutation(len(sizes)) % MAX_CLUSTERS
        sums, sizes = np.bincount(pools, sums), np.bincount(pools, sizes).astype(np.float64)
    means = np.empty(draws)
    for start in range(0, draws, DRAWS_AT_ONCE):
        part = means[start : start + DRAWS_AT_ONCE]
        weights = rng.standard_exponential((len(part), len(sizes)))
        np.divide(weights @ sums, weights @ sizes, out=part)
    return (means - means.mean()) / (means.std() or 1) / np.sqrt(rng.chisquare(freedom, draws) / freedom)
