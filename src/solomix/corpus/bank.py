"""Every clip decoded once, at one rate, into memory-mapped files that all workers share.

The files only grow, and an index says which clips are complete. So a build resumes, a changed clip costs
one decode, and a program that is reading never sees its samples change.
"""

import contextlib
import hashlib
import os
import shutil
import uuid
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import DecodeError, read_audio
from solomix.corpus.batches import ClipFile, map_files, read_ahead
from solomix.corpus.fingerprints import fingerprinted
from solomix.engine.choose import Engine, LocalEngine
from solomix.errors import SolomixError
from solomix.io.folders import cache_folder
from solomix.io.locations import full_location
from solomix.messages import counted, log
from solomix.tables.resumable import ResumableTable
from solomix.tables.versioned import TableFormat

INDEX = TableFormat("bank index", 1)
INDEX_SCHEMA = pl.Schema(
    {
        "stamp": pl.String,
        "first_block": pl.Int64,
        "num_blocks": pl.Int64,  # from the first block that sounds to the last
        "lead_samples": pl.Int64,  # the silence left out before them
        "scale": pl.Float64,  # from the stored integers back to the file's level
        "problem": pl.String,
    }
)
ARRAYS = {"samples": np.int16, "powers": np.float32, "peaks": np.float32, "active": np.bool_}
QUIET_WAIT_S = 5
FULL_SCALE = 32767
MAX_OFFSET_SHARE = 0.005  # of a clip's power: 0.02 dB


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
        self.rows = {clip_id: row for row, clip_id in enumerate(self.clip_ids)}
        self.first_blocks: list[int] = clips["first_block"].to_list()
        self.num_blocks: list[int] = clips["num_blocks"].to_list()
        self.lead_samples: list[int] = clips["lead_samples"].to_list()
        self.scales: list[float] = clips["scale"].to_list()
        self._map()

    def _map(self) -> None:
        for name, dtype in ARRAYS.items():
            # A plain array slices several times faster than a memmap.
            setattr(self, name, np.asarray(np.memmap(self.folder / name, dtype, "r")))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ARRAYS}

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
    """Bring the bank of `sources` up to date. Returns it with the usable clips, and names the others."""
    identity = repr([sorted(full_location(source) for source in sources), rate_hz, INDEX.version])
    home = cache_folder("banks") / hashlib.sha256(identity.encode()).hexdigest()[:16]
    home.mkdir(exist_ok=True)
    files = fingerprinted(clips).with_columns(stamp=pl.col("fingerprint") + pl.col("path"))
    with _in_turn(home):
        folder, index = _current(home, rate_hz)
        stored = _index(folder)
        # A file that would not decode may since have been made readable.
        index = index.filter(pl.col("problem").is_null() | (pl.col("problem") == "is silent"))
        missing = files.join(index, on="stamp", how="anti").unique("stamp", maintain_order=True)
        if missing.height:
            engine = workers if isinstance(workers, Engine) else LocalEngine(workers)
            stored.extend(_appended(folder, index, missing, rate_hz, engine))
        if stored.parts.exists():
            index = stored.read().unique("stamp", keep="last", maintain_order=True)
            stored.replace(index)
        found = files.join(index, on="stamp", maintain_order="left")
        usable = found["problem"].is_null()
        _report(found.filter(~usable), found.height, home / "left-out.parquet")
        return Bank(folder, rate_hz, found.filter(usable)), clips.filter(usable)


@contextlib.contextmanager
def _in_turn(home: Path) -> Iterator[None]:
    """Other commands and ranks wait here for the first to build the bank."""
    lock = filelock.FileLock(home / ".lock")
    try:
        held = lock.acquire(timeout=QUIET_WAIT_S)
    except filelock.Timeout:
        log.info("Waiting for another process, which is decoding the same clips.")
        held = lock.acquire()
    with held:
        yield


def _index(folder: Path) -> ResumableTable:
    return ResumableTable(folder / "index.parquet", INDEX, INDEX_SCHEMA)


def _current(home: Path, rate_hz: int) -> tuple[Path, pl.DataFrame]:
    """A bank that is damaged, or has less audio than its index says, is started again."""
    for folder in home.glob("*/"):
        with contextlib.suppress(SolomixError, FileNotFoundError):
            index = _index(folder).read()
            held = min((folder / name).stat().st_size // _block_bytes(name, rate_hz) for name in ARRAYS)
            if held >= _end_block(index):
                return folder, index
        shutil.rmtree(folder)
    return home / uuid.uuid4().hex, pl.DataFrame(schema=INDEX_SCHEMA)


def _end_block(index: pl.DataFrame) -> int:
    return index.select((pl.col("first_block") + pl.col("num_blocks")).max()).item() or 0


def _block_bytes(name: str, rate_hz: int) -> int:
    return np.dtype(ARRAYS[name]).itemsize * (levels.block_samples(rate_hz) if name == "samples" else 1)


def _appended(
    folder: Path, index: pl.DataFrame, clips: pl.DataFrame, rate_hz: int, engine: Engine
) -> Generator[pl.DataFrame]:
    """Add `clips` to the files. Yields their rows of the index, once their audio is on the disk."""
    folder.mkdir(exist_ok=True)
    end_block = _end_block(index)
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context((folder / name).open("ab")) for name in ARRAYS}
        for name, file in files.items():  # drop what a killed build wrote past its index
            file.truncate(end_block * _block_bytes(name, rate_hz))
        work = partial(_pack_batch, rate_hz=rate_hz)
        decoded = map_files(engine, work, clips, "Decoding", threads=True)
        for batch in stack.enter_context(contextlib.closing(decoded)):
            rows = []
            for stamp, arrays, *facts in batch:
                for name, array in arrays.items():
                    files[name].write(array)
                num_blocks = len(arrays.get("powers", ()))
                rows.append((stamp, end_block, num_blocks, *facts))
                end_block += num_blocks
            for file in files.values():
                file.flush()
                os.fsync(file.fileno())
            yield pl.DataFrame(rows, INDEX_SCHEMA, orient="row")


def _pack_batch(batch: Sequence[ClipFile], rate_hz: int) -> list[tuple[Any, ...]]:
    read_ahead(batch)
    return [(stamp, *_pack(path, start_s, end_s, rate_hz)) for stamp, path, start_s, end_s in batch]


def _pack(
    path: str, start_s: float | None, end_s: float | None, rate_hz: int
) -> tuple[dict[str, np.ndarray], int, float, str | None]:
    try:
        audio = read_audio(path, rate_hz, start_s, end_s)
    except DecodeError as error:
        return {}, 0, 0.0, error.reason
    if levels.is_silent(audio):
        return {}, 0, 0.0, "is silent"
    # A constant offset would count as level without being heard. A lopsided wave has only one of these two.
    mean = audio.mean()
    if min(abs(mean), abs(levels.resting_level(audio))) ** 2 * len(audio) > MAX_OFFSET_SHARE * (
        audio @ audio
    ):
        audio -= mean
    size, scale = levels.block_samples(rate_hz), levels.peak(audio) / FULL_SCALE
    audio /= np.float32(scale)  # in place, since a recording may last hours
    blocks = levels.as_blocks(np.rint(audio, out=audio), size)
    powers = levels.block_powers(blocks.ravel(), size)
    span = levels.sounding_span(audio)
    kept = slice(span.start // size, -(-span.stop // size))
    arrays = {
        "samples": blocks[kept].astype(np.int16),
        "powers": powers[kept],
        "peaks": np.abs(blocks[kept]).max(axis=1),
        "active": levels.active_blocks(powers[kept]),
    }
    return arrays, kept.start * size, scale, None


def _report(problems: pl.DataFrame, total: int, listing: Path) -> None:
    if not problems.height:
        return
    lines = "".join(f"\n  {path} {why}" for path, why in problems.select("path", "problem").head(5).rows())
    if problems.height == total:
        raise SolomixError(
            f"There is no sound in the {counted(total, 'clip')}. Give a source with audible clips.{lines}"
        )
    if problems.height > 5:
        TableFormat("left-out clips", 1).write(listing, problems.select("clip_id", "path", "problem"))
        lines += f"\n  All are listed in {listing}"
    log.warning(f"{problems.height:,} of {total:,} clips cannot be used and are left out:{lines}")
