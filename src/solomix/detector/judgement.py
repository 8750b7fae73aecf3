"""What every kind of detector is given, and what it answers."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import numpy as np

CLASSIFIER_FILE = "classifier.json"
CAUSES = ("overlap", "background", "one after another")  # why a clip is multi


class Judgement(NamedTuple):
    """Of one stretch of sound. The fields that have defaults are for what only some detectors know."""

    p_single: float
    p_frames: np.ndarray  # every 80 ms, the chance that no two sources overlap
    embedding: np.ndarray  # points the same way for sounds that are alike
    summary: np.ndarray | None = None  # what the last layers read, and `tune` fits a new one to
    identities: np.ndarray | None = None  # (frames, width): unit vectors, alike for the frames of one source
    n_sources: int | None = None  # if there are several: 2, or 3 for three or more
    cause: str | None = None  # if there are several: one of CAUSES
    tag_chances: Mapping[str, float] | None = None  # of the likelier AudioSet classes


class Detector(Protocol):
    digest: str  # changes with the weights

    def __call__(self, audio: np.ndarray, power: np.ndarray) -> Judgement:
        """From 16 kHz audio with no silence around it, and its `band_power`."""
