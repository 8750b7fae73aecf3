from pathlib import Path
from typing import Annotated

import typer

from solomix.web import REPORT_FILE


def compare(
    config: Annotated[
        Path,
        typer.Argument(metavar="CONFIG", help="A TOML file of arms, such as configs/compare-small.toml."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for everything. Work resumes from it.")
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCE", help="What the arms train on, in place of the config's `sources`."),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="The test clips. The default is the sources' held-out split."),
    ] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="In place of the config's `steps`.")] = None,
    workers: Annotated[
        int, typer.Option(min=1, help="Arms to train side by side, on one core each. One takes every core.")
    ] = 1,
) -> None:
    """Train separators that differ in their data or model, and say which differences are more than luck."""
    import solomix

    comparison = solomix.compare(
        config, sources or (), out=out, test=test or (), steps=steps, workers=workers
    )
    print(comparison.markdown)
    print(f"Report: {comparison.folder / REPORT_FILE}")
