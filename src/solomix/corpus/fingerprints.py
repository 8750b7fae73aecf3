"""Know a file by its content, wherever it lies and whenever it was last touched.

A file's fingerprint is "size|hash". A clip's adds its stretch: "size|hash|start_s|end_s". A local file is
read once, and its hash is remembered until the file's size or times change. A remote file is not downloaded:
its hash comes from what the storage says of it, and starts with "r". If the path names channels,
the hash ends with them, as in ":2".
"""

import errno
import os
import re
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import cache

import polars as pl
import xxhash

from solomix.engine.progress import progress_bar
from solomix.io.channels import split_channels
from solomix.io.clip_files import open_clip
from solomix.io.folders import cache_folder
from solomix.io.locations import is_url
from solomix.io.members import file_of, member_at
from solomix.io.ranges import file_state
from solomix.io.remote import FileState, listings

MISSING = "0|missing"  # also for a file that cannot be read; decoding gives the reason
FILE_PART = r"^([^|]*\|[^|]*)"  # "size|hash", in a clip's fingerprint or a stamp
# A run stores a clip's results under a `stamp`: the clip's fingerprint, "|" and its id.
CLIP_OF_STAMP = pl.col("stamp").str.splitn("|", 5).struct.field("field_4")

PATHS_AT_ONCE = 500
READERS = 8
PIECE_BYTES = 1 << 20
FILES_FOR_PROGRESS = 2_000
CLOCK_TICK_NS = 2 * 10**9  # on some file systems, a second write this soon leaves a file's times as they are
# An ETag of this form is a checksum. Others, such as nginx's time and size, are shared by unrelated files.
CHECKSUM = re.compile(r'"?([0-9a-f]{32,}(-\d+)?|[\w+/]{22}==)"?')


def fingerprinted(clips: pl.DataFrame) -> pl.DataFrame:
    """Where each clip is, and its `fingerprint`, which all copies of that stretch of that file share."""
    stretch = [pl.col(column).cast(pl.String).fill_null("") for column in ("start_s", "end_s")]
    fingerprint = pl.concat_str(file_fingerprints(clips["path"]), *stretch, separator="|")
    return clips.select("clip_id", "path", "start_s", "end_s", fingerprint=fingerprint)


def stamped(clips: pl.DataFrame) -> pl.DataFrame:
    """Where each clip is, and the `stamp` under which a run stores its results."""
    stamp = pl.concat_str("fingerprint", "clip_id", separator="|")
    return fingerprinted(clips).with_columns(stamp=stamp).drop("fingerprint")


def file_fingerprints(paths: pl.Series | Sequence[str]) -> pl.Series:
    """Remote files are taken as they were listed when their source was read."""
    paths = pl.Series(paths, dtype=pl.String)
    distinct, found = paths.unique(maintain_order=True), pl.Series(dtype=pl.String)
    listings.look_up(filter(is_url, map(file_of, distinct.filter(distinct.str.contains("://")))))
    is_long = len(distinct) >= FILES_FOR_PROGRESS
    with progress_bar("Checking files", len(distinct)) if is_long else nullcontext(int) as advance:
        for start in range(0, len(distinct), PATHS_AT_ONCE):
            part = distinct.slice(start, PATHS_AT_ONCE).to_list()
            known = _local_fingerprints([path for path in part if not is_url(path)])
            found.append(pl.Series([known.get(path) or _listed_fingerprint(path) for path in part]))
            advance(len(part))
    return found if len(found) == len(paths) else paths.replace_strict(distinct, found)


def file_fingerprint(path: str) -> str:
    """As the file is now, which for a remote one takes a request."""
    if not is_url(path):
        return _local_fingerprints([path])[path]
    try:
        return _remote_fingerprint(path, file_state(file_of(path)))
    except OSError:
        return MISSING


def size_in(fingerprint: str) -> str:
    return fingerprint.partition("|")[0]


def has_changed(paths: pl.Series | Sequence[str], stored: pl.Series | Sequence[str | None]) -> pl.Series:
    """Whether each file now holds other bytes than when `stored`, a fingerprint or a stamp, was taken.

    It is false for a file that is missing, and where nothing is stored.
    """
    paths = pl.Series(paths, dtype=pl.String)
    before = pl.Series(stored, dtype=pl.String).str.extract(FILE_PART)
    files = pl.DataFrame({"path": paths, "before": before, "now": file_fingerprints(paths)})
    differs = ((files["now"] != before) & (files["now"] != MISSING)).fill_null(False)
    is_other = cache(_is_other_content)
    changed = pl.Series([is_other(*row) for row in files.filter(differs).iter_rows()], dtype=pl.Boolean)
    return differs.scatter(differs.arg_true(), changed).alias("has_changed")


def with_current_stamps(results: pl.DataFrame, files: pl.DataFrame) -> pl.DataFrame:
    """`results`, with each stamp that is based on a time replaced by that of `files` if it still holds."""
    if "path" not in files.columns or not results["stamp"].str.contains(r"^\d+\|[^|]*-").any():
        return results
    by_time = pl.Series([_fingerprint_by_time(path) for path in files["path"]], dtype=pl.String)
    old = by_time + files["stamp"].str.replace(FILE_PART, "")
    return results.with_columns(pl.col("stamp").replace(old, files["stamp"]))


def listed_state(location: str) -> FileState:
    if not is_url(location):
        return file_state(location)
    if state := listings.state(location):
        return state
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)


def _is_other_content(path: str, before: str, now: str) -> bool:
    """Fingerprints that were taken in different ways can differ for the same bytes."""
    if size_in(before) != size_in(now):
        return True
    if "-" in before:
        return before.rpartition("-")[0] != _fingerprint_by_time(path).rpartition("-")[0]
    if is_url(path) and "|r" not in before:  # uploaded since
        return _hashed(path) not in (before, MISSING)
    return is_url(path) or "|r" not in before  # of a file downloaded since, only the size can be compared


def _fingerprint_by_time(path: str) -> str:
    """The form in the runs of solomix 0.1, "size|time-checksum of the path", which has no hash."""
    try:
        size_bytes, version = listed_state(file_of(path))
    except OSError:
        return MISSING
    if member := member_at(path):
        size_bytes, version = member.size_bytes, f"{size_bytes}-{version}"
    return f"{size_bytes}|{version}-{zlib.crc32(os.fsencode(path))}"


def _listed_fingerprint(url: str) -> str:
    try:
        return _remote_fingerprint(url, listed_state(file_of(url)))
    except OSError:
        return MISSING


def _remote_fingerprint(url: str, state: FileState) -> str:
    facts = [*state] if CHECKSUM.fullmatch(state.version) else [*state, file_of(url)]
    if member := member_at(url):
        facts += [member.position, member.checksum]
    digest = xxhash.xxh3_128_hexdigest(repr(facts).encode())
    return f"{(member or state).size_bytes}|r{digest}{_channels_of(url)}"


def _local_fingerprints(paths: list[str]) -> dict[str, str]:
    found, states, settled = dict.fromkeys(paths, MISSING), {}, set()
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(file_of(path))
            if stat.S_ISREG(status.st_mode):
                # No program can set the change time back, as `cp -p` does with the modification time.
                states[path] = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
                if time.time_ns() - status.st_ctime_ns > CLOCK_TICK_NS:
                    settled.add(path)
    with _remembered() as sql:
        query = f"SELECT path, state, fingerprint FROM files WHERE path IN ({','.join('?' * len(states))})"
        for name, state, known in sql.execute(query, list(map(os.fsencode, states))):
            if states[path := os.fsdecode(name)] == state:
                found[path] = known
    new = [path for path in states if found[path] == MISSING]
    found |= zip(new, _all_hashed(new), strict=True)
    if new := [path for path in new if path in settled and found[path] != MISSING]:
        with _remembered() as sql:
            learnt = [(os.fsencode(path), states[path], found[path]) for path in new]
            sql.executemany("REPLACE INTO files VALUES (?, ?, ?)", learnt)
    return found


@contextmanager
def _remembered() -> Iterator[sqlite3.Connection]:
    """The hashes of files already read. They only save time, so a full or read-only cache is no error."""
    try:
        sql = sqlite3.connect(cache_folder("fingerprints") / "v1.sqlite")
    except (OSError, sqlite3.Error):
        sql = sqlite3.connect(":memory:")
    with suppress(sqlite3.Error), closing(sql), sql:
        with suppress(sqlite3.Error):
            sql.execute("PRAGMA synchronous = OFF")
            sql.execute(
                "CREATE TABLE IF NOT EXISTS files (path PRIMARY KEY, state, fingerprint) WITHOUT ROWID"
            )
        yield sql


def _all_hashed(paths: list[str]) -> list[str]:
    # The members of a shard are quickest to read in order.
    if len(paths) < 2 or member_at(paths[0]):
        return list(map(_hashed, paths))
    with ThreadPoolExecutor(READERS) as pool:
        return list(pool.map(_hashed, paths))


def _hashed(path: str) -> str:
    digest, size_bytes = xxhash.xxh3_128(), 0
    try:
        with open_clip(path) as file:
            while piece := file.read(PIECE_BYTES):
                digest.update(piece)
                size_bytes += len(piece)
    except (OSError, ValueError):
        return MISSING
    return f"{size_bytes}|{digest.hexdigest()}{_channels_of(path)}"


def _channels_of(path: str) -> str:
    return "".join(f":{number}" for number in split_channels(path)[1])
