"""Read sources for training, which never takes a corpus's held-out splits."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from solomix.corpus.sources import read_sources
from solomix.corpus.splits import HELD_OUT_SPLITS, TRAINING_SPLITS
from solomix.errors import SolomixError


def read_training_clips(sources: Sequence[str | Path]) -> pl.DataFrame:
    return training_part(read_sources(sources), ", ".join(map(str, sources)))


def training_part(clips: pl.DataFrame, source: str) -> pl.DataFrame:
    split = pl.col("split").str.to_lowercase().fill_null("")
    is_training = split.is_in(TRAINING_SPLITS)
    has_no_training_split = ~is_training.any().over("corpus")
    clips = clips.filter(is_training | has_no_training_split & ~split.is_in(HELD_OUT_SPLITS))
    if clips.is_empty():
        raise SolomixError(f"{source} holds only held-out splits. Give its training split.")
    return clips
