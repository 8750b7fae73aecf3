"""Choose test clips that no arm of a comparison trains on."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from solomix.corpus.shared_sound import sound_groups, usable_rows
from solomix.corpus.sources import read_sources
from solomix.corpus.splits import TEST_SPLITS, VALIDATION_SPLITS, shared_clips
from solomix.errors import SolomixError
from solomix.messages import counted, log, some_of

Training = tuple[Sequence[str | Path], pl.DataFrame]  # sources, and their clips that are trained on


def read_test_clips(sources: Sequence[str | Path], split: str | None) -> pl.DataFrame:
    """Without a `split`: the test split, or else the validation split, or else every clip."""
    clips = read_sources(sources, split)
    splits = (clips.filter(pl.col("split").is_in(names)) for names in (TEST_SPLITS, VALIDATION_SPLITS))
    return next((held_out for held_out in splits if held_out.height), clips)


def held_out_clips(
    test: pl.DataFrame, test_sources: Sequence[str | Path], training: Sequence[Training]
) -> tuple[pl.DataFrame, int]:
    """Drop the test clips that share a recording with training, or with a copy of one of its sounds.

    Also returns how many were dropped.
    """
    distinct: list[Training] = []
    for sources, clips in training:
        if not any(clips.equals(other) for _, other in distinct):
            distinct.append((sources, clips))
    trained_on = pl.concat([shared_clips(test, clips) for _, clips in distinct])["recording"]
    kept = test.filter(~pl.col("recording").is_in(trained_on.implode()))
    if kept.height:
        tables = [kept, *(clips for _, clips in distinct)]
        groups = sound_groups(
            pl.concat(each.select("clip_id", "path", "start_s", "end_s") for each in tables)
        )
        is_copy = groups["group"][: kept.height].is_in(groups["group"][kept.height :].implode())
        trained_on = pl.concat([trained_on, kept["recording"].filter(is_copy)])
        kept = kept.filter(usable_rows(groups[: kept.height]))
    is_trained_on = pl.col("recording").is_in(trained_on.implode())
    kept, dropped = kept.filter(~is_trained_on), test.filter(is_trained_on)["path"].to_list()
    if kept.is_empty():
        raise SolomixError(
            f"Every test clip of {', '.join(map(str, test_sources))} is also trained on. Give other "
            "recordings with --test, or make held-out splits with `solomix split`."
        )
    if dropped:
        log.warning(
            f"{len(dropped):,} of the {counted(test.height, 'test clip')} cannot be used, for sharing a "
            f"recording or a sound with the training clips: {some_of(dropped)}."
        )
    return kept, len(dropped)
