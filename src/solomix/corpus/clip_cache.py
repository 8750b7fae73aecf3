"""Work something out from each clip's audio once, and keep it in the cache by the clip's fingerprint."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from solomix.audio.decode import DecodeError, file_rate_hz
from solomix.corpus.batches import ClipFile, check_unchanged, map_files, read_ahead
from solomix.corpus.fingerprints import MISSING
from solomix.engine.choose import Engine, LocalEngine
from solomix.errors import SolomixError
from solomix.messages import counted, log
from solomix.tables.database import Database, DatabaseFormat
from solomix.tables.versioned import TableFormat

ROWS_AT_ONCE = 20_000
PROBLEMS_SHOWN = 5
UNOPENED = "cannot be opened"
LEFT_OUT = TableFormat("left-out clips", 1)

Row = tuple[Any, ...]


class Silent(DecodeError):
    def __init__(self, path: str | Path = "", reason: str = "is silent") -> None:
        super().__init__(path, reason)


class ClipCache:
    """A SQLite file with a row for each fingerprint: its `columns`, or else the `problem` with its audio."""

    def __init__(self, path: Path, name: str, columns: dict[str, Any]) -> None:
        self.path, self.columns = path, columns
        self.schema = pl.Schema(
            {"fingerprint": pl.String, "problem": pl.String, "is_final": pl.Int8} | columns
        )
        table = f"CREATE TABLE clips ({', '.join(self.schema)}, PRIMARY KEY (fingerprint))"
        self.format = DatabaseFormat(name, 1, [table])

    def opened(self) -> Database:
        return Database(self.path, self.format)

    def lacking(self, files: pl.DataFrame) -> pl.DataFrame:
        """One of `files` for each fingerprint that has no row. A failed decode is tried again."""
        known = self._rows(files, ["fingerprint", "is_final"])
        if os.access(self.path, os.W_OK):
            known = known.filter(is_final=1)
        files = files.filter(~pl.col("fingerprint").str.starts_with(MISSING))
        new = files.join(known, "fingerprint", "anti", maintain_order="left")
        return new.unique("fingerprint", maintain_order=True)

    def fill(
        self,
        files: pl.DataFrame,
        work: Callable[[Sequence[ClipFile]], list[Row]],
        title: str,
        workers: int | Engine | None,
    ) -> None:
        """Add the rows that are lacking. Each batch is saved as it ends, so a stopped command resumes."""
        if (new := self.lacking(files)).is_empty():
            return
        engine = workers if isinstance(workers, Engine) else LocalEngine(workers)
        query = f"REPLACE INTO clips VALUES ({', '.join('?' * len(self.schema))})"
        with self.opened() as database, closing(map_files(engine, work, new, title, threads=True)) as batches:
            for rows in batches:
                with database.transaction() as sql:
                    sql.executemany(query, [(*row, *[None] * (len(self.schema) - len(row))) for row in rows])

    def joined(self, files: pl.DataFrame) -> pl.DataFrame:
        """`files`, with the `columns` and `problem`."""
        known = self._rows(files, ["fingerprint", "problem", *self.columns])
        found = files.join(known, "fingerprint", "left", maintain_order="left")
        is_missing = pl.col("fingerprint").str.starts_with(MISSING)
        return found.with_columns(problem=pl.when(is_missing).then(pl.lit(UNOPENED)).otherwise("problem"))

    def _rows(self, files: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        schema = pl.Schema({name: self.schema[name] for name in names})
        query = f"SELECT {', '.join(names)} FROM clips WHERE fingerprint IN (SELECT value FROM json_each(?))"
        with self.opened() as database:
            parts = [
                pl.DataFrame(database.rows(query, json.dumps(part["fingerprint"].to_list())), schema)
                for part in files.select("fingerprint").unique().iter_slices(ROWS_AT_ONCE)
            ]
        return pl.concat([schema.to_frame(), *parts])


def failed_row(fingerprint: str, error: DecodeError) -> Row:
    return fingerprint, error.reason, isinstance(error, Silent)


def for_each_clip(measure: Callable[..., Any]) -> Callable[[Sequence[ClipFile]], list[Row]]:
    """Work for `ClipCache.fill` that stores `measure(path, start_s, end_s)` in its one column."""
    return partial(_measured, measure)


def _measured(measure: Callable[..., Any], batch: Sequence[ClipFile]) -> list[Row]:
    read_ahead(batch)
    rows: list[Row] = []
    for fingerprint, *clip in batch:
        try:
            rows.append((fingerprint, None, True, measure(*clip)))
        except DecodeError as error:
            rows.append(failed_row(str(fingerprint), error))
    check_unchanged(batch)
    return rows


def digest_of(files: pl.DataFrame) -> str:
    return format(files["fingerprint"].unique().hash().bitwise_xor() or 0, "016x")


def report_left_out(found: pl.DataFrame, folder: Path) -> None:
    """Name the clips that have a `problem`. A long list goes to a file in `folder`."""
    if (problems := found.drop_nulls("problem").select("clip_id", "path", "problem")).is_empty():
        return
    reasons = [_why_unreadable(path) if why == UNOPENED else why for _, path, why in problems.iter_rows()]
    problems = problems.with_columns(problem=pl.Series(reasons))
    lines = "".join(f"\n  {path} {why}" for _, path, why in problems.head(PROBLEMS_SHOWN).rows())
    if problems.height == found.height:
        raise SolomixError(
            f"There is no sound in the {counted(found.height, 'clip')}. "
            f"Give a source with audible clips.{lines}"
        )
    if problems.height > PROBLEMS_SHOWN:
        with suppress(OSError):  # the cache may be read-only
            LEFT_OUT.write(listing := folder / f"left-out-{digest_of(found)}.parquet", problems)
            lines += f"\n  All are listed in {listing}"
    log.warning(f"{problems.height:,} of {found.height:,} clips cannot be used and are left out:{lines}")


def _why_unreadable(path: str) -> str:
    try:
        file_rate_hz(path)
    except DecodeError as error:
        return error.reason
    return "appeared while the command ran; run it again"
