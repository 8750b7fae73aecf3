import math
from fractions import Fraction

import numpy as np
import pytest
import torch
import transformers
from beats_checkpoints import PUBLISHED, shapes, tiny_checkpoint, write_beats
from transformers import audio_utils

from solomix.errors import SolomixError
from solomix.models.pretrained import beats
from solomix.models.pretrained.audiobox import AUDIOBOX_ID, AUDIOBOX_REVISION
from solomix.models.pretrained.encoders import Encoder


def rising_noise(num_samples):
    return (np.random.RandomState(1).normal(0, 0.1, num_samples) * np.linspace(0, 1, num_samples)).astype("f")


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_beats(tmp_path_factory.mktemp("beats") / "tiny.pt")


class TestBeats:
    @pytest.mark.filterwarnings("ignore:At least one mel filter")
    def test_the_front_end_is_kaldis(self):
        audio = np.concatenate([rising_noise(8_123) + 0.2, np.zeros(1_000, "f")])
        expected = audio_utils.spectrogram(
            audio * 32768,
            audio_utils.window_function(400, "povey", periodic=False),
            frame_length=400,
            hop_length=160,
            fft_length=512,
            power=2.0,
            center=False,
            preemphasis=0.97,
            mel_filters=audio_utils.mel_filter_bank(
                257, 128, 20, 8000, 16_000, mel_scale="kaldi", triangularize_in_mel_space=True
            ),
            mel_floor=1.1920929e-7,
            log_mel="log",
            remove_dc_offset=True,
        )
        np.testing.assert_allclose(beats.log_mel(audio), expected.T, atol=1e-4)

    def test_position_buckets(self):
        expected = {0: 0, -1: 1, 1: 161, 80: 240, -200: 111, 200: 271, 495: 303, 800: 319, -5_000: 159}
        found = beats.relative_buckets(torch.tensor(list(expected)), 320, 800)
        assert found.tolist() == list(expected.values())

    @pytest.mark.parametrize(
        ("num_samples", "tokens"), [(1, 8), (2_800, 8), (8_000, 24), (16_000, 48), (160_000, 496)]
    )
    def test_token_counts(self, checkpoint, num_samples, tokens):
        assert beats.load_beats(checkpoint)(rising_noise(num_samples)).shape == (tokens, 32)

    @pytest.mark.parametrize("variant", ["published", "saved again", "fine-tuned"])
    def test_features_match_speechbrains_port(self, tmp_path, variant):
        stored = tiny_checkpoint()
        if variant == "saved again":
            for number, name in enumerate(["weight_g", "weight_v"]):
                renamed = f"encoder.pos_conv.0.parametrizations.weight.original{number}"
                stored["model"][renamed] = stored["model"].pop(f"encoder.pos_conv.0.{name}")
        if variant == "fine-tuned":
            stored["cfg"]["finetuned_model"], stored["label_dict"] = True, {0: "/m/09x0r"}
            stored["model"] |= {"predictor.weight": torch.ones(1, 32), "predictor.bias": torch.ones(1)}
        features = beats.load_beats(write_beats(tmp_path / "beats.pt", stored))(rising_noise(32_000))
        # From speechbrain 1.1.2's BEATs, on the same checkpoint and audio.
        expected = [
            [-0.9125, 2.1390, 2.4343],
            [-0.8351, 1.7679, 1.3016],
            [-0.6800, 2.1181, 2.4182],
            [-1.0498, 1.3417, 1.1403],
            [-0.7065, 0.7229, 1.8523],
            [-0.6852, 0.9891, 1.6614],
        ]
        np.testing.assert_allclose(features[::19, ::11], expected, atol=2e-4)

    def test_the_published_layout_loads(self, tmp_path):
        layout = shapes(PUBLISHED)
        assert (len(layout), sum(map(math.prod, layout.values())) - 11 * 320 * 12) == (250, 90_311_792)
        weights = {name: torch.ones(1).expand(shape) for name, shape in layout.items()}  # a small file
        model = beats.load_beats(write_beats(tmp_path / "beats.pt", {"cfg": PUBLISHED, "model": weights}))
        assert sum(weight.numel() for weight in model.parameters()) == 90_311_792 - 128  # weight_g is folded

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda stored: stored["cfg"].update(deep_norm=False), "its deep_norm is False"),
            (lambda stored: stored["cfg"].pop("max_distance"), "max_distance"),
            (lambda stored: stored["cfg"].update(embed_dim=8), "size mismatch"),
            (lambda stored: stored["model"].pop("encoder.layers.1.fc2.bias"), "fc2.bias"),
            (lambda stored: stored.update(extra=Fraction(1, 2)), "more than tensors"),
        ],
    )
    def test_other_checkpoints_are_refused(self, tmp_path, change, message):
        change(stored := tiny_checkpoint())
        with pytest.raises(SolomixError, match=rf"other\.pt.*{message}"):
            Encoder(str(write_beats(tmp_path / "other.pt", stored)), 1, False)

    def test_a_missing_file_says_how_to_obtain_it(self, tmp_path):
        with pytest.raises(SolomixError, match=r"absent\.pt.*github.com/microsoft/unilm.*whisper-tiny"):
            Encoder(str(tmp_path / "absent.pt"), 1, False)


def test_steps_are_means_of_frames_and_the_last_may_be_short(checkpoint):
    audio = rising_noise(8_000)
    tokens = beats.load_beats(checkpoint)(audio)
    expected = torch.stack([tokens[:16].mean(0), tokens[16:].mean(0)])
    np.testing.assert_allclose(Encoder(str(checkpoint), 16, False)(audio), expected, atol=3e-3)
    np.testing.assert_allclose(Encoder(str(checkpoint), 16, True)(audio), expected, atol=0.1)


class TestHubEncoders:
    @pytest.fixture
    def whisper(self, tmp_path):
        torch.manual_seed(0)
        sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 8}
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        config = transformers.WhisperConfig(d_model=8, init_std=0.3, **sizes)
        model = transformers.WhisperForConditionalGeneration(config).eval()
        model.save_pretrained(tmp_path)
        transformers.WhisperFeatureExtractor().save_pretrained(tmp_path)
        return model.model.encoder

    def test_whisper_equals_the_librarys_on_a_full_window(self, whisper, tmp_path):
        audio = rising_noise(30 * 16_000)
        mel = transformers.WhisperFeatureExtractor()(audio, sampling_rate=16_000, return_tensors="pt")
        with torch.no_grad():
            states = torch.cat(whisper(mel.input_features, output_hidden_states=True).hidden_states).numpy()
        expected = ((states - states.mean(2, keepdims=True)) / states.std(2, keepdims=True)).mean(0)
        longer = Encoder(str(tmp_path), 1, False)(np.concatenate([audio, audio[-5:]]))
        np.testing.assert_allclose(longer[:1_500], expected, atol=3e-3)
        assert len(longer) == 1_501
        assert Encoder(str(tmp_path), 1, True)(audio[-16_000:]).shape == (50, 8)

    def test_other_models_are_refused(self, tmp_path):
        transformers.BertConfig().save_pretrained(tmp_path)
        with pytest.raises(SolomixError, match="is a bert model"):
            Encoder(str(tmp_path), 1, False)

    def test_audiobox_in_bfloat16_stays_close_and_leaves_the_shared_weights_alone(self):
        from huggingface_hub import try_to_load_from_cache

        if not try_to_load_from_cache(AUDIOBOX_ID, "model.safetensors", revision=AUDIOBOX_REVISION):
            pytest.skip(f"{AUDIOBOX_ID} is not in the Hugging Face cache")
        audio, exact = rising_noise(8_000), Encoder(AUDIOBOX_ID, 5, False)
        rounded = Encoder(AUDIOBOX_ID, 5, True)(audio).float()
        assert rounded.shape == (5, 768)
        assert 0 < (rounded - exact(audio)).std() < rounded.std() / 30
