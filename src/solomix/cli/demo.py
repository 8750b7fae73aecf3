from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.curate import run_summary
from solomix.cli.mix import mixtures_summary
from solomix.cli.summary import Summary


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder for the sounds and the results.")
    ] = Path("solomix-demo"),
) -> Summary:
    """Try solomix on synthesised sounds: curate them, then mix what was kept."""
    import solomix

    run, mixtures = solomix.demo(out)
    curated, mixed = run_summary(run), mixtures_summary(mixtures)
    return Summary({"curate": curated.facts, "mix": mixed.facts}, f"{curated.text}\n{mixed.text}")
