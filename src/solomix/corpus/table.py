"""The clip table: what every corpus is read into, and every later stage adds to."""

import polars as pl

from solomix.tables.versioned import TableFormat

# A manifest's other columns follow these.
CLIP_SCHEMA = pl.Schema(
    {
        "clip_id": pl.String(),  # unique, and unchanged when the corpus moves
        "path": pl.String(),  # absolute, a URL, or a member of a shard
        "start_s": pl.Float64(),  # with end_s, the stretch of the file; null for all of it
        "end_s": pl.Float64(),
        "label": pl.String(),  # null when nobody has said what the sound is
        "labels": pl.List(pl.String()),
        "captions": pl.List(pl.String()),
        "split": pl.String(),
        "recording": pl.String(),  # shared by clips cut from one recording, such as "freesound:1234"
        "licence": pl.String(),
        "credit": pl.String(),
        "corpus": pl.String(),
    }
)

# A segment's extra column: its clip's labels, joined by ";". It is not mixed with those sounds.
MAY_BE = "may_be"
# With `keep_multi`, a run's extra column: the chance of one source, scaled so that its threshold is at 0.5.
P_SOLO = "p_solo"

RUN_CLIPS_FILE = "clips.parquet"
RUN_SEGMENTS_FILE = "segments.parquet"
MIXTURES_FILE = "mixtures.parquet"
RUN_CLIPS = TableFormat("run clips", 1)
RUN_SEGMENTS = TableFormat("run segments", 1)
MIXTURES = TableFormat("mixtures", 2)
