"""Mixtures with known stems, ready to score."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from solomix.audio.decode import read_audio
from solomix.errors import SolomixError
from solomix.messages import counted

ACTIVE_RMS = 1e-8  # FUSS's bound for a stem that sounds
ROUNDING_SHARE = 1e-5  # of a mixture's energy; a smaller remainder is the rounding of its files


class Case(NamedTuple):
    mixture: str  # paths are from the benchmark's folder
    stems: list[str]  # the base first
    recordings: list[str]
    label: str | None = None
    query: str | None = None
    query_is_absent: bool = False
    level_db: float | None = None  # of the loudest other sound, as it was mixed
    has_background: bool = False  # as the last stem


class Sounds(NamedTuple):
    """Channels are interleaved as in a WAV file, so that a score covers them all, and their balance too."""

    mixture: np.ndarray
    stems: np.ndarray  # those that sound: the sources, and then any background
    num_sources: int


@dataclass(frozen=True)
class Benchmark:
    folder: Path
    cases: list[Case]
    rate_hz: int
    channels: int = 1
    lists_every_stem: bool = True

    def read(self, path: str | Path) -> np.ndarray:
        """At the benchmark's rate, with its channels interleaved. A mono benchmark mixes any file down."""
        if self.channels == 1:
            return read_audio(path, self.rate_hz)
        audio = read_audio(path, self.rate_hz, keep_channels=True)
        if len(audio) != self.channels:
            raise SolomixError(
                f"{path} has {counted(len(audio), 'channel')}, but the references in {self.folder} have "
                f"{self.channels}. Keep every channel, or score on mono mixtures."
            )
        return audio.T.ravel()

    def audio(self, case: Case) -> Sounds:
        """What the listed stems leave of a mixture is a second source, or a background if two are listed."""
        mixture, *stems = (self.read(self.folder / name) for name in (case.mixture, *case.stems))
        if any(stem.shape != mixture.shape for stem in stems):
            raise SolomixError(
                f"{self.folder / case.mixture} and its stems differ in length. Make the set again."
            )
        has_background = case.has_background
        rest = None if self.lists_every_stem else mixture - sum(stems)
        if rest is not None and np.vdot(rest, rest) > ROUNDING_SHARE * np.vdot(mixture, mixture):
            has_background = len(stems) > 1
            stems.append(rest)
        sounds = [np.vdot(stem, stem) > ACTIVE_RMS**2 * stem.size for stem in stems]
        if not sounds[0]:
            raise SolomixError(
                f"{self.folder / case.stems[0]} is silent, so nothing can be scored against it. "
                "Restore it, or take its mixture out of the set."
            )
        num_sources = max(1, sum(sounds[:-1] if has_background else sounds))
        return Sounds(mixture, np.stack(list(compress(stems, sounds))), num_sources)
