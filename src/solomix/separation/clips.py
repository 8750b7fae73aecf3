"""The clips that a separator learns from, and the recordings that are set aside to validate it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from solomix.corpus.fingerprints import file_fingerprints, size_in
from solomix.corpus.splits import assign_splits
from solomix.errors import SolomixError
from solomix.io.locations import is_url
from solomix.messages import counted
from solomix.mixing.corpus import read_clips
from solomix.mixing.pool import descriptions_of
from solomix.mixing.target_weights import target_weights
from solomix.separation.config import SeparatorConfig
from solomix.training.sources import training_part

VALIDATION_SHARE = 0.08
VALIDATION_RECORDINGS = (6, 300)  # the least and the most that are asked for
MIN_RECORDINGS = 8
SPLIT_TRIES = 20


def trainable_clips(
    sources: Sequence[str | Path],
    background: Sequence[str | Path],
    split: str | None,
    all_splits: bool,
    keep_multi: bool,
) -> pl.DataFrame:
    """All that a model may train or validate on, backgrounds included."""
    clips = read_clips(sources, background, split, keep_multi)
    return clips if all_splits else training_part(clips, ", ".join(map(str, sources)))


def separator_clips(
    sources: Sequence[str | Path],
    background: Sequence[str | Path],
    split: str | None,
    config: SeparatorConfig,
) -> pl.DataFrame:
    """The clips to learn from, with `is_validation`. That does not depend on the seed, so runs compare."""
    named = ", ".join(map(str, sources))
    clips = trainable_clips(sources, background, split, config.all_splits, config.keep_multi)
    if background and not clips["is_background"].any():
        raise SolomixError("The background holds only held-out splits. Give its training split.")
    is_event = ~pl.col("is_background")
    if config.text_encoder and not descriptions_of(clips.filter(is_event)).list.len().sum():
        raise SolomixError(f"{named} has no labels or captions to query. Add them, or use --model tdcn.")
    count = clips.filter(is_event)["recording"].n_unique()
    share = float(np.clip(VALIDATION_SHARE * count, *VALIDATION_RECORDINGS)) / max(
        count, 2 * VALIDATION_RECORDINGS[0]
    )
    kinds = pl.col("recording") if config.allow_same_label else pl.coalesce("label", "recording")
    for seed in range(SPLIT_TRIES if count >= MIN_RECORDINGS else 0):
        parts = assign_splits(clips, {"train": 1 - share, "validation": share}, seed)
        clips = clips.with_columns(is_validation=parts == "validation")
        sides = [clips.filter(is_event, is_validation=side) for side in (False, True)]
        keeps_a_background = not background or clips.filter(is_validation=False)["is_background"].any()
        if keeps_a_background and all(
            min(side.n_unique(kinds), side.n_unique("recording")) > 1 for side in sides
        ):
            return clips
    raise SolomixError(
        f"{named} has {counted(count, 'recording')} to train on. Training and validation each need two kinds "
        f"of sound from recordings of their own: give at least {MIN_RECORDINGS} recordings, with several "
        "labels."
    )


def clips_digest(clips: pl.DataFrame) -> str:
    """Changes with the clips, their descriptions or their files' sizes, but not when the corpus moves."""
    sizes = list(map(size_in, file_fingerprints(clips["path"])))
    rows = clips.select("clip_id", "start_s", "end_s", "label", "captions", "is_validation").rows()
    weights = [each] if (each := target_weights(clips)) else []
    return hashlib.sha256(repr((rows, sizes, *weights)).encode()).hexdigest()[:16]


def audio_digest(clips: pl.DataFrame) -> str | None:
    """Changes with the files' contents. None if any is remote, since those are not read for this."""
    if any(map(is_url, clips["path"])):
        return None
    return hashlib.sha256(" ".join(file_fingerprints(clips["path"])).encode()).hexdigest()[:16]
