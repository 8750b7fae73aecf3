"""Speech quality measures, through the libraries that the literature reports."""

import warnings
from collections.abc import Sequence

import numpy as np
import soxr

from solomix.errors import SolomixError, needs_extra

NARROW_BAND_HZ, WIDE_BAND_HZ = 8_000, 16_000


def stoi(estimate: np.ndarray, reference: np.ndarray, rate_hz: int) -> float | None:
    """None for under 0.4 s of sound, where pystoi warns and gives 0.00001."""
    with needs_extra("speech", "STOI"):
        import pystoi

    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        try:
            return float(pystoi.stoi(reference, estimate, rate_hz))
        except (RuntimeWarning, np.exceptions.AxisError):
            return None


def pesq(estimate: np.ndarray, reference: np.ndarray, rate_hz: int) -> float | None:
    """Narrow band at 8 kHz, and wide band at any other rate. None where PESQ finds no utterance."""
    with needs_extra("speech", "PESQ"):
        import pesq as library

    working_hz, mode = (NARROW_BAND_HZ, "nb") if rate_hz == NARROW_BAND_HZ else (WIDE_BAND_HZ, "wb")
    pair = (soxr.resample(audio, rate_hz, working_hz) for audio in (reference, estimate))
    score = library.pesq(working_hz, *pair, mode, on_error=library.PesqError.RETURN_VALUES)
    return float(score) if score > 0 else None  # its error codes are negative, and silence gives NaN


MEASURES = {"stoi": stoi, "pesq": pesq}


def chosen_measures(names: str | Sequence[str]) -> list[str]:
    words = [word.strip().lower() for word in (names.split(",") if isinstance(names, str) else names)]
    if unknown := [word for word in words if word not in MEASURES]:
        raise SolomixError(f"There is no speech measure {unknown[0]!r}. Use {' or '.join(MEASURES)}.")
    return [name for name in MEASURES if name in words]
