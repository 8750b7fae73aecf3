"""Parquet files that hold audio as Hugging Face `datasets` writes it: a struct of `bytes` and `path`."""

import json
import posixpath
import threading
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import polars as pl

from solomix.errors import needs_extra
from solomix.io.members import MOVED, Member, checksum, plain_name
from solomix.io.ranges import file_state, open_range
from solomix.io.remote import FileState

MAGIC = b"PAR1"
BUFFER_BYTES = 1 << 24  # with none, a row group's whole column is read before any of it is decoded
KEPT_BYTES = 128_000_000  # of row groups, in each process; the latest is kept whatever its size

_groups: OrderedDict[tuple[str, FileState, int], Any] = OrderedDict()
_lock = threading.Lock()


class Contents(NamedTuple):
    footer: bytes
    schema: pl.Schema
    features: dict[str, Any]  # by column, as `datasets` describes them
    audio_columns: list[str]  # the first is the clip


@lru_cache(maxsize=16)
def contents_of(shard: str, state: FileState) -> Contents:
    """Read by Polars, so that other Parquet files need no PyArrow. Raises ValueError if it is damaged."""
    footer = _footer(shard, state)
    try:
        schema = pl.Schema(pl.read_parquet_schema(footer))
        described = json.loads(pl.read_parquet_metadata(footer).get("huggingface", "{}"))
        features = described.get("info", {}).get("features") or {}
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError, AttributeError) as error:
        raise ValueError(f"is damaged ({error}); download or export it again") from error
    columns = [
        name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.Struct)
        and {field.name for field in dtype.fields} == {"bytes", "path"}
        # Pictures and documents are stored in the same way.
        and features.get(name, {}).get("_type", "Audio") in ("Audio", "Video")
    ]
    return Contents(footer, schema, features, sorted(columns, key=lambda name: name != "audio"))


@contextmanager
def open_parquet(shard: str, state: FileState) -> Iterator[Any]:
    """A `pyarrow.parquet.ParquetFile`. Raises ValueError if it is damaged."""
    with needs_extra("parquet", f"Reading the audio in {shard}"):
        import pyarrow as pa
        from pyarrow import parquet

    footer = contents_of(shard, state).footer
    with open_range(shard, 0, state.size_bytes) as file:
        try:
            metadata = parquet.read_metadata(pa.BufferReader(footer))
            yield parquet.ParquetFile(file, metadata=metadata, pre_buffer=False, buffer_size=BUFFER_BYTES)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"is damaged ({str(error).strip()}); download or export it again") from error


def row_member(shard: str, row: int, cell: dict[str, Any]) -> Member:
    content = cell.get("bytes") or b""
    name = posixpath.basename(plain_name((cell.get("path") or "").replace("\\", "/"))) or "audio"
    return Member(shard, row, len(content), checksum(content), name)


def read_row(member: Member) -> bytes:
    """Its row group is decoded once and kept, since the next clip is nearly always the next row."""
    shard, row = member.shard, member.position
    state = file_state(shard)  # a worker may outlive the file that it has read
    starts = _group_starts(shard, state)
    if contents_of(shard, state).audio_columns and row < starts[-1]:
        group = bisect_right(starts, row) - 1
        cell = _audio_cells(shard, state, group)[row - starts[group]].as_py() or {}
        if row_member(shard, row, cell) == member:
            return cell.get("bytes") or b""
    raise ValueError(MOVED)


@lru_cache(maxsize=16)
def _group_starts(shard: str, state: FileState) -> list[int]:
    with open_parquet(shard, state) as file:
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        return list(accumulate(sizes, initial=0))


def _audio_cells(shard: str, state: FileState, group: int) -> Any:
    key = shard, state, group
    with _lock:
        if key not in _groups:
            with open_parquet(shard, state) as file:
                room_bytes = KEPT_BYTES - file.metadata.row_group(group).total_byte_size
                while _groups and sum(cells.nbytes for cells in _groups.values()) > room_bytes:
                    _groups.popitem(last=False)
                column = contents_of(shard, state).audio_columns[0]
                cells = file.read_row_group(group, [column], use_threads=False).column(0)
            _groups[key] = cells
        return _groups[key]


def _footer(shard: str, state: FileState) -> bytes:
    """The end of the file, which alone is a Parquet file with the same schema and metadata."""
    with open_range(shard, 0, state.size_bytes) as file:
        file.seek(-8, 2)
        ending = file.read(8)
        length = int.from_bytes(ending[:4], "little") + 8
        if ending[4:] != MAGIC or length > state.size_bytes:
            raise ValueError("is damaged or is not a Parquet file; download or export it again")
        file.seek(-length, 2)
        return MAGIC + file.read(length)
