"""Decode clips into a bank's arrays, in little memory however long they are."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NamedTuple

import filelock
import numpy as np

from solomix.audio import levels
from solomix.audio.chunks import in_chunks
from solomix.audio.decode import DecodeError, OutOfBand, stream_audio
from solomix.corpus.batches import ClipFile, check_unchanged, read_ahead
from solomix.corpus.clip_cache import Row, Silent, failed_row
from solomix.errors import SolomixError

ARRAYS = {"samples": np.int16, "powers": np.float32, "peaks": np.float32, "active": np.bool_}
FULL_SCALE = 32767
MAX_OFFSET_SHARE = 0.005  # of a clip's power: 0.02 dB
CHUNK_BLOCKS = 4096  # 82 s


class Decoded(NamedTuple):
    """A clip from its first block that sounds to its last."""

    samples: Iterable[np.ndarray]
    powers: np.ndarray
    peaks: np.ndarray
    lead_samples: int
    scale: float
    problem: str | None = None  # why it is not to be drawn, though it has samples


def block_bytes(name: str, rate_hz: int) -> int:
    return np.dtype(ARRAYS[name]).itemsize * (levels.block_samples(rate_hz) if name == "samples" else 1)


def add_clips(batch: Sequence[ClipFile], folder: Path, rate_hz: int) -> list[Row]:
    """Append the clips to the arrays in `folder`. Returns their rows of the index, once they are on disk."""
    if not folder.is_dir():
        raise SolomixError(
            f"The decoded clips in {folder} were deleted, or are not shared with this machine. "
            "Set SOLOMIX_CACHE to a folder on a disk that every node mounts."
        )
    read_ahead(batch)
    rows: list[Row] = []
    waiting: dict[str, Decoded] = {}
    waiting_blocks = 0
    for fingerprint, path, start_s, end_s in batch:
        try:
            pieces = stream_audio(path, rate_hz, start_s, end_s, in_band=True)
            waiting[fingerprint] = _decoded_in_band(pieces, rate_hz, folder)
            waiting_blocks += len(waiting[fingerprint].powers)
        except DecodeError as error:
            rows.append(failed_row(fingerprint, error))
        if waiting_blocks >= CHUNK_BLOCKS:
            rows += _appended(waiting, folder, rate_hz, sync=False)
            waiting, waiting_blocks = {}, 0
    check_unchanged(batch)
    return rows + _appended(waiting, folder, rate_hz, sync=True)


def _appended(clips: dict[str, Decoded], folder: Path, rate_hz: int, sync: bool) -> list[Row]:
    rows = []
    with ExitStack() as stack:
        with filelock.FileLock(folder / ".append").acquire(poll_interval=0.002):
            files = {name: stack.enter_context((folder / name).open("r+b")) for name in ARRAYS}
            # A killed process leaves the arrays uneven, so start after the longest.
            end_block = max(
                -(-files[name].seek(0, os.SEEK_END) // block_bytes(name, rate_hz)) for name in files
            )
            for name, file in files.items():
                file.seek(end_block * block_bytes(name, rate_hz))
            for fingerprint, clip in clips.items():
                files["samples"].writelines(chunk.data for chunk in clip.samples)
                files["powers"].write(clip.powers.data)
                files["peaks"].write(clip.peaks.data)
                files["active"].write(levels.active_blocks(clip.powers).data)
                place = end_block, len(clip.powers), clip.lead_samples
                rows.append((fingerprint, clip.problem, True, *place, clip.scale))
                end_block += len(clip.powers)
            for file in files.values():
                file.flush()
        for file in files.values() if sync else ():
            os.fsync(file.fileno())
    return rows


class _Spool:
    """Arrays to go through more than once. All but the first wait in a temporary file."""

    def __init__(self, chunks: Iterable[np.ndarray], folder: Path) -> None:
        self._file: IO[bytes] | None = None
        chunks, self._more = iter(chunks), 0
        self._first = next(chunks, np.zeros(0, np.float32))
        for chunk in chunks:
            self._file = self._file or tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
            np.save(self._file, chunk)
            self._more += 1

    def __iter__(self) -> Iterator[np.ndarray]:
        yield self._first
        if self._file:
            self._file.seek(0)
            yield from (np.load(self._file) for _ in range(self._more))

    def __del__(self) -> None:
        if self._file:
            self._file.close()


def _decoded_in_band(pieces: Iterable[np.ndarray], rate_hz: int, folder: Path) -> Decoded:
    """A clip that is too high for the rate keeps what is left of it, since a stored recipe may name it."""
    problem = None

    def all_pieces() -> Iterator[np.ndarray]:
        nonlocal problem
        try:
            yield from pieces
        except OutOfBand as error:
            problem = error.reason

    try:
        return _decoded(all_pieces(), rate_hz, folder)._replace(problem=problem)
    except Silent as error:
        raise Silent(reason=problem or error.reason) from None


def _decoded(pieces: Iterable[np.ndarray], rate_hz: int, folder: Path) -> Decoded:
    size = levels.block_samples(rate_hz)
    audio = _Spool(in_chunks(pieces, CHUNK_BLOCKS * size), folder)
    extremes = np.array([(chunk.min(), chunk.max()) for chunk in audio if len(chunk)]).ravel()
    if levels.is_silent(extremes):
        raise Silent
    offset = _constant_offset(audio)
    scale = levels.peak(extremes - offset) / FULL_SCALE
    measures = []

    def rounded(chunk: np.ndarray) -> np.ndarray:
        blocks = levels.as_blocks(np.rint((chunk - offset) / np.float32(scale)), size)
        measures.append((levels.block_powers(blocks.ravel(), size), np.abs(blocks).max(axis=1)))
        return blocks.astype(np.int16)

    chunks = _Spool(map(rounded, audio), folder)
    powers, peaks = map(np.concatenate, zip(*measures, strict=True))
    kept = levels.sounding_span(peaks)
    samples = (
        blocks[max(0, kept.start - first) : max(0, kept.stop - first)]
        for first, blocks in zip(range(0, len(peaks), CHUNK_BLOCKS), chunks, strict=True)
    )
    return Decoded(samples, powers[kept], peaks[kept], kept.start * size, scale)


def _constant_offset(audio: Iterable[np.ndarray]) -> np.float32:
    """The mean, if it is an inaudible offset large enough to count as level. Otherwise 0.

    A short asymmetric sound amid silence also has a mean, but its median is 0, so both must be large.
    """
    counts, means, energies = np.array([(len(each), each.mean(), each @ each) for each in audio], float).T
    mean, limit = np.average(means, weights=counts), MAX_OFFSET_SHARE * energies.sum() / counts.sum()
    is_offset = mean**2 > limit and np.median([levels.resting_level(each) for each in audio]) ** 2 > limit
    return np.float32(mean if is_offset else 0)
