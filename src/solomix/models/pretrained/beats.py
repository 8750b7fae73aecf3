"""The BEATs encoder (Chen et al., 2022), from a checkpoint in Microsoft's layout.

Each clip is encoded alone and unpadded, because the original's padding mask lets a batch change its features.
"""

import math
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.audio.spectrogram import RATE_HZ
from solomix.errors import SolomixError

BANDS = 128
WINDOW_SAMPLES, HOP_SAMPLES, FFT_SAMPLES = 400, 160, 512
LOG_MEL_MEAN, LOG_MEL_STD = 15.41663, 6.55582
# The switches of BEATs_iter3_plus_AS2M.pt. Other values would need other layers.
VARIANT = {
    "activation_fn": "gelu",
    "layer_norm_first": False,
    "deep_norm": True,
    "relative_position_embedding": True,
    "gru_rel_pos": True,
}
HOW_TO_OBTAIN = (
    "Download BEATs_iter3_plus_AS2M.pt from https://github.com/microsoft/unilm/tree/master/beats and give "
    "its path as --encoder. If those links are down, lpepino/beats_ckpts on Hugging Face is an unofficial "
    "mirror. Or choose an encoder that downloads itself: --encoder openai/whisper-tiny."
)


@dataclass(frozen=True)
class BeatsConfig:
    """No defaults: the original code's differ from those its checkpoints were trained with."""

    input_patch_size: int
    embed_dim: int
    conv_bias: bool
    encoder_layers: int
    encoder_embed_dim: int
    encoder_ffn_embed_dim: int
    encoder_attention_heads: int
    conv_pos: int
    conv_pos_groups: int
    num_buckets: int
    max_distance: int


def log_mel(audio: np.ndarray) -> np.ndarray:
    """(frames, BANDS): Kaldi's filter bank, with no dither."""
    frames = np.lib.stride_tricks.sliding_window_view(audio.astype(float) * 32768, WINDOW_SAMPLES)
    frames = frames[::HOP_SAMPLES] - frames[::HOP_SAMPLES].mean(axis=1, keepdims=True)
    frames -= 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    spectrum = np.fft.rfft(frames * np.hanning(WINDOW_SAMPLES) ** 0.85, FFT_SAMPLES)
    return np.log(np.maximum(np.abs(spectrum) ** 2 @ _mel_filters(), np.finfo(np.float32).eps))


@cache
def _mel_filters() -> np.ndarray:
    # Triangles in the mel domain. The mel scale's constant factor cancels.
    edges = np.linspace(math.log1p(20 / 700), math.log1p(RATE_HZ / 2 / 700), BANDS + 2)
    bins = np.log1p(np.fft.rfftfreq(FFT_SAMPLES, 1 / RATE_HZ) / 700)
    return np.column_stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(BANDS)])


def relative_buckets(offsets: Tensor, num_buckets: int, max_distance: int) -> Tensor:
    """The row of the bias table for each key index minus query index: exact when near, then logarithmic."""
    half, exact, distances = num_buckets // 2, num_buckets // 4, offsets.abs()
    growth = (distances.clamp(min=exact) / exact).log() / math.log(max_distance / exact)
    far = (exact + (growth * (half - exact)).long()).clamp(max=half - 1)
    return torch.where(distances < exact, distances, far) + half * (offsets > 0)


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(width, width) for _ in range(4))
        self.grep_linear = nn.Linear(width // heads, 8)
        self.grep_a = nn.Parameter(torch.ones(1, heads, 1, 1))

    def forward(self, tokens: Tensor, position_bias: Tensor) -> Tensor:
        queries, keys, values = (
            project(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for project in (self.q_proj, self.k_proj, self.v_proj)
        )
        update, reset = self.grep_linear(queries).unflatten(3, (2, 4)).sum(4).sigmoid().chunk(2, 3)
        gate = update * (reset * self.grep_a - 1) + 2
        attended = functional.scaled_dot_product_attention(queries, keys, values, gate * position_bias)
        return self.out_proj(attended.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    def __init__(self, config: BeatsConfig) -> None:
        super().__init__()
        width, inner_width = config.encoder_embed_dim, config.encoder_ffn_embed_dim
        self.residual_gain = (2 * config.encoder_layers) ** 0.25
        self.self_attn = Attention(width, config.encoder_attention_heads)
        self.fc1, self.fc2 = nn.Linear(width, inner_width), nn.Linear(inner_width, width)
        self.self_attn_layer_norm, self.final_layer_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, tokens: Tensor, position_bias: Tensor) -> Tensor:
        attended = self.self_attn(tokens, position_bias)
        tokens = self.self_attn_layer_norm(self.residual_gain * tokens + attended)
        fed = self.fc2(functional.gelu(self.fc1(tokens)))
        return self.final_layer_norm(self.residual_gain * tokens + fed)


class Transformer(nn.Module):
    def __init__(self, config: BeatsConfig) -> None:
        super().__init__()
        self.config, width = config, config.encoder_embed_dim
        taps = config.conv_pos
        self.pos_conv = nn.Conv1d(width, width, taps, padding=taps // 2, groups=config.conv_pos_groups)
        self.layer_norm = nn.LayerNorm(width)
        self.bias_table = nn.Parameter(torch.zeros(config.num_buckets, config.encoder_attention_heads))
        self.layers = nn.ModuleList(Layer(config) for _ in range(config.encoder_layers))

    def forward(self, tokens: Tensor) -> Tensor:
        indexes = torch.arange(tokens.shape[1], device=tokens.device)
        buckets = relative_buckets(
            indexes - indexes[:, None], self.config.num_buckets, self.config.max_distance
        )
        position_bias = self.bias_table.T[:, buckets]
        tokens = self.layer_norm(tokens + functional.gelu(self.pos_conv(tokens.mT).mT[:, : len(indexes)]))
        for layer in self.layers:
            tokens = layer(tokens, position_bias)
        return tokens


class Beats(nn.Module):
    def __init__(self, config: BeatsConfig) -> None:
        super().__init__()
        patch = config.input_patch_size
        self.min_samples = WINDOW_SAMPLES + (patch - 1) * HOP_SAMPLES
        self.patch_embedding = nn.Conv2d(1, config.embed_dim, patch, patch, bias=config.conv_bias)
        self.layer_norm = nn.LayerNorm(config.embed_dim)
        self.post_extract_proj = nn.Linear(config.embed_dim, config.encoder_embed_dim)
        self.encoder = Transformer(config)

    def forward(self, audio: np.ndarray) -> Tensor:
        """(tokens, width). Every 160 ms makes eight tokens, from low bands to high."""
        audio = np.pad(audio, (0, max(0, self.min_samples - len(audio))))
        level = torch.from_numpy((log_mel(audio) - LOG_MEL_MEAN) / (2 * LOG_MEL_STD))
        patches = self.patch_embedding(level[None, None].to(self.layer_norm.weight)).flatten(2).mT
        return self.encoder(self.post_extract_proj(self.layer_norm(patches)))[0]


def load_beats(path: Path) -> Beats:
    """A fine-tuned checkpoint gives its encoder, without the tagger on top."""
    if not path.is_file():
        raise SolomixError(f"There is no BEATs checkpoint at {path}. {HOW_TO_OBTAIN}")
    try:
        checkpoint = torch.load(path, "cpu", weights_only=True)
    except Exception as error:  # a cut-off download or a web page fails in many ways
        raise SolomixError(
            f"{path} is damaged, or holds more than tensors and plain settings. {HOW_TO_OBTAIN}"
        ) from error
    try:
        settings = checkpoint["cfg"]
        if unlike := [name for name, value in VARIANT.items() if settings[name] != value]:
            raise ValueError(f"its {unlike[0]} is {settings[unlike[0]]}")
        with torch.device("meta"):
            model = Beats(BeatsConfig(*(settings[field.name] for field in fields(BeatsConfig))))
        weights = _with_derived_weights(checkpoint["model"])
        model.load_state_dict({name: weights[name].float() for name in model.state_dict()}, assign=True)
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise SolomixError(
            f"{path} is not a BEATs encoder that solomix can run ({error!r}). {HOW_TO_OBTAIN}"
        ) from error
    return model.eval().requires_grad_(False)


def _with_derived_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    prefix = "encoder.pos_conv.0."
    names = ["weight_g", "weight_v"]
    if prefix + names[0] not in weights:  # saved again by a newer PyTorch
        names = ["parametrizations.weight.original0", "parametrizations.weight.original1"]
    gain, direction = (weights[prefix + name].float() for name in names)
    return weights | {
        "encoder.pos_conv.weight": gain * direction / direction.norm(dim=(0, 1), keepdim=True),
        "encoder.pos_conv.bias": weights[prefix + "bias"],
        # The checkpoint repeats one table under every layer's name.
        "encoder.bias_table": weights["encoder.layers.0.self_attn.relative_attention_bias.weight"],
    }
