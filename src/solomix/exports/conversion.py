"""Write an item's audio as mono WAV files. A mixture is always the sum of its stems as they are stored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile

from solomix.audio import levels
from solomix.audio.decode import DecodeError, file_rate_hz, read_audio
from solomix.audio.encode import write_wav
from solomix.exports.format import Format, Written
from solomix.exports.items import Item, Sound
from solomix.io.atomic import published_together

FULL_SCALE = 32768

Failure = tuple[Item, str]


@published_together()
def write_audio(
    batch: Sequence[tuple[Item, list[str]]], folder: Path, layout: Format
) -> list[Written | Failure]:
    results: list[Written | Failure] = []
    for item, files in batch:
        if all((folder / file).exists() for file in files):
            with (folder / files[0]).open("rb") as stored:
                header = soundfile.info(stored)
            results.append(Written(item, files, header.samplerate, header.frames))
            continue
        try:
            rate_hz = layout.rate_hz or file_rate_hz(item.sounds[0].path)
            stems = _read(item.sounds, rate_hz)
        except DecodeError as error:
            results.append((item, str(error)))
            continue
        if (missing := round(layout.min_duration_s * rate_hz) - stems.shape[1]) > 0:
            stems = np.pad(stems, ((0, 0), (0, missing)))
        stems = _as_stored(stems, layout.is_16_bit)
        for file, audio in zip(files, (stems.sum(axis=0, dtype=stems.dtype), *stems), strict=False):
            write_wav(folder / file, audio, rate_hz)
        results.append(Written(item, files, rate_hz, stems.shape[1]))
    return results


def _read(sounds: Sequence[Sound], rate_hz: int) -> np.ndarray:
    """(sounds, samples)"""
    stems = [read_audio(sound.path, rate_hz, sound.start_s, sound.end_s) for sound in sounds]
    for sound, audio in zip(sounds, stems, strict=True):
        if not len(audio):
            raise DecodeError(sound.path, "has no samples in the stretch asked for; check the file and times")
        if len(audio) < max(map(len, stems)):
            raise DecodeError(sound.path, "is shorter than the other stems; delete it and mix again")
    return np.stack(stems)


def _as_stored(stems: np.ndarray, is_16_bit: bool) -> np.ndarray:
    """16-bit integers if the format demands them or a clip loses nothing by it, or else floats."""
    steps = stems * FULL_SCALE
    is_in_range = len(stems) == 1 and steps.min() >= -FULL_SCALE and steps.max() < FULL_SCALE
    if is_in_range and np.array_equal(whole_steps := steps.astype(np.int16), steps):
        return whole_steps
    if not is_16_bit:
        return stems
    # Resampling can overshoot, and rounding adds up to half a step for each stem.
    limit, peak = FULL_SCALE - len(stems), max(levels.peak(steps), levels.peak(steps.sum(axis=0)))
    return np.rint(steps * (limit / max(peak, limit))).astype(np.int16)
