"""A run whose scores are scripted, so that no test depends on the bundled weights."""

from contextlib import contextmanager

import numpy as np
import pytest
from sounds import RATE, save, tone

import solomix
from solomix.corpus.decisions import DecisionLog, file_digest
from solomix.corpus.fingerprints import file_fingerprint
from solomix.corpus.reviewed import read_unreviewed
from solomix.curation import verdicts
from solomix.detector.score import Score, Sound
from solomix.detector.segments import Segment
from solomix.reviewing.session import Review

SCORES = {"dog/a.wav": 0.9, "dog/b.wav": 0.52, "dog/c.wav": 0.2, "rain/d.wav": 0.45, "rain/e.wav": 0.7}


def score_by_peak(pieces, detector):
    """A clip's score is its peak, and its second half-second to 1.5 s is a sure segment."""
    audio = np.concatenate(list(pieces))
    p_frames = np.linspace(0, 1, len(audio) // 1280, dtype=np.float32)
    p_single, sound = round(float(audio.max()), 2), Sound(np.ones(4), None)
    return Score(len(audio) / RATE, p_single, (Segment(0.5, 1.5, 0.99),), None, p_frames, sound=sound)


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "score_stream", score_by_peak)
    # A pure tone has no landmarks, so its copies would be found only by chance.
    sound = tone(500, 4) + np.random.default_rng(0).normal(0, 0.02, 4 * RATE)
    for name, p_single in SCORES.items():
        save(tmp_path / "corpus" / name, sound * p_single / sound.max())
    return tmp_path / "corpus"


@pytest.fixture
def run(corpus):
    """Its clips are copies of one tone, which only the tests of flags are about."""
    return solomix.curate(corpus, corpus.with_name("run"), drop="none", workers=1).folder


@pytest.fixture(scope="session")
def reviewing():
    """Open a review with no server. Its `mark` takes a clip's id and then what `decide` takes."""

    class Marking(Review):
        def mark(self, clip_id, *decision, **options):
            path = self.clips.filter(clip_id=clip_id)["path"].item()
            return self.decide(clip_id, file_digest(path, file_fingerprint(path)), *decision, **options)

    @contextmanager
    def opened(folder):
        with DecisionLog(folder) as decision_log:
            yield Marking(folder, read_unreviewed(folder), decision_log)

    return opened
