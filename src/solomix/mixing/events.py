"""Strong labels: when each sound of a mixture starts and stops."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from solomix.audio import levels
from solomix.errors import SolomixError
from solomix.mixing.recipe import BACKGROUND, Recipe


class Event(NamedTuple):
    stem: int
    label: str | None
    onset_s: float
    offset_s: float


def events_of(recipe: Recipe, sources: Sequence[np.ndarray]) -> list[Event]:
    """`sources` are the stems from their onsets on, before any room, whose echoes are no part of an event."""
    size, events = levels.block_samples(recipe.rate_hz), []
    for number, (stem, source) in enumerate(zip(recipe.stems, sources, strict=True)):
        if stem.distance != BACKGROUND:
            audio = source[: recipe.num_samples - stem.onset_sample].astype(np.float32, copy=False)
            spans = levels.runs(levels.active_blocks(levels.block_powers(audio, size))) * size
            spans_s = (stem.onset_sample + np.minimum(spans, len(audio))) / recipe.rate_hz
            events += bridged(number, stem.label, spans_s.tolist(), recipe.max_pause_s)
    return events


def bridged(
    stem: int, label: str | None, spans_s: Iterable[Sequence[float]], max_pause_s: float
) -> list[Event]:
    """One event for each run of spans that no longer pause divides."""
    events: list[Event] = []
    for onset_s, offset_s in spans_s:
        if events and round(onset_s - events[-1].offset_s, 6) <= max_pause_s:
            onset_s = events.pop().onset_s
        events.append(Event(stem, label, onset_s, offset_s))
    return events


def frame_targets(
    events: Iterable[Event], classes: Sequence[str], frame_s: float, seconds: float
) -> np.ndarray:
    """(frames, classes) float32: 1 where an event of the class sounds at any time within the frame."""
    if not frame_s >= 0.001:
        raise SolomixError(f"frame_s must be at least 0.001, not {frame_s!r}.")
    targets = np.zeros((math.ceil(round(seconds / frame_s, 6)), len(classes)), np.float32)
    for event in events:
        if event.label in classes:
            first, end = round(event.onset_s / frame_s, 6), round(event.offset_s / frame_s, 6)
            targets[math.floor(first) : math.ceil(end), classes.index(event.label)] = 1
    return targets
