"""Add a second source to some clips of a corpus, so that the truth about each clip is known."""

from pathlib import Path

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import read_audio
from solomix.audio.encode import write_wav
from solomix.corpus.manifest_writer import write_manifest
from solomix.engine.progress import progress_bar

RATE_HZ = 16_000
SNR_DB = (-10, 15)


def spoil(clips: pl.DataFrame, backgrounds: pl.DataFrame | None, share: float, out: Path) -> pl.DataFrame:
    """`clips` with the column `added_snr_db`, which is null for those that are left untouched.

    The others get a background or, as often, a clip of another class. They keep their labels.
    """
    rng, rows = np.random.default_rng(0), clips.with_columns(added_snr_db=None).to_dicts()
    with progress_bar("Spoiling", len(rows)) as advance:
        for number, row in enumerate(rows):
            advance(1)
            if rng.random() >= share:
                continue
            is_background = backgrounds is not None and rng.random() < 0.5
            others = backgrounds if is_background else clips.filter(pl.col("label") != row["label"])
            other = others.row(rng.integers(len(others)), named=True)
            snr_db, path = rng.uniform(*SNR_DB), out / "audio" / f"{number}.wav"
            audio = _with_second_source(_audio(row), _audio(other), is_background, snr_db, rng)
            if audio is not None:
                write_wav(path, audio, RATE_HZ)
                row.update(path=str(path), start_s=None, end_s=None, added_snr_db=snr_db)
    spoiled = pl.DataFrame(rows, clips.schema | {"added_snr_db": pl.Float64})
    write_manifest(out / "spoiled.parquet", spoiled)
    return spoiled


def _audio(row: dict) -> np.ndarray:
    audio = read_audio(row["path"], RATE_HZ, row["start_s"], row["end_s"])
    return audio[levels.sounding_span(audio)]


def _with_second_source(
    own: np.ndarray, other: np.ndarray, is_background: bool, snr_db: float, rng: np.random.Generator
) -> np.ndarray | None:
    """None if either is silent. A background is looped, and another clip starts at a random time."""
    if levels.is_silent(own) or levels.is_silent(other):
        return None
    added = np.zeros_like(own)
    if is_background or len(other) > len(own):
        added[:] = np.resize(np.roll(other, -rng.integers(len(other))), len(own))
    else:
        added[rng.integers(len(own) - len(other) + 1) :][: len(other)] = other
    if levels.is_silent(added):
        return None
    size = levels.block_samples(RATE_HZ)
    own_power, added_power = (levels.active_power(levels.mean_powers(each, size)) for each in (own, added))
    audio = own + added * (own_power / added_power / 10 ** (snr_db / 10)) ** 0.5
    return (audio * levels.peak(own) / levels.peak(audio)).astype(np.float32)
