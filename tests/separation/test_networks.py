import pickle

import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn import functional

from solomix.errors import SolomixError
from solomix.models.separator import audiosep, load_separator
from solomix.models.separator.melmask import MelMask
from solomix.models.separator.resunet import ResUNet30, SmallResUNet
from solomix.models.separator.tdcn import Block, SmallTdcn, Tdcn

WIDTHS = (2, 3, 4, 4, 5, 5, 5)
QUERY_WIDTH = 6


def count(weights):
    return sum(weight.numel() for weight in weights)


def test_resunet30_has_the_released_models_size():
    with torch.device("meta"):
        network = ResUNet30(32_000)
    film = count(weight for name, weight in network.named_parameters() if ".shift." in name)
    # The release also has a norm and a FiLM layer in each decoder block that nothing uses.
    unused = 384 + 384 + 384 + 256 + 128 + 64
    assert round((film + unused * 513) / 1e6, 2) == 5.06
    assert round((count(network.parameters()) - film + 2 * unused) / 1e6, 2) == 21.39


@pytest.mark.parametrize("num_samples", [4_000, 4_351, 4_607])
def test_tdcn_outputs_add_up_to_the_mixture(num_samples):
    torch.manual_seed(0)
    mixture = torch.randn(2, num_samples)
    for network, outputs in ((Tdcn(filters=8, width=8, hidden=8, dilations=2), 8), (SmallTdcn(), 4)):
        separated = network(mixture)
        assert separated.shape == (2, outputs, num_samples)
        np.testing.assert_allclose(separated.sum(1).detach(), mixture, atol=1e-4)
        np.testing.assert_allclose(network(mixture[:1])[0].detach(), separated[0].detach(), atol=1e-4)


@torch.no_grad()
def test_a_tdcn_block_follows_its_description():
    torch.manual_seed(0)
    block, frames = Block(3, 5, dilation=4, scale=0.81), torch.randn(30, 2, 3)

    def activation(maps):
        return functional.instance_norm(functional.leaky_relu(maps, 0.1))

    maps = activation(block.widen(frames).permute(1, 2, 0))
    maps = activation(functional.conv1d(maps, block.depthwise.weight[..., 0], None, 1, 4, 4, 5))
    np.testing.assert_allclose(block(frames), frames + 0.81 * block.narrow(maps.permute(2, 0, 1)), atol=1e-5)


@torch.no_grad()
def test_the_small_resunet_scales_with_its_input_and_an_open_mask_passes_everything():
    torch.manual_seed(0)
    network, mixture, query = SmallResUNet().eval(), torch.randn(1, 4_607), torch.randn(1, 384) / 20
    torch.nn.init.normal_(network.last.weight)
    np.testing.assert_allclose(network(mixture / 1000, query) * 1000, network(mixture, query), atol=1e-3)
    network.prior.bias += 1000
    np.testing.assert_allclose(network(mixture, query), mixture, atol=1e-4)


@torch.no_grad()
def test_melmask_answers_several_queries_at_once_as_it_does_each_alone():
    torch.manual_seed(0)
    network, mixtures, queries = MelMask().eval(), torch.randn(2, 4_607), torch.randn(2, 3, 384) / 20
    for weight in network.last.weight, network.queried[0].film.weight:
        torch.nn.init.normal_(weight, std=0.1)
    spectra, levels = network.bands(mixtures / 1000)
    together = network.bands.masked(spectra[:, None], network.masks(levels, queries), 4_607) * 1000
    for row, number in ((0, 2), (1, 0)):
        alone = network(mixtures[row, None], queries[row, None, number])[0]
        np.testing.assert_allclose(together[row, number], alone, atol=1e-3)
    assert not torch.allclose(together[0, 0], together[0, 1], atol=0.1)


class Released:
    """AudioSep's layers and their names, written out from its description. Weights are made on first use."""

    def __init__(self):
        self.weights = {}

    def weight(self, name, *shape, centre=0.0):
        return self.weights.setdefault(f"ss_model.{name}", centre + (torch.rand(shape) - 0.5) * 0.8)

    def norm(self, maps, name):
        self.weights[f"ss_model.base.{name}.num_batches_tracked"] = torch.tensor(1)
        parts = {"running_mean": 0, "running_var": 1, "weight": 1, "bias": 0}
        values = [self.weight(f"base.{name}.{part}", maps.shape[1], centre=at) for part, at in parts.items()]
        return functional.batch_norm(maps, *values)

    def film(self, maps, name, number):
        layer, channels = f"film.{name.replace('.', '->')}->beta{number}", maps.shape[1]
        shift = self.weight(f"{layer}.weight", channels, QUERY_WIDTH) @ self.query
        shift += self.weight(f"{layer}.bias", channels)
        return functional.leaky_relu(self.norm(maps, f"{name}.bn{number}") + shift[:, None, None], 0.01)

    def conv(self, maps, name, width, size):
        weight = self.weight(f"base.{name}.weight", width, maps.shape[1], size, size)
        bias = self.weight(f"base.{name}.bias", width) if size == 1 else None
        return functional.conv2d(maps, weight, bias, padding="same")

    def residual(self, maps, name, width):
        inner = maps
        for number in (1, 2):
            inner = self.conv(self.film(inner, name, number), f"{name}.conv{number}", width, 3)
        return inner + (maps if maps.shape[1] == width else self.conv(maps, f"{name}.shortcut", width, 1))

    def __call__(self, audio, query):
        self.query, stft = query, {"n_fft": 2048, "hop_length": 320, "window": torch.hann_window(2048)}
        spectra = torch.stft(audio, **stft, return_complex=True)
        frames, strides, skips = spectra.shape[1], [(2, 2)] * 5 + [(1, 2)], []
        maps = self.norm(spectra.abs()[None], "bn0")[:, :1024].mT[None]
        maps = self.conv(functional.pad(maps, (0, 0, 0, -frames % 32)), "pre_conv", WIDTHS[0], 1)
        for number, stride in enumerate(strides):
            skips.append(self.residual(maps, f"encoder_block{number + 1}.conv_block1", WIDTHS[number]))
            maps = functional.avg_pool2d(skips[-1], stride)
        maps = self.residual(maps, "conv_block7a.conv_block1", WIDTHS[6])
        for number, (skip, stride) in enumerate(zip(skips[::-1], strides[::-1], strict=True)):
            name, width = f"decoder_block{number + 1}", skip.shape[1]
            kernel = self.weight(f"base.{name}.conv1.weight", maps.shape[1], width, *stride)
            larger = functional.conv_transpose2d(self.film(maps, name, 1), kernel, stride=stride)
            self.film(maps, name, 2)  # stored, but unused
            maps = self.residual(torch.cat([larger, skip], 1), f"{name}.conv_block2", width)
        gain, real, imaginary = self.conv(maps, "after_conv", 3, 1)[0, :, :frames].mT.numpy()
        mask = np.pad(
            expit(gain) * np.exp(1j * np.arctan2(np.tanh(imaginary), np.tanh(real))), ((0, 1), (0, 0))
        )
        return torch.istft(spectra * torch.from_numpy(mask), **stft, length=len(audio)).numpy()


@torch.no_grad()
def test_audioseps_checkpoint_runs_with_the_text_encoder_inside_it(tmp_path, monkeypatch):
    torch.manual_seed(0)
    words = Tokenizer(models.WordLevel({"<unk>": 0, "<pad>": 1, "dog": 2, "barks": 3}, "<unk>"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.RobertaConfig(vocab_size=4, initializer_range=1.0, **sizes)
    config.save_pretrained(tmp_path)
    monkeypatch.setattr(audiosep, "ROBERTA_ID", str(tmp_path))
    layers = torch.nn.Linear(8, QUERY_WIDTH), torch.nn.ReLU(), torch.nn.Linear(QUERY_WIDTH, QUERY_WIDTH)
    clap = torch.nn.ModuleDict(
        {"text_branch": transformers.RobertaModel(config), "text_projection": torch.nn.Sequential(*layers)}
    ).eval()
    query = clap.text_projection(clap.text_branch(torch.tensor([[2, 3]])).pooler_output)[0]

    released, audio = Released(), torch.randn(33_000) / 20
    expected = released(audio, query / query.norm())
    text = clap.state_dict(prefix="query_encoder.model.")
    torch.save({"state_dict": released.weights | text, "global_step": 4}, tmp_path / "audiosep.ckpt")
    separator = load_separator(tmp_path / "audiosep.ckpt")
    assert separator.rate_hz == 32_000 and np.abs(expected).max() > 0.01
    np.testing.assert_allclose(separator(audio.numpy(), 32_000, "dog barks")[0], expected, atol=1e-4)

    torch.save({"state_dict": released.weights}, tmp_path / "bare.ckpt")
    with pytest.raises(SolomixError, match="holds no text encoder"):
        load_separator(tmp_path / "bare.ckpt")


def test_other_files_are_refused_and_no_pickle_runs(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    (tmp_path / "pickle.ckpt").write_bytes(pickle.dumps(Touches(), protocol=2))
    torch.save({"weight": torch.ones(1)}, tmp_path / "other.ckpt")
    for name, message in {
        "pickle.ckpt": "more than tensors",
        "other.ckpt": "not an AudioSep",
        "no": "no separator",
    }.items():
        with pytest.raises(SolomixError, match=message):
            load_separator(tmp_path / name)
    assert not (tmp_path / "ran").exists()
