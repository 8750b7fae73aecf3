"""Find the stretches of a recording that hold one source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.detector.inputs import BANDS, FRAME_SAMPLES, HOPS_PER_FRAME
from solomix.detector.judgement import Detector, Judgement

MIN_FRAMES = 13  # a second
# A stretch bridges doubtful frames, but must start and end on sure ones, and be sure on the whole.
INSIDE_CHANCE, EDGE_CHANCE, MEAN_CHANCE = 0.2, 0.7, 0.85
SPLIT_BELOW_CHANCE = 0.5
MAX_SPLITS = 2


class Segment(NamedTuple):
    start_s: float
    end_s: float
    p_single: float


def candidates(
    detector: Detector,
    audio: np.ndarray,
    power: np.ndarray,
    whole: Judgement,
    allowed: slice,
) -> Iterator[tuple[slice, Judgement]]:
    """Score, each as a clip of its own, the stretches of frames in `allowed` where no sources overlap.

    A dog and then a car overlap nowhere, so a stretch that fails is also tried as two. Nothing here
    depends on the user's threshold, which is why a new one needs no rescoring.
    """
    frames = power.reshape(-1, HOPS_PER_FRAME, BANDS)
    loudness = frames.sum(axis=(1, 2))
    sounding = levels.active_blocks(loudness)
    can_be_edge = sounding & (whole.p_frames >= EDGE_CHANCE)

    def tried(start: int, end: int, splits: int) -> Iterator[tuple[slice, Judgement]]:
        edges = start + np.flatnonzero(can_be_edge[start:end])
        if not len(edges) or edges[-1] + 1 - edges[0] < MIN_FRAMES:
            return
        start, end = int(edges[0]), int(edges[-1]) + 1
        is_everything = np.count_nonzero(sounding[start:end]) == np.count_nonzero(sounding)
        stretch = audio[start * FRAME_SAMPLES : end * FRAME_SAMPLES], frames[start:end].reshape(-1, BANDS)
        own = whole._replace(p_frames=whole.p_frames[start:end]) if is_everything else detector(*stretch)
        is_sure = own.p_frames.mean() >= MEAN_CHANCE
        if is_sure:
            yield slice(start, end), own
        has_failed = own.p_single < SPLIT_BELOW_CHANCE or not is_sure
        if has_failed and splits < MAX_SPLITS and end - start > MIN_FRAMES + 2:
            cut = start + _change_point(frames[start:end].sum(axis=1))
            yield from tried(start, cut - 1, splits + 1)
            yield from tried(cut + 1, end, splits + 1)

    for start, end in levels.runs(whole.p_frames[allowed] >= INSIDE_CHANCE) + allowed.start:
        yield from tried(start, end, 0)


def _change_point(power: np.ndarray) -> int:
    """Where the spectrum before differs most from the spectrum after."""
    amplitude = np.sqrt(power)
    before = amplitude.cumsum(axis=0)[:-1]
    after = amplitude[::-1].cumsum(axis=0)[-2::-1]
    # The two sums are longest, end to end, when each holds frames that point one way.
    return 1 + int((np.linalg.norm(before, axis=1) + np.linalg.norm(after, axis=1)).argmax())


def solo_indexes(found: Sequence[Segment], threshold: float) -> list[int]:
    """Which candidates pass and lie inside no other that does, in order of time."""
    kept: list[int] = []
    for index in sorted(range(len(found)), key=lambda index: (found[index].start_s, -found[index].end_s)):
        if found[index].p_single >= threshold and (not kept or found[index].end_s > found[kept[-1]].end_s):
            kept.append(index)
    return kept
