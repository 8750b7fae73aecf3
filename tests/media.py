"""Files as other programs write them, and a way to find one sound in another."""

import subprocess

import numpy as np
import soundfile
from scipy.signal import correlate
from sounds import RATE


def ffmpeg(*arguments):
    """Returns the last argument, which is the file written."""
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)
    return arguments[-1]


def noise(seconds):
    """Under about 2 kHz, which any codec keeps. Its bursts make codecs change the length of their frames."""
    white = np.random.default_rng(seconds).standard_normal(seconds * RATE)
    bursts = np.where(np.arange(len(white)) % 5_000 < 300, 0.1, 0.015)
    return np.convolve(white * bursts, np.hanning(15) / 2, "same").astype(np.float32)


def saved_noise(path, seconds):
    soundfile.write(path, noise(seconds), RATE)
    return path


def joined(path, *parts):
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


def offset_ms(piece, whole, expected_s):
    """How much later than expected the piece lies in the whole."""
    match = correlate(whole, piece, "valid")
    found = whole[match.argmax() :][: len(piece)]
    assert np.corrcoef(piece, found)[0, 1] > 0.9
    return 1000 * (match.argmax() / RATE - expected_s)
