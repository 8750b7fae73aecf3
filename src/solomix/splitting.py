"""Split clips without leaks, and find the leaks between two corpora."""

import math
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from solomix.corpus.fingerprints import file_fingerprints
from solomix.corpus.manifest_writer import MANIFEST_SUFFIXES, write_manifest
from solomix.corpus.outputs import new_table_file
from solomix.corpus.replaced import CURATED_FINGERPRINT
from solomix.corpus.shared_sound import sound_groups, usable_rows
from solomix.corpus.sources import Sources, as_sources, kind_of, read_sources
from solomix.corpus.splits import HAS_NO_ORIGIN, assign_splits, shared_clips, some_origins
from solomix.corpus.table import CLIP_SCHEMA, RUN_CLIPS, RUN_CLIPS_FILE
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
    sources, out = as_sources(sources), new_table_file(out, MANIFEST_SUFFIXES)
    fractions = _normalised(fractions)
    clips = _read_clips(sources, split)
    if clips.schema.get("role") == pl.String and "mixture" in clips["role"]:  # FUSS, or an export
        raise SolomixError(f"{clips.filter(role='mixture')['path'][0]} is a mixture, and {NO_MIXTURES}")
    if split is None and (names := clips["split"].drop_nulls().unique().sort().to_list()):
        log.warning(
            f"The sources' own splits ({', '.join(names)}) are replaced, and noted in 'original_split'. "
            "To divide only one of them, give --split."
        )
    groups = sound_groups(clips, workers)
    clips, groups = clips.filter(usable := usable_rows(groups)), groups.filter(usable)
    splits = assign_splits(clips, fractions, seed, groups["group"])
    clips = clips.with_columns(splits, original_split="split")
    write_manifest(out, _with_curated_fingerprints(clips, sources).drop("clip_id"))
    return clips


def overlap(
    train: Sources,
    test: Sources,
    out: str | Path | None = None,
    *,
    train_split: str | None = None,
    test_split: str | None = None,
    metadata_only: bool = False,
    workers: int | None = None,
) -> pl.DataFrame:
    """The clips of `test` that share a recording, such as a Freesound id, or a sound with `train`.

    Clips whose audio is absent are compared by their metadata, and with `metadata_only` all are.
    `out` gets the clips as a manifest.
    """
    out = None if out is None else new_table_file(out, MANIFEST_SUFFIXES)
    train_clips = _read_clips(train, train_split, keep_absent=True)
    test_clips = _read_clips(test, test_split, keep_absent=True)
    is_shared = test_clips["clip_id"].is_in(shared_clips(test_clips, train_clips)["clip_id"].implode())
    both = pl.concat(clips.select(list(CLIP_SCHEMA)) for clips in (train_clips, test_clips))
    if not metadata_only:
        groups = sound_groups(both, workers)
        train_groups = groups["group"].head(train_clips.height)
        is_shared |= groups["group"].slice(train_clips.height).is_in(train_groups.implode())
        both = both.filter(groups["problem"].is_not_null())
    if both.height and not metadata_only:
        log.info(f"Only the metadata is compared for {counted(both.height, 'clip')} with no readable sound.")
    if count := both.filter(HAS_NO_ORIGIN).height:
        log.warning(f"No recording is named for {counted(count, 'clip')} that can be compared only by path.")
    if (shared := test_clips.filter(is_shared)).height:
        log.warning(
            f"{shared.height:,} of the {test_clips.height:,} test clips share a recording or a sound with "
            "the training data, so scores on them may be too high. Leave these out of one side: "
            f"{some_origins(shared)}."
        )
    if out:
        write_manifest(out, shared.drop("clip_id"))
    return shared


def _with_curated_fingerprints(clips: pl.DataFrame, sources: list[str | Path]) -> pl.DataFrame:
    """The manifest takes the place of a run, so it too must notice when the run's audio is replaced."""
    runs = [place for place in map(locate, sources) if kind_of(place) == "run"]
    if not runs:
        return clips
    paths = pl.concat(RUN_CLIPS.read(run / RUN_CLIPS_FILE if run.is_dir() else run)["path"] for run in runs)
    now = pl.when(pl.col("path").is_in(paths.implode())).then(file_fingerprints(clips["path"]))
    return clips.with_columns(pl.coalesce(now, f"^{CURATED_FINGERPRINT}$").alias(CURATED_FINGERPRINT))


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
