from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.curate import print_run
from solomix.cli.mix import print_mixtures


def demo(out: Annotated[Path, typer.Option(help="An empty or new folder.")] = Path("solomix-demo")) -> None:
    """Try solomix on synthesised sounds: curate them, then mix what was kept."""
    import solomix

    run, mixtures = solomix.demo(out)
    print_run(run)
    print_mixtures(mixtures)
