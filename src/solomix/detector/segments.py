"""Find the stretches of a recording that hold one source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.detector.inputs import BANDS, FRAME_SAMPLES, HOPS_PER_FRAME
from solomix.detector.judgement import Detector, Judgement

MIN_FRAMES = 13  # a second
SPLIT_BELOW_CHANCE = 0.5
MAX_SPLITS = 2
SAME_SOURCE_COSINE = 0.7  # of the identities on the two sides of a cut


class LeastChances(NamedTuple):
    """A stretch bridges doubtful frames, but must start and end on sure ones, and be sure on the whole."""

    inside: float
    edge: float
    mean: float


# A detector that cannot tell sources apart by their identities needs stricter rules for the same purity.
WITH_IDENTITIES, WITHOUT_IDENTITIES = LeastChances(0.25, 0.4, 0.6), LeastChances(0.2, 0.7, 0.85)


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

    A dog and then a car overlap nowhere, so a stretch is cut where its source changes, and one that fails
    is also tried as two. Nothing here depends on the user's threshold, so a new one needs no rescoring.
    """
    frames = power.reshape(-1, HOPS_PER_FRAME, BANDS)
    sounding = levels.active_blocks(frames.sum(axis=(1, 2)))
    least = WITHOUT_IDENTITIES if whole.identities is None else WITH_IDENTITIES
    can_be_edge = sounding & (whole.p_frames >= least.edge)
    # For a detector that gives no identities, the spectrum stands in.
    traits = np.sqrt(frames.sum(axis=1)) if whole.identities is None else whole.identities * sounding[:, None]

    def tried(start: int, end: int, splits: int) -> Iterator[tuple[slice, Judgement]]:
        edges = start + np.flatnonzero(can_be_edge[start:end])
        if not len(edges) or edges[-1] + 1 - edges[0] < MIN_FRAMES:
            return
        start, end = int(edges[0]), int(edges[-1]) + 1
        cut, cosine = _change_point(traits[start:end])
        is_everything = np.count_nonzero(sounding[start:end]) == np.count_nonzero(sounding)
        if whole.identities is None or cosine >= SAME_SOURCE_COSINE:
            stretch = audio[start * FRAME_SAMPLES : end * FRAME_SAMPLES], frames[start:end].reshape(-1, BANDS)
            own = whole._replace(p_frames=whole.p_frames[start:end]) if is_everything else detector(*stretch)
            is_sure = own.p_frames[sounding[start:end]].mean() >= least.mean
            if is_sure:
                yield slice(start, end), own
            if (is_sure and own.p_single >= SPLIT_BELOW_CHANCE) or splits >= MAX_SPLITS:
                return
            splits += 1
        yield from tried(start, start + cut - 1, splits)
        yield from tried(start + cut + 1, end, splits)

    # A pause may be a hand-over. Identities settle that later, so with them it ends no stretch.
    is_inside = (whole.p_frames >= least.inside) | (~sounding & (whole.identities is not None))
    for start, end in levels.runs(is_inside[allowed]) + allowed.start:
        yield from tried(start, end, 0)


def _change_point(traits: np.ndarray) -> tuple[int, float]:
    """Where the frames before differ most from the frames after, and the cosine between the two sums."""
    before = traits.cumsum(axis=0)[:-1]
    after = traits[::-1].cumsum(axis=0)[-2::-1]
    # The two sums are longest, end to end, when each holds frames that point one way.
    lengths = np.linalg.norm(before, axis=1), np.linalg.norm(after, axis=1)
    best = int((lengths[0] + lengths[1]).argmax())
    return best + 1, float(before[best] @ after[best] / (lengths[0][best] * lengths[1][best]))


def solo_indexes(found: Sequence[Segment], threshold: float) -> list[int]:
    """Which candidates pass and lie inside no other that does, in order of time."""
    kept: list[int] = []
    for index in sorted(range(len(found)), key=lambda index: (found[index].start_s, -found[index].end_s)):
        if found[index].p_single >= threshold and (not kept or found[index].end_s > found[kept[-1]].end_s):
            kept.append(index)
    return kept
