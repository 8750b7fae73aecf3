"""Tell whether a clip's file has changed since it was last read."""

import os
import zlib

import polars as pl

CLIP_OF_STAMP = pl.col("stamp").str.splitn("|", 5).struct.field("field_4")


def stamped(clips: pl.DataFrame, name: str = "clip_id") -> pl.DataFrame:
    """Where each clip is, and a `stamp` that changes with its file, its stretch or its `name` column."""
    states = pl.Series([file_stamp(path) for path in clips["path"].to_list()], dtype=pl.String)
    stretch = [pl.col(column).cast(pl.String).fill_null("") for column in ("start_s", "end_s")]
    stamp = pl.concat_str(states, *stretch, name, separator="|")
    return clips.select("clip_id", "path", "start_s", "end_s", stamp=stamp)


def file_stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return "0|missing"  # decoding gives the reason
    # Clips of one length, unpacked from archives, can agree in size, time and id. Their paths differ.
    return f"{status.st_size}|{status.st_mtime_ns}-{zlib.crc32(os.fsencode(path))}"
