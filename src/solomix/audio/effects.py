"""What can be done to a stem before its level is set. Each effect is a small frozen record."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy  # which imports scipy.fft and scipy.signal on first use
import soxr

GRID_ROWS = 128
MIN_BLOCK_SAMPLES = 4_096


def filtered(audio: np.ndarray, rate_hz: int, points_hz: np.ndarray, gains_db: np.ndarray) -> np.ndarray:
    """Apply a smooth gain curve with no delay."""
    size = _fft_size(len(audio) + rate_hz // 20)
    spectrum = _spectrum(audio, size)
    spectrum *= np.interp(_cycles_per_sample(size), points_hz / rate_hz, 10 ** (gains_db / 20)).astype("f4")
    return _samples(spectrum, size)[: len(audio)]


def convolved(audio: np.ndarray, response: np.ndarray) -> np.ndarray:
    """`audio` is mono. A response of shape (channels, samples) gives as many channels."""
    length = len(audio) + response.shape[-1] - 1
    if response.ndim > 1:
        return _overlap_added(audio, response)[:, :length]
    size = _fft_size(length)
    return _samples(_spectrum(audio, size) * _spectrum(response, size), size)[:length]


def _overlap_added(audio: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Like `scipy.signal.oaconvolve`, but quicker, since that one's blocks outgrow the CPU's cache."""
    taps = responses.shape[1]
    if taps == 1:
        return responses * audio
    # SciPy transforms four blocks at once, so their number is a multiple of four.
    count = 4 * max(1, round(len(audio) / (4 * max(2 * taps, MIN_BLOCK_SAMPLES))))
    hop = -(-len(audio) // count)
    size = _fft_size(hop + taps - 1)
    spectra = scipy.fft.rfft(np.pad(audio, (0, count * hop - len(audio))).reshape(count, hop), size)
    channels = np.zeros((len(responses), (count - 1) * hop + size), np.float32)
    for channel, response in zip(channels, scipy.fft.rfft(responses, size), strict=True):
        for number, block in enumerate(scipy.fft.irfft(spectra * response, size)):
            channel[number * hop : number * hop + size] += block
    return channels


def _spectrum(audio: np.ndarray, size: int) -> np.ndarray:
    """One long FFT as a grid of short ones (Cooley and Tukey), which SciPy runs several at a time.

    Of `rows` in the grid, cell (i, j) is bin i + rows * j. The rows past the middle are left out.
    """
    grid = np.zeros(size, np.result_type(audio, np.float32))
    grid[: len(audio)] = audio
    columns = scipy.fft.rfft(grid.reshape(_grid_rows(size), -1), axis=0)
    columns *= _twiddles(size, columns.dtype)[0]
    return scipy.fft.fft(columns, overwrite_x=True)


def _samples(spectrum: np.ndarray, size: int) -> np.ndarray:
    """Undoes `_spectrum`, and overwrites its argument."""
    columns = scipy.fft.ifft(spectrum, overwrite_x=True)
    columns *= _twiddles(size, columns.dtype)[1]
    return scipy.fft.irfft(columns, _grid_rows(size), axis=0).ravel()


def _grid_rows(size: int) -> int:
    return math.gcd(size, GRID_ROWS)


@lru_cache(maxsize=24)
def _twiddles(size: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The factors between the grid's two transforms, for `_spectrum` and for `_samples`."""
    rows = _grid_rows(size)
    forward = np.exp(-2j * np.pi / size * np.outer(np.arange(rows // 2 + 1), np.arange(size // rows)))
    return forward.astype(dtype), forward.conj().astype(dtype)


@lru_cache(maxsize=24)
def _cycles_per_sample(size: int) -> np.ndarray:
    """The frequency of each cell of a spectrum."""
    rows = _grid_rows(size)
    return np.abs(np.fft.fftfreq(size)).reshape(-1, rows).T[: rows // 2 + 1].copy()


def _fft_size(length: int) -> int:
    # Few distinct sizes, so that SciPy's plans are reused.
    step = 1 << max(0, length.bit_length() - 3)
    return scipy.fft.next_fast_len(-(-length // step) * step, real=True)


class Effect:
    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        """Return new float32 samples, which may be more or fewer."""
        raise NotImplementedError

    def length_after(self, num_samples: int) -> int:
        """How long the sound lasts afterwards, so that a scene can find room for it."""
        return num_samples


@dataclass(frozen=True)
class Speed(Effect):
    """Play faster or slower, which also moves the pitch."""

    factor: float

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        return soxr.resample(audio, rate_hz * self.factor, rate_hz, "LQ")

    def length_after(self, num_samples: int) -> int:
        return round(num_samples / self.factor)


@dataclass(frozen=True)
class Equaliser(Effect):
    """Gains at frequencies spaced evenly in pitch, from 60 Hz to half the rate."""

    gains_db: tuple[float, ...]

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        points_hz = 60 * (rate_hz / 120) ** np.linspace(0, 1, len(self.gains_db))
        return filtered(audio, rate_hz, points_hz, np.array(self.gains_db))


@dataclass(frozen=True)
class BandLimit(Effect):
    """Butterworth filters of the eighth order, each 3 dB down at its frequency."""

    highpass_hz: float | None = None
    lowpass_hz: float | None = None

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        for kind, cutoff_hz in (("highpass", self.highpass_hz), ("lowpass", self.lowpass_hz)):
            if cutoff_hz and cutoff_hz < rate_hz / 2:
                sections = scipy.signal.butter(8, cutoff_hz, kind, output="sos", fs=rate_hz)
                audio = scipy.signal.sosfilt(sections, audio)
        return audio.astype(np.float32)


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

    def length_after(self, num_samples: int) -> int:
        return self.num_samples


def _equal_power_ramp(num_samples: int) -> np.ndarray:
    return np.sin((np.arange(num_samples, dtype=np.float32) + 0.5) * (np.pi / 2 / max(num_samples, 1)))
