from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import Device, Module, TextEncoder
from solomix.cli.summary import Summary
from solomix.io.folders import full_path
from solomix.messages import counted

MAX_LISTED_FILES = 10


def separate(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A folder from `train separator`, or AudioSep's checkpoint."),
    ],
    sources: Annotated[list[str], typer.Argument(metavar="AUDIO", help="Audio files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder of results for each recording.")],
    query: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="The sound to keep, such as dog, if the model takes a query. Repeat it for several.",
        ),
    ] = None,
    like: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AUDIO", help="A recording of the sound to keep, in place of a query. Repeatable."
        ),
    ] = None,
    device: Device = None,
    module: Module = None,
    text_encoder: TextEncoder = None,
) -> Summary:
    """Separate recordings of any length and sample rate with a trained model."""
    written = solomix.separate(
        model, sources, out, query, like=like, device=device, module=module, text_encoder=text_encoder
    )
    out = full_path(out)
    lines = [f"{counted(len(written), 'separated sound')} in {out}"]
    lines += [f"  {path}" for path in written[:MAX_LISTED_FILES]]
    if len(written) > MAX_LISTED_FILES:
        lines.append(f"  and {len(written) - MAX_LISTED_FILES:,} more")
    return Summary({"out": out, "files": written}, "\n".join(lines))
