"""Splits that keep each recording, and each set of copies of a sound, on one side."""

import hashlib
import math
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from solomix.corpus.copies import linked_groups
from solomix.corpus.readers.files import REAL_PATH, real_paths
from solomix.corpus.readers.rows import OWN_RECORDING
from solomix.errors import SolomixError
from solomix.messages import counted, log, some_of

# What corpora call their splits. "development" is Clotho's.
TRAINING_SPLITS = ("train", "training", "development")
VALIDATION_SPLITS = ("validation", "val", "valid", "dev")
TEST_SPLITS = ("test", "testing", "eval", "evaluate", "evaluation")
HELD_OUT_SPLITS = VALIDATION_SPLITS + TEST_SPLITS
ROLE_WORDS = {
    "train": {*TRAINING_SPLITS, "trainset", "trainval", "fit", "tr"},
    "held out": {*HELD_OUT_SPLITS, "holdout", "heldout", "hold", "held", "unseen", "testset", "cv", "tt"},
}

# Unrelated folders may each hold a "dog/1.wav", so a file that is its own recording goes by its path.
HAS_NO_ORIGIN = pl.col("recording").str.starts_with(OWN_RECORDING)
ORIGIN = pl.when(HAS_NO_ORIGIN).then("path").otherwise("recording").alias("origin")


def split_role(name: str) -> str | None:
    """What a split such as "train-clean-100" is for: "train", "held out", or None if it does not say."""
    words = re.findall("[a-z]+", name.lower())
    if len(words) > 1 and words[0] in ("dev", "development"):  # DCASE's "dev-train" and "dev-test"
        return split_role(" ".join(words[1:])) or split_role(words[0])
    roles = [role for role, known in ROLE_WORDS.items() if known.intersection(words)]
    return roles[0] if len(roles) == 1 else None


def assign_splits(
    clips: pl.DataFrame,
    fractions: Mapping[str, float],
    seed: int,
    sound_groups: pl.Series | np.ndarray | None = None,
) -> pl.Series:
    """Name a split for each clip. Clips linked by recordings or by `sound_groups` share one.

    Each group draws its split from the seed and its recordings' names alone. So the fractions hold on
    average, and adding clips moves an old one only when they link its group to another recording, or
    when its group had been lent to a split that drew none.
    """
    if not (math.isclose(sum(fractions.values()), 1, abs_tol=1e-6) and min(fractions.values()) > 0):
        raise SolomixError(f"Split fractions must be above 0 and add up to 1, unlike {dict(fractions)}.")
    rows = clips.select("recording", row=pl.int_range(pl.len()))
    keys = [pl.col("recording")] + ([] if sound_groups is None else [pl.lit(pl.Series(sound_groups))])
    pairs = pl.concat(rows.select("row", other_row=pl.col("row").first().over(key)) for key in keys)
    groups = linked_groups(len(clips), pairs)
    group_names = clips.select(pl.col("recording").min().over(pl.Series(groups))).to_series()

    names = sorted(fractions)
    bounds = np.cumsum([fractions[name] for name in names])[:-1]
    draws = np.array([_hashed_to_unit(f"{seed}:{name}") for name in group_names])
    choices = np.searchsorted(bounds, draws)
    _fill_empty_splits(choices, len(names), groups, draws)
    splits = pl.Series("split", names).gather(choices)
    for name in sorted(set(names).difference(splits.unique())):
        log.warning(
            f"The split '{name}' is empty: the clips form only {counted(group_names.n_unique(), 'group')}. "
            "Add recordings, or ask for fewer splits."
        )
    return splits


def shared_clips(clips: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows of `clips` that come from a recording, or a file, that `others` also has."""
    recordings = others.filter(~HAS_NO_ORIGIN)["recording"]
    is_same_file = _real_paths(clips).is_in(_real_paths(others).implode())
    return clips.filter(pl.col("recording").is_in(recordings.implode()) | is_same_file)


def warn_of_leaky_split(clips: pl.DataFrame, split: str) -> None:
    """Say so if `split` shares recordings with the other splits of `clips`."""
    clips = clips.select("path", REAL_PATH, "recording", "split")
    selected, others = clips.filter(pl.col("split") == split), clips.filter(pl.col("split") != split)
    shared = shared_clips(selected, others)
    if len(shared):
        names = ", ".join(shared_clips(others, shared)["split"].unique().sort())
        log.warning(
            f"{len(shared):,} of the {len(selected):,} clips of the split '{split}' come from recordings "
            f"that are also in another split ({names}): {some_origins(shared)}. "
            "`solomix overlap` lists the clips, and `solomix split` makes splits that share none."
        )


def _real_paths(clips: pl.DataFrame) -> pl.Series:
    """People make splits out of links. While sources are being read, the links are already followed."""
    if REAL_PATH in clips.columns:
        return clips[REAL_PATH]
    return pl.Series(real_paths(clips["path"].to_list()), dtype=pl.String).fill_null(clips["path"])


def some_origins(clips: pl.DataFrame) -> str:
    return some_of(clips.select(ORIGIN).to_series().unique().sort().to_list())


def _fill_empty_splits(choices: np.ndarray, count: int, groups: np.ndarray, draws: np.ndarray) -> None:
    """Give each split that drew nothing the smallest group of the split that has the most groups."""
    for empty in np.setdiff1d(np.arange(count), choices):
        _, rows, sizes = np.unique(groups, return_index=True, return_counts=True)
        group_counts = np.bincount(choices[rows], minlength=count)
        if group_counts.max() > 1:
            lent = rows[np.lexsort((draws[rows], sizes, choices[rows] != group_counts.argmax()))[0]]
            choices[groups == groups[lent]] = empty


def _hashed_to_unit(key: str) -> float:
    return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest()) / 2**64
