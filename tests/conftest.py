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


@pytest.fixture(scope="session")
def stable_audio(tmp_path_factory, word_tokenizer):
    """The folder of a tiny checkpoint with random weights, for 8 kHz."""
    torch, diffusers, transformers = map(pytest.importorskip, ("torch", "diffusers", "transformers"))
    torch.manual_seed(0)
    text = transformers.T5Config(vocab_size=len(word_tokenizer), d_model=8, d_kv=4, d_ff=8, num_layers=1)
    pipeline = diffusers.StableAudioPipeline(
        diffusers.AutoencoderOobleck(
            encoder_hidden_size=8,
            downsampling_ratios=[10, 20],
            channel_multiples=[1, 2],
            decoder_channels=4,
            decoder_input_channels=4,
            sampling_rate=8_000,
        ),
        transformers.T5EncoderModel(text),
        diffusers.StableAudioProjectionModel(8, 8, min_value=0, max_value=4),
        word_tokenizer,
        diffusers.StableAudioDiTModel(
            sample_size=48,
            in_channels=4,
            out_channels=4,
            num_layers=1,
            attention_head_dim=4,
            num_attention_heads=2,
            num_key_value_attention_heads=2,
            cross_attention_dim=8,
            time_proj_dim=8,
            global_states_input_dim=16,
            cross_attention_input_dim=8,
        ),
        diffusers.CosineDPMSolverMultistepScheduler(),
    )
    folder = tmp_path_factory.mktemp("stable_audio")
    pipeline.save_pretrained(folder)
    return folder


@pytest.fixture
def no_hub(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
