"""Run a separator at its own rate on audio at another, without losing the band above its own."""

from collections.abc import Callable

import numpy as np
import scipy  # which imports scipy.signal on first use
import soxr

TOP_BAND_FROM = 0.6  # of the highest frequency that both rates hold
FRAME_S = 0.02


def at_rate(
    separate: Callable[[np.ndarray], np.ndarray], model_hz: int, audio: np.ndarray, rate_hz: int
) -> np.ndarray:
    """What resampling removes goes to the outputs in proportion to their share of the band just below."""
    if rate_hz == model_hz:
        return separate(audio)
    # The padding makes up for rounding, so that the way back is never short.
    resampled = soxr.resample(np.pad(audio, (0, 2 + int(2 * rate_hz / model_hz))), rate_hz, model_hz)
    low = np.vstack([resampled, separate(resampled)])
    rows = np.stack([soxr.resample(row, model_hz, rate_hz)[: len(audio)] for row in low])
    if not len(audio):
        return rows[1:]
    high_pass = scipy.signal.butter(6, TOP_BAND_FROM * min(1, rate_hz / model_hz), "high", output="sos")
    top = scipy.signal.sosfilt(high_pass, low)
    frame = round(FRAME_S * model_hz)
    starts = np.arange(0, len(resampled), frame)
    shared = np.add.reduceat(top * top[0], starts, axis=1)
    shares = np.divide(shared[1:], shared[0], out=np.zeros_like(shared[1:]), where=shared[0] > 0).clip(0, 1)
    # Together the outputs get no more of the upper band than their sum has of the band below.
    shares *= np.minimum(1, shared[1:].sum(0).clip(0) / (shares.sum(0) * shared[0] + 1e-300))
    middles = (starts + frame / 2) * rate_hz / model_hz
    gains = np.stack([np.interp(np.arange(len(audio)), middles, share) for share in shares])
    return (rows[1:] + gains * (audio - rows[0])).astype(np.float32)
