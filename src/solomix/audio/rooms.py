"""What distance does to a sound besides making it quieter: air takes its highs, and the room takes over."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from solomix.audio import levels
from solomix.audio.decode import read_audio
from solomix.audio.effects import Effect, convolved, filtered
from solomix.errors import SolomixError

DIRECT_S = 0.0025  # on each side of the first peak
MAX_RESPONSE_S = 20.0


@dataclass(frozen=True)
class Air(Effect):
    """Absorption over a distance, at 20 °C and 50% humidity."""

    distance_m: float

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        points_hz = np.linspace(0, rate_hz / 2, 65)
        return filtered(audio, rate_hz, points_hz, -self.distance_m * absorption_db_per_m(points_hz))


def absorption_db_per_m(frequency_hz: np.ndarray) -> np.ndarray:
    """ISO 9613-1, at 293.15 K and one atmosphere, where 50% humidity is 1.153% water vapour."""
    kelvin, vapour, squared = 293.15, 1.153, frequency_hz**2
    oxygen_hz = 24 + 4.04e4 * vapour * (0.02 + vapour) / (0.391 + vapour)
    nitrogen_hz = 9 + 280 * vapour
    oxygen = 0.01275 * np.exp(-2239.1 / kelvin) / (oxygen_hz + squared / oxygen_hz)
    nitrogen = 0.1068 * np.exp(-3352.0 / kelvin) / (nitrogen_hz + squared / nitrogen_hz)
    return 8.686 * squared * (1.84e-11 + oxygen + nitrogen)


class Reverb(Effect):
    def response(self, rate_hz: int) -> tuple[np.ndarray, int]:
        """The impulse response, and how many of its samples are the direct sound."""
        raise NotImplementedError

    def apply(self, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        return convolved(audio, self.response(rate_hz)[0])

    def until(self, after_s: float, audio: np.ndarray, rate_hz: int) -> np.ndarray:
        """With only the echoes that come up to `after_s` after the direct sound."""
        response, direct_samples = self.response(rate_hz)
        return convolved(audio, response[..., : direct_samples + round(after_s * rate_hz)])


@dataclass(frozen=True)
class Room(Reverb):
    """A statistical room, in mono: the direct sound, then a diffuse tail that falls 60 dB in `rt60_s`."""

    rt60_s: float
    direct_to_reverberant_db: float
    seed: int

    def response(self, rate_hz: int) -> tuple[np.ndarray, int]:
        times_s = np.arange(round(self.rt60_s * rate_hz), dtype=np.float32) / rate_hz
        # RandomState's stream is frozen, so a stored recipe renders the same under any NumPy.
        noise = np.random.RandomState(self.seed).standard_normal(len(times_s)).astype(np.float32)
        lows = filtered(noise, rate_hz, np.array([1_000, 8_000]), np.array([0, -60]))
        decay = 10 ** (-3 * times_s / self.rt60_s)
        response = (lows + (noise - lows) * np.sqrt(decay)) * decay  # walls take the highs sooner
        response[times_s < 2 * DIRECT_S] = 0
        response *= 10 ** (-self.direct_to_reverberant_db / 20) / np.linalg.norm(response)
        response[0] = 1
        return response, 1


@dataclass(frozen=True)
class MeasuredRoom(Reverb):
    """A recorded impulse response, with its direct-to-reverberant ratio raised by `direct_gain_db`."""

    path: str
    direct_gain_db: float
    fingerprint: str | None = None
    keep_channels: bool = False

    def response(self, rate_hz: int) -> tuple[np.ndarray, int]:
        response, direct_samples = read_response(self.path, self.fingerprint, rate_hz, self.keep_channels)
        response = response.copy()
        response[..., direct_samples:] *= 10 ** (-self.direct_gain_db / 20)
        return response, direct_samples


@lru_cache(maxsize=256)
def read_response(
    path: str, fingerprint: str | None, rate_hz: int, keep_channels: bool
) -> tuple[np.ndarray, int]:
    """The response without its delay, and how many of its samples are the direct sound.

    `fingerprint` keeps a changed file out of the cache.
    """
    response = read_audio(path, rate_hz, 0, MAX_RESPONSE_S + 1, keep_channels=keep_channels)
    if not response.any() or response.shape[-1] > MAX_RESPONSE_S * rate_hz:
        raise SolomixError(
            f"{path} is silent or over {MAX_RESPONSE_S:g} s, so is no impulse response. Remove it."
        )
    response = response / levels.peak(response)
    # A reflection can be stronger than the direct sound, so take the first strong arrival.
    is_strong = (np.abs(np.atleast_2d(response)) >= 0.3).any(axis=0)
    arrival, margin = int(is_strong.argmax()), round(DIRECT_S * rate_hz)
    return response[..., max(0, arrival - margin) :], min(arrival, margin) + margin
