"""`solomix judge`."""

from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import JUDGE_HELP, Device
from solomix.cli.summary import Summary
from solomix.io.folders import full_path
from solomix.messages import counted


def judge(
    pairs: Annotated[
        Path,
        typer.Option(metavar="TABLE", help="A table whose columns base and candidate each describe a sound."),
    ],
    out: Annotated[Path, typer.Option(metavar="ANSWERS.csv", help="Gets each pair's three chances.")],
    judge: Annotated[str, typer.Option(metavar="NAME", help=JUDGE_HELP)] = "default",
    device: Device = None,
) -> Summary:
    """Say whether each candidate sound would be far, same or close beside its base."""
    answers = solomix.judge(pairs, out, judge, device=device)
    facts = {"out": full_path(out), "pairs": len(answers), "judged": answers["p_far"].count()}
    facts |= answers.select(far="p_far", same="p_same", close="p_close").mean().row(0, named=True)
    shares = "far {far:.0%}, same {same:.0%}, close {close:.0%}".format_map(facts)
    text = f"Judged {facts['judged']:,} of {counted(len(answers), 'pair')} ({shares})."
    return Summary(facts, f"{text}\nAnswers: {facts['out']}")
