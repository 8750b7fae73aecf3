import numpy as np
import pytest
from sounds import save, tone

PITCHES_HZ = {"dog": 200, "bell": 900, "bird": 3000}


class WordEncoder:
    """A text encoder that needs no download."""

    def __init__(self, seed=0):
        self.identity, self.seed = f"words {seed}", seed

    def encode(self, texts):
        vectors = np.array(
            [np.random.default_rng([self.seed, *text.encode()]).normal(size=16) for text in texts]
        )
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="session")
def word_encoder():
    return WordEncoder


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """Each label has a pitch. Clips come two to a recording, and the last recording of each label is dev."""
    folder, rows = tmp_path_factory.mktemp("tones"), ["file,label,group,split"]
    for label, hz in PITCHES_HZ.items():
        for take in range(14):
            save(folder / f"{label}{take}.wav", tone(hz * (1 + take / 100), 0.6))
            rows.append(f"{label}{take}.wav,{label},{label}{take // 2},{'dev' if take >= 12 else 'train'}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder
