"""The results of a listening test, as a page that opens without a server."""

from pathlib import Path
from typing import Any

import polars as pl

from solomix.listening.results import PEOPLE
from solomix.pages.shell import write_page


def write_votes_report(
    path: Path, settings: dict[str, Any], num_items: int, results: pl.DataFrame, votes: pl.DataFrame
) -> None:
    choice = pl.col("choice")
    voters = votes.group_by("voter", "is_simulated", maintain_order=True).agg(
        votes=pl.len(),
        share_a=pl.col("points_a").mean(),
        ties=(choice == "tie").mean(),
        option_1=(choice == "1").filter(choice != "tie").mean(),
        median_s=pl.col("seconds").median(),
    )
    groups = [
        {
            "is_simulated": voted_by != PEOPLE,
            "results": rows.to_dicts(),
            "voters": voters.filter(is_simulated=voted_by != PEOPLE).to_dicts(),
        }
        for (voted_by,), rows in results.group_by("voted_by", maintain_order=True)
    ]
    write_page(
        path,
        "listening/report.html",
        name=path.parent.name,
        settings=settings,
        num_items=num_items,
        groups=groups,
    )
