"""Measure a clip's own samples as they are decoded: level, clipping, bandwidth, noise and dropouts."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.fft

from solomix.audio import levels
from solomix.audio.loudness import STEPS_PER_BLOCK, STEPS_PER_S, gated_lufs, k_weighting

# Raise this when a change here alters a measure, so that stored ones are made again.
QUALITY_VERSION = 1
STEPS_AT_ONCE = 100
LOUD_POWER_RATIO = 1e-2  # a step within 20 dB of the loudest
SILENT_POWER = 1e-12

TOP_TOLERANCE, SHOULDER = 1e-3, 0.1  # as shares of the peak; the tolerance allows for dither
MIN_TOP_TO_SHOULDER = 0.4  # a sine's round top has 0.1

SPECTRUM_STEPS = 4
BANDS_PER_OCTAVE = 8
LOWEST_BAND_HZ = 40
LOWEST_CUT_HZ = 700  # a sound that ends below this is a rumble or a thud
PASS_BANDS, SLOPE_BANDS = 4, 6
MIN_CUT_DB = 36  # over those bands; natural sounds fall by less
# A quiet sound has less far to fall before it meets the rounding noise of 16 bits, at -101 dB.
MIN_CUT_TO_EMPTY_DB, EMPTY_DB = 15, -93
MAX_SLOPE_BEFORE_CUT = 0.8  # as a share of the cut's; a rumble falls evenly
EDGE_DB = 12

FLOOR_PERCENTILE, STEADY_PERCENTILE, STEADY_DB = 10, 30, 0.6
HISS_HZ, MIN_HISS_SHARE = 3_000, 0.2
MIN_DROPOUT_S, MAX_DROPOUT_S = 0.004, 0.5
DROPOUT_EDGE_S = 0.001
MAX_DROPOUT_SHARE = 0.2  # with more silence than this, the gaps are the sound's own, as between beeps


class Quality(NamedTuple):
    file_rate_hz: int
    file_channels: int
    loudness_lufs: float | None
    clipped_share: float  # of the samples in the loud steps
    bandwidth_hz: float
    noise_floor_db: float | None  # K-weighted, from full scale
    snr_db: float | None  # of the loudest step over the floor; None unless the floor is a steady hiss
    dropouts: int
    sounding_s: float
    cut_off_s: float | None = None  # where a truncated file breaks off; the decoder tells, not the meter


QUALITY_COLUMNS = {
    name: pl.Int64 if kind is int else pl.Float64 for name, kind in Quality.__annotations__.items()
}


class Meter:
    """Give `add` to `stream_audio` as its `on_block`. A step lasts 100 ms."""

    def __init__(self) -> None:
        self._first_form: tuple[int, int] | None = None
        self._form = 0, 0
        self._held: list[np.ndarray] = []
        self._step_powers: list[np.ndarray] = []
        self._spectra: dict[int, np.ndarray] = {}  # by rate
        self._clipped_s = 0.0
        self._dropouts = 0

    def add(self, samples: np.ndarray, rate_hz: int) -> None:
        """`samples` is (frames, channels)."""
        if (form := (rate_hz, samples.shape[1])) != self._form:
            self._measure_held(whole_chunks_only=False)
            self._form, self._first_form = form, self._first_form or form
        self._held.append(samples)
        self._measure_held(whole_chunks_only=True)

    def finish(self) -> Quality | None:
        """None for a clip with no samples."""
        self._measure_held(whole_chunks_only=False)
        if not self._first_form:
            return None
        powers, high_powers = np.concat(self._step_powers).astype(np.float64).T
        loudness = gated_lufs(np.convolve(powers, np.full(STEPS_PER_BLOCK, 1 / STEPS_PER_BLOCK), "valid"))
        loud_s = np.count_nonzero(powers >= powers.max() * LOUD_POWER_RATIO) / STEPS_PER_S
        return Quality(
            *self._first_form,
            loudness if math.isfinite(loudness) else None,
            min(1.0, self._clipped_s / loud_s),
            max(_bandwidth_hz(spectrum, rate_hz) for rate_hz, spectrum in self._spectra.items()),
            *_floor_and_snr_db(powers, high_powers),
            self._dropouts,
            np.count_nonzero(levels.active_blocks(powers)) / STEPS_PER_S,
        )

    def _measure_held(self, whole_chunks_only: bool) -> None:
        """Chunks have a fixed length, so that the decoder's block size changes nothing."""
        rate_hz = self._form[0]
        size = STEPS_AT_ONCE * _step_samples(rate_hz)
        count = sum(map(len, self._held))
        if end := count - (count % size if whole_chunks_only else 0):
            held = self._held[0] if len(self._held) == 1 else np.concat(self._held)
            self._held = [held[end:]] if end < count else []
            for start in range(0, end, size):
                self._measure(np.ascontiguousarray(held[start : start + size].T, np.float32), rate_hz)

    def _measure(self, channels: np.ndarray, rate_hz: int) -> None:
        size = _step_samples(rate_hz)
        # Each step is weighted in its own spectrum, which is close to filtering the whole, and quicker.
        parts = (scipy.fft.rfft(levels.as_blocks(each, size)).view(np.float32) for each in channels)
        powers = np.sum([np.square(each, out=each) @ _k_weights(rate_hz) for each in parts], axis=0)
        self._step_powers.append(powers)
        spectrum = _loud_spectrum(channels, powers[:, 0], size)
        self._spectra[rate_hz] = np.maximum(self._spectra.get(rate_hz, 0.0), spectrum)
        self._clipped_s += max(_flat_top(each) + _flat_top(-each) for each in channels) / rate_hz
        self._dropouts += max(_dropouts(each, rate_hz) for each in channels)


def _step_samples(rate_hz: int) -> int:
    return max(1, round(rate_hz / STEPS_PER_S))


@cache
def _k_weights(rate_hz: int) -> np.ndarray:
    """What turns the squared real and imaginary parts of a step's spectrum into its K-weighted power.

    The second column gives the part of that power which lies above HISS_HZ.
    """
    size = _step_samples(rate_hz)
    weights = np.abs(k_weighting(size, rate_hz)) ** 2 * 2 / size**2
    is_high = np.fft.rfftfreq(size, 1 / rate_hz) > HISS_HZ
    return np.c_[weights, weights * is_high].repeat(2, axis=0).astype(np.float32)


def _flat_top(audio: np.ndarray) -> int:
    """How many samples pile up at the highest value, whatever that is, as only clipping makes them."""
    peak = audio.max()
    if peak <= 100 * levels.SILENT_PEAK:  # so few steps of 16 bits that any wave looks flat
        return 0
    if len(near := np.flatnonzero(audio > peak * (1 - SHOULDER))) < 4:
        return 0
    is_top = audio[near] > peak * (1 - TOP_TOLERANCE)
    top, shoulder = near[is_top], audio[near[~is_top]]
    # A square wave has no shoulder. A tone that divides the rate repeats its peak, but few other values.
    if len(top) < 3 or not 0 < MIN_TOP_TO_SHOULDER * len(shoulder) <= len(top):
        return 0
    return len(top) if (top[2:] - top[:-2] == 2).any() or len(np.unique(shoulder)) > 8 else 0


def _loud_spectrum(channels: np.ndarray, step_powers: np.ndarray, size: int) -> np.ndarray:
    """The mean spectrum around the loudest steps, where a cut stands highest above the noise.

    White noise has its own power in every bin.
    """
    if channels.shape[1] < size:
        channels = np.pad(channels, ((0, 0), (0, size - channels.shape[1])))
    # Windows overlap by half, so that a click at a step's edge is in the middle of one.
    starts = np.argsort(step_powers)[-SPECTRUM_STEPS:, None] * size + [-size // 2, 0, size // 2]
    frames = np.array(
        [channels[:, at : at + size] for at in set(starts.clip(0, channels.shape[1] - size).flat)]
    )
    return np.square(np.abs(scipy.fft.rfft(frames * _window(size)))).mean(axis=(0, 1), dtype=np.float64)


@cache
def _window(size: int) -> np.ndarray:
    window = np.kaiser(size, 14)
    return (window / np.linalg.norm(window)).astype(np.float32)


@cache
def _bands(rate_hz: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each band's first bin and width, and for each band that a cut may follow, the PASS_BANDS up to it."""
    octaves = math.log2(rate_hz / 2 / LOWEST_BAND_HZ)
    edges_hz = rate_hz / 2 * 2.0 ** (np.arange(-int(octaves * BANDS_PER_OCTAVE), 1) / BANDS_PER_OCTAVE)
    first = np.unique(np.rint(edges_hz / STEPS_PER_S).astype(int))[:-1]
    before_cuts = np.flatnonzero(first[:-1] * STEPS_PER_S >= LOWEST_CUT_HZ)
    widths = np.diff(first, append=_step_samples(rate_hz) // 2 + 1)
    return first, widths, before_cuts[:, None] - np.arange(PASS_BANDS)


def _bandwidth_hz(spectrum: np.ndarray, rate_hz: int) -> float:
    """Where the spectrum falls off a cliff and stays down, or else half the rate."""
    (first, widths, passed), spectrum = _bands(rate_hz), spectrum + 1e-30
    if not len(passed):
        return rate_hz / 2
    filled_db = 10 * np.add.reduceat(np.log10(spectrum), first) / widths
    band_db = 10 * np.log10(np.add.reduceat(spectrum, first) / widths)
    beyond_db = np.maximum.accumulate(band_db[::-1])[::-1]
    below_db, above_db = (
        filled_db[passed].mean(axis=1),
        beyond_db.take(passed[:, 0] + SLOPE_BANDS, mode="clip"),
    )
    drops_db = below_db - above_db
    is_cut = drops_db > np.where(above_db < EMPTY_DB, MIN_CUT_TO_EMPTY_DB, MIN_CUT_DB)
    is_cut &= filled_db[passed - BANDS_PER_OCTAVE].mean(axis=1) - below_db < MAX_SLOPE_BEFORE_CUT * drops_db
    # The upper side of a lone tone is no cliff, so all the bands before one must hold sound.
    is_cut &= filled_db[passed].min(axis=1) > above_db + EDGE_DB
    if not is_cut.any():
        return rate_hz / 2
    edge_db = below_db[(drops_db * is_cut).argmax()] - EDGE_DB
    last = np.flatnonzero(beyond_db > edge_db)[-1]
    # Within the last band that has sound, count the bins that do.
    inside = spectrum[first[last] :][: widths[last]] > 10 ** (edge_db / 10)
    return float(min(rate_hz / 2, (first[last] + np.count_nonzero(inside)) * STEPS_PER_S))


def _floor_and_snr_db(powers: np.ndarray, high_powers: np.ndarray) -> tuple[float | None, float | None]:
    """Digital silence, such as padding, is no part of the floor."""
    order = np.argsort(powers)[np.count_nonzero(powers <= SILENT_POWER) :]
    if not len(order):
        return None, None
    steps_db, quiet = 10 * np.log10(powers[order]), order[: len(order) * STEADY_PERCENTILE // 100 + 1]
    floor_db = steps_db[len(order) * FLOOR_PERCENTILE // 100]
    is_steady = len(order) >= STEPS_PER_S and steps_db[len(quiet) - 1] - floor_db < STEADY_DB
    is_hiss = is_steady and high_powers[quiet].sum() > MIN_HISS_SHARE * powers[quiet].sum()
    return float(floor_db), float(steps_db[-1] - floor_db) if is_hiss else None


def _dropouts(audio: np.ndarray, rate_hz: int) -> int:
    """Short runs of zeros that cut into sound on both sides."""
    least, edge = max(2, round(MIN_DROPOUT_S * rate_hz)), max(1, round(DROPOUT_EDGE_S * rate_hz))
    probes = audio[:: least // 2] == 0
    if not (probes[1:] & probes[:-1]).any():
        return 0
    gaps = levels.runs(audio == 0)
    gaps = gaps[(gaps[:, 1] - gaps[:, 0] >= least) & (gaps[:, 0] >= edge) & (gaps[:, 1] <= len(audio) - edge)]
    lengths = gaps[:, 1] - gaps[:, 0]
    if not len(gaps) or lengths.sum() > MAX_DROPOUT_SHARE * len(audio):
        return 0
    audible = max(levels.peak(audio) / 100, 10 * levels.SILENT_PEAK)
    sides = np.abs(audio[(gaps - [edge, 0])[:, :, None] + np.arange(edge)]).mean(axis=2)
    return int(np.count_nonzero((sides.min(axis=1) > audible) & (lengths <= MAX_DROPOUT_S * rate_hz)))
