"""Arguments that several commands take."""

from typing import Annotated, Literal

import typer

# A source stays a str, because Path turns s3://bucket into s3:/bucket.
SOURCE_KINDS = (
    "folders of audio, known corpora, manifests, runs, tar shards or Parquet files, by path or by URL "
    "(s3://bucket/folder)"
)

Sources = Annotated[
    list[str], typer.Argument(metavar="SOURCE...", help=f"The clips: {SOURCE_KINDS}.", show_default=False)
]
Split = Annotated[str | None, typer.Option(metavar="NAME", help="Take only this split of the corpus.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use. The default is one a core.")]
Engine = Annotated[
    Literal["local", "ray"], typer.Option(help="What runs the work: this machine's processes, or Ray.")
]
RayAddress = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Join this Ray cluster, as HOST:PORT or auto. Implies --engine ray."
    ),
]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|cuda|cuda:N", help="Where models run. The default is a GPU, if there is one."),
]
