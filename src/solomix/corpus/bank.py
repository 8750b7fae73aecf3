"""Every clip decoded once, at one rate, into memory-mapped files that all workers and all corpora share.

Clips are found by fingerprint, so a corpus that is renamed, copied, curated or split adds nothing. The files
only grow, and an index says which clips are complete. So a build resumes, a changed clip costs one decode,
and a program that is reading never sees its samples change.
"""

import os
import shutil
import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import DECODER_VERSION
from solomix.corpus.bank_files import ARRAYS, add_clips, block_bytes
from solomix.corpus.clip_cache import ClipCache, digest_of, report_left_out
from solomix.corpus.fingerprints import fingerprinted
from solomix.engine.choose import Engine
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.io.folders import Hold, cache_root
from solomix.messages import log

INDEX_COLUMNS = {
    "first_block": pl.Int64,
    "num_blocks": pl.Int64,  # from the first block that sounds to the last
    "lead_samples": pl.Int64,  # the silence left out before them
    "scale": pl.Float64,  # from the stored integers back to the file's level
}
QUIET_WAIT_S = 5
OUT_OF_BAND = "solomix_out_of_band"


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
    clips: pl.DataFrame, rate_hz: int, workers: int | Engine | None = None, *, keep_out_of_band: bool = False
) -> tuple[Bank, pl.DataFrame]:
    """Decode the clips that the bank lacks. Returns it with the usable clips, and names the others.

    `keep_out_of_band` adds the clips that are too high for the rate, marked in the column OUT_OF_BAND.
    """
    files, home = fingerprinted(clips), cache_root() / "banks" / f"{rate_hz}hz-v{DECODER_VERSION}"
    _hold = Hold(home, cache_root())
    try:
        index = _index(folder := _intact_folder(home, rate_hz) or _new_folder(home, rate_hz))
        if index.lacking(files).height:
            with _in_turn(folder / f".build-{digest_of(files)[:2]}"):
                index.fill(files, partial(add_clips, folder=folder, rate_hz=rate_hz), "Decoding", workers)
    except OSError as error:
        raise SolomixError(
            f"Clips cannot be decoded into the cache {home}: {error.strerror}. Make room with "
            "`solomix cache --prune`, or set SOLOMIX_CACHE to a folder that can be written."
        ) from error
    if os.access(folder, os.W_OK):
        (folder / ".used").write_bytes(b"")  # for pruning by age
    report_left_out(found := index.joined(files), home)
    is_kept = found["problem"].is_null()
    if keep_out_of_band:
        clips, is_kept = clips.with_columns((~is_kept).alias(OUT_OF_BAND)), found["first_block"].is_not_null()
    return Bank(folder, rate_hz, found.filter(is_kept)), clips.filter(is_kept)


def _index(folder: Path) -> ClipCache:
    return ClipCache(folder / "index.sqlite", "bank index", INDEX_COLUMNS)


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
            with _index(folder).opened() as index:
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
            _index(draft).opened().close()
            for name in ARRAYS:
                (draft / name).touch()
    return folder
