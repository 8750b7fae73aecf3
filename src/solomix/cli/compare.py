from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import SOURCE_KINDS, Device
from solomix.cli.summary import Summary
from solomix.io.folders import REPORT_FILE


def compare(
    config: Annotated[
        Path,
        typer.Argument(
            metavar="CONFIG",
            help="A TOML file of arms (separators to train), such as configs/compare-small.toml.",
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for everything. Work resumes from it.")
    ],
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SOURCE",
            help=f"What the arms train on, in place of the config's `sources`: {SOURCE_KINDS}.",
        ),
    ] = None,
    test: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="The test clips. The default is the sources' held-out split."),
    ] = None,
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Training steps for each arm, in place of the config's `steps`."
        ),
    ] = None,
    workers: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            help="Arms to train side by side, on one core each. With 1, an arm takes every core.",
        ),
    ] = 1,
    device: Device = None,
) -> Summary:
    """Train separators that differ in their data or model, and say which differences are more than luck."""
    from solomix.engine.process import allow_more_kernels

    allow_more_kernels()

    comparison = solomix.compare(
        config, sources or (), out=out, test=test or (), steps=steps, workers=workers, device=device
    )
    facts = {
        "out": comparison.folder,
        "report": comparison.folder / REPORT_FILE,
        "means": comparison.means.to_dicts(),
        "differences": comparison.differences.to_dicts(),
        "notes": comparison.notes,
    }
    return Summary(facts, f"{comparison.markdown}\nReport: {facts['report']}")
