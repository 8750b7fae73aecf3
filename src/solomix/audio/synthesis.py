"""Clean single sounds made from nothing, for the demo and for training the detector."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from solomix.audio.effects import convolved, filtered
from solomix.audio.levels import peak
from solomix.audio.spectrogram import RATE_HZ

Voice = Callable[[Generator], np.ndarray]
Count = int | np.integer


def synthesise(label: str, rng: Generator) -> np.ndarray:
    """A new take of one of VOICES, at 16 kHz, peaking at 0.5."""
    audio = VOICES[label](rng)
    return (audio * 0.5 / peak(audio)).astype(np.float32)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _times(seconds: float) -> np.ndarray:
    return np.arange(max(32, round(seconds * RATE_HZ))) / RATE_HZ


def _wander(rng: Generator, length: int, points: float) -> np.ndarray:
    """A random curve of unit spread that turns about `points` times."""
    count = max(2, round(points))
    return np.interp(np.linspace(0, count - 1, length), np.arange(count), rng.standard_normal(count))


def _swell(length: int, sharpness: float) -> np.ndarray:
    return np.sin(np.pi * (np.arange(length) + 0.5) / length) ** sharpness


def _colour(rng: Generator, spread_db: float, slope_db: float = 0.0) -> Callable[[np.ndarray], np.ndarray]:
    """A body with random resonances, whose response changes by `slope_db` from bottom to top."""
    count = rng.integers(5, 24)
    gains_db = rng.normal(0, spread_db, count) + np.linspace(0, slope_db, count)
    return lambda audio: filtered(audio, RATE_HZ, np.geomspace(50, RATE_HZ / 2, count), gains_db)


def _harmonics(pitch_hz: np.ndarray, weights: np.ndarray) -> np.ndarray:
    phase = (2 * np.pi * (np.cumsum(pitch_hz) / RATE_HZ % 1)).astype(np.float32)
    audio = np.zeros(len(phase))
    for order, weight in enumerate(weights[: int(RATE_HZ / 2 / pitch_hz.min())], 1):
        audio += weight * np.sin(order * phase) * np.clip((7_900 - order * pitch_hz) / 300, 0, 1)
    return audio


def _series(rng: Generator, take: Callable[[], np.ndarray], count: Count, gap_s: float) -> np.ndarray:
    """Takes of one sound at a more or less regular pace. Long tails ring into the next take."""
    jitter = rng.choice([0.0, 0.1, 0.5])
    onsets = (np.cumsum(gap_s * np.exp(rng.normal(0, jitter, count))) * RATE_HZ).astype(int)
    audio = np.zeros(10 * RATE_HZ)
    end = 0
    for onset in onsets[onsets - onsets[0] < 9 * RATE_HZ] - onsets[0]:
        sound = take()[: len(audio) - onset] * np.exp(rng.normal(0, jitter))
        audio[onset : onset + len(sound)] += sound
        end = max(end, onset + len(sound))
    return audio[: max(end, RATE_HZ)]


def _struck(rng: Generator, pitch_hz: float, decay_s: float, count: Count, gap_s: float) -> np.ndarray:
    modes_hz = pitch_hz * np.append(
        1, 1 + np.cumsum(rng.exponential(rng.uniform(0.2, 1), rng.integers(3, 20)))
    )
    modes_hz = modes_hz[modes_hz < 7_800, None]
    times = _times(min(5, 7 * decay_s))
    modes = np.sin(2 * np.pi * modes_hz * times) * np.exp(-times / decay_s * np.sqrt(modes_hz / pitch_hz))
    weights = rng.lognormal(0, 0.8, len(modes)) * (pitch_hz / modes_hz[:, 0]) ** rng.uniform(0, 1)
    contact = np.exp(-times / log_uniform(rng, 0.001, 0.01)) * log_uniform(rng, 0.05, 1)

    def strike() -> np.ndarray:
        ring = (weights * rng.lognormal(0, 0.3, len(modes))) @ modes
        return (ring + contact * rng.standard_normal(len(times))) * np.minimum(
            1, 10 * (1 - times / times[-1])
        )

    return _series(rng, strike, count, gap_s)


def _bell(rng: Generator) -> np.ndarray:
    pitch_hz, decay_s = log_uniform(rng, 180, 2_500), log_uniform(rng, 0.15, 1.2)
    return _struck(rng, pitch_hz, decay_s, rng.integers(1, 7), log_uniform(rng, 0.2, 2))


def _knock(rng: Generator) -> np.ndarray:
    pitch_hz, decay_s = log_uniform(rng, 80, 1_500), log_uniform(rng, 0.005, 0.06)
    return _struck(rng, pitch_hz, decay_s, rng.integers(2, 14), log_uniform(rng, 0.12, 0.9))


def _calls(rng: Generator, pitch_hz: float, call_s: float, overtones: Count, breath: float) -> np.ndarray:
    body = _colour(rng, 8 if overtones > 4 else 1)
    weights = np.arange(1.0, overtones + 1) ** -rng.uniform(0.3, 2.5)
    shape = rng.normal(0, rng.uniform(0.04, 0.25), rng.integers(2, 6))
    trill_hz, trill, sharpness = log_uniform(rng, 5, 70), rng.choice([0, 0, 0.02, 0.08]), rng.uniform(0.3, 2)
    roughness = log_uniform(rng, 0.001, 0.04)

    def call() -> np.ndarray:
        times = _times(call_s * rng.lognormal(0, 0.25))
        glide = np.interp(
            times, np.linspace(0, times[-1], len(shape)), shape + rng.normal(0, 0.04, len(shape))
        )
        wobble = trill * np.sin(2 * np.pi * trill_hz * times) + roughness * _wander(
            rng, len(times), 150 * call_s
        )
        tone = _harmonics(np.minimum(pitch_hz * np.exp(glide + wobble), 7_000), weights)
        return body((tone + breath * rng.standard_normal(len(times))) * _swell(len(times), sharpness))

    return _series(
        rng, call, rng.integers(1, 4) + int(rng.uniform(0, 2) / call_s), call_s * rng.uniform(1.4, 3)
    )


def _bird(rng: Generator) -> np.ndarray:
    return _calls(rng, log_uniform(rng, 1_400, 5_500), log_uniform(rng, 0.04, 0.4), rng.integers(1, 4), 0)


def _animal(rng: Generator) -> np.ndarray:
    pitch_hz, call_s = log_uniform(rng, 90, 900), log_uniform(rng, 0.12, 1.6)
    return _calls(rng, pitch_hz, call_s, 40, log_uniform(rng, 0.003, 0.3))


def _beeps(rng: Generator) -> np.ndarray:
    times = _times(log_uniform(rng, 0.05, 0.8))
    pitches_hz = log_uniform(rng, 300, 3_500) * 2 ** (rng.integers(-5, 6, rng.choice([1, 1, 2, 4])) / 12)
    weights = rng.lognormal(0, 1, 12) * np.arange(1.0, 13) ** -rng.uniform(0.5, 4)
    tones = [_harmonics(np.full(len(times), hz), weights) * _swell(len(times), 0.15) for hz in pitches_hz]
    return _series(
        rng, lambda: tones[rng.integers(len(tones))], rng.integers(2, 20), times[-1] * rng.uniform(1.1, 3)
    )


def _siren(rng: Generator) -> np.ndarray:
    times = _times(rng.uniform(3, 8))
    sweep = np.tanh(log_uniform(rng, 0.7, 12) * np.sin(2 * np.pi * log_uniform(rng, 0.15, 5) * times))
    pitch_hz = log_uniform(rng, 450, 1_400) * np.exp(rng.uniform(0.1, 0.45) * sweep)
    return _colour(rng, 5)(_harmonics(pitch_hz, np.arange(1.0, 13) ** -rng.uniform(0.7, 2.5)))


def _engine(rng: Generator) -> np.ndarray:
    times = _times(rng.uniform(3, 8))
    firing_hz = log_uniform(rng, 12, 220) * np.exp(log_uniform(rng, 0.003, 0.3) * _wander(rng, len(times), 5))
    cycle = np.cumsum(firing_hz) / RATE_HZ % 1
    hiss = log_uniform(rng, 0.02, 0.6) * rng.standard_normal(len(times))
    pulses = np.exp(-cycle * rng.uniform(4, 30))
    return _colour(rng, 7, rng.uniform(-15, 15))((pulses - pulses.mean()) + hiss * (pulses + 0.1))


def _strokes(rng: Generator) -> np.ndarray:
    body, stroke_s = _colour(rng, 8, rng.uniform(-25, 15)), log_uniform(rng, 0.08, 1.2)
    skew, grain = log_uniform(rng, 0.15, 1.5), rng.uniform(0, 0.8)

    def stroke() -> np.ndarray:
        length = len(_times(stroke_s * rng.lognormal(0, 0.2)))
        envelope = np.sin(np.pi * np.linspace(0, 1, length) ** skew) ** 2
        return body(
            rng.standard_normal(length) * envelope * np.exp(grain * _wander(rng, length, length / 120))
        )

    return _series(rng, stroke, rng.integers(1, 12), stroke_s * rng.uniform(1.1, 2.5))


def _rain(rng: Generator) -> np.ndarray:
    length, drops_per_s = len(_times(rng.uniform(4, 10))), log_uniform(rng, 20, 3_000)
    hits = (
        (rng.random(length) < drops_per_s / RATE_HZ)
        * rng.standard_normal(length)
        * rng.lognormal(0, 0.7, length)
    )
    drop = rng.standard_normal(200) * np.exp(-np.arange(200) / rng.uniform(3, 40))
    return _colour(rng, 4, rng.uniform(-15, 10))(convolved(hits, drop))


def _wind(rng: Generator) -> np.ndarray:
    length = len(_times(rng.uniform(4, 10)))
    gusts = _wander(rng, length, rng.uniform(3, 12)) * rng.uniform(0.1, 0.6)
    low, high = (_colour(rng, 4, slope_db)(rng.standard_normal(length)) for slope_db in (-50, -25))
    return low * np.exp(gusts) + high * np.exp(2 * gusts) * log_uniform(rng, 0.03, 0.5)


def _hiss(rng: Generator) -> np.ndarray:
    """A recorder's own noise, sometimes with mains hum."""
    length = 10 * RATE_HZ
    noise = _colour(rng, 2, rng.uniform(-40, 0))(rng.standard_normal(length))
    hum = _harmonics(np.full(length, rng.choice([50.0, 60.0])), rng.lognormal(0, 1, 8) / np.arange(1, 9))
    return noise + hum * noise.std() * rng.choice([0, 0, 0.3])


VOICES: dict[str, Voice] = {
    "alarm": _beeps,
    "animal": _animal,
    "bell": _bell,
    "bird": _bird,
    "engine": _engine,
    "knock": _knock,
    "scrape": _strokes,
    "siren": _siren,
    "rain": _rain,
    "wind": _wind,
    "hiss": _hiss,
}
BACKGROUNDS = ("rain", "wind")
NOISE_FLOOR = "hiss"
