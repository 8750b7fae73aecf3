"""Separation metrics in dB, with one rule for silence.

Nothing here has an absolute epsilon, so scaling a reference and its estimate together changes no score.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

FLOOR_DB, CEILING_DB = -80.0, 80.0
SILENT_DB = -60.0  # an estimate this far under its reference scores the floor
PIECE_SAMPLES = 2**14  # widened to float64 at a time, since a large copy costs page faults
BLOCK_SAMPLES = 256
# Float32 sums are kept only where they pay, and move a score by under 0.0001 dB: from -40 to 20 dB of SI-SDR.
QUICK_FROM_SAMPLES = 32_000
QUICK_SHARES = (1e-4, 0.99)
QUICK_FROM_ENERGY = 1e-20  # squares of quieter samples underflow


def si_sdr(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Scale-invariant SDR over the last axis, with no mean removed. FUSS calls it SI-SNR."""
    return si_sdr_of_products(*products(estimate, reference))


def products(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inner product and each one's energy, in float64, over the last axis."""
    first, second = np.asarray(first), np.asarray(second)
    if (length := first.shape[-1]) != second.shape[-1]:
        raise ValueError(f"the signals have {length:,} and {second.shape[-1]:,} samples")
    if first.dtype == second.dtype == np.float32 and length >= QUICK_FROM_SAMPLES:
        with np.errstate(all="ignore"):
            found = _quick_dot(first, second), _quick_dot(first, first), _quick_dot(second, second)
            share = found[0] ** 2 / (found[1] * found[2])
        is_precise = (share > QUICK_SHARES[0]) & (share < QUICK_SHARES[1])
        if (is_precise & (np.minimum(*found[1:]) > QUICK_FROM_ENERGY)).all():
            return found
    sums: Any = 0.0, 0.0, 0.0
    for start in range(0, length or 1, PIECE_SAMPLES):
        piece = ..., slice(start, start + PIECE_SAMPLES)
        one, other = first[piece].astype(np.float64), second[piece].astype(np.float64)
        sums = sums[0] + np.vecdot(one, other), sums[1] + energy(one), sums[2] + energy(other)
    return sums


def _quick_dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Short sums in float32, added up in float64, which needs no float64 copy."""
    whole = first.shape[-1] // BLOCK_SAMPLES * BLOCK_SAMPLES
    blocks = (each[..., :whole].reshape(*each.shape[:-1], -1, BLOCK_SAMPLES) for each in (first, second))
    return np.vecdot(*blocks).sum(axis=-1, dtype=np.float64) + np.vecdot(
        first[..., whole:], second[..., whole:]
    )


def si_sdr_of_products(
    product: np.ndarray, estimate_energy: np.ndarray, reference_energy: np.ndarray
) -> np.ndarray:
    """SI-SDR from inner products, which is enough to score sums of outputs without making them."""
    score = ratio_db(product**2, estimate_energy * reference_energy - product**2)
    return np.where(is_silent(estimate_energy, reference_energy), FLOOR_DB, score)


def sdr(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The reference's energy over the error's, as in AudioSep. It is not BSS-eval's SDR."""
    return sdr_of_products(*products(estimate, reference))


def sdr_of_products(
    product: np.ndarray, estimate_energy: np.ndarray, reference_energy: np.ndarray
) -> np.ndarray:
    score = ratio_db(reference_energy, estimate_energy - 2 * product + reference_energy)
    return np.where(is_silent(estimate_energy, reference_energy), FLOOR_DB, score)


def energy(audio: np.ndarray) -> np.ndarray:
    audio = np.asarray(audio, np.float64)
    return np.vecdot(audio, audio)


def is_silent(estimate_energy: np.ndarray, reference_energy: np.ndarray) -> np.ndarray:
    return estimate_energy <= reference_energy * 10 ** (SILENT_DB / 10)


def ratio_db(above: ArrayLike, below: ArrayLike) -> np.ndarray:
    """Held between the floor and the ceiling. Nothing over nothing is the floor."""
    with np.errstate(divide="ignore", invalid="ignore"):
        decibels = 10 * np.log10(np.divide(above, np.maximum(below, 0.0)))
    return np.fmax(decibels, FLOOR_DB).clip(max=CEILING_DB)
