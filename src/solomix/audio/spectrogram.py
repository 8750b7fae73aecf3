"""Mel spectrograms of 16 kHz audio, for the detector and for pictures."""

from functools import cache

import numpy as np
import scipy.fft

RATE_HZ = 16_000
HOP_SAMPLES = 320
WINDOW_SAMPLES = 2 * HOP_SAMPLES
LOWEST_HZ, HIGHEST_HZ = 40.0, 7_400.0  # resamplers and codecs disagree above this
RANGE_DB = 70.0

_WINDOW = np.hanning(WINDOW_SAMPLES + 1)[:-1].astype(np.float32)


def band_edges_hz(bands: int) -> np.ndarray:
    """Band i rises from edge i, peaks at edge i + 1 and falls to edge i + 2."""
    return np.geomspace(700 + LOWEST_HZ, 700 + HIGHEST_HZ, bands + 2) - 700


@cache
def _filters(bands: int) -> np.ndarray:
    edges, bins = band_edges_hz(bands), np.fft.rfftfreq(WINDOW_SAMPLES, 1 / RATE_HZ)
    triangles = [np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(triangles, np.float32).T.copy()


def mel_power(audio: np.ndarray, bands: int) -> np.ndarray:
    """(frames, bands). Frame i is centred on the i-th block of HOP_SAMPLES."""
    frames = -(-len(audio) // HOP_SAMPLES)
    padded = np.zeros((frames + 1) * HOP_SAMPLES, np.float32)
    padded[HOP_SAMPLES // 2 :][: len(audio)] = audio
    windows = np.lib.stride_tricks.sliding_window_view(padded, WINDOW_SAMPLES)[::HOP_SAMPLES]
    return np.square(np.abs(scipy.fft.rfft(windows * _WINDOW))) @ _filters(bands)


def relative_level(power: np.ndarray, reference: float | None = None) -> np.ndarray:
    """Map power to 0..1: 1 at the loudest frame's total, and 0 at RANGE_DB below. Gain changes nothing."""
    floor = (reference or float(power.sum(axis=1).max()) or 1.0) * 10 ** (-RANGE_DB / 10)
    return np.log10(power / np.float32(floor) + 1) * np.float32(10 / RANGE_DB)
