"""Write an item's audio as WAV files. A mixture is always the sum of its stems as they are stored."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from solomix.audio import levels
from solomix.audio.chunks import in_chunks
from solomix.audio.decode import DecodeError, file_rate_hz, stream_audio
from solomix.audio.encode import wav_writer
from solomix.exports.format import Format, Written
from solomix.exports.items import Item
from solomix.io.atomic import published_together

FULL_SCALE = 32768
CHUNK_VALUES = 1 << 21  # over all stems and channels

Failure = tuple[Item, DecodeError]


class Storage(NamedTuple):
    num_samples: int
    steps_per_unit: float | None  # of 16-bit samples. None keeps floats


def write_audio(
    batch: Sequence[tuple[Item, list[str]]], folder: Path, layout: Format
) -> list[Written | Failure]:
    results: list[Written | Failure] = []
    with published_together():
        for item, files in batch:
            try:
                results.append(_written(item, files, folder, layout))
            except DecodeError as error:
                results.append((item, error))
    return results


def _written(item: Item, files: list[str], folder: Path, layout: Format) -> Written:
    stems_by_file = {files[0]: list(range(len(item.sounds)))}
    stems_by_file |= {file: [index] for index, file in enumerate(files[1:])} | layout.submixes(item)
    if all((folder / file).exists() for file in stems_by_file):  # from an interrupted attempt
        with (folder / files[0]).open("rb") as stored:
            header = soundfile.info(stored)
        return Written(item, files, header.samplerate, header.frames)

    rate_hz = item.rate_hz or file_rate_hz(item.sounds[0].path)
    # The samples' type depends on all of them. A long item is decoded twice for that, rather than held.
    chunks = _chunks(item, rate_hz)
    first = list(islice(chunks, 2))
    storage = _storage(chain(first, chunks), item, layout)
    padding = max(0, round(layout.min_duration_s * rate_hz) - storage.num_samples)
    shape = item.num_channels, storage.num_samples + padding
    dtype = np.dtype(np.float32 if storage.steps_per_unit is None else np.int16)
    with ExitStack() as stack:
        writers = [stack.enter_context(wav_writer(folder / f, shape, dtype, rate_hz)) for f in stems_by_file]
        for stems in first if len(first) == 1 else _chunks(item, rate_hz):
            if storage.steps_per_unit:
                stems = np.rint(stems * storage.steps_per_unit).astype(dtype)
            for write, indexes in zip(writers, stems_by_file.values(), strict=True):
                write(stems[indexes[0]] if len(indexes) == 1 else stems[indexes].sum(axis=0, dtype=dtype))
        for write in writers:
            write(np.zeros((item.num_channels, padding), dtype))
    return Written(item, files, rate_hz, shape[1])


def _chunks(item: Item, rate_hz: int) -> Iterator[np.ndarray]:
    """Consecutive (stems, samples), or (stems, channels, samples)."""
    size = CHUNK_VALUES // (len(item.sounds) * item.num_channels)
    options = {"keep_channels": item.num_channels > 1, "in_band": item.mixture is None}
    streams = [
        in_chunks(stream_audio(sound.path, rate_hz, sound.start_s, sound.end_s, **options), size)  # type: ignore[arg-type]
        for sound in item.sounds
    ]
    for stems in zip_longest(*streams, fillvalue=np.zeros(0)):
        for sound, audio in zip(item.sounds, stems, strict=True):
            if audio.size < max(stem.size for stem in stems):
                raise DecodeError(sound.path, "is shorter than the other stems; delete it and mix again")
        yield np.stack(stems)


def _storage(chunks: Iterable[np.ndarray], item: Item, layout: Format) -> Storage:
    """16-bit integers if the format demands them or a lone sound loses nothing by it, or else floats."""
    num_samples, peak, is_exact = 0, 0.0, len(item.sounds) == 1
    for stems in chunks:
        num_samples += stems.shape[-1]
        if is_exact:
            steps = stems * FULL_SCALE
            is_exact = np.array_equal(steps.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16), steps)
        if layout.is_16_bit:
            sums = (stems[indexes].sum(axis=0) for indexes in layout.submixes(item).values())
            peak = max(peak, *map(levels.peak, (stems, stems.sum(axis=0), *sums)))
    if not num_samples:
        path = item.sounds[0].path
        raise DecodeError(path, "has no samples in the stretch asked for; check the file and times")
    if is_exact or not layout.is_16_bit:
        return Storage(num_samples, FULL_SCALE if is_exact else None)
    # Resampling can overshoot, and rounding adds up to half a step for each stem.
    limit = FULL_SCALE - len(item.sounds)
    return Storage(num_samples, FULL_SCALE * limit / max(peak * FULL_SCALE, limit))
