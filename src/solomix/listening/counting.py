"""Count a listening test's votes, and write its results."""

from pathlib import Path

import polars as pl

from solomix.io.folders import full_path
from solomix.listening.report import write_votes_report
from solomix.listening.results import vote_results
from solomix.listening.study import Study
from solomix.tables.user_tables import write_user_csv

RESULTS_PAGE, RESULTS_FILE, VOTES_FILE = "results.html", "results.csv", "votes.csv"


def votes(study: str | Path) -> pl.DataFrame:
    """The results so far: a row for all votes and one for each benchmark, with simulated voters apart.

    They are also written into the study as results.html and results.csv, beside votes.csv.
    """
    folder = full_path(study)
    with Study.open(folder) as opened:
        cast, settings, num_items = opened.votes(), opened.settings(), opened.num_items()
    results = vote_results(cast).with_columns(a=pl.lit(settings["a"]), b=pl.lit(settings["b"]))
    write_user_csv(folder / VOTES_FILE, cast)
    write_user_csv(folder / RESULTS_FILE, results.with_columns(pl.col(pl.Float64).round_sig_figs(4)))
    write_votes_report(folder / RESULTS_PAGE, settings, num_items, results, cast)
    return results
