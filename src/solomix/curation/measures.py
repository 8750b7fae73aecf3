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
# A stamp without its clip's id. Files that cannot be read have no hash, so each keeps its whole stamp.
AUDIO = pl.coalesce(pl.col("stamp").str.extract(r"^([1-9]\d*\|(?:[^|]*\|){3})"), "stamp").alias("audio")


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
        """`files` with their results, and how many were new. `compute` yields the rows of the new ones.

        A file that was renamed or copied takes the results of the same bytes under another name.
        """
        store, is_current = (
            ResumableTable(run / self.file, self.format, self.schema),
            pl.col("scorer") == scorer,
        )
        results = store.read().filter(is_current)
        stored_stamps, results = results["stamp"], with_current_stamps(results, files)
        # Errors are tried again: fixing a file's permissions does not change its stamp.
        done = results.select("stamp", first := next(iter(self.columns))).drop_nulls(first).select(AUDIO)
        pending = files.filter(~AUDIO.is_in(done.to_series().implode()))
        if pending.height:
            del results  # a large corpus has no room for two copies
            store.extend(compute(pending.filter(AUDIO.is_first_distinct())))
            results = with_current_stamps(store.read().filter(is_current), files)
        # In one chunk, the join below points at the stored bytes. In several, it copies them.
        results = results.rechunk().with_columns(AUDIO).filter(AUDIO.is_last_distinct())
        files = files.with_columns(AUDIO).join(results.drop("stamp"), "audio", maintain_order="left")
        # Results for clips outside this corpus stay, for a later run on another split.
        is_replaced = CLIP_OF_STAMP.is_in(files["clip_id"].implode()).fill_null(False)
        others = results.filter(~is_replaced, ~pl.col("audio").is_in(files["audio"].implode()))
        del results
        table = pl.concat([each.select(self.schema.names()) for each in (files, others)], rechunk=False)
        if store.parts.exists() or not table["stamp"].sort().equals(stored_stamps.sort()):
            store.replace(table)
        return files.drop("audio"), pending.height

    def read(self, run: Path, *columns: str, clip_ids: Sequence[str] | None = None) -> pl.DataFrame:
        """These columns alone, with each row's `clip_id`. One that an older run lacks is null."""
        self.format.settings(path := run / self.file)
        with path.open("rb") as file:
            rows = pl.scan_parquet(file, schema=self.schema, missing_columns="insert", extra_columns="ignore")
            rows = rows.select(*columns, clip_id=CLIP_OF_STAMP)
            rows = rows if clip_ids is None else rows.filter(pl.col("clip_id").is_in(list(clip_ids)))
            return rows.collect(engine="streaming").unique("clip_id", keep="last", maintain_order=True)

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
