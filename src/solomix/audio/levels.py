"""How loud a sound is, and when it sounds, on a grid of 20 ms blocks."""

import numpy as np

BLOCKS_PER_S = 50
ACTIVE_POWER_RATIO = 1e-4  # a block sounds if it is within 40 dB of the loudest
SILENT_PEAK = 2.5 / 32768  # digital silence, and the dither of a 16-bit file
EDGE_RATIO = 10 ** (-50 / 20)


def block_samples(rate_hz: int) -> int:
    return round(rate_hz / BLOCKS_PER_S)


def as_blocks(audio: np.ndarray, size: int) -> np.ndarray:
    """(samples,) to (blocks, size). The last block is filled with zeros."""
    if len(audio) % size:
        audio = np.concatenate([audio, np.zeros(-len(audio) % size, audio.dtype)])
    return audio.reshape(-1, size)


def block_powers(audio: np.ndarray, size: int) -> np.ndarray:
    blocks = as_blocks(audio, size)
    return np.einsum("ij,ij->i", blocks, blocks) / np.float32(size)


def active_blocks(powers: np.ndarray) -> np.ndarray:
    return powers > powers[powers.argmax()] * ACTIVE_POWER_RATIO


def active_power(powers: np.ndarray) -> float:
    """Mean power where the sound is active, so that silence around it changes nothing."""
    active = active_blocks(powers)
    return float(powers.dot(active)) / (np.count_nonzero(active) or 1)


def peak(audio: np.ndarray) -> float:
    return float(max(audio.max(initial=0), -audio.min(initial=0)))


def is_silent(audio: np.ndarray) -> bool:
    """True for a constant offset too, which cannot be heard."""
    return not len(audio) or float(audio.max() - audio.min()) <= 2 * SILENT_PEAK


def resting_level(audio: np.ndarray) -> np.floating:
    """The constant offset that a recorder may add. Unlike the mean, it is 0 for a sound amid silence."""
    return np.median(audio[:: 1 + len(audio) // 512])


def sounding_span(audio: np.ndarray) -> slice:
    """From the first to the last sample within 50 dB of the peak."""
    loud = np.abs(audio) >= peak(audio) * EDGE_RATIO
    return slice(int(loud.argmax()), len(audio) - int(loud[::-1].argmax()))


def runs(flags: np.ndarray) -> np.ndarray:
    """(runs, 2): the start and end index of each stretch of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
