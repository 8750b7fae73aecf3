"""Tell whether a clip's file has changed since it was last read. A stamp starts with the clip's bytes."""

import errno
import os
import zlib
from collections.abc import Callable, Sequence
from functools import cache

import polars as pl

from solomix.io.locations import is_url
from solomix.io.members import file_of, member_at
from solomix.io.ranges import file_state
from solomix.io.remote import FileState, listings

CLIP_OF_STAMP = pl.col("stamp").str.splitn("|", 5).struct.field("field_4")
MISSING = "0|missing"  # decoding gives the reason
ROWS_AT_ONCE = 50_000


def stamped(clips: pl.DataFrame, name: str = "clip_id") -> pl.DataFrame:
    """Where each clip is, and a `stamp` that changes with its file, its stretch or its `name` column."""
    stretch = [pl.col(column).cast(pl.String).fill_null("") for column in ("start_s", "end_s")]
    stamp = pl.concat_str(file_stamps(clips["path"]), *stretch, name, separator="|")
    return clips.select("clip_id", "path", "start_s", "end_s", stamp=stamp)


def file_stamps(paths: pl.Series | Sequence[str]) -> pl.Series:
    """Remote files are as they were listed when their source was read. Each pack is looked at once."""
    paths = pl.Series(paths, dtype=pl.String)
    listings.look_up(filter(is_url, map(file_of, paths.filter(paths.str.contains("://", literal=True)))))
    pack_state, stamps = cache(listed_state), pl.Series(dtype=pl.String)
    for start in range(0, len(paths), ROWS_AT_ONCE):
        part = paths.slice(start, ROWS_AT_ONCE).to_list()
        stamps.append(pl.Series([_stamp(path, listed_state, pack_state) for path in part], dtype=pl.String))
    return stamps


def file_stamp(path: str) -> str:
    """As it is now, which for a remote file takes a request."""
    return _stamp(path, file_state, file_state)


def size_in(stamp: str) -> str:
    """The part of a stamp that a copy of the file shares."""
    return stamp.partition("|")[0]


def listed_state(location: str) -> FileState:
    if not is_url(location):
        return file_state(location)
    if state := listings.state(location):
        return state
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)


def _stamp(path: str, own_state: Callable[[str], FileState], pack_state: Callable[[str], FileState]) -> str:
    try:
        if ":" not in path:  # nearly every local file, by the shortest way
            status = os.stat(path)
            size, version = status.st_size, str(status.st_mtime_ns)
        elif member := member_at(path):
            pack = pack_state(member.pack)
            size, version = member.size_bytes, f"{pack.size_bytes}-{pack.version}"
        else:
            size, version = own_state(path)
    except OSError:
        return MISSING
    # Clips of one length, unpacked from archives, can agree in size, time and id. Their paths differ.
    return f"{size}|{version}-{zlib.crc32(os.fsencode(path))}"
