from pathlib import Path
from typing import Annotated

import typer

import solomix
from solomix.cli.options import SOURCE_KINDS, Seed, Sources, Split, Workers
from solomix.cli.summary import Summary
from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.messages import clips_and_segments, counted

NAMES_BY_COUNT = {2: ("train", "test"), 3: ("train", "validation", "test")}


def split(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="MANIFEST", help="A new .csv or .parquet file.")],
    fractions: Annotated[
        str,
        typer.Option(
            metavar="SIZES",
            help="Relative sizes: TRAIN:VALIDATION:TEST, TRAIN:TEST, or named, as in fit=9:holdout=1.",
        ),
    ] = "8:1:1",
    seed: Seed = 0,
    split: Split = None,
    workers: Workers = None,
) -> Summary:
    """Make splits that share no recording and no copy of a sound."""
    weights = _weights(fractions)

    out = full_path(out)
    clips = solomix.split(sources, out, fractions=weights, seed=seed, split=split, workers=workers)
    counts = dict(clips["split"].value_counts(sort=True).iter_rows())
    lines = []
    for name, count in counts.items():
        sounds = clips_and_segments(count, clips.filter(split=name)["start_s"].count())
        lines.append(f"  {name:<12}{count / clips.height:7.1%}  {sounds}")
    lines.append(f"Manifest: {out}. Give it as a SOURCE, with --split NAME.")
    return Summary({"out": out, "clips": clips.height, "splits": counts}, "\n".join(lines))


def overlap(
    train: Annotated[
        str,
        typer.Argument(metavar="TRAIN", help=f"The training clips: {SOURCE_KINDS}. The metadata is enough."),
    ],
    test: Annotated[str, typer.Argument(metavar="TEST", help="The test clips, given in the same way.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="MANIFEST", help="List the shared test clips in a new .csv or .parquet file."),
    ] = None,
    train_split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take only this split of TRAIN.")
    ] = None,
    test_split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take only this split of TEST.")
    ] = None,
    metadata_only: Annotated[
        bool, typer.Option("--metadata-only", help="Compare recordings and paths, and open no audio.")
    ] = False,
    workers: Workers = None,
) -> Summary:
    """Count the test clips that share a recording or a sound with the training data."""
    shared = solomix.overlap(
        train,
        test,
        out,
        train_split=train_split,
        test_split=test_split,
        metadata_only=metadata_only,
        workers=workers,
    )
    out, recordings = out and full_path(out), shared["recording"].n_unique()
    facts = {"out": out, "clips": shared.height, "recordings": recordings}
    text = f"Shared: {counted(shared.height, 'test clip')}, from {counted(recordings, 'recording')}"
    return Summary(facts, f"{text}\nManifest: {out}" if out else text)


def _weights(text: str) -> dict[str, float]:
    parts = [part.rpartition("=") for part in text.split(":")]
    given = [name for name, _, _ in parts]
    try:
        names = dict.fromkeys(given if any(given) else NAMES_BY_COUNT[len(parts)])
        return {name: float(weight) for name, (_, _, weight) in zip(names, parts, strict=True)}
    except (KeyError, ValueError):
        raise SolomixError(f"--fractions takes 8:1:1, 9:1 or fit=9:holdout=1, not {text!r}.") from None
