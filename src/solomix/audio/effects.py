"""What can be done to a stem before its level is set. Each effect is a small frozen record."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import soxr


def filtered(audio: np.ndarray, rate_hz: int, points_hz: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
    """Apply a smooth gain curve with no delay."""
    size = _fft_size(len(audio) + rate_hz // 20)
    gains = np.interp(np.fft.rfftfreq(size, 1 / rate_hz), points_hz, 10 ** (gains_db / 20))
    return scipy.fft.irfft(scipy.fft.rfft(audio, size) * gains.astype(np.float32), size)[: len(audio)]


def convolved(audio: np.ndarray, response: np.ndarray) -> np.ndarray:
    length = len(audio) + len(response) - 1
    size = _fft_size(length)
    return scipy.fft.irfft(scipy.fft.rfft(audio, size) * scipy.fft.rfft(response, size), size)[:length]


def _fft_size(length: int) -> int:
    # Few distinct sizes, so that SciPy's plans are reused.
    step = 1 << max(0, length.bit_length() - 3)
    return scipy.fft.next_fast_len(-(-length // step) * step, real=True)


class Effect:
    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        """Return new float32 samples, which may be more or fewer."""
        raise NotImplementedError


@dataclass(frozen=True)
class Speed(Effect):
    """Play faster or slower, which also moves the pitch."""

    factor: float

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        return soxr.resample(audio, rate_hz * self.factor, rate_hz, "LQ")


@dataclass(frozen=True)
class Equaliser(Effect):
    """Gains at frequencies spaced evenly in pitch, from 60 Hz to half the rate."""

    gains_db: tuple[float, ...]

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        points_hz = 60 * (rate_hz / 120) ** np.linspace(0, 1, len(self.gains_db))
        return filtered(audio, rate_hz, points_hz, np.array(self.gains_db))


@dataclass(frozen=True)
class Fade(Effect):
    """Soften both ends. A fade longer than half the sound is shortened."""

    num_samples: int

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        ramp = _equal_power_ramp(min(self.num_samples, len(audio) // 2))
        faded = audio.copy()
        faded[: len(ramp)] *= ramp
        faded[len(faded) - len(ramp) :] *= ramp[::-1]
        return faded


@dataclass(frozen=True)
class Loop(Effect):
    """Repeat up to a length, with a cross-fade of up to half a second at each join."""

    num_samples: int

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        ramp = _equal_power_ramp(min(rate_hz // 2, len(audio) // 4))
        period = len(audio) - len(ramp)
        cycle = audio[:period].copy()
        cycle[: len(ramp)] = cycle[: len(ramp)] * ramp + audio[period:] * ramp[::-1]
        looped = np.resize(cycle, self.num_samples)
        looped[: len(ramp)] = audio[: min(len(ramp), self.num_samples)]
        return looped


def _equal_power_ramp(num_samples: int) -> np.ndarray:
    return np.sin((np.arange(num_samples, dtype=np.float32) + 0.5) * (np.pi / 2 / max(num_samples, 1)))
