"""Parquet tables that carry their format, its version and the settings that made them."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import polars as pl

from solomix.errors import SolomixError, check_not_newer
from solomix.io.atomic import atomic_path
from solomix.io.locations import Location

METADATA_KEY = "solomix"
ROWS_PER_GROUP = 20_000  # a group is encoded in memory


@dataclass(frozen=True)
class TableFormat:
    name: str
    version: int

    def write(self, path: Path, table: pl.DataFrame, settings: dict[str, Any] | None = None) -> None:
        header = {"format": self.name, "version": self.version, "settings": settings or {}}
        write_parquet(path, table, {METADATA_KEY: json.dumps(header)})

    def matches(self, path: Location) -> bool:
        """Whether `path` is a table of this format, in any version."""
        return path.is_file() and _header(path).get("format") == self.name

    def settings(self, path: Location) -> dict[str, Any]:
        if not path.is_file():
            raise SolomixError(f"{path} does not exist. Check the path, or run the command that makes it.")
        header = _header(path)
        if header.get("format") != self.name:
            raise SolomixError(
                f"{path} is damaged or is not a solomix {self.name} table. Move it away and make it again."
            )
        check_not_newer(path, header["version"], self.version)
        return header["settings"]

    def read(self, path: Location) -> pl.DataFrame:
        self.settings(path)
        try:
            # An open file, because Polars reads a name that holds brackets or a star as a pattern.
            with path.open("rb") as file:
                return pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise SolomixError(f"{path} is damaged. Move it away and make it again.") from error


def write_parquet(path: Path, table: pl.DataFrame, metadata: dict[str, str] | None = None) -> None:
    with atomic_path(path) as draft, draft.open("wb") as file:
        sink = _Sink(file)
        table.write_parquet(sink, metadata=metadata, row_group_size=ROWS_PER_GROUP)  # type: ignore[arg-type]
        if sink.error:
            raise sink.error


class _Sink(io.RawIOBase):
    """Keeps the OSError of a full disk, which Polars would turn into a panic or an error of its own."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            if not self.error:
                self.file.write(data)
        except OSError as error:
            self.error = error
        return len(data)


def _header(path: Location) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return json.loads(pl.read_parquet_metadata(file).get(METADATA_KEY, "{}"))
    except pl.exceptions.PolarsError:
        return {}
