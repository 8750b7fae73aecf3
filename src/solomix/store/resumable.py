"""Finished work that survives a kill: a table saved in parts, and a folder that appears only when whole."""

import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from solomix.store.atomic import remove_drafts
from solomix.store.folders import exclusive
from solomix.store.tables import TableFormat

SAVE_EVERY_S = 5


class ResumableTable:
    def __init__(self, path: Path, table_format: TableFormat, schema: pl.Schema) -> None:
        self.path, self.format, self.schema = path, table_format, schema
        self.parts = path.with_name(f".{path.stem}-parts")

    def read(self) -> pl.DataFrame:
        files = [self.path] * self.path.exists() + sorted(self.parts.glob("[!.]*.parquet"))
        return pl.concat([pl.DataFrame(schema=self.schema), *map(self.format.read, files)], rechunk=False)

    def extend(self, results: Iterable[pl.DataFrame]) -> None:
        """Save results as they come. An interruption or an error still saves those that have come."""
        unsaved: list[pl.DataFrame] = []
        saved_at_s = time.monotonic()
        try:
            for result in results:
                unsaved.append(result)
                if time.monotonic() - saved_at_s > SAVE_EVERY_S:
                    self._save(unsaved)
                    saved_at_s = time.monotonic()
        finally:
            self._save(unsaved)

    def replace(self, table: pl.DataFrame, settings: dict[str, object] | None = None) -> None:
        self.format.write(self.path, table, settings)
        shutil.rmtree(self.parts, ignore_errors=True)

    def _save(self, unsaved: list[pl.DataFrame]) -> None:
        if unsaved:
            self.format.write(
                self.parts / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet", pl.concat(unsaved)
            )
            unsaved.clear()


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
            draft.replace(path)
        finally:
            if not draft.exists():
                shutil.rmtree(home, ignore_errors=True)
