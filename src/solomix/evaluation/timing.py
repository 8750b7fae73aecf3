"""Find outputs that are out of step with their mixture, which scores like a bad separation."""

import numpy as np
import scipy  # which imports scipy.fft on first use

from solomix.evaluation.metrics import si_sdr

REACH_S = 0.25
EXCERPT_S = 0.5
LEAST_GAIN_DB = 3.0


def delay_s(output: np.ndarray, reference: np.ndarray, rate_hz: int) -> float:
    """How late the output is; an early one is negative. It is 0 unless a shift gives a clearly good match."""
    reach, half = round(REACH_S * rate_hz), round(EXCERPT_S * rate_hz / 2)
    start = max(0, int(np.abs(reference).argmax()) - half)
    excerpt = reference[start : start + 2 * half]
    stretch = np.pad(output, reach)[start : start + len(excerpt) + 2 * reach]
    size = scipy.fft.next_fast_len(len(stretch), real=True)
    matches = scipy.fft.irfft(scipy.fft.rfft(stretch, size) * scipy.fft.rfft(excerpt, size).conj(), size)
    if not (shift := int(np.abs(matches[: 2 * reach + 1]).argmax()) - reach):
        return 0.0
    shifted = np.pad(output, reach)[reach + shift :][: len(output)]
    is_clear = si_sdr(shifted, reference) > max(0, si_sdr(output, reference) + LEAST_GAIN_DB)
    return shift / rate_hz if is_clear else 0.0
