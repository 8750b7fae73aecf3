from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.curate import run_summary
from solomix.cli.mix import mixtures_summary
from solomix.cli.summary import Summary, command_line, next_steps


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder for the sounds and the results.")
    ] = Path("solomix-demo"),
) -> Summary:
    """Try solomix on synthesised sounds: curate them, then mix what was kept."""
    from solomix.demonstration import SOUNDS_FOLDER

    run, mixtures = solomix.demo(out)
    curated, mixed = run_summary(run), mixtures_summary(mixtures)
    steps = {
        "check the run by ear": command_line("review", run.folder),
        "curate your own audio": command_line("curate", "FOLDER", "--out", "RUN"),
    }
    lines = [f"Sounds: {run.folder.with_name(SOUNDS_FOLDER)}", curated.text, mixed.text, next_steps(steps)]
    return Summary({"curate": curated.facts, "mix": mixed.facts}, "\n".join(lines))
