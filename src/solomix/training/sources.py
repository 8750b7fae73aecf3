"""Read sources for training, which never takes a corpus's held-out splits."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from solomix.corpus.sources import read_sources
from solomix.corpus.splits import split_role
from solomix.errors import SolomixError
from solomix.messages import counted, log, some_of


def read_training_clips(sources: Sequence[str | Path]) -> pl.DataFrame:
    return training_part(read_sources(sources), ", ".join(map(str, sources)))


def training_part(clips: pl.DataFrame, source: str) -> pl.DataFrame:
    """Each corpus's training splits, or else its clips that are in no split."""
    is_only_split = clips["split"].drop_nulls().n_unique() == 1
    taken = [
        (corpus, name)
        for corpus, names in clips.group_by("corpus", maintain_order=True)
        .agg(pl.col("split").unique())
        .rows()
        for name in _training_names(names, corpus, is_only_split)
    ]
    keys = pl.DataFrame(taken, {"corpus": pl.String, "split": pl.String}, orient="row")
    kept = clips.join(keys, keys.columns, "semi", nulls_equal=True, maintain_order="left")
    if kept.is_empty():
        raise SolomixError(f"{source} holds only held-out splits. Give its training split.")
    if kept.height < clips.height:
        log.info(f"Training leaves out {counted(clips.height - kept.height, 'clip')} of other splits.")
    return kept


def _training_names(names: list[str | None], corpus: str, is_only_split: bool) -> Sequence[str | None]:
    """A split whose name says nothing, such as "fold1", is trained on only if no other split was given."""
    roles = {name: split_role(name) for name in names if name}
    if training := [name for name, role in roles.items() if role == "train"]:
        # Clotho trains on its "development" split. Beside a "train" split, that word means validation.
        return [name for name in training if name != "development"] or training
    unknown = sorted(name for name, role in roles.items() if role is None)
    if unknown and not is_only_split:
        raise SolomixError(
            f"It is not clear which splits of {corpus} are for training: {some_of(unknown)}. Make a 'train' "
            "split with `solomix split SOURCE --out splits.csv` and train on that file, or give a manifest "
            "whose split column says 'train' for the clips to use."
        )
    return unknown or [None]
