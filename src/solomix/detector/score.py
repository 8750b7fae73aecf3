"""Score one recording, of any length."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from solomix.audio import levels
from solomix.audio.spectrogram import RATE_HZ
from solomix.detector.inputs import FRAME_S, FRAME_SAMPLES, band_power, heard_span
from solomix.detector.model import Detector
from solomix.detector.segments import Segment, candidates, solo_segments
from solomix.detector.windows import Window, windows
from solomix.errors import SolomixError

# Raise this when a change here alters scores, so that stored ones are made again.
SCORING_VERSION = 1
DEFAULT_THRESHOLD = 0.5
MIN_DURATION_S = 0.5

Verdict = Literal["single", "multi", "skipped", "error"]


@dataclass(frozen=True)
class Score:
    """All that the detector finds, before any threshold."""

    duration_s: float | None
    p_single: float | None = None
    candidates: tuple[Segment, ...] = ()
    problem: str | None = None
    # Every 80 ms, the chance of one source: no overlap, no hand-over. NaN in the silence around the sound.
    p_frames: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))


@dataclass(frozen=True)
class Detection:
    verdict: Verdict
    reason: str
    p_single: float | None
    duration_s: float | None
    segments: list[Segment]  # the solo stretches of a `multi` clip
    p_frames: np.ndarray

    @property
    def frame_times_s(self) -> np.ndarray:
        return (np.arange(len(self.p_frames)) + 0.5) * FRAME_S


def score_stream(pieces: Iterable[np.ndarray], detector: Detector) -> Score:
    """A long recording is as single as its least single window."""
    heard: list[tuple[float, float, list[Segment]]] = []
    timeline: list[tuple[int, np.ndarray]] = []
    for window in windows(pieces):
        num_samples = window.own_end_sample
        if not levels.is_silent(window.audio):
            p_single, found, first_frame, p_frames = _score_window(window, detector)
            heard.append((levels.peak(window.audio), p_single, found))
            timeline.append((first_frame, p_frames))
    duration_s = num_samples / RATE_HZ
    if duration_s < MIN_DURATION_S:
        return Score(
            duration_s, problem=f"lasts {num_samples // 16 / 1000:g} s, under the {MIN_DURATION_S} s needed"
        )
    if not heard:
        return Score(duration_s, problem="is silent")
    # Windows are scored at any level, so those that hold only the hush around the sound are dropped here.
    floor = max(peak for peak, _, _ in heard) * levels.EDGE_RATIO
    heard = [each for each in heard if each[0] >= floor]
    along_time = np.full(-(-num_samples // FRAME_SAMPLES), np.nan, np.float32)
    for first_frame, p_frames in timeline:
        stretch = along_time[first_frame : first_frame + len(p_frames)]
        stretch[:] = p_frames[: len(stretch)]
    segments = tuple(segment for _, _, found in heard for segment in found)
    return Score(duration_s, min(p_single for _, p_single, _ in heard), segments, None, along_time)


def _score_window(window: Window, detector: Detector) -> tuple[float, list[Segment], int, np.ndarray]:
    span = heard_span(window.audio)
    audio = window.audio[span]
    power = band_power(audio)
    p_single, p_frames = detector(audio, power)
    start = window.start_sample + span.start
    first, last = (max(0, -(-(edge - start) // FRAME_SAMPLES)) for edge in window[2:])
    start_s, end_s = start / RATE_HZ, window.own_end_sample / RATE_HZ
    found = [
        Segment(round(start_s + each.start_s, 6), round(min(start_s + each.end_s, end_s), 6), each.p_single)
        for each in candidates(detector, audio, power, p_single, p_frames, slice(first, last))
    ]
    return p_single, found, round(start / FRAME_SAMPLES) + first, p_frames[first:last]


def check_threshold(threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise SolomixError(f"The threshold is a chance, so it must be from 0 to 1, not {threshold}.")


def verdict_of(
    duration_s: float | None, p_single: float | None, problem: str | None, threshold: float
) -> tuple[Verdict, str]:
    """With its reason."""
    if p_single is None:
        return "error" if duration_s is None else "skipped", problem or ""
    if p_single >= threshold:
        return "single", f"p_single is at least {threshold:g}"
    return "multi", f"p_single is under {threshold:g}"


def decide(score: Score, threshold: float) -> Detection:
    verdict, reason = verdict_of(score.duration_s, score.p_single, score.problem, threshold)
    segments = solo_segments(score.candidates, threshold) if verdict == "multi" else []
    return Detection(verdict, reason, score.p_single, score.duration_s, segments, score.p_frames)
