"""Integrated loudness by ITU-R BS.1770, at any rate. Every channel has the weight 1."""

import math
from functools import lru_cache

import numpy as np
import scipy  # which imports scipy.fft and scipy.signal on first use

from solomix.audio.levels import block_powers

STEPS_PER_S, STEPS_PER_BLOCK = 10, 4
OFFSET_DB = -0.691
ABSOLUTE_GATE_LUFS, RELATIVE_GATE_DB = -70.0, -10.0
RINGING_S = 0.25  # the filters' tails must not wrap around to the start

# The standard gives its two filters at 48 kHz only. These analogue ones turn into them at that rate.
SHELF_HZ, SHELF_Q, SHELF_GAIN, SHELF_MIDDLE_GAIN = 1681.97445, 0.70717524, 1.58486470, 1.25872093
HIGH_PASS_HZ, HIGH_PASS_Q, HIGH_PASS_GAIN = 38.135471, 0.50032704, 1.00499490


def loudness_lufs(audio: np.ndarray, rate_hz: int) -> float:
    """Minus infinity if all of it is under the gate."""
    return gated_lufs(np.sum([weighted_powers(channel, rate_hz) for channel in np.atleast_2d(audio)], axis=0))


def weighted_powers(audio: np.ndarray, rate_hz: int) -> np.ndarray:
    """The K-weighted power of 400 ms blocks, 100 ms apart. Silence fills up the last."""
    step = round(rate_hz / STEPS_PER_S)
    num_samples = step * max(STEPS_PER_BLOCK, -(-len(audio) // step))
    size = scipy.fft.next_fast_len(num_samples + round(RINGING_S * rate_hz), real=True)
    spectrum = scipy.fft.rfft(audio.astype(np.float32, copy=False), size) * k_weighting(size, rate_hz)
    steps = block_powers(scipy.fft.irfft(spectrum, size)[:num_samples], step)
    return np.convolve(steps, np.full(STEPS_PER_BLOCK, 1 / STEPS_PER_BLOCK), "valid")


def placed_powers(audio: np.ndarray, onset: int, num_samples: int, rate_hz: int) -> np.ndarray:
    """`weighted_powers`, summed over any channels, of `audio` at `onset` in `num_samples` of silence."""
    step = round(rate_hz / STEPS_PER_S)
    first, delay = divmod(onset, step)
    steps = np.zeros(max(STEPS_PER_BLOCK, -(-num_samples // step)))
    count = min(len(steps) - first, 1 + -(-(delay + audio.shape[-1]) // step))  # one more for the ringing
    for channel in np.atleast_2d(audio):
        padded = np.zeros(count * step)
        padded[delay : delay + len(channel)] = channel
        steps[first : first + count] += block_powers(scipy.signal.sosfilt(_k_sections(rate_hz), padded), step)
    return np.convolve(steps, np.full(STEPS_PER_BLOCK, 1 / STEPS_PER_BLOCK), "valid")


def gated_lufs(powers: np.ndarray) -> float:
    """Of `weighted_powers`, which a gain only scales."""
    audible = powers[powers > 10 ** ((ABSOLUTE_GATE_LUFS - OFFSET_DB) / 10)]
    if not len(audible):
        return -math.inf
    counted = audible[audible > audible.mean() * 10 ** (RELATIVE_GATE_DB / 10)]
    return OFFSET_DB + 10 * math.log10(counted.mean())


@lru_cache(maxsize=2)
def _k_sections(rate_hz: int) -> np.ndarray:
    """The two filters as biquads."""
    shelf = [SHELF_GAIN, SHELF_MIDDLE_GAIN / SHELF_Q, 1], [1, 1 / SHELF_Q, 1], SHELF_HZ
    high_pass = [HIGH_PASS_GAIN, 0, 0], [1, 1 / HIGH_PASS_Q, 1], HIGH_PASS_HZ
    return np.array(
        [
            np.concatenate(scipy.signal.bilinear(above, below, 0.5 / math.tan(math.pi * hz / rate_hz)))
            for above, below, hz in (shelf, high_pass)
        ]
    )


@lru_cache(maxsize=2)
def k_weighting(size: int, rate_hz: int) -> np.ndarray:
    """The two filters' gains, at each bin of an FFT."""
    warped = 1j * np.tan(np.pi * np.fft.rfftfreq(size))  # the bilinear transform
    s = warped / math.tan(math.pi * SHELF_HZ / rate_hz)
    shelf = (SHELF_GAIN * s * s + SHELF_MIDDLE_GAIN * s / SHELF_Q + 1) / (s * s + s / SHELF_Q + 1)
    s = warped / math.tan(math.pi * HIGH_PASS_HZ / rate_hz)
    return (shelf * HIGH_PASS_GAIN * s * s / (s * s + s / HIGH_PASS_Q + 1)).astype(np.complex64)
