"""Cut a stream of audio into overlapping windows, holding no more than two in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from solomix.audio.levels import SILENT_PEAK
from solomix.audio.spectrogram import RATE_HZ

WINDOW_SAMPLES = 30 * RATE_HZ  # holds any clip of FSD50K or Clotho
OVERLAP_SAMPLES = 4 * RATE_HZ


class Window(NamedTuple):
    audio: np.ndarray
    start_sample: int
    # The stretch of the recording that this window answers for. Neighbours meet without a gap.
    own_start_sample: int
    own_end_sample: int

    @property
    def is_whole(self) -> bool:
        """Whether the recording has no other window."""
        return self.own_start_sample == 0 and self.own_end_sample == self.start_sample + len(self.audio)


def windows(pieces: Iterable[np.ndarray]) -> Iterator[Window]:
    """Digital silence at the start is passed over, so that it cannot move the cuts.

    There is always a last window, perhaps empty, whose `own_end_sample` is the length of the recording.
    """
    held, start, own_start = np.zeros(0, np.float32), 0, 0
    for piece in pieces:
        if not len(held):
            sounding = np.abs(piece) > SILENT_PEAK / 100
            lead = int(sounding.argmax()) if sounding.any() else len(piece)
            piece, start = piece[lead:], start + lead
        held = np.concatenate([held, piece]) if len(held) else piece
        # A short remainder joins the last window, since alone it would have too little context.
        while len(held) > WINDOW_SAMPLES + OVERLAP_SAMPLES:
            own_end = start + WINDOW_SAMPLES - OVERLAP_SAMPLES // 2
            yield Window(held[:WINDOW_SAMPLES], start, own_start, own_end)
            step = WINDOW_SAMPLES - OVERLAP_SAMPLES
            held, start, own_start = held[step:], start + step, own_end
    yield Window(held, start, own_start, start + len(held))
