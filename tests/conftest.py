import os
import re
from pathlib import Path

import pytest
import tokenizers
from sounds import write_awkward_corpus

from solomix.corpus.fsd50k_classes import single_source_classes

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


@pytest.fixture(scope="session")
def word_tokenizer():
    """Knows every word of the prompts, so that a random network tells them apart."""
    transformers = pytest.importorskip("transformers")
    text = " ".join([*single_source_classes(), "The sound of without any noise Bad quality Dog kettle hum"])
    words = ["<unk>", "<pad>", "<s>", *sorted(set(re.findall(r"\w+", text)))]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: at for at, w in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="<pad>", model_max_length=16)


@pytest.fixture
def no_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
