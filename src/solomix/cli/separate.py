from pathlib import Path
from typing import Annotated

import typer


def separate(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="A folder from `train separator`, or AudioSep's checkpoint."),
    ],
    sources: Annotated[list[str], typer.Argument(metavar="AUDIO", help="Audio files, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder of results for each recording.")],
    query: Annotated[
        list[str] | None, typer.Option(help="The sound to keep, for a queried model. Repeat it for several.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Such as cpu or cuda:1.")] = None,
    module: Annotated[
        str | None,
        typer.Option(metavar="PACKAGE:FACTORY", help="Your own module, if it was trained from one."),
    ] = None,
    text_encoder: Annotated[str | None, typer.Option(help="The model's CLAP, if it has moved.")] = None,
) -> None:
    """Separate recordings of any length and rate."""
    import solomix

    written = solomix.separate(
        model, sources, out, query, device=device, module=module, text_encoder=text_encoder
    )
    print(f"{len(written):,} separated sound(s) in {out}")
