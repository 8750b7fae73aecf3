"""Fill in what a reader leaves out of the clip table."""

from pathlib import Path

import polars as pl

from solomix.corpus.table import CLIP_SCHEMA

# Starts the `recording` of a file that nothing ties to another. The file's clip id follows.
OWN_RECORDING = "file:"
RUN_COLUMNS = ("duration_s", "p_single", "verdict", "reason")


def as_prefix(folder: Path) -> str:
    return folder.as_posix().rstrip("/") + "/"


def stretch_id(file_id: pl.Expr) -> pl.Expr:
    """The id of a row's stretch of a file, such as "a.wav@1.5-4.0", or of the whole file."""
    return pl.coalesce(pl.format("{}@{}-{}", file_id, "start_s", "end_s"), file_id)


def as_clip_table(rows: pl.DataFrame, root: Path) -> pl.DataFrame:
    """Complete rows that have at least a `path`. Ids are paths from `root`, so they survive a move."""
    rows = rows.with_columns(
        pl.col(name).cast(dtype) if name in rows.columns else pl.lit(None, dtype).alias(name)
        for name, dtype in CLIP_SCHEMA.items()
    )
    file_id = pl.col("path").str.strip_prefix(as_prefix(root))
    label, labels = pl.col("label"), pl.col("labels")
    return rows.with_columns(
        clip_id=pl.coalesce("clip_id", stretch_id(file_id)),
        label=pl.coalesce(label, labels.list.first()),
        labels=pl.when(labels.list.len() > 0).then(labels).otherwise(pl.concat_list(label).list.drop_nulls()),
        captions=pl.col("captions").fill_null([]),
        recording=pl.coalesce("recording", OWN_RECORDING + file_id),
        corpus=pl.col("corpus").fill_null(root.name),
    ).select(*CLIP_SCHEMA, *(name for name in rows.columns if name not in CLIP_SCHEMA))
