"""The transformers adapters, on tiny models with random weights."""

import random

import numpy as np
import pytest
import tokenizers

from solomix.errors import SolomixError
from solomix.judges.choose import load_judge
from solomix.judges.local_llm import LocalLlm
from solomix.models.pretrained.text_encoders import ClapEncoder

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

WORDS = ["<unk>", "<pad>", "</s>", "far", "same", "close", "dog", "rain", "wind", "system", "user", "reply"]
TEMPLATE = "{% for m in messages %}{{ m.role }} {{ m.content }} {% endfor %}reply"
NO_SYSTEM = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}" + TEMPLATE
)
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
TOKENS = {"vocab_size": len(WORDS), "pad_token_id": 1, "eos_token_id": 2}
DECODER = {**SIZES, **TOKENS, "num_key_value_heads": 2, "initializer_range": 1.0}


def save(folder, kind, config, template=None):
    core = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({word: at for at, word in enumerate(WORDS)}, "<unk>")
    )
    core.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, eos_token="</s>", pad_token="<pad>", chat_template=template
    )
    torch.manual_seed(0)
    network = kind.from_config(config).eval()
    tokenizer.save_pretrained(folder)
    network.save_pretrained(folder)
    return tokenizer, network


@pytest.fixture
def llama(tmp_path):
    return save(tmp_path, transformers.AutoModelForCausalLM, transformers.LlamaConfig(**DECODER))[1]


@pytest.mark.parametrize(
    ("architecture", "template", "prompt"),
    [
        ("llama", TEMPLATE, "system far same close user {} reply"),
        ("sliding window", NO_SYSTEM, "user far same close {} reply"),
        ("t5", None, "far same close {}"),
    ],
)
def test_batched_replies_match_one_at_a_time(tmp_path, architecture, template, prompt):
    t5 = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2, "initializer_factor": 20.0}
    config = {
        "llama": transformers.LlamaConfig(**DECODER),
        "sliding window": transformers.MistralConfig(**DECODER, sliding_window=4),
        "t5": transformers.T5Config(**TOKENS, **t5, decoder_start_token_id=1),
    }[architecture]
    kind = transformers.AutoModelForSeq2SeqLM if architecture == "t5" else transformers.AutoModelForCausalLM
    tokenizer, network = save(tmp_path, kind, config, template)
    rng = random.Random(0)
    questions = [" ".join(rng.choices(WORDS[3:9], k=rng.randint(1, 4))) for _ in range(16)]

    expected = []
    for question in questions:
        tokens = torch.tensor([tokenizer.encode(prompt.format(question))])
        output = network.generate(tokens, max_new_tokens=8, do_sample=False)[0]
        new_tokens = output if architecture == "t5" else output[tokens.shape[1] :]
        expected.append(tokenizer.decode(new_tokens, skip_special_tokens=True))
    assert len(set(expected)) > 1
    assert LocalLlm(str(tmp_path)).replies("far same close", questions) == expected


def test_pickled_weights_are_refused(tmp_path, llama, empty_cache):
    (tmp_path / "model.safetensors").unlink()
    torch.save(llama.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(SolomixError, match="safetensors"):
        load_judge(f"llm:{tmp_path}").ask([("dog", "rain")])


def test_a_models_own_code_is_not_run(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(SolomixError, match="custom code"):
        LocalLlm(str(tmp_path)).replies("far", ["dog"])
    assert not (tmp_path / "ran").exists()


def test_new_weights_in_a_folder_do_not_reuse_old_answers(tmp_path, llama):
    before = LocalLlm(str(tmp_path)).identity
    llama.half().save_pretrained(tmp_path)
    assert LocalLlm(str(tmp_path)).identity != before


def test_a_gated_model_says_how_to_obtain_it(monkeypatch, empty_cache):
    def gated(*_, **__):
        raise OSError("You are trying to access a gated repo.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", gated)
    with pytest.raises(SolomixError, match=r"meta-llama/Llama-3\.2-1B-Instruct and run `hf auth login`"):
        load_judge("llm").ask([("dog", "rain")])


def test_clap_vectors_match_the_whole_model_and_choose_the_answer(tmp_path, empty_cache, monkeypatch):
    audio = {"depths": [1], "num_attention_heads": [1], "patch_embeds_hidden_size": 8, "hidden_size": 8}
    config = transformers.ClapConfig(text_config=SIZES | TOKENS, audio_config=audio, projection_dim=12)
    tokenizer, network = save(tmp_path, transformers.AutoModel, config)
    texts = ["far", "same", "close", "dog", "rain wind", "wind"]
    with torch.no_grad():
        tokens = tokenizer(texts, padding=True, return_tensors="pt", return_token_type_ids=False)
        expected = network.get_text_features(**tokens).pooler_output.numpy()
    np.testing.assert_allclose(ClapEncoder(str(tmp_path)).encode(texts), expected, atol=1e-5)

    monkeypatch.setattr(LocalLlm, "replies", lambda *_: texts[3:])
    chances = load_judge(f"llm:any+clap:{tmp_path}").ask_unchecked([(text, "dog") for text in texts[3:]])
    assert chances.argmax(axis=1).tolist() == (expected[3:] @ expected[:3].T).argmax(axis=1).tolist()


def test_another_kind_of_model_is_not_taken_for_clap(tmp_path, llama):
    with pytest.raises(SolomixError, match="cannot be loaded"):
        ClapEncoder(str(tmp_path)).encode(["dog"])
