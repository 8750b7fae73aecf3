import pytest

from solomix.errors import SolomixError
from solomix.models.pretrained.text_encoders import MiniLmEncoder


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def no_encoder(empty_cache, monkeypatch):
    def unreachable(*_):
        raise OSError("no route to the hub")

    monkeypatch.setattr("solomix.models.pretrained.text_encoders.hub_file", unreachable)


@pytest.fixture(scope="session")
def encoder():
    encoder = MiniLmEncoder()
    try:
        encoder.encode(["dog"])
    except SolomixError:
        pytest.skip("the sentence encoder cannot be downloaded")
    return encoder
