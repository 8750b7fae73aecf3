"""The bundled judge: a model-labelled table of sounds, reached by words or else by meaning."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from solomix.errors import SolomixError
from solomix.judges.by_meaning import MeaningMatcher
from solomix.judges.by_words import profile_by_words
from solomix.judges.cache import cached_map
from solomix.judges.levels import LevelJudge
from solomix.judges.sound_table import Profile
from solomix.models.pretrained.text_encoders import MiniLmEncoder

UNKNOWN = Profile(np.nan, np.nan, 0)
# The tables and the code that decide a profile. A change to any of them starts a new cache.
RULE_FILES = (
    *(f"judges/{name}.py" for name in ("default", "by_words", "by_meaning", "sound_table", "words")),
    "judges/sounds.tsv",
    "corpus/ontology.py",
    "corpus/ontology.tsv",
)


class DefaultJudge(LevelJudge):
    name = "default"

    def levels(self, descriptions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        level_db, spread_db, _ = profiles_of(descriptions).T
        return level_db.copy(), spread_db.copy()


def profiles_of(descriptions: Sequence[str]) -> np.ndarray:
    """(descriptions, 3): each one's `Profile`."""
    matcher = MeaningMatcher()

    def look_up(description: str) -> bytes:
        try:
            profile = profile_by_words(description) or matcher.profile(description) or UNKNOWN
        except SolomixError as error:
            raise SolomixError(
                f"The default judge needs its 90 MB sentence encoder for {description!r}, whose words are "
                f"not in its table. Use a common name for that sound, or give a table as the judge. {error}"
            ) from error
        return np.array(profile, np.float64).tobytes()

    rows = cached_map(
        lambda batch: [look_up(description) for description in batch],
        descriptions,
        f"profiles {MiniLmEncoder.identity} {_rules_digest()}",
        batch_size=2000,
        title="Reading descriptions",
    )
    return np.frombuffer(b"".join(rows), np.float64).reshape(-1, len(UNKNOWN))


def _rules_digest() -> str:
    package = Path(__file__).parents[1]
    return hashlib.sha256(b"".join((package / name).read_bytes() for name in RULE_FILES)).hexdigest()
