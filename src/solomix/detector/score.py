"""Score one recording, of any length."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.audio.spectrogram import RATE_HZ
from solomix.detector.inputs import FRAME_S, FRAME_SAMPLES, band_power, trimmed_span
from solomix.detector.judgement import Detector, Judgement
from solomix.detector.segments import Segment, candidates, solo_indexes
from solomix.detector.whole import UnlikeExcerpts
from solomix.detector.windows import Window, windows
from solomix.errors import SolomixError

# Raise this when a change here alters scores, so that stored ones are made again.
SCORING_VERSION = 2
DEFAULT_THRESHOLD = 0.5
MIN_DURATION_S = 0.5
MOST_TAGS, MIN_TAG_CHANCE = 5, 0.15

Verdict = Literal["single", "multi", "skipped", "error"]


class Sound(NamedTuple):
    """What a clip or a segment sounds like."""

    embedding: np.ndarray  # float32, of unit length. Only those of one detector can be compared
    tags: list[str] | None  # AudioSet classes, the likeliest first. Only the large detector gives them


@dataclass(frozen=True)
class Score:
    """All that the detector finds, before any threshold."""

    duration_s: float | None
    p_single: float | None = None
    candidates: tuple[Segment, ...] = ()
    problem: str | None = None
    # Every 80 ms, the chance of one source: no overlap, no hand-over. NaN in the silence around the sound.
    p_frames: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    # These two hold if the verdict is multi. Older detectors and the paper's classifier give neither.
    n_sources: int | None = None
    cause: str | None = None
    sound: Sound | None = None
    candidate_sounds: tuple[Sound, ...] = ()  # one for each candidate


@dataclass(frozen=True)
class Detection:
    verdict: Verdict
    reason: str
    p_single: float | None
    duration_s: float | None
    segments: list[Segment]  # the solo stretches of a `multi` clip
    p_frames: np.ndarray
    n_sources: int | None = None  # 1, 2, or 3 for three or more
    sound: Sound | None = None
    segment_sounds: list[Sound] = field(default_factory=list)

    @property
    def frame_times_s(self) -> np.ndarray:
        return (np.arange(len(self.p_frames)) + 0.5) * FRAME_S


class _Scored(NamedTuple):
    """One window."""

    peak: float
    judgement: Judgement  # cut to the frames that the window answers for
    first_frame: int
    found: list[tuple[Segment, Sound]]


def score_stream(pieces: Iterable[np.ndarray], detector: Detector) -> Score:
    """A long recording is as single as the least single of its windows, and of their excerpts joined."""
    scored, unlike = list[_Scored](), UnlikeExcerpts()
    for window in windows(pieces):
        num_samples = window.own_end_sample
        if not levels.is_silent(window.audio):
            scored.append(_score_window(window, detector))
            if not window.is_whole:
                unlike.add(window.audio, _unit(scored[-1].judgement.embedding))
    duration_s = num_samples / RATE_HZ
    if duration_s < MIN_DURATION_S:
        return Score(
            duration_s, problem=f"lasts {num_samples // 16 / 1000:g} s, under the {MIN_DURATION_S} s needed"
        )
    if not scored:
        return Score(duration_s, problem="is silent")
    along_time = np.full(-(-num_samples // FRAME_SAMPLES), np.nan, np.float32)
    for each in scored:
        stretch = along_time[each.first_frame :][: len(each.judgement.p_frames)]
        stretch[:] = each.judgement.p_frames[: len(stretch)]
    # Windows are scored at any level, so those that hold only the hush around the sound are dropped here.
    floor = max(each.peak for each in scored) * levels.EDGE_RATIO
    scored = [each for each in scored if each.peak >= floor]
    judgements = [each.judgement for each in scored]
    sound = _sound(judgements, [each.peak * (len(each.judgement.p_frames) + 1) for each in scored])
    if len(scored) > 1 and (joined := unlike.joined()) is not None:
        judgements.append(detector(joined, band_power(joined)))
    least = min(judgements, key=lambda each: each.p_single)
    counts = [
        each.n_sources or 0 for each in judgements if each is least or each.p_single < DEFAULT_THRESHOLD
    ]
    found = [pair for each in scored for pair in each.found]
    return Score(
        duration_s,
        least.p_single,
        tuple(segment for segment, _ in found),
        p_frames=along_time,
        n_sources=max(counts) or None,
        cause=least.cause,
        sound=sound,
        candidate_sounds=tuple(sound for _, sound in found),
    )


def _score_window(window: Window, detector: Detector) -> _Scored:
    span = trimmed_span(window.audio)
    audio = window.audio[span]
    power = band_power(audio)
    judgement = detector(audio, power)
    start = window.start_sample + span.start
    first, last = (max(0, -(-(edge - start) // FRAME_SAMPLES)) for edge in window[2:])
    start_s, end_s = start / RATE_HZ, window.own_end_sample / RATE_HZ
    found = []
    for frames, own in candidates(detector, audio, power, judgement, slice(first, last)):
        times_s = (round(min(start_s + frame * FRAME_S, end_s), 6) for frame in (frames.start, frames.stop))
        found.append((Segment(next(times_s), next(times_s), own.p_single), _sound([own], [1])))
    kept = judgement._replace(p_frames=judgement.p_frames[first:last], identities=None)
    return _Scored(levels.peak(window.audio), kept, round(start / FRAME_SAMPLES) + first, found)


def _sound(judgements: Sequence[Judgement], weights: Sequence[float]) -> Sound:
    shares = np.divide(weights, sum(weights))
    embedding = _unit(shares @ np.array([_unit(each.embedding) for each in judgements]))
    if judgements[0].tag_chances is None:
        return Sound(embedding, None)
    chances = Counter[str]()
    for judgement, share in zip(judgements, shares, strict=True):
        chances.update({tag: share * chance for tag, chance in (judgement.tag_chances or {}).items()})
    return Sound(
        embedding, [tag for tag, chance in chances.most_common(MOST_TAGS) if chance >= MIN_TAG_CHANCE]
    )


def _unit(vector: np.ndarray) -> np.ndarray:
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise SolomixError(f"The threshold is a chance, so it must be from 0 to 1, not {threshold}.")


def verdict_of(score: Score, threshold: float) -> tuple[Verdict, str, int | None]:
    """With its reason, and the number of sources."""
    if score.p_single is None:
        return "error" if score.duration_s is None else "skipped", score.problem or "", None
    if score.p_single >= threshold:
        return "single", f"p_single is at least {threshold:g}", 1
    return "multi", score.cause or f"p_single is under {threshold:g}", score.n_sources


def decide(score: Score, threshold: float) -> Detection:
    verdict, reason, n_sources = verdict_of(score, threshold)
    kept = solo_indexes(score.candidates, threshold) if verdict == "multi" else []
    return Detection(
        verdict,
        reason,
        score.p_single,
        score.duration_s,
        [score.candidates[index] for index in kept],
        score.p_frames,
        n_sources,
        score.sound,
        [score.candidate_sounds[index] for index in kept],
    )
