"""`solomix judge`."""

from pathlib import Path
from typing import Annotated

import typer


def judge(
    pairs: Annotated[Path, typer.Option(help="A table with the columns base and candidate.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    judge: Annotated[
        str,
        typer.Option(
            help="default, the path of your own table, llm, llm:HUB_ID_OR_FOLDER, "
            "or llm:MODEL@URL for an OpenAI-compatible endpoint."
        ),
    ] = "default",
) -> None:
    """Say whether each candidate sound would be far, same or close beside its base."""
    from solomix.api import judging

    answers = judging.judge(pairs, out, judge)
    far, same, close = answers.select("p_far", "p_same", "p_close").mean().row(0)
    shares = f"far {far:.0%}, same {same:.0%}, close {close:.0%}"
    typer.echo(f"Judged {answers['p_far'].count():,} of {len(answers):,} pairs ({shares}). Wrote {out}")
