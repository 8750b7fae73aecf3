"""Tell whether a clip's file has changed since it was last read, and batch those that need reading."""

import os
import zlib

import polars as pl

BATCH_BYTES = 48_000_000
OVERHEAD_BYTES = 400_000  # what opening a clip costs, so that a batch of tiny files is not endless
CLIP_OF_STAMP = pl.col("stamp").str.splitn("|", 5).struct.field("field_4")

ClipFile = tuple[str, str, float | None, float | None]  # stamp, path, start_s, end_s


def stamped(clips: pl.DataFrame, name: str = "clip_id") -> pl.DataFrame:
    """Where each clip is, and a `stamp` that changes with its file, its stretch or its `name` column."""
    states = pl.Series([file_stamp(path) for path in clips["path"].to_list()], dtype=pl.String)
    stretch = [pl.col(column).cast(pl.String).fill_null("") for column in ("start_s", "end_s")]
    stamp = pl.concat_str(states, *stretch, name, separator="|")
    return clips.select("clip_id", "path", "start_s", "end_s", stamp=stamp)


def file_batches(files: pl.DataFrame) -> list[list[ClipFile]]:
    """Batches of about equal work, in order."""
    cost_bytes = pl.col("stamp").str.extract(r"^(\d+)").cast(pl.Int64) + OVERHEAD_BYTES
    batch = (cost_bytes.cum_sum() - cost_bytes) // BATCH_BYTES
    rows = files.select("stamp", "path", "start_s", "end_s", batch=batch)
    return [part.rows() for part in rows.partition_by("batch", include_key=False)]


def file_stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "0|missing"  # decoding gives the reason
    # Clips of one length, unpacked from archives, can agree in size, time and id. Their paths differ.
    return f"{status.st_size}|{status.st_mtime_ns}-{zlib.crc32(os.fsencode(path))}"
