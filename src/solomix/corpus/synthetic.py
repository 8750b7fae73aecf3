"""Write synthesised sounds as ordinary corpora: a folder for each label."""

import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from solomix.audio import instruments, levels, synthesis
from solomix.audio.encode import write_wav
from solomix.audio.spectrogram import RATE_HZ
from solomix.engine.local import map_batches
from solomix.io.atomic import published_together


def write_voices(folder: Path, labels: Sequence[str], takes: int, seed: int) -> None:
    """Each take depends on the seed, its label and its number alone."""
    batches = [[(label, take) for take in range(takes)] for label in labels]
    list(map_batches(partial(_write_takes, folder=folder, seed=seed), batches, "Synthesising"))


def write_instruments(folder: Path, soundfont: Path, takes: int, seed: int) -> None:
    for label in instruments.FAMILIES:
        for take, audio in enumerate(instruments.play_phrases(soundfont, label, takes, _rng(seed, label, 0))):
            if not levels.is_silent(audio):  # a note outside its instrument's range
                _write(folder, label, take, audio * 0.5 / levels.peak(audio))


@published_together()
def _write_takes(batch: Sequence[tuple[str, int]], folder: Path, seed: int) -> None:
    for label, take in batch:
        _write(folder, label, take, synthesis.synthesise(label, _rng(seed, label, take)))


def _rng(seed: int, label: str, take: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(label.encode()), take])


def _write(folder: Path, label: str, take: int, audio: np.ndarray) -> None:
    write_wav(folder / label / f"{take:03d}.wav", np.rint(audio * 32767).astype(np.int16), RATE_HZ)
