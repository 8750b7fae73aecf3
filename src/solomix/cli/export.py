from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.options import Split, Workers
from solomix.exports import ATTRIBUTION_FILE, FormatName


def export(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE...", help="Runs or other sources of clips, or else mixture sets."),
    ],
    format: Annotated[FormatName, typer.Option(help="The layout to write.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    licences: Annotated[
        list[str] | None,
        typer.Option("--licence", "--license", help="Keep only these licences, as in CC0,CC-BY."),
    ] = None,
    rate_hz: Annotated[
        int | None, typer.Option(help="The default is the format's own rate, or else each file's.")
    ] = None,
    split: Split = None,
    workers: Workers = None,
) -> None:
    """Write clips or mixtures in another tool's format, with their credits."""
    import solomix

    result = solomix.export(
        sources, out, format=format, licences=licences, rate_hz=rate_hz, split=split, workers=workers
    )
    print(f"{sum(result.counts.values()):,} exported to {out}, {sum(result.left_out.values()):,} left out")
    for name, count in result.counts.items():
        print(f"  {name:<12}{count:>9,}")
    print(f"Credits: {out / ATTRIBUTION_FILE}")
