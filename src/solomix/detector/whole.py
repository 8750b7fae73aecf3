"""Compare the windows of a long recording, to find sources that never share one."""

from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.audio.spectrogram import RATE_HZ
from solomix.detector.inputs import FRAME_SAMPLES, trimmed_span

EXCERPT_FRAMES = 32  # about 2.5 s
GAP_SAMPLES = RATE_HZ // 3
MOST_HELD, MOST_JOINED = 12, 3
FAINTEST_RATIO = 10 ** (-30 / 20)  # a window whose peak is further under the loudest holds a noise floor


class Excerpt(NamedTuple):
    audio: np.ndarray
    embedding: np.ndarray  # of unit length
    peak: float


class UnlikeExcerpts:
    """Holds a few seconds from each of the windows that sound least alike, in bounded memory."""

    def __init__(self) -> None:
        self.held: list[Excerpt] = []

    def add(self, window: np.ndarray, embedding: np.ndarray) -> None:
        """Takes the window's loudest stretch."""
        window = window - levels.resting_level(window)
        energies = np.convolve(levels.block_powers(window, FRAME_SAMPLES), np.ones(EXCERPT_FRAMES))
        end = int(energies.argmax()) + 1
        audio = window[max(0, end - EXCERPT_FRAMES) * FRAME_SAMPLES : end * FRAME_SAMPLES]
        excerpt = Excerpt(audio[trimmed_span(audio)].copy(), embedding, levels.peak(audio))
        self.held = _thinned([*self.held, excerpt], MOST_HELD)

    def joined(self) -> np.ndarray | None:
        """The least alike, one after another, for the detector to judge. None if there is only one."""
        faintest = FAINTEST_RATIO * max((each.peak for each in self.held), default=0)
        first, *others = _thinned([each for each in self.held if each.peak >= faintest], MOST_JOINED)
        gap = np.zeros(GAP_SAMPLES, first.audio.dtype)
        parts = [part for each in others for part in (gap, each.audio)]
        return np.concatenate([first.audio, *parts]) if others else None


def _thinned(excerpts: list[Excerpt], count: int) -> list[Excerpt]:
    """Drops the quieter of the two that are most alike, until `count` are left."""
    while len(excerpts) > count:
        embeddings = np.array([each.embedding for each in excerpts])
        likeness = embeddings @ embeddings.T
        np.fill_diagonal(likeness, -np.inf)
        pair = divmod(int(likeness.argmax()), len(excerpts))
        del excerpts[min(pair, key=lambda index: excerpts[index].peak)]
    return excerpts
