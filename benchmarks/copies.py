"""Plant altered copies among real clips, and count how many solomix and Chromaprint find.

    python benchmarks/copies.py CORPUS [--split NAME] [--clips 1000] [--planted 60]

Chromaprint needs `fpcalc` (Debian's libchromaprint-tools). Real corpora hold copies of their own, so a pair
of clean clips counts as wrongly flagged only if their waveforms do not correlate.
"""

import io

import numpy as np
import soundfile
import soxr
from scipy import signal

RATE_HZ = 16_000


def encoded(audio, rate_hz, **options):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(audio, RATE_HZ, rate_hz), rate_hz, **options)
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], rate_hz, RATE_HZ)


def excerpt(audio, rng):
    """40% to 80% of the stretch that sounds, around a sample that is drawn by its energy."""
    loud = np.flatnonzero(np.abs(audio) > 0.01 * np.abs(audio).max())
    length = max(int((loud[-1] - loud[0]) * rng.uniform(0.4, 0.8)), RATE_HZ // 4)
    centre = np.searchsorted(np.cumsum(audio**2.0), rng.random() * np.sum(audio**2.0))
    start = max(0, min(centre - rng.integers(length), loud[-1] - length))
    return audio[start : start + length]


def low_passed(audio, rng):
    return signal.sosfilt(signal.butter(8, rng.uniform(1000, 4000), fs=RATE_HZ, output="sos"), audio)


def shifted(audio, rng):
    return np.pad(audio, rng.integers(RATE_HZ, size=2))


ALTERATIONS = {
    "6 to 24 dB quieter, padded": lambda audio, rng: shifted(audio * 10 ** rng.uniform(-1.2, -0.3), rng),
    "excerpt": excerpt,
    "low-passed at 1 to 4 kHz": low_passed,
    "clipped by 6 to 20 dB": lambda audio, rng: np.clip(
        audio / np.abs(audio).max() * 10 ** rng.uniform(0.3, 1), -1, 1
    ),
    "8 kHz MP3, padded": lambda audio, rng: encoded(shifted(audio / 2, rng), 8000, format="MP3"),
    "44.1 kHz Vorbis": lambda audio, rng: encoded(audio / 2, 44_100, format="OGG"),
    "low-passed excerpt as MP3": lambda audio, rng: encoded(
        low_passed(excerpt(audio / 2, rng), rng), 22_050, format="MP3"
    ),
}


def as_16_bit(audio):
    return (np.rint(np.clip(audio, -1, 1) * 32767) / 32767).astype(np.float32)


def waveforms_correlate(one, other):
    """At some lag, over at least a tenth of the energy of each. It shares no code with what it checks."""
    one, other = np.diff(one).astype(float), np.diff(other).astype(float)
    energies = [
        np.maximum(signal.correlate(a, b), 0.1 * total)
        for a, b, total in (
            (one**2, np.ones(len(other)), one @ one),
            (np.ones(len(one)), other**2, other @ other),
        )
    ]
    return np.max(np.abs(signal.correlate(one, other)) / np.sqrt(energies[0] * energies[1])) > 0.8
