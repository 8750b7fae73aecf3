"""Finished work that survives a kill: a table saved in parts, and a folder that appears only when whole."""

import shutil
import time
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

import polars as pl

from solomix.errors import SolomixError
from solomix.io.atomic import publish, remove_drafts
from solomix.io.folders import exclusive
from solomix.tables.versioned import TableFormat


class ResumableTable:
    """The caller holds a lock on the table's folder."""

    def __init__(self, path: Path, table_format: TableFormat, schema: pl.Schema) -> None:
        self.path, self.format, self.schema = path, table_format, schema
        self.parts = path.with_name(f".{path.stem}-parts")

    def read(self) -> pl.DataFrame:
        tables = [self.format.read(self.path) if self.path.exists() else pl.DataFrame(schema=self.schema)]
        for part in sorted(self.parts.glob("[!.]*.parquet")):
            try:
                tables.append(self.format.read(part))
            except SolomixError:
                if self.format.matches(part):
                    raise
                part.unlink()  # it is damaged, so its work is done again
        return pl.concat([pl.DataFrame(schema=self.schema), *tables], how="diagonal", rechunk=False)

    def extend(self, results: Iterable[pl.DataFrame]) -> None:
        """Save each result as it comes. If one cannot be saved, the workers that make the rest are ended."""
        with closing(results) if isinstance(results, Generator) else nullcontext():
            for result in results:
                self.format.write(self.parts / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet", result)

    def replace(self, table: pl.DataFrame, settings: dict[str, object] | None = None) -> None:
        self.format.write(self.path, table, settings)
        shutil.rmtree(self.parts, ignore_errors=True)


@contextmanager
def resumable_folder(path: Path, plan: str) -> Iterator[Path]:
    """Yield a hidden folder, which becomes `path` on success.

    It holds what an unfinished attempt with the same `plan`, a digest of the work, had written.
    """
    home = path.with_name(f".{path.name}.unfinished")
    draft = home / plan
    with exclusive(home):
        for stale in home.iterdir():
            if stale.is_dir() and stale != draft:
                shutil.rmtree(stale)
        remove_drafts(draft)
        try:
            yield draft
            publish({draft: path})
        except BaseException:
            remove_drafts(draft)
            raise
        finally:
            if not draft.exists():
                shutil.rmtree(home, ignore_errors=True)
