"""Shards: tar files, and Parquet files that hold audio. Each is scanned once, and its index is cached."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import polars as pl

from solomix.corpus.fingerprints import listed_state
from solomix.corpus.readers.manifest import rename_reserved
from solomix.corpus.readers.names import plain_rows
from solomix.corpus.readers.parquet import read_parquet
from solomix.corpus.readers.records import as_table
from solomix.corpus.readers.rows import OWN_RECORDING, as_prefix
from solomix.corpus.readers.tar import read_tar
from solomix.corpus.splits import HELD_OUT_SPLITS, TRAINING_SPLITS
from solomix.engine.local import in_batches, map_batches
from solomix.errors import SolomixError
from solomix.io.clip_files import clip_digest
from solomix.io.folders import cache_folder
from solomix.io.gzipped import shard_key
from solomix.io.locations import Location, is_url
from solomix.io.members import GZIPPED_SUFFIXES, is_parquet, member_at
from solomix.io.remote import FileState
from solomix.messages import log, some_of
from solomix.tables.versioned import TableFormat

INDEX = TableFormat("shard index", 1)
READING_VERSION = 3  # raise it when a shard's rows would differ, so that cached indexes are made again
SCANS_AT_ONCE = 4  # of remote shards
COPIES_CHECKED = 3
MAX_NAMESAKES = 100
SPLIT_NAMES = TRAINING_SPLITS + HELD_OUT_SPLITS
SHARD_SPLIT = "solomix_shard_split"
NO_SPLIT = ("data", "shard", "part", "audio")

Index = tuple[pl.DataFrame, list[str]]  # a shard's rows, and notes on what it leaves out


def read_shards(
    shards: Sequence[str], root: Location, loose_files: Sequence[str] | None = None
) -> pl.DataFrame:
    """Rows for the clips in `shards`, but for those that were unpacked into `loose_files`.

    With no `loose_files` the shards are the whole source, and it is an error if none can be read.
    """
    tables, unpacked, indexes = [], _Unpacked(loose_files or ()), _indexes(shards)
    if loose_files is None and all(notes and table.is_empty() for table, notes in indexes.values()):
        raise SolomixError(f"{shards[0]} {indexes[shards[0]][1][0]}.")
    for shard, (table, notes) in indexes.items():
        for note in notes:
            log.warning(f"{shard} {note}." + " It is left out." * table.is_empty())
        if len(table):
            table = unpacked.without_copies(shard, table).with_columns(
                pl.lit(_split_of(shard, root), pl.String).alias(SHARD_SPLIT),
                sample_key=f"{OWN_RECORDING}{shard.removeprefix(as_prefix(root))}/" + pl.col("sample_key"),
            )
            tables.append(table)
    if not tables:
        return as_table([])[0].select("path")
    rows = pl.concat(tables, how="diagonal", rechunk=True)
    # What the metadata leaves open is read as it would be if all were unpacked into one folder.
    plain = plain_rows(rows.select(path=as_prefix(root) + pl.col("name")), root)
    rows = rows.with_columns(
        label=pl.when("is_described").then("label").otherwise(plain["label"]),
        split=pl.coalesce(pl.col("split").str.to_lowercase(), plain["split"], SHARD_SPLIT),
        # The several sounds of one WebDataset sample, such as a mixture and its stems, belong together.
        recording=pl.coalesce("recording", plain["recording"], "sample_key"),
    )
    return rename_reserved(rows.drop("name", "is_described", "sample_key", SHARD_SPLIT), "source_")


def _split_of(shard: str, root: Location) -> str | None:
    """From a name such as train-00000-of-00002.parquet or esc-test-03.tar, or a folder such as train/."""
    *above, name = shard.lower().split("/")
    # A name counts only in a numbered series or for Parquet, since train.tar may hold the sound of trains.
    words = re.findall("[a-z]+", name) if re.search(r"\d|\.parquet$", name) else []
    folders = above[min(as_prefix(root).count("/"), len(above) - 1) :]
    known = next((word for word in (*words, *folders) if word in SPLIT_NAMES), None)
    # The hub's splits may have any name, and test.clean is not test.other.
    hub = re.fullmatch(r"([\w.]+)-\d{5}-of-\d{5}(-\w+)?\.parquet", name)
    return hub[1] if hub and hub[1] not in NO_SPLIT and known in (None, *words) else known


def _indexes(shards: Sequence[str]) -> dict[str, Index]:
    found = {shard: _cached(shard) for shard in shards}
    if new := [shard for shard, index in found.items() if index is None]:
        if any(shard.lower().endswith(GZIPPED_SUFFIXES) for shard in new):
            log.info("Gzipped tar files are decompressed into the cache. SOLOMIX_CACHE moves it.")
        workers = SCANS_AT_ONCE if is_url(new[0]) else 1
        scanned = map_batches(_scan_all, in_batches(new, 1), "Reading shards", workers, threads=True)
        found.update(zip(new, list(chain.from_iterable(scanned)), strict=True))
    return {shard: index for shard, index in found.items() if index}


def _cached(shard: str) -> Index | None:
    with suppress(SolomixError, OSError):
        settings = INDEX.settings(path := _index_path(shard))
        if settings["made_from"] == _made_from(listed_state(shard)):
            return INDEX.read(path), settings["notes"]
    return None


def _scan_all(shards: Sequence[str]) -> list[Index]:
    return list(map(_scan, shards))


def _scan(shard: str) -> Index:
    read = read_parquet if is_parquet(shard) else read_tar
    try:
        table, notes = read(shard, state := listed_state(shard))
    except ValueError as error:
        return as_table([])[0], [str(error)]
    except OSError as error:
        return as_table([])[0], [f"cannot be read ({error.strerror}); check its permissions"]
    with suppress(OSError):  # with nowhere to keep the index, it is made each time
        INDEX.write(_index_path(shard), table, {"made_from": _made_from(state), "notes": notes})
    return table, notes


def _index_path(shard: str) -> Path:
    return cache_folder("shards") / f"{shard_key(shard)}.parquet"


def _made_from(state: FileState) -> list[object]:
    return [READING_VERSION, *state]


class _Unpacked:
    """People keep a shard beside its contents. Names and sizes find likely copies, and a few are compared."""

    def __init__(self, loose_files: Sequence[str]) -> None:
        self._files = loose_files
        self._by_tail: dict[int, dict[str, list[str]]] = {}  # by the number of parts in the tail

    def without_copies(self, shard: str, table: pl.DataFrame) -> pl.DataFrame:
        if not self._files:
            return table
        members = table.select("path", "name", is_repeated=pl.col("name").is_duplicated()).iter_rows()
        is_copy = pl.Series([self._seems_copy(*member) for member in members])
        copies = table.filter(is_copy).select("path", "name")
        checked = copies.gather_every(max(1, len(copies) // COPIES_CHECKED)).rows()
        if not (checked and all(self._has_copy(*member) for member in checked)):
            return table
        log.warning(
            f"{shard}: {len(copies):,} of its {len(table):,} clips are also there as loose files, and are "
            f"read only from those: {some_of(copies['name'].to_list())}. For its own metadata, give the "
            "shard alone."
        )
        return table.filter(~is_copy)

    def _seems_copy(self, path: str, name: str, is_repeated: bool) -> bool:
        if member := member_at(path):
            with suppress(OSError):
                sizes = (listed_state(file).size_bytes for file in self._namesakes(name))
                return member.size_bytes in sizes and (not is_repeated or self._has_copy(path, name))
        return False

    def _has_copy(self, path: str, name: str) -> bool:
        with suppress(OSError, ValueError):
            return clip_digest(path) in map(clip_digest, self._namesakes(name))
        return False

    def _namesakes(self, name: str) -> list[str]:
        if (parts := name.count("/") + 1) not in self._by_tail:
            self._by_tail[parts] = defaultdict(list)
            for file in self._files:
                self._by_tail[parts]["/".join(file.split("/")[-parts:])].append(file)
        return self._by_tail[parts].get(name, [])[:MAX_NAMESAKES]
