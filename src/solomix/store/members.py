"""The path of a clip inside a pack: a tar file, or a Parquet file with an audio column.

It says where the clip lies, so that any process can go straight to it with no index:

    shard.tar::1536+32044/dog/1.wav        32,044 bytes, whose header is at byte 1,536
    train.parquet::000017of500/1.wav       row 17 of 500, counted from 0
"""

import re
from typing import NamedTuple

import polars as pl

TAR_PLACE = r"(?i)(\.tar)::(\d+)\+(\d+)/"
PARQUET_PLACE = r"(?i)(\.parquet)::(\d+)of([1-9]\d*)/"
_PLACES = (re.compile(TAR_PLACE), re.compile(PARQUET_PLACE))
MOVED = "is no longer at its place, because its pack has changed; curate or split the pack again"


class TarMember(NamedTuple):
    pack: str
    offset: int
    size_bytes: int
    name: str

    def __str__(self) -> str:
        return f"{self.pack}::{self.offset}+{self.size_bytes}/{self.name}"


class ParquetRow(NamedTuple):
    pack: str
    row: int
    num_rows: int
    name: str

    def __str__(self) -> str:
        # Padded, so that clips sorted by id are read in the file's order.
        return f"{self.pack}::{self.row:06d}of{self.num_rows}/{self.name}"


def member_at(path: str) -> TarMember | ParquetRow | None:
    if "::" not in path or not (place := _PLACES[0].search(path) or _PLACES[1].search(path)):
        return None
    kind = TarMember if place.re is _PLACES[0] else ParquetRow
    return kind(path[: place.end(1)], int(place[2]), int(place[3]), path[place.end() :])


def file_of(path: str) -> str:
    """The file that holds a clip: its pack, or else its own."""
    return member.pack if (member := member_at(path)) else path


def without_place(path: pl.Expr) -> pl.Expr:
    """Such as "shard.tar/dog/1.wav", which stays the same when the members around it change."""
    return path.str.replace(TAR_PLACE, "${1}/").str.replace(PARQUET_PLACE, "${1}/${2}/")


def plain_name(name: str) -> str:
    """A member's name with no step that leads out of its pack. No file is ever made from it."""
    return "/".join(part for part in name.split("/") if part not in ("", ".", ".."))
