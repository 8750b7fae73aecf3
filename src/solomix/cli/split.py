from pathlib import Path
from typing import Annotated

import typer

from solomix.cli.options import Sources, Split, Workers
from solomix.errors import SolomixError

NAMES_BY_COUNT = {2: ("train", "test"), 3: ("train", "validation", "test")}


def split(
    sources: Sources,
    out: Annotated[Path, typer.Option(metavar="MANIFEST", help="A new .csv or .parquet file.")],
    fractions: Annotated[
        str, typer.Option(help="TRAIN:VALIDATION:TEST, TRAIN:TEST, or named, as in fit=9:holdout=1.")
    ] = "8:1:1",
    seed: int = 0,
    split: Split = None,
    workers: Workers = None,
) -> None:
    """Make splits that share no recording and no copy of a sound."""
    weights = _weights(fractions)
    import solomix

    clips = solomix.split(sources, out, fractions=weights, seed=seed, split=split, workers=workers)
    for name, count in clips["split"].value_counts(sort=True).iter_rows():
        print(f"  {name:<12}{count:>9,} clips  {count / clips.height:6.1%}")
    print(f"Manifest: {out}. Give it as a SOURCE, with --split NAME.")


def overlap(
    train: Annotated[str, typer.Argument(help="The training SOURCE. Its metadata is enough.")],
    test: Annotated[str, typer.Argument(help="The test SOURCE.")],
    out: Annotated[
        Path | None, typer.Option(metavar="MANIFEST", help="List the test clips in a new .csv or .parquet.")
    ] = None,
    train_split: Split = None,
    test_split: Split = None,
) -> None:
    """Count the test clips that come from recordings in the training data."""
    import solomix

    shared = solomix.overlap(train, test, out, train_split=train_split, test_split=test_split)
    print(f"Shared: {shared.height:,} test clips, from {shared['recording'].n_unique():,} recordings")
    if out:
        print(f"Manifest: {out}")


def _weights(text: str) -> dict[str, float]:
    parts = [part.rpartition("=") for part in text.split(":")]
    given = [name for name, _, _ in parts]
    try:
        names = dict.fromkeys(given if any(given) else NAMES_BY_COUNT[len(parts)])
        return {name: float(weight) for name, (_, _, weight) in zip(names, parts, strict=True)}
    except (KeyError, ValueError):
        raise SolomixError(f"--fractions takes 8:1:1, 9:1 or fit=9:holdout=1, not {text!r}.") from None
