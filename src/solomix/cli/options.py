"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="SOURCE", help="Folders of audio, known corpora, manifests or runs.", show_default=False
    ),
]
Split = Annotated[str | None, typer.Option(help="Take only this split of the corpus.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use. The default is one a core.")]
