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


def mean_powers(audio: np.ndarray, size: int) -> np.ndarray:
    """`block_powers` of mono audio, or their mean over the channels of (channels, samples)."""
    if audio.ndim == 1:
        return block_powers(audio, size)
    return np.mean([block_powers(channel, size) for channel in audio], axis=0)


def block_levels(audio: np.ndarray, size: int, delay: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean power and the peak of each block, over any channels, for audio `delay` samples late."""
    starts = np.maximum(0, np.arange(-delay, audio.shape[-1], size))
    if audio.ndim == 1:
        powers, sizes = (
            block_powers(np.concatenate([np.zeros(delay, np.float32), audio]), size),
            np.abs(audio),
        )
    else:
        powers = np.add.reduceat(np.einsum("ij,ij->j", audio, audio), starts) / (size * len(audio))
        sizes = np.maximum(audio.max(axis=0), -audio.min(axis=0))
    return powers, np.maximum.reduceat(sizes, starts)


def active_blocks(powers: np.ndarray) -> np.ndarray:
    return powers > powers[powers.argmax()] * ACTIVE_POWER_RATIO


def active_power(powers: np.ndarray) -> float:
    """Mean power where the sound is active, so that silence around it changes nothing."""
    active = active_blocks(powers)
    return float(powers.dot(active)) / (np.count_nonzero(active) or 1)


def peak(audio: np.ndarray) -> float:
    return float(max(audio.max(initial=0), -audio.min(initial=0)))


def is_silent(audio: np.ndarray) -> bool:
    """True for a constant offset too, which is inaudible."""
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
