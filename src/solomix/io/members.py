"""The path of a clip inside a shard: a tar file, or a Parquet file with an audio column.

It says where the clip lies, so that any process can go straight to it with no index:

    shard.tar::001536+32044-9f3a1c22/dog/1.wav     32,044 bytes, whose header is at byte 1,536
    train.parquet::000017+32044-9f3a1c22/1.wav     row 17, counted from 0

The checksum is there because shuffled clips of one length, numbered afresh, agree in all the rest.
"""

import re
import zlib
from typing import NamedTuple

import polars as pl

from solomix.io.channels import split_channels
from solomix.io.urls import without_query

GZIPPED_SUFFIXES = (".tar.gz", ".tgz")
SHARD_SUFFIXES = (".tar", *GZIPPED_SUFFIXES, ".parquet")
QUERY = r"(?:\?[^:/]*)?"  # of a web address, as in a.tar?download=1
SHARD_END = f"(?i)((?:{'|'.join(map(re.escape, SHARD_SUFFIXES))}){QUERY})"
PLACE = r"::(\d+)\+(\d+)-([0-9a-f]{8})/"
CHECKED_BYTES = 1 << 20  # from a clip's start, so that a stretch of a long one does not need it all
MOVED = "is no longer at its place, because its shard has changed; curate or split the shard again"
_SHARD_AND_PLACE = re.compile(SHARD_END + PLACE)


class Member(NamedTuple):
    shard: str
    position: int  # of its tar header in bytes, or its row
    size_bytes: int
    checksum: int
    name: str

    def __str__(self) -> str:
        # Padded, so that rows sorted by id are read in the file's order.
        return f"{self.shard}::{self.position:06d}+{self.size_bytes}-{self.checksum:08x}/{self.name}"


def checksum(content: bytes) -> int:
    return zlib.crc32(memoryview(content)[:CHECKED_BYTES])


def is_parquet(shard: str) -> bool:
    return without_query(shard).lower().endswith(".parquet")


def member_at(path: str) -> Member | None:
    if "::" not in path or not (place := _SHARD_AND_PLACE.search(path)):
        return None
    return Member(path[: place.end(1)], int(place[2]), int(place[3]), int(place[4], 16), path[place.end() :])


def file_of(path: str) -> str:
    """The file that holds a clip: its shard, or else its own."""
    return member.shard if (member := member_at(path)) else split_channels(path)[0]


def without_place(path: pl.Expr) -> pl.Expr:
    """Such as "shard.tar/dog/1.wav", which stays the same when the members around it change."""
    with_row = path.str.replace(rf"(?i)(\.parquet{QUERY}){PLACE}", "${1}/${2}/")
    return with_row.str.replace(SHARD_END + PLACE, "${1}/")


def plain_name(name: str) -> str:
    """A member's name with no step that leads out of its shard. No file is ever made from it."""
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
