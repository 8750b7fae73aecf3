"""The results of a listening test, as a page that opens without a server."""

from pathlib import Path
from typing import Any

import polars as pl

from solomix.listening.results import PEOPLE, finding
from solomix.listening.study import SOUNDS, SOUNDS_FOLDER, sound_name
from solomix.pages.shell import write_page


def write_votes_report(
    path: Path,
    settings: dict[str, Any],
    results: pl.DataFrame,
    by_item: pl.DataFrame,
    votes: pl.DataFrame,
    left_out: list[str],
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
            "finding": finding(rows.row(0, named=True)),
            "voters": voters.filter(is_simulated=voted_by != PEOPLE).to_dicts(),
        }
        for (voted_by,), rows in results.group_by("voted_by", maintain_order=True)
    ]
    write_page(
        path,
        "listening/report.html",
        name=path.parent.name,
        settings=settings,
        num_items=by_item["item"].n_unique(),
        left_out=left_out,
        # People's votes if there are any, which sort first.
        items=[
            row | {"sounds": {sound: f"{SOUNDS_FOLDER}/{sound_name(row['item'], sound)}" for sound in SOUNDS}}
            for row in by_item.filter(is_simulated=by_item["is_simulated"][0]).to_dicts()
        ],
        groups=groups,
    )
