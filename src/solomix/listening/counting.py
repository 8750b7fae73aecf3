"""Count a listening test's votes, and write its results."""

from collections.abc import Collection
from pathlib import Path

import polars as pl

from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.listening.report import write_votes_report
from solomix.listening.results import item_results, vote_results
from solomix.listening.study import Study, folded_name
from solomix.messages import some_of
from solomix.tables.user_tables import write_user_csv

RESULTS_PAGE, RESULTS_FILE, VOTES_FILE = "results.html", "results.csv", "votes.csv"
ITEMS_FILE = "results-by-item.csv"


def votes(study: str | Path, *, leave_out: str | Collection[str] = ()) -> pl.DataFrame:
    """The results so far: a row for all votes and one for each benchmark, with simulated voters apart.

    They are also written into the study as results.html and results.csv, beside votes.csv and
    results-by-item.csv. The voters named in `leave_out` are not counted, and the page says so.
    """
    folder = full_path(study)
    with Study.open(folder) as opened:
        given, settings, items, voters = opened.votes(), opened.settings(), opened.items(), opened.voters()
    left_out = _voters_named(
        [leave_out] if isinstance(leave_out, str) else leave_out, [each["voter"] for each in voters]
    )
    given = given.with_columns(is_left_out=pl.col("voter").is_in(left_out))
    counted = given.filter(~pl.col("is_left_out"))
    results = vote_results(counted).with_columns(a=pl.lit(settings["a"]), b=pl.lit(settings["b"]))
    by_item = item_results(counted, items)
    write_user_csv(folder / VOTES_FILE, given)
    write_user_csv(folder / ITEMS_FILE, by_item)
    write_user_csv(folder / RESULTS_FILE, results.with_columns(pl.col(pl.Float64).round_sig_figs(4)))
    write_votes_report(folder / RESULTS_PAGE, settings, results, by_item, counted, left_out)
    return results


def _voters_named(names: Collection[str], voters: list[str]) -> list[str]:
    known = {folded_name(voter): voter for voter in voters}
    if unknown := [name for name in names if folded_name(name) not in known]:
        raise SolomixError(
            f"No voter is called {some_of(unknown)}, so none can be left out by that name. "
            f"The voters are: {', '.join(voters) or 'none yet'}."
        )
    return sorted({known[folded_name(name)] for name in names})
