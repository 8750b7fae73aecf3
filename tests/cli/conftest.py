import pytest
from sounds import save, tone


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    for label, hz in {"dog": 200, "bell": 900, "bird": 3000}.items():
        for take in range(4):
            save(folder / label / f"{take}.wav", tone(hz * (1 + take / 7), 1))
    return folder
