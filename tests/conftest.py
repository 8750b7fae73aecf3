import os
from pathlib import Path

import pytest
from sounds import write_awkward_corpus

# The tests' models are tiny, and on a busy machine PyTorch's threads spend minutes waiting for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SOLOMIX_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real audio in ../shared/data is not here")
    return SHARED_DATA


@pytest.fixture(scope="session")
def awkward_corpus(tmp_path_factory):
    return write_awkward_corpus(tmp_path_factory.mktemp("awkward"))
