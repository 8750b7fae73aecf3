"""Separation metrics in dB, with one rule for silence.

Nothing here has an absolute epsilon, so scaling a reference and its estimate together changes no score.
"""

import numpy as np
from numpy.typing import ArrayLike

from solomix.errors import SolomixError

FLOOR_DB, CEILING_DB = -80.0, 80.0
SILENT_DB = -60.0  # an estimate this far under its reference scores the floor
SAMPLES_AT_ONCE = 8_000  # a float64 copy of a whole clip takes longer to allocate than to multiply


def si_sdr(estimate: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """Scale-invariant SDR in dB over the last axis, with no mean removed. FUSS calls it SI-SNR."""
    return si_sdr_of_products(*products(estimate, reference))


def products(first: ArrayLike, second: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inner product and each one's energy, in float64, over the last axis."""
    first, second = np.asarray(first), np.asarray(second)
    if first.shape[-1:] != second.shape[-1:]:
        raise SolomixError(
            f"The shapes {first.shape} and {second.shape} differ on the last axis, which is time."
        )
    sums = []
    for start in range(0, first.shape[-1] or 1, SAMPLES_AT_ONCE):
        one, other = (
            each[..., start : start + SAMPLES_AT_ONCE].astype(np.float64) for each in (first, second)
        )
        sums.append((np.vecdot(one, other), np.vecdot(one, one), np.vecdot(other, other)))
    product, first_energy, second_energy = (np.sum(parts, axis=0) for parts in zip(*sums, strict=True))
    return product, first_energy, second_energy


def si_sdr_of_products(
    product: np.ndarray, estimate_energy: np.ndarray, reference_energy: np.ndarray
) -> np.ndarray:
    """SI-SDR from inner products, which is enough to score sums of outputs without making them."""
    score = ratio_db(product**2, estimate_energy * reference_energy - product**2)
    return np.where(is_silent(estimate_energy, reference_energy), FLOOR_DB, score)


def sdr_of_products(
    product: np.ndarray, estimate_energy: np.ndarray, reference_energy: np.ndarray
) -> np.ndarray:
    """The reference's energy over the error's, as in AudioSep. It is not BSS-eval's SDR."""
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
