from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import SOURCE_KINDS, Split, Workers
from solomix.cli.summary import Summary
from solomix.exports import ATTRIBUTION_FILE, FormatName
from solomix.messages import tally


def export(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help=f"Sets from `solomix mix`, or else clips: {SOURCE_KINDS}."),
    ],
    format: Annotated[FormatName, typer.Option(help="The layout to write.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    licences: Annotated[
        list[str] | None,
        typer.Option(
            "--licence", "--license", metavar="NAMES", help="Keep only these licences, as in CC0,CC-BY."
        ),
    ] = None,
    rate_hz: Annotated[
        int | None,
        typer.Option(
            metavar="HZ",
            help="Resample to this rate. The default is the format's own rate, or else each file's.",
        ),
    ] = None,
    split: Split = None,
    workers: Workers = None,
) -> Summary:
    """Write clips or mixtures in another tool's format, with their credits."""
    result = solomix.export(
        sources, out, format=format, licences=licences, rate_hz=rate_hz, split=split, workers=workers
    )
    facts = {
        "out": result.folder,
        "credits": result.folder / ATTRIBUTION_FILE,
        "exported": sum(result.counts.values()),
        "left_out": sum(result.left_out.values()),
        "exported_by_split": result.counts,
        "left_out_by_reason": result.left_out,
    }
    lines = [
        f"{tally(result.kinds)} exported to {result.folder}, {facts['left_out']:,} left out",
        *(f"  {name:<12}{count:>9,}" for name, count in result.counts.items()),
        f"Credits: {facts['credits']}",
    ]
    return Summary(facts, "\n".join(lines))
