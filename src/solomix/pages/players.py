"""Sounds and their spectrograms, ready to be put into a report or a notebook."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import scipy.fft
import soundfile
import soxr
from PIL import Image

from solomix.audio import levels
from solomix.audio.decode import file_rate_hz, read_audio
from solomix.pages.shell import render_page

MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 48_000  # browsers need play nothing lower, and nobody hears more
EXAMPLE_S = 30.0
LISTENING_RMS = 0.07
PICTURE_BANDS = 128
PICTURE_RANGE_DB = 70
MAX_PICTURE_WIDTH = 3000
# From quiet to loud: near black, violet, orange, pale yellow.
PALETTE_STOPS = np.array([[12, 10, 28], [70, 24, 110], [176, 56, 106], [244, 132, 52], [252, 246, 182]])


@dataclass(frozen=True, repr=False, eq=False)
class Player:
    """A sound for the macros of pages/parts.html. A notebook shows it as a picture that plays."""

    name: str  # what a screen reader calls it
    audio: np.ndarray  # at the level at which it is played
    rate_hz: int
    from_s: float  # where it starts in its file

    @classmethod
    def of(
        cls, audio: np.ndarray, rate_hz: int, name: str, gain: float | None = None, from_s: float = 0.0
    ) -> "Player":
        """`audio` is (samples,) or, for stereo, (samples, 2). With no `gain` it gets a comfortable level."""
        if rate_hz > MAX_RATE_HZ:
            audio, rate_hz = soxr.resample(audio, rate_hz, MAX_RATE_HZ), MAX_RATE_HZ
        gain = listening_gain(audio, rate_hz) if gain is None else gain
        return cls(name, audio * gain, rate_hz, from_s)

    @property
    def length_s(self) -> float:
        return len(self.audio) / self.rate_hz

    @cached_property
    def sound_uri(self) -> str:
        return _data_uri("audio/flac", sound_bytes(self.audio, self.rate_hz, "FLAC"))

    @cached_property
    def picture_uri(self) -> str:
        return _data_uri("image/jpeg", spectrogram_jpeg(self.audio, self.rate_hz))

    def __repr__(self) -> str:
        return f"Player({self.name!r}, {self.length_s:.1f} s at {self.rate_hz:,} Hz)"

    def _repr_html_(self) -> str:
        return notebook_html([self])


def notebook_html(players: Sequence[Player]) -> str:
    """For a `_repr_html_`: it needs no script or style sheet."""
    return render_page("pages/notebook.html", players=players)


def read_to_play(
    path: str | Path, start_s: float | None = None, end_s: float | None = None
) -> tuple[np.ndarray, int]:
    """A stretch of a file at its own rate, so that nothing audible is hidden, and that rate."""
    rate_hz = min(max(file_rate_hz(path), MIN_RATE_HZ), MAX_RATE_HZ)
    return read_audio(path, rate_hz, start_s, end_s), rate_hz


def busiest_stretch(sounds: Sequence[np.ndarray], rate_hz: int) -> slice:
    """The EXAMPLE_S of these simultaneous sounds that holds the most of each of them."""
    window = round(EXAMPLE_S)
    if len(sounds[0]) <= window * rate_hz:
        return slice(0, len(sounds[0]))
    energies = np.array([levels.block_powers(_mono(sound), rate_hz) for sound in sounds], np.float64)
    shares = energies / np.maximum(energies.sum(axis=1, keepdims=True), 1e-30)
    in_window = np.lib.stride_tricks.sliding_window_view(shares, window, axis=1).sum(axis=2)
    # The root prefers some of every sound to all of one. Of equal windows, the middle one has margins.
    merit = np.sqrt(in_window).sum(axis=0)
    first, end = levels.runs(np.isclose(merit, merit.max()))[0]
    start = min(int(first + end - 1) // 2 * rate_hz, len(sounds[0]) - window * rate_hz)
    return slice(start, start + window * rate_hz)


def listening_gain(audio: np.ndarray, rate_hz: int, others: Sequence[np.ndarray] = ()) -> float:
    """The gain that brings `audio` to a comfortable level, and makes neither it nor `others` clip."""
    power = levels.active_power(levels.block_powers(_mono(audio), levels.block_samples(rate_hz)))
    return min(LISTENING_RMS / power**0.5, 0.9 / max(map(levels.peak, [audio, *others]))) if power else 1.0


def sound_bytes(audio: np.ndarray, rate_hz: int, file_format: str) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, audio, rate_hz, "PCM_16", format=file_format)
    return file.getvalue()


def spectrogram_jpeg(audio: np.ndarray, rate_hz: int) -> bytes:
    """Mel bands up to half the rate, every 20 ms. In a long sound, a column shows its loudest frame."""
    hop = levels.block_samples(rate_hz)
    padded = np.pad(_mono(audio).astype(np.float32), (hop // 2, hop - hop // 2 + -len(audio) % hop))
    frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[::hop]
    spectra = scipy.fft.rfft(frames * np.hanning(2 * hop).astype(np.float32))
    power = np.square(np.abs(spectra)) @ _mel_filters(rate_hz)
    starts = np.linspace(0, len(power), min(len(power), MAX_PICTURE_WIDTH), endpoint=False).astype(int)
    floor = (float(power.sum(axis=1).max()) or 1.0) * 10 ** (-PICTURE_RANGE_DB / 10)
    level = np.log10(np.maximum.reduceat(power, starts) / floor + 1).T[::-1] * 10 / PICTURE_RANGE_DB
    stops = np.linspace(0, 230, len(PALETTE_STOPS))
    palette = np.stack([np.interp(np.arange(256), stops, channel) for channel in PALETTE_STOPS.T], axis=1)
    pixels, file = palette.astype(np.uint8)[(level.clip(0, 1) * 255).astype(int)], io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return file.getvalue()


@cache
def _mel_filters(rate_hz: int) -> np.ndarray:
    edges_hz = np.geomspace(740, 700 + rate_hz / 2, PICTURE_BANDS + 2) - 700
    bins_hz = np.fft.rfftfreq(2 * levels.block_samples(rate_hz), 1 / rate_hz)
    triangles = [np.interp(bins_hz, edges_hz[band : band + 3], [0, 1, 0]) for band in range(PICTURE_BANDS)]
    return np.array(triangles, np.float32).T


def _mono(audio: np.ndarray) -> np.ndarray:
    """For measuring and drawing. A mean of the channels could cancel, so this takes the loudest one."""
    return audio if audio.ndim == 1 else audio[:, np.square(audio).sum(axis=0).argmax()]


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
