"""Finding a description's sound in the bundled table by its nearest phrases in meaning."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from solomix.judges.by_words import names_a_sound, shifted_by_cues
from solomix.judges.cache import cached_map
from solomix.judges.sound_table import Profile, phrases
from solomix.judges.words import has_meaning, words_of
from solomix.models.pretrained.text_encoders import MiniLmEncoder

LEAST_SIMILARITY = 0.45
TEMPERATURE = 0.05  # a phrase this much less similar has 1/e of the weight
# The encoder finds some neighbour for anything. A text that is nearest to one of these names no sound.
NOT_SOUNDS = words_of("""
    john mary david sarah alice bob ahmed smith monday january london america china red asdf qwerty xyz abc
    aaa foo lorem alpha project experiment subject participant site location plot group set number name result
    positive negative good bad old stuff backup archive original
""")


class MeaningMatcher:
    def __init__(self) -> None:
        self._encoder = MiniLmEncoder()

    def profile(self, description: str) -> Profile | None:
        """None if nothing in the table is near it."""
        words = words_of(description)
        if not (text := " ".join(filter(names_a_sound, words))):
            return None
        vector = self._encoder.encode([text])[0]
        sound_vectors, other_vectors, profiles = self._anchors
        similarity = sound_vectors @ vector
        if similarity.max() < max(LEAST_SIMILARITY, (other_vectors @ vector).max()):
            return None
        levels_db, spreads_db, masks = profiles.T
        weights = np.exp((similarity - similarity.max()) / TEMPERATURE)
        level_db = np.average(levels_db, weights=weights)
        # Neighbours that disagree widen the spread.
        spread_db = np.average(spreads_db**2 + (levels_db - level_db) ** 2, weights=weights) ** 0.5
        return shifted_by_cues(Profile(level_db, spread_db, int(masks[similarity.argmax()])), words)

    @cached_property
    def _anchors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        known = {phrase: profile for phrase, profile in phrases().items() if has_meaning(phrase)}
        return self._vectors(list(known)), self._vectors(NOT_SOUNDS), np.array([*known.values()])

    def _vectors(self, texts: Sequence[str]) -> np.ndarray:
        def encode(batch: Sequence[str]) -> list[bytes]:
            return [vector.tobytes() for vector in self._encoder.encode_together(batch)]

        rows = cached_map(encode, texts, f"vectors {MiniLmEncoder.identity}", batch_size=512)
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(texts), -1)
