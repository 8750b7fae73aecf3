"""Every clip decoded once, at one rate, into memory-mapped files that all workers and all corpora share.

Clips are found by fingerprint, so a corpus that is renamed, copied, curated or split adds nothing. The files
only grow, and an index says which clips are complete. So a build resumes, a changed clip costs one decode,
and a program that is reading never sees its samples change.
"""

import json
import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import DecodeError, file_rate_hz
from solomix.corpus.bank_files import ARRAYS, SILENT, add_clips, block_bytes
from solomix.corpus.bank_files import FULL_SCALE as FULL_SCALE
from solomix.corpus.batches import map_files
from solomix.corpus.fingerprints import MISSING, fingerprinted
from solomix.engine.choose import Engine, LocalEngine
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.io.folders import Hold, cache_root
from solomix.messages import counted, log
from solomix.tables.database import Database, DatabaseFormat
from solomix.tables.versioned import TableFormat

INDEX_FILE = "index.sqlite"
INDEX_SCHEMA = pl.Schema(
    {
        "fingerprint": pl.String,
        "first_block": pl.Int64,
        "num_blocks": pl.Int64,  # from the first block that sounds to the last
        "lead_samples": pl.Int64,  # the silence left out before them
        "scale": pl.Float64,  # from the stored integers back to the file's level
        "problem": pl.String,
    }
)
INDEX = DatabaseFormat(
    "bank index",
    1,
    [f"CREATE TABLE clips ({', '.join(INDEX_SCHEMA)}, PRIMARY KEY (fingerprint)) WITHOUT ROWID"],
)
ROWS_AT_ONCE = 20_000
QUIET_WAIT_S = 5


class Bank:
    """Row i is row i of `clips`. `samples` is in 16-bit units; the other arrays have a value a block."""

    samples: np.ndarray
    powers: np.ndarray
    peaks: np.ndarray
    active: np.ndarray

    def __init__(self, folder: Path, rate_hz: int, clips: pl.DataFrame) -> None:
        self.folder = folder
        self.rate_hz = rate_hz
        self.block_samples = levels.block_samples(rate_hz)
        self.clip_ids: list[str] = clips["clip_id"].to_list()
        self.fingerprints: list[str] = clips["fingerprint"].to_list()
        self.rows = {clip_id: row for row, clip_id in enumerate(self.clip_ids)}
        self.first_blocks: list[int] = clips["first_block"].to_list()
        self.num_blocks: list[int] = clips["num_blocks"].to_list()
        self.lead_samples: list[int] = clips["lead_samples"].to_list()
        self.scales: list[float] = clips["scale"].to_list()
        self._map()

    def _map(self) -> None:
        self._hold = Hold(self.folder.parent, self.folder.parents[2])
        for name, dtype in ARRAYS.items():
            # A plain array slices several times faster than a memmap.
            setattr(self, name, np.asarray(np.memmap(self.folder / name, dtype, "r")))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (*ARRAYS, "_hold")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._map()

    def blocks(self, row: int) -> slice:
        return slice(self.first_blocks[row], self.first_blocks[row] + self.num_blocks[row])

    def audio(self, row: int) -> np.ndarray:
        """A clip at its own level, without the silence around it."""
        blocks = self.blocks(row)
        return self.samples[
            blocks.start * self.block_samples : blocks.stop * self.block_samples
        ] * np.float32(self.scales[row])


def open_bank(
    clips: pl.DataFrame, sources: Sequence[str | Path], rate_hz: int, workers: int | Engine | None = None
) -> tuple[Bank, pl.DataFrame]:
    """Decode the clips that the bank lacks. Returns it with the usable clips, and names the others."""
    files, home = fingerprinted(clips), cache_root() / "banks" / f"{rate_hz}hz"
    _hold = Hold(home, cache_root())
    is_missing = files["fingerprint"].str.starts_with(MISSING)
    wanted = files.filter(~is_missing).unique("fingerprint", maintain_order=True)
    try:
        folder = _intact_folder(home, rate_hz) or _new_folder(home, rate_hz)
        known = _completed(folder, wanted, rate_hz, workers)
    except OSError as error:
        raise SolomixError(
            f"Clips cannot be decoded into the cache {home}: {error.strerror}. Make room with "
            "`solomix cache --prune`, or set SOLOMIX_CACHE to a folder that can be written."
        ) from error
    found = files.join(known, "fingerprint", "left", maintain_order="left")
    reasons = pl.Series([_why_unreadable(path) for path in files["path"].filter(is_missing)], dtype=pl.String)
    found = found.with_columns(found["problem"].scatter(is_missing.arg_true(), reasons))
    usable = found["problem"].is_null()
    _report(found.filter(~usable), found.height, home / f"left-out-{_digest(files)}.parquet")
    return Bank(folder, rate_hz, found.filter(usable)), clips.filter(usable)


def _completed(folder: Path, files: pl.DataFrame, rate_hz: int, workers: int | Engine | None) -> pl.DataFrame:
    """The index's rows for `files`, after decoding those that it lacks."""

    def lacking(known: pl.DataFrame) -> pl.DataFrame:
        if is_writable:  # a file that would not decode may do so with a newer decoder, or on a second try
            known = known.filter(pl.col("problem").fill_null(SILENT) == SILENT)
        return files.join(known, "fingerprint", "anti", maintain_order="left")

    if is_writable := os.access(folder, os.W_OK):
        (folder / ".used").touch()  # for pruning by age
    with Database(folder / INDEX_FILE, INDEX) as index:
        if lacking(known := _looked_up(index, files)).is_empty():
            return known
        with _in_turn(folder / f".build-{_digest(files)[:2]}"):
            if (new := lacking(_looked_up(index, files))).height:
                engine = workers if isinstance(workers, Engine) else LocalEngine(workers)
                work = partial(add_clips, folder=folder, rate_hz=rate_hz)
                with closing(map_files(engine, work, new, "Decoding", threads=True)) as batches:
                    for rows in batches:
                        with index.transaction() as sql:
                            sql.executemany("REPLACE INTO clips VALUES (?, ?, ?, ?, ?, ?)", rows)
        return _looked_up(index, files)


def _looked_up(index: Database, files: pl.DataFrame) -> pl.DataFrame:
    query = "SELECT * FROM clips WHERE fingerprint IN (SELECT value FROM json_each(?))"
    parts = [
        pl.DataFrame(index.rows(query, json.dumps(part["fingerprint"].to_list())), INDEX_SCHEMA)
        for part in files.iter_slices(ROWS_AT_ONCE)
    ]
    return pl.concat([INDEX_SCHEMA.to_frame(), *parts])


def _digest(files: pl.DataFrame) -> str:
    return f"{files['fingerprint'].hash().bitwise_xor() or 0:016x}"


@contextmanager
def _in_turn(lock_file: Path) -> Iterator[None]:
    """Other ranks, and other commands that want the same clips, wait here for the first to decode them."""
    lock = filelock.FileLock(lock_file)
    try:
        held = lock.acquire(timeout=QUIET_WAIT_S)
    except filelock.Timeout:
        log.info("Waiting for another process, which is decoding the same clips.")
        held = lock.acquire()
    with held:
        yield


def _intact_folder(home: Path, rate_hz: int) -> Path | None:
    """None if there is no bank, or if it is damaged or has less audio than its index says."""
    for folder in home.glob("[!.]*/"):
        try:
            with Database(folder / INDEX_FILE, INDEX) as index:
                end_block = index.rows("SELECT max(first_block + num_blocks) AS at FROM clips")[0]["at"] or 0
            if all(
                (folder / name).stat().st_size >= end_block * block_bytes(name, rate_hz) for name in ARRAYS
            ):
                return folder
        except (SolomixError, FileNotFoundError) as error:
            if isinstance(error.__cause__, sqlite3.OperationalError):  # busy or unreadable, but not damaged
                raise
    return None


def _new_folder(home: Path, rate_hz: int) -> Path:
    """Its name is new, so that a worker of an older job can never read it at the old bank's positions."""
    home.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(home / ".create"):
        if folder := _intact_folder(home, rate_hz):  # another process came first
            return folder
        for damaged in home.glob("*/"):
            shutil.rmtree(damaged)
        with atomic_path(folder := home / uuid.uuid4().hex) as draft:
            draft.mkdir()
            Database(draft / INDEX_FILE, INDEX).close()
            for name in ARRAYS:
                (draft / name).touch()
    return folder


def _why_unreadable(path: str) -> str:
    try:
        file_rate_hz(path)
    except DecodeError as error:
        return error.reason
    return "appeared while the command ran; run it again"


def _report(problems: pl.DataFrame, total: int, listing: Path) -> None:
    if not problems.height:
        return
    lines = "".join(f"\n  {path} {why}" for path, why in problems.select("path", "problem").head(5).rows())
    if problems.height == total:
        raise SolomixError(
            f"There is no sound in the {counted(total, 'clip')}. Give a source with audible clips.{lines}"
        )
    if problems.height > 5:
        with suppress(OSError):  # the cache may be read-only
            TableFormat("left-out clips", 1).write(listing, problems.select("clip_id", "path", "problem"))
            lines += f"\n  All are listed in {listing}"
    log.warning(f"{problems.height:,} of {total:,} clips cannot be used and are left out:{lines}")
