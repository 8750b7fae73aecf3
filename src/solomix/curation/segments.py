"""Find the stretches of a recording that hold one source."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.models.detector import Detector
from solomix.models.detector_input import BANDS, FRAME_S, FRAME_SAMPLES, HOPS_PER_FRAME

MIN_FRAMES = 13  # a second
NO_OVERLAP_CHANCE = 0.6
SPLIT_BELOW_CHANCE = 0.5
MAX_SPLITS = 1


class Segment(NamedTuple):
    start_s: float
    end_s: float
    p_single: float


def candidates(
    detector: Detector,
    audio: np.ndarray,
    power: np.ndarray,
    p_single: float,
    p_frames: np.ndarray,
    allowed: slice,
) -> Iterator[Segment]:
    """Score, each as a clip of its own, the stretches of frames in `allowed` where no sources overlap.

    A dog and then a car overlap nowhere, so a stretch that fails is also tried as two. Nothing here
    depends on the user's threshold, which is why a new one needs no rescoring.
    """
    frames = power.reshape(-1, HOPS_PER_FRAME, BANDS)
    loudness = frames.sum(axis=(1, 2))
    sounding = levels.active_blocks(loudness)

    def tried(start: int, end: int, splits: int) -> Iterator[Segment]:
        heard = start + np.flatnonzero(sounding[start:end])
        if not len(heard) or heard[-1] + 1 - heard[0] < MIN_FRAMES:
            return
        start, end = int(heard[0]), int(heard[-1]) + 1
        is_everything = len(heard) == np.count_nonzero(sounding)
        stretch = audio[start * FRAME_SAMPLES : end * FRAME_SAMPLES], frames[start:end].reshape(-1, BANDS)
        chance = p_single if is_everything else detector(*stretch)[0]
        yield Segment(start * FRAME_S, end * FRAME_S, chance)
        if chance < SPLIT_BELOW_CHANCE and splits < MAX_SPLITS and end - start > MIN_FRAMES + 2:
            cut = start + _change_point(frames[start:end].sum(axis=1))
            yield from tried(start, cut - 1, splits + 1)
            yield from tried(cut + 1, end, splits + 1)

    for start, end in levels.runs(p_frames[allowed] >= NO_OVERLAP_CHANCE) + allowed.start:
        yield from tried(start, end, 0)


def _change_point(power: np.ndarray) -> int:
    """Where the spectrum before differs most from the spectrum after."""
    amplitude = np.sqrt(power)
    before = amplitude.cumsum(axis=0)[:-1]
    after = amplitude[::-1].cumsum(axis=0)[-2::-1]
    # The two sums are longest, end to end, when each holds frames that point one way.
    return 1 + int((np.linalg.norm(before, axis=1) + np.linalg.norm(after, axis=1)).argmax())


def solo_segments(found: Iterable[Segment], threshold: float) -> list[Segment]:
    """The candidates that pass, less those inside another that does."""
    kept: list[Segment] = []
    for segment in sorted(found, key=lambda each: (each.start_s, -each.end_s)):
        if segment.p_single >= threshold and (not kept or segment.end_s > kept[-1].end_s):
            kept.append(segment)
    return kept
