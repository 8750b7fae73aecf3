"""Split clips without leaks, and find the leaks between two corpora."""

import math
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from solomix.corpus.bank import open_bank
from solomix.corpus.copies import SKETCH_RATE_HZ, copies_in
from solomix.corpus.manifest_writer import MANIFEST_SUFFIXES, write_manifest
from solomix.corpus.outputs import new_table_file
from solomix.corpus.sources import Sources, as_sources, kind_of, read_sources
from solomix.corpus.splits import HAS_NO_ORIGIN, assign_splits, warn_of_shared_recordings
from solomix.errors import SolomixError
from solomix.io.locations import locate
from solomix.messages import counted, log

DEFAULT_FRACTIONS = {"train": 8, "validation": 1, "test": 1}
NO_MIXTURES = (
    "mixtures reuse clips. Give the clips that it was made from; to get separate sets, split those and mix "
    "each split."
)


def split(
    sources: Sources,
    out: str | Path,
    *,
    fractions: Mapping[str, float] = DEFAULT_FRACTIONS,
    seed: int = 0,
    split: str | None = None,
    workers: int | None = None,
) -> pl.DataFrame:
    """Write a manifest whose splits share no recording and no copy of a sound, and return its clips.

    `fractions` are weights, in any scale. `split` divides only that one of the sources' own splits.
    """
    sources, out, fractions = (
        as_sources(sources),
        new_table_file(out, MANIFEST_SUFFIXES),
        _normalised(fractions),
    )
    clips = _read_clips(sources, split)
    if clips.schema.get("role") == pl.String and "mixture" in clips["role"]:  # FUSS, or an export
        raise SolomixError(f"{clips.filter(role='mixture')['path'][0]} is a mixture, and {NO_MIXTURES}")
    if split is None and (names := clips["split"].drop_nulls().unique().sort().to_list()):
        log.warning(
            f"The sources' own splits ({', '.join(names)}) are replaced, and noted in 'original_split'. "
            "To divide only one of them, give --split."
        )
    bank, clips = open_bank(clips, sources, SKETCH_RATE_HZ, workers)
    splits = assign_splits(clips, fractions, seed, copies_in(bank, workers))
    clips = clips.with_columns(splits, original_split="split")
    write_manifest(out, clips.drop("clip_id"))
    return clips


def overlap(
    train: Sources,
    test: Sources,
    out: str | Path | None = None,
    *,
    train_split: str | None = None,
    test_split: str | None = None,
) -> pl.DataFrame:
    """The clips of `test` that come from a recording, such as a Freesound id, that `train` also has.

    Metadata is enough: no audio is opened, and none need be there. `out` gets the clips as a manifest.
    """
    out = None if out is None else new_table_file(out, MANIFEST_SUFFIXES)
    train_clips = _read_clips(train, train_split, keep_absent=True)
    test_clips = _read_clips(test, test_split, keep_absent=True)
    for side, clips in (("training", train_clips), ("test", test_clips)):
        if count := clips.filter(HAS_NO_ORIGIN).height:
            log.warning(
                f"No recording is named for {count:,} of {counted(clips.height, f'{side} clip')}, so those "
                "are compared only by path. `solomix split` also finds copies by their sound."
            )
    shared = warn_of_shared_recordings(train_clips, test_clips)
    if out:
        write_manifest(out, shared.drop("clip_id"))
    return shared


def _read_clips(sources: Sources, split: str | None, keep_absent: bool = False) -> pl.DataFrame:
    sources = as_sources(sources)
    for source in sources:
        if kind_of(locate(source)) == "mixture set":
            raise SolomixError(f"{source} is a mixture set, whose {NO_MIXTURES}")
    return read_sources(sources, split, keep_absent=keep_absent)


def _normalised(fractions: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(fractions, Mapping):
        raise SolomixError(f"Name each fraction, as in {DEFAULT_FRACTIONS}, unlike {fractions!r}.")
    # Manifests are read with their split names trimmed and in lower case.
    weights = {name.strip().lower(): weight for name, weight in fractions.items() if name.strip()}
    if not 2 <= len(weights) == len(fractions) or not all(0 < each < math.inf for each in weights.values()):
        raise SolomixError(
            f"Give two or more splits with different names and fractions above 0, unlike {dict(fractions)}."
        )
    return {name: weight / sum(weights.values()) for name, weight in weights.items()}
