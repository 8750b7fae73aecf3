"""How the channels of a recording pick up a sound from each direction.

x points to the front, y to the left and z up, in metres from the listener's centre.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from solomix.audio.space.sofa import read_sofa

SOUND_M_PER_S = 343.0
SINC_SAMPLES = 16  # on each side of a fractional delay
NEAREST_MICROPHONE_M = 0.02
HEAD_RADIUS_M = 0.0875
HEAD_LEAD_S = 0.002
DIFFUSE_DIRECTIONS = 256
DIFFUSE_S = 4.0

Point = tuple[float, float, float]


class Layout:
    name: ClassVar[str]

    @property
    def num_channels(self) -> int:
        raise NotImplementedError

    @property
    def radius_m(self) -> float:
        """How far the farthest microphone is from the centre."""
        return 0.0

    def lead_samples(self, rate_hz: int) -> int:
        """The tap of a filter at which the sound passes the centre."""
        return 0

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        """From (sources, 3) to (sources, channels, taps), relative to the sound at the centre."""
        raise NotImplementedError


@dataclass(frozen=True)
class Mono(Layout):
    name = "mono"
    num_channels = 1

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        return np.ones((len(sources_m), 1, 1))


@dataclass(frozen=True)
class Stereo(Layout):
    """Left and right, panned at constant power."""

    name = "stereo"
    num_channels = 2

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        return np.sqrt(np.maximum(0, 1 + _unit(sources_m)[:, 1:2] * [1, -1]))[..., None]


@dataclass(frozen=True)
class Ambisonics(Layout):
    """First-order AmbiX: W, Y, Z and X, with SN3D gains."""

    name = "foa"
    num_channels = 4

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        x, y, z = _unit(sources_m).T
        return np.stack([np.ones_like(x), y, z, x], axis=1)[..., None]


@dataclass(frozen=True)
class Array(Layout):
    """Omnidirectional microphones. Each has its own distance from a source, so near sources are right too."""

    name = "array"
    microphones_m: tuple[Point, ...]

    @property
    def num_channels(self) -> int:
        return len(self.microphones_m)

    @property
    def radius_m(self) -> float:
        return max(math.hypot(*point) for point in self.microphones_m)

    def lead_samples(self, rate_hz: int) -> int:
        return SINC_SAMPLES + math.ceil(self.radius_m / SOUND_M_PER_S * rate_hz)

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        to_centre_m = np.linalg.norm(sources_m, axis=1)[:, None, None]
        paths_m = np.linalg.norm(sources_m[:, None] - self.microphones_m, axis=2, keepdims=True)
        lead = self.lead_samples(rate_hz)
        lags = (np.arange(-lead, lead + 1) - (paths_m - to_centre_m) / SOUND_M_PER_S * rate_hz).astype("f4")
        window = np.cos(np.minimum(np.abs(lags) / SINC_SAMPLES, 1) * np.float32(np.pi / 2)) ** 2
        return np.sinc(lags) * window * (to_centre_m / np.maximum(paths_m, NEAREST_MICROPHONE_M))


@dataclass(frozen=True)
class Head(Layout):
    """The left and right ears of a rigid sphere, by Brown and Duda (1998). It has no outer ears."""

    name = "binaural"
    num_channels = 2
    radius_m = HEAD_RADIUS_M

    def lead_samples(self, rate_hz: int) -> int:
        return max(SINC_SAMPLES, round(HEAD_LEAD_S * rate_hz))

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        from_ear = np.arccos((_unit(sources_m)[:, 1:2] * [1, -1]).clip(-1, 1))[..., None]
        radius_s, lead = HEAD_RADIUS_M / SOUND_M_PER_S, self.lead_samples(rate_hz)
        delay_s = radius_s * np.where(from_ear < np.pi / 2, -np.cos(from_ear), from_ear - np.pi / 2)
        treble_gain = 1.05 + 0.95 * np.cos(from_ear * 180 / 150)  # the shadow is deepest at 150 degrees
        s = 2j * np.pi * np.fft.rfftfreq(2 * lead, 1 / rate_hz)
        shadow = (2 + treble_gain * s * radius_s) / (2 + s * radius_s)
        return np.fft.irfft(shadow * np.exp(-s * (delay_s + lead / rate_hz)))


@dataclass(frozen=True)
class Sofa(Layout):
    """Measured head-related responses. A sound takes those of the nearest measured direction."""

    name = "binaural"
    radius_m = HEAD_RADIUS_M
    path: str
    fingerprint: str

    @property
    def num_channels(self) -> int:
        return read_sofa(self.path, self.fingerprint).filters.shape[1]

    def lead_samples(self, rate_hz: int) -> int:
        return read_sofa(self.path, self.fingerprint, rate_hz).lead_samples

    def filters(self, sources_m: np.ndarray, rate_hz: int) -> np.ndarray:
        measured = read_sofa(self.path, self.fingerprint, rate_hz)
        return measured.filters[(sources_m @ measured.directions.T).argmax(axis=1)]


@dataclass(frozen=True)
class Measured(Layout):
    """The channels of measured room responses, whatever microphones made them."""

    name = "measured"
    channels: int

    @property
    def num_channels(self) -> int:
        return self.channels


MONO = Mono()


@lru_cache(maxsize=4)
def diffuse_noise(layout: Layout, rate_hz: int) -> np.ndarray:
    """(channels, samples): white noise of power 1 that comes from all directions, as `layout` records it.

    Each sample arrives from one random direction, which gives any layout a diffuse field's coherence.
    """
    index = np.arange(DIFFUSE_DIRECTIONS) + 0.5
    z, turn = 1 - 2 * index / DIFFUSE_DIRECTIONS, index * np.pi * (3 - math.sqrt(5))  # a Fibonacci sphere
    directions = np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z], axis=1)
    taps = layout.filters(1_000 * directions, rate_hz).astype(np.float32).T.copy()
    # RandomState's stream is frozen, so a stored recipe renders the same under any NumPy.
    rng, length = np.random.RandomState(0), round(DIFFUSE_S * rate_hz)
    drawn = rng.randint(DIFFUSE_DIRECTIONS, size=length + len(taps))
    amplitudes = rng.standard_normal(len(drawn)).astype(np.float32)
    noise = np.zeros((layout.num_channels, length), np.float32)
    for lag, gains in enumerate(taps[::-1]):
        noise += gains.take(drawn[lag : lag + length], axis=1) * amplitudes[lag : lag + length]
    return noise


def _unit(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True)
