"""A run of `solomix curate`, which stands for its solo clips and segments."""

import polars as pl

from solomix.corpus.readers.rows import RUN_COLUMNS, as_clip_table, stretch_id
from solomix.corpus.reviewed import REVIEW_COLUMNS, read_tables
from solomix.corpus.table import MAY_BE
from solomix.errors import SolomixError
from solomix.io.locations import Location


def read_run(run: Location) -> pl.DataFrame:
    clips, segments, settings, _ = read_tables(run)
    # A segment of "dog and traffic" may be the traffic, so it inherits no label or caption.
    # It has a label of its own where CLAP or a person confirmed one.
    may_be = pl.col("labels").list.join(";").alias(MAY_BE)
    inherited = clips.select("clip_id", "split", "recording", "licence", "credit", "corpus", may_be)
    segments = (
        segments.select("clip_id", "path", "start_s", "end_s", "^label$")
        .join(inherited, "clip_id", "left")
        .with_columns(clip_id=stretch_id(pl.col("clip_id")))
    )
    singles = clips.filter(pl.col("verdict") == "single").drop(RUN_COLUMNS)
    singles = singles.drop(REVIEW_COLUMNS) if settings.get("reviewed") else singles
    if singles.is_empty() and segments.is_empty():
        raise SolomixError(
            f"The run {run} has no solo clips or segments. See its report, or try a lower --threshold."
        )
    return as_clip_table(pl.concat([singles, segments], how="diagonal_relaxed"), run)
