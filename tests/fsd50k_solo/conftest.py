import re

import pytest
import tokenizers

from solomix.corpus.fsd50k_classes import single_source_classes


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
