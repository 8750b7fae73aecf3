"""Arguments that several commands take."""

from typing import Annotated, Literal

import typer

SOURCE_KINDS = (
    "folders of audio, known corpora, manifests, runs, tar shards or Parquet files, by path or by URL "
    "(s3://bucket/folder)"
)
JUDGE_HELP = (
    "Who says whether a sound is far or close: default, the path of your own table, llm, "
    "llm:HUB_ID_OR_FOLDER, or llm:MODEL@URL for an OpenAI-compatible endpoint."
)
STRATEGY_HELP = (
    "What sets each sound's level: the judge (distance), chance (random), or the judge's answers dealt out "
    "at random (shuffled)."
)
GAMMA_HELP = "How far a sound's level may be from that of the base, which is the mixture's first sound."

Strategy = Literal["distance", "random", "shuffled"]
# A source stays a str, because Path turns s3://bucket into s3:/bucket.
Sources = Annotated[
    list[str], typer.Argument(metavar="SOURCE", help=f"The clips: {SOURCE_KINDS}.", show_default=False)
]
Background = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SOURCE", help="Clips to put under mixtures as a background. Repeat it for several."
    ),
]
Split = Annotated[
    str | None, typer.Option(metavar="NAME", help="Take only this split of the corpus, such as train.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="The same seed gives the same result.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Processes to use. The default is one a core.")
]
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
    typer.Option(metavar="cpu|cuda|cuda:N", help="Where models run. Large ones take a GPU if there is one."),
]
Threshold = Annotated[
    float,
    typer.Option(
        metavar="P", help="Keep clips whose chance of holding one source (p_single) is at least this."
    ),
]
Detector = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="`large`, which is slower and more accurate and downloads YAMNet once, or a detector from "
        "`train detector` or `tune`.",
    ),
]
Module = Annotated[
    str | None,
    typer.Option(metavar="PACKAGE:FACTORY", help="Your own network, if the model was trained from one."),
]
TextEncoder = Annotated[
    str | None,
    typer.Option(metavar="ID_OR_FOLDER", help="The CLAP that the model was trained with, if it has moved."),
]
Port = Annotated[
    int, typer.Option(metavar="N", min=0, max=65535, help="The page's port. 0 takes a free one.")
]
Host = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS", help="The address to serve on. 0.0.0.0 serves other machines, under a secret link."
    ),
]
