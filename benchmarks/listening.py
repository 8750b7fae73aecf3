"""How often a listening test finds a preference that is not there. Votes are simulated.

python benchmarks/listening.py
"""

import argparse

import numpy as np
import polars as pl
from scipy.stats import binomtest

from solomix.listening.results import summary


def false_findings(num_voters: int, num_items: int, runs: int) -> None:
    """Neither system is better, but each recording and each of several voters leans one way."""
    rng, ours, plain = np.random.default_rng(0), 0, 0
    voter, item = np.indices((num_voters, num_items)).reshape(2, -1)
    for _ in range(runs):
        leaning = rng.normal(0, 0.3 * (num_voters > 1), num_voters)[voter] + rng.normal(0, 1, num_items)[item]
        points = np.digitize(leaning + rng.normal(0, 1, len(item)), [-0.3, 0.3]) / 2
        row = summary(pl.DataFrame({"voter": voter, "item": item, "audio": item, "points_a": points}))
        ours += row["p_value"] <= 0.05
        plain += binomtest(row["wins_a"], row["wins_a"] + row["wins_b"]).pvalue <= 0.05
    print(f"{num_voters} voters, {num_items} items: solomix {ours / runs:.1%}, sign test {plain / runs:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for size in ((1, 30), (3, 10), (2, 100), (4, 100), (8, 50), (20, 30)):
        false_findings(*size, runs)
