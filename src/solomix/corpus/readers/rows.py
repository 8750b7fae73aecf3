"""Fill in what a reader leaves out of the clip table."""

from itertools import takewhile

import polars as pl

from solomix.corpus.table import CLIP_SCHEMA
from solomix.io.channels import without_channels
from solomix.io.locations import Location, locate
from solomix.io.members import without_place

# Starts the `recording` of a file that nothing ties to another. The file's clip id follows.
OWN_RECORDING = "file:"
FILE_ID = "solomix_file_id"
FINGERPRINT = "fingerprint"  # a column of a run's tables: the file's fingerprint when it was scored
RUN_COLUMNS = ("duration_s", "p_single", "verdict", "reason", "n_sources", "audioset_tags")


def as_prefix(folder: Location) -> str:
    return folder.as_posix().rstrip("/") + "/"


def common_folder(paths: pl.Series) -> Location:
    """The deepest folder that holds all the files. It is "/" for files that share no disk or bucket."""
    first, last = (str(path).split("/")[:-1] for path in (paths.min(), paths.max()))
    shared = [part for part, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))]
    return locate("/".join(shared) + "/" if any(shared[1:]) else "/")


def file_id(root: Location) -> pl.Expr:
    return without_place(pl.col("path")).str.strip_prefix(as_prefix(root))


def stretch_id(whole_id: pl.Expr) -> pl.Expr:
    """The id of a row's stretch of a file, such as "a.wav@1.5-4.0", or of the whole file."""
    return pl.coalesce(pl.format("{}@{}-{}", whole_id, "start_s", "end_s"), whole_id)


def as_clip_table(rows: pl.DataFrame, root: Location) -> pl.DataFrame:
    """Complete rows that have at least a `path`. Ids are paths from `root`, so they survive a move."""
    rows = rows.with_columns(
        pl.col(name).cast(dtype) if name in rows.columns else pl.lit(None, dtype).alias(name)
        for name, dtype in CLIP_SCHEMA.items()
    )
    rows = rows.with_columns(file_id(root).alias(FILE_ID))
    # macOS writes "café" in another Unicode form, which would count as another class.
    rows = rows.with_columns(
        pl.col("label").str.normalize("NFC"),
        pl.col("labels", "captions").list.eval(pl.element().str.normalize("NFC")),
    )
    label, labels = pl.col("label"), pl.col("labels")
    rows = rows.with_columns(
        clip_id=pl.coalesce("clip_id", stretch_id(pl.col(FILE_ID))),
        label=pl.coalesce(label, labels.list.first()),
        labels=pl.when(labels.list.len() > 0).then(labels).otherwise(pl.concat_list(label).list.drop_nulls()),
        captions=pl.col("captions").fill_null([]),
        recording=pl.coalesce("recording", OWN_RECORDING + without_channels(pl.col(FILE_ID))),
        corpus=pl.col("corpus").fill_null(root.name),
    ).drop(FILE_ID)
    return rows.select(*CLIP_SCHEMA, *(name for name in rows.columns if name not in CLIP_SCHEMA))
