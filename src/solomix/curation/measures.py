"""Measure each clip's audio with a model once, and keep the result in the run's folder."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from solomix.audio.decode import DecodeError
from solomix.corpus.batches import ClipFile, map_files
from solomix.corpus.fingerprints import CLIP_OF_STAMP, with_current_stamps
from solomix.engine.choose import Engine
from solomix.engine.devices import best_device, is_cuda
from solomix.messages import log
from solomix.tables.resumable import ResumableTable
from solomix.tables.versioned import TableFormat

CLIPS_PER_BATCH = 8  # a large model takes about a second a clip


@dataclass(frozen=True)
class Measure:
    """A stored table with a row for each stamp. Its first column is null for a file that was unreadable."""

    file: str
    format: TableFormat
    columns: dict[str, Any]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({"stamp": pl.String, "scorer": pl.String} | self.columns)

    def updated(
        self,
        run: Path,
        files: pl.DataFrame,
        scorer: str,
        compute: Callable[[pl.DataFrame], Iterable[pl.DataFrame]],
    ) -> tuple[pl.DataFrame, int]:
        """`files` with their results, and how many were new. `compute` yields the rows of the new ones."""
        store = ResumableTable(run / self.file, self.format, self.schema)
        is_current = pl.col("scorer") == scorer
        stored = store.read().filter(is_current)
        results = with_current_stamps(stored, files)
        # Errors are tried again: fixing a file's permissions does not change its stamp.
        done = results.drop_nulls(next(iter(self.columns)))
        pending = files.join(done, on="stamp", how="anti", maintain_order="left")
        if pending.height:
            store.extend(compute(pending))
        if store.parts.exists() or not results["stamp"].equals(stored["stamp"]):
            # Results for clips outside this corpus stay, for a later run on another split.
            is_replaced = CLIP_OF_STAMP.is_in(files["clip_id"].implode()).fill_null(False)
            is_stale = is_replaced & ~pl.col("stamp").is_in(files["stamp"].implode())
            results = with_current_stamps(store.read().filter(is_current), files)
            results = results.filter(~is_stale & pl.col("stamp").is_last_distinct()).sort("stamp")
            store.replace(results)
        return files.join(results, on="stamp", maintain_order="left"), pending.height

    def by_large_model(
        self,
        run: Path,
        files: pl.DataFrame,
        scorer: str,
        load: Callable[[], object],
        measure: Callable[[str, float | None, float | None], tuple[Any, ...]],
        engine: Engine,
    ) -> pl.DataFrame:
        """`files` with `measure(path, start_s, end_s)`. With nothing to do, PyTorch is not imported."""

        def compute(pending: pl.DataFrame) -> Iterable[pl.DataFrame]:
            load()  # one download, rather than one for each worker
            work = partial(self._measure_batch, scorer=scorer, measure=measure)
            title = f"Computing {self.format.name}"
            gpu_share = float(is_cuda(engine.device or best_device()))
            return map_files(engine, work, pending, title, most_clips=CLIPS_PER_BATCH, gpu_share=gpu_share)

        found, _ = self.updated(run, files, scorer, compute)
        for path in found.filter(pl.col(next(iter(self.columns))).is_null())["path"]:
            log.warning(f"{path} can no longer be read, so it has no {self.format.name}.")
        return found

    def _measure_batch(
        self, batch: Sequence[ClipFile], scorer: str, measure: Callable[..., tuple[Any, ...]]
    ) -> pl.DataFrame:
        rows = []
        for stamp, *stretch in batch:
            try:
                rows.append((stamp, scorer, *measure(*stretch)))
            except DecodeError:
                rows.append((stamp, scorer, *[None] * len(self.columns)))
        return pl.DataFrame(rows, self.schema, orient="row")
