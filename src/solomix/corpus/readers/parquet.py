"""Hugging Face Parquet files with an audio column. The audio is read only for its checksums."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from solomix.corpus.fingerprints import listed_state
from solomix.corpus.readers.manifest import absolute_paths
from solomix.corpus.readers.records import Row, as_table, described, field_of
from solomix.errors import SolomixError
from solomix.io.locations import locate
from solomix.io.parquet_audio import Contents, contents_of, open_parquet, row_member
from solomix.io.remote import FileState
from solomix.messages import some_of

MAX_GROUP_BYTES = 2_000_000_000  # a worker holds a whole row group
ROWS_AT_ONCE = 32


def holds_audio(location: str) -> bool:
    """Whether a Parquet file is a shard, and not a manifest."""
    try:
        contents = contents_of(location, listed_state(location))
    except ValueError as error:
        raise SolomixError(f"{location} {error}.") from None
    return bool(contents.audio_columns) or _other_audio(contents) is not None


def read_parquet(shard: str, state: FileState) -> tuple[pl.DataFrame, list[str]]:
    """A row for each clip, and notes on what is left out. Raises ValueError if it cannot be used."""
    contents = contents_of(shard, state)
    if not contents.audio_columns:
        if other := _other_audio(contents):
            raise ValueError(
                f"has audio in the column '{other}' that is not a struct of bytes and path; cast it to "
                "datasets.Audio(), with one clip a row"
            )
        return as_table([])
    with open_parquet(shard, state) as file:
        rows = list(_rows(shard, file, contents))
    table, notes = as_table(rows)
    if others := contents.audio_columns[1:]:
        notes.append(f"is read by its column '{contents.audio_columns[0]}', and not by {some_of(others)}")
    return _with_outside_files(table, shard), notes


def _other_audio(contents: Contents) -> str | None:
    """A column of samples, of bare bytes, or of lists of clips."""
    for name, dtype in contents.schema.items():
        inner = dtype.inner if isinstance(dtype, pl.List) else dtype
        fields = {field.name for field in inner.fields} if isinstance(inner, pl.Struct) else set()
        is_named = name in ("audio", "audios", "wav", "flac", "mp3") and (
            dtype.is_nested() or dtype == pl.Binary
        )
        if is_named or fields >= {"array", "sampling_rate"}:
            return name
    return None


def _rows(shard: str, file: Any, contents: Contents) -> Iterator[Row]:
    audio = contents.audio_columns[0]
    columns = [name for name, dtype in contents.schema.items() if _is_wanted(name, dtype)]
    class_names = {name: names for name in columns if (names := _class_names(contents.features.get(name)))}
    for group in range(file.num_row_groups):
        if (size_bytes := file.metadata.row_group(group).total_byte_size) > MAX_GROUP_BYTES:
            raise ValueError(
                f"has a row group of {size_bytes / 1e9:.1f} GB, over the {MAX_GROUP_BYTES / 1e9:g} GB "
                "allowed; write it again with smaller groups, as with to_parquet(batch_size=100)"
            )
    batches = file.iter_batches(ROWS_AT_ONCE, columns=[*columns, audio], use_threads=False)
    for number, record in enumerate(record for batch in batches for record in batch.to_pylist()):
        cell = record.pop(audio) or {}
        record |= {name: _named(record[name], names) for name, names in class_names.items()}
        if (cell.get("path") or "").strip() and not cell["bytes"]:
            yield described(record) | {"path": cell["path"]}
        else:
            member = row_member(shard, number, cell)
            yield described(record) | {"path": str(member), "name": member.name}


def _is_wanted(name: str, dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.List | pl.Array) and field_of(name):
        dtype = dtype.inner  # type: ignore[assignment]
    return dtype.is_numeric() or dtype in (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


def _class_names(feature: Any) -> list[str] | None:
    """Of a ClassLabel, or of a list of them in any of the ways that `datasets` has written one."""
    if isinstance(feature, list) and feature:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return None
    return feature["names"] if feature.get("_type") == "ClassLabel" else _class_names(feature.get("feature"))


def _named(value: Any, names: list[str]) -> Any:
    if isinstance(value, list):
        return [_named(each, names) for each in value]
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else None  # -1 is unlabelled


def _with_outside_files(table: pl.DataFrame, shard: str) -> pl.DataFrame:
    """A row with no bytes names a file, as a manifest's does."""
    rows = table["name"].is_null().arg_true()
    paths = absolute_paths(table["path"].gather(rows), locate(shard))
    return table.with_columns(table["path"].scatter(rows, paths))
