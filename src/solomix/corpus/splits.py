"""Splits that keep each recording, and each set of copies of a sound, on one side."""

import hashlib
import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import polars as pl

from solomix.corpus.duplicates import connected_groups
from solomix.corpus.readers.files import some_of
from solomix.corpus.readers.rows import OWN_RECORDING
from solomix.engine.progress import log
from solomix.errors import SolomixError


def assign_splits(
    clips: pl.DataFrame,
    fractions: Mapping[str, float],
    seed: int,
    fingerprints: Sequence[Hashable] | np.ndarray | None = None,
) -> pl.Series:
    """Name a split for each clip. Clips linked by recordings or by equal fingerprints share one.

    Each group draws its split from the seed and its recordings' names alone. So the fractions hold on
    average, and adding clips moves an old one only when they link its group to another recording.
    """
    if not (math.isclose(sum(fractions.values()), 1, abs_tol=1e-6) and min(fractions.values()) > 0):
        raise SolomixError(f"Split fractions must be above 0 and add up to 1, unlike {dict(fractions)}.")
    if fingerprints is not None and len(fingerprints) != len(clips):
        raise SolomixError(
            f"There are {len(fingerprints)} fingerprints for {len(clips)} clips. Give one each."
        )
    recordings = clips["recording"].to_list()
    partners = [_first_equal_rows(keys) for keys in (recordings, fingerprints) if keys is not None]
    groups = connected_groups(len(clips), np.tile(np.arange(len(clips)), len(partners)), np.concat(partners))
    group_names = clips.select(pl.col("recording").min().over(pl.Series(groups))).to_series()

    names = sorted(fractions)
    bounds = np.cumsum([fractions[name] for name in names])[:-1]
    draws = [_uniform(f"{seed}:{name}") for name in group_names]
    splits = pl.Series("split", names).gather(np.searchsorted(bounds, draws))
    for name in sorted(set(names).difference(splits.unique())):
        log.warning(
            f"The split '{name}' is empty: the clips form only {group_names.n_unique():,} separate groups. "
            "Add recordings, raise its fraction or change the seed."
        )
    return splits


def warn_of_shared_recordings(train: pl.DataFrame, test: pl.DataFrame) -> int:
    """Say how many clips of `test` come from a recording that is also in `train`, and return that count."""
    # Unrelated folders may each hold a "dog/1.wav", so a file that is its own recording goes by its path.
    origin = pl.when(pl.col("recording").str.starts_with(OWN_RECORDING)).then("path").otherwise("recording")
    shared = test.select(origin=origin).join(train.select(origin=origin), "origin", "semi")["origin"]
    if len(shared):
        log.warning(
            f"{len(shared):,} of the {len(test):,} test clips come from recordings that are also in the "
            f"training data, so scores on them may be too high. Leave these out of one side: "
            f"{some_of(shared.unique().sort().to_list())}."
        )
    return len(shared)


def _first_equal_rows(keys: Sequence[Hashable] | np.ndarray) -> np.ndarray:
    first_rows: dict[Hashable, int] = {}
    return np.array(
        [row if key is None else first_rows.setdefault(key, row) for row, key in enumerate(keys)], int
    )


def _uniform(key: str) -> float:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) / 2**64
