"""Hugging Face Parquet files with an audio column. The audio itself is not read."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from solomix.corpus.readers.files import some_of
from solomix.corpus.readers.manifest import absolute_paths
from solomix.corpus.readers.records import Row, as_table, described, field_of
from solomix.corpus.stamps import listed_state
from solomix.errors import SolomixError
from solomix.store.locations import locate
from solomix.store.members import ParquetRow
from solomix.store.parquet_audio import Contents, contents_of, open_parquet, row_name
from solomix.store.remote import FileState

MAX_GROUP_BYTES = 2_000_000_000  # a worker holds a whole row group


def holds_audio(location: str) -> bool:
    """Whether a Parquet file is a pack, and not a manifest."""
    try:
        contents = contents_of(location, listed_state(location))
    except ValueError as error:
        raise SolomixError(f"{location} {error}.") from None
    return bool(contents.audio_columns) or _has_other_audio(contents)


def read_parquet(pack: str, state: FileState) -> tuple[pl.DataFrame, list[str]]:
    """A row for each clip, and notes on what is left out. Raises ValueError if it cannot be used."""
    contents = contents_of(pack, state)
    if not contents.audio_columns:
        if _has_other_audio(contents):
            raise ValueError(
                "has an 'audio' column that is not a struct of bytes and path; cast it to datasets.Audio()"
            )
        return as_table([])
    with open_parquet(pack, state) as file:
        rows = list(_rows(pack, file, contents))
    table, notes = as_table(rows)
    if others := contents.audio_columns[1:]:
        notes.append(f"is read by its column '{contents.audio_columns[0]}', and not by {some_of(others)}")
    return _with_outside_files(table, pack), notes


def _has_other_audio(contents: Contents) -> bool:
    dtype = contents.schema.get("audio", pl.String())
    return dtype.is_nested() or dtype == pl.Binary


def _rows(pack: str, file: Any, contents: Contents) -> Iterator[Row]:
    audio = contents.audio_columns[0]
    columns = [name for name, dtype in contents.schema.items() if _is_wanted(name, dtype)]
    class_names = {name: names for name in columns if (names := _class_names(contents.features.get(name)))}
    number = 0
    for group in range(file.num_row_groups):
        if (size_bytes := file.metadata.row_group(group).total_byte_size) > MAX_GROUP_BYTES:
            raise ValueError(
                f"has a row group of {size_bytes / 1e9:.1f} GB, over the {MAX_GROUP_BYTES / 1e9:g} GB "
                "allowed; write it again with smaller groups, as with to_parquet(batch_size=100)"
            )
        has_gaps = _may_lack_bytes(file.metadata.row_group(group), audio)
        read = [*columns, audio if has_gaps else f"{audio}.path"]
        for record in file.read_row_group(group, read, use_threads=False).to_pylist():
            cell = record.pop(audio) or {}
            record |= {name: _named(record[name], names) for name, names in class_names.items()}
            name = row_name(cell.get("path"))
            if has_gaps and cell.get("path") and cell["bytes"] is None:
                yield described(record) | {"path": cell["path"]}
            else:
                member = ParquetRow(pack, number, file.metadata.num_rows, name)
                yield described(record) | {"path": str(member), "name": name}
            number += 1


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


def _may_lack_bytes(group: Any, audio: str) -> bool:
    """With no statistics the bytes are taken to be there, and decoding reports a row that has none."""
    chunks = (group.column(index) for index in range(group.num_columns))
    statistics = next(chunk.statistics for chunk in chunks if chunk.path_in_schema == f"{audio}.bytes")
    return bool(statistics and statistics.null_count)


def _with_outside_files(table: pl.DataFrame, pack: str) -> pl.DataFrame:
    """A row with no bytes names a file, as a manifest's does."""
    rows = table["name"].is_null().arg_true()
    paths = absolute_paths(table["path"].gather(rows), locate(pack))
    return table.with_columns(table["path"].scatter(rows, paths))
