"""How often a listening test finds a preference that is not there, and what it costs. Votes are simulated.

python benchmarks/listening.py
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binomtest

import solomix
from solomix.api.listening import opened_study
from solomix.audio.encode import write_wav
from solomix.evaluation.votes import summary

RATE_HZ = 16_000


def false_findings(num_voters: int, num_items: int, runs: int) -> None:
    """Neither system is better, but each recording and each voter leans one way."""
    rng, ours, plain = np.random.default_rng(0), 0, 0
    voter, item = np.indices((num_voters, num_items)).reshape(2, -1)
    for _ in range(runs):
        leaning = rng.normal(0, 0.3, num_voters)[voter] + rng.normal(0, 1, num_items)[item]
        points = np.digitize(leaning + rng.normal(0, 1, len(item)), [-0.3, 0.3]) / 2
        row = summary(pl.DataFrame({"voter": voter, "item": item, "audio": item, "points_a": points}))
        ours += row["p_value"] <= 0.05
        plain += binomtest(row["wins_a"], row["wins_a"] + row["wins_b"]).pvalue <= 0.05
    print(f"{num_voters} voters, {num_items} items: solomix {ours / runs:.1%}, sign test {plain / runs:.1%}")


def cost(num_items: int, num_voters: int = 20) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, rng = Path(name), np.random.default_rng(0)
        for part in ("audio", "a", "b"):
            write_wav(folder / f"{part}.wav", rng.integers(-9000, 9000, 10 * RATE_HZ, np.int16), RATE_HZ)
            (folder / part).mkdir()
            for number in range(num_items):
                (folder / part / f"{number}.wav").hardlink_to(folder / f"{part}.wav")
        rows = "".join(f"audio/{number}.wav,noise,hiss\n" for number in range(num_items))
        (folder / "items.csv").write_text(f"audio,caption,target\n{rows}")
        started_s = time.process_time()
        with opened_study(folder / "a", folder / "b", folder / "items.csv", folder / "study") as study:
            prepared_s = time.process_time() - started_s
            for voter in range(num_voters):
                study.join(f"{voter:012d}", f"Script {voter}", is_simulated=True)
            study.rows("UPDATE trials SET choice = '1'")
        started_s = time.process_time()
        solomix.votes(folder / "study")
        counted_s = time.process_time() - started_s
    print(f"{num_items} items of 10 s: prepared in {prepared_s:.1f} CPU s, counted in {counted_s:.2f} CPU s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    runs = parser.parse_args().runs
    for size in ((4, 100), (20, 30)):
        false_findings(*size, runs)
    for count in (30, 300):
        cost(count)
