"""Audiobox Aesthetics (Tjandra et al.; weights CC BY 4.0), on the WavLM of transformers.

The official package pads every window to 10 s and then masks the padding. Only its first normalisation
sees that padding, so here it is accounted for and never computed, and the cost follows a clip's length.
"""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from solomix.audio.chunks import in_chunks
from solomix.engine.devices import best_device
from solomix.errors import SolomixError, needs_extra
from solomix.models.pretrained.hub import fetching, hub_file

with needs_extra("models", "Audiobox Aesthetics"):
    import torch
    import transformers
    from safetensors.torch import load_file
    from torch import nn

AUDIOBOX_ID = "facebook/audiobox-aesthetics"
AUDIOBOX_REVISION = "9b1dd8e5df9af7216e836a98974fe3b82c56ded6"
RATE_HZ = 16_000
WINDOW_SAMPLES = 10 * RATE_HZ
HOP_SAMPLES = 320
FIELD_SAMPLES = 400  # what one frame sees
NUM_STATES = 13
WIDTH = 768
AXES = ("PC", "PQ")

# From the checkpoint's names to those of transformers, applied in order.
RENAMES = {
    r"^wavlm_model\.": "wavlm.",
    r"(conv_layers\.\d)\.0": r"\1.conv",
    r"(conv_layers\.0)\.2": r"\1.layer_norm",
    r"^wavlm\.layer_norm": "wavlm.feature_projection.layer_norm",
    "post_extract_proj": "feature_projection.projection",
    "mask_emb": "masked_spec_embed",
    r"pos_conv\.0": "pos_conv_embed.conv",
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
    "self_attn_layer_norm": "layer_norm",
    "self_attn": "attention",
    "grep_linear": "gru_rel_pos_linear",
    "grep_a": "gru_rel_pos_const",
    "relative_attention_bias": "rel_attn_embed",
    "fc1": "feed_forward.intermediate_dense",
    "fc2": "feed_forward.output_dense",
}


class Aesthetics(NamedTuple):
    pc: float  # production complexity, from about 1 to 10: how many things sound
    pq: float  # production quality, likewise


class Audiobox(nn.Module):
    """Takes mono float32 at 16 kHz, at its own level, in windows of 10 s that do not overlap."""

    def __init__(self, scales: dict[str, dict[str, float]]) -> None:
        super().__init__()
        self.scales = scales
        self.wavlm: Any = transformers.WavLMModel(transformers.WavLMConfig())
        self.layer_weights = nn.ParameterDict({axis: torch.zeros(NUM_STATES) for axis in AXES})
        self.proj_layer = nn.ModuleDict({axis: _head() for axis in AXES})

    def scores(self, pieces: Iterable[np.ndarray]) -> Aesthetics:
        """The mean over the windows of a stream, such as `[audio]`, weighted by their lengths."""
        total, num_samples = np.zeros(len(AXES)), 0
        for window in in_chunks(pieces, WINDOW_SAMPLES):
            total += len(window) * np.array(self._window_scores(window))
            num_samples += len(window)
        if not num_samples:
            raise SolomixError("Audiobox was given no audio. Give at least one sample.")
        return Aesthetics(*(total / num_samples).tolist())

    def hidden_states(self, audio: np.ndarray) -> torch.Tensor:
        """(13, frames, 768) on the model's device: the transformer's input, then each layer's output.

        There is a frame for every 20 ms begun, up to 499 in a window.
        """
        return torch.cat([self._window_states(window) for window in in_chunks([audio], WINDOW_SAMPLES)], 1)

    def features(self, axis: str, states: torch.Tensor) -> torch.Tensor:
        """(frames, 768): the blend of `hidden_states` that one axis reads."""
        return torch.tensordot(self.layer_weights[axis].softmax(0), states, 1)

    def score(self, axis: str, features: torch.Tensor) -> float:
        embedding, scale = nn.functional.normalize(features.mean(dim=0), dim=0), self.scales[axis]
        return self.proj_layer[axis](embedding).item() * scale["std"] + scale["mean"]

    def _window_scores(self, window: np.ndarray) -> list[float]:
        means = self._window_states(window).mean(dim=1, keepdim=True)
        return [self.score(axis, self.features(axis, means)) for axis in AXES]

    def _window_states(self, window: np.ndarray) -> torch.Tensor:
        num_frames = -(-len(window) // HOP_SAMPLES)
        num_samples = min(WINDOW_SAMPLES, (num_frames - 1) * HOP_SAMPLES + FIELD_SAMPLES)
        padded = np.pad(window.astype(np.float32), (0, num_samples - len(window)))
        features = self._first_convolution(torch.from_numpy(padded))
        for layer in self.wavlm.feature_extractor.conv_layers[1:]:
            features = layer(features)
        state, _ = self.wavlm.feature_projection(features.transpose(1, 2))
        encoder, position_bias = self.wavlm.encoder, None
        states = [encoder.layer_norm(state + encoder.pos_conv_embed(state))]
        for layer in encoder.layers:
            state, position_bias = layer(states[-1], position_bias=position_bias)
            states.append(state)
        return torch.cat(states)

    def _first_convolution(self, audio: torch.Tensor) -> torch.Tensor:
        """(1, channels, steps), normalised as if silence had filled the window.

        The convolution is linear and has no bias, so each channel's mean and variance follow from those
        of the 10-sample patches, and the normalisation folds into its weights. Those sums need float64,
        which Apple's GPUs lack, so `audio` comes on the CPU.
        """
        layer = self.wavlm.feature_extractor.conv_layers[0]
        (size,), (stride,), norm = layer.conv.kernel_size, layer.conv.stride, layer.layer_norm
        patches, weight = audio.unfold(0, size, stride).double(), layer.conv.weight[:, 0].cpu().double()
        num_steps = (WINDOW_SAMPLES - size) // stride + 1
        mean = weight @ patches.sum(dim=0) / num_steps
        variance = (weight @ (patches.T @ patches) * weight).sum(dim=1) / num_steps - mean**2
        gain = norm.weight.cpu() * (variance + norm.eps).rsqrt()
        parts = audio[None, None], (gain[:, None] * weight)[:, None], norm.bias.cpu() - gain * mean
        samples, kernel, bias = (part.float().to(self.wavlm.device) for part in parts)
        return nn.functional.gelu(nn.functional.conv1d(samples, kernel, bias, stride))


class _OneDnnLinear(nn.Linear):
    """PyTorch's usual matrix product, from MKL, takes twice as long as oneDNN's on AMD processors."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__(linear.in_features, linear.out_features, device="meta")
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        if torch.is_autocast_enabled("cpu"):  # oneDNN refuses bfloat16 where the processor lacks it
            return super().forward(inputs)
        return nn.functional.linear(inputs.to_mkldnn(), self.weight, self.bias).to_dense()


def load_audiobox() -> Audiobox:
    """The published weights, frozen, on the best device. The first call downloads 415 MB."""
    return _loaded(best_device())


@lru_cache(maxsize=1)
def _loaded(device: str) -> Audiobox:
    with fetching(AUDIOBOX_ID):
        config, weights = (
            Path(hub_file(AUDIOBOX_ID, name, AUDIOBOX_REVISION))
            for name in ("config.json", "model.safetensors")
        )
        with torch.device("meta"):  # no time or memory goes on random weights
            model = Audiobox(json.loads(config.read_bytes())["target_transform"])
        tensors = {_renamed(name): tensor for name, tensor in load_file(weights).items()}
        model.load_state_dict({name: tensors[name] for name in model.state_dict()}, assign=True)
    # Otherwise these 4.7 million weights are normalised again for every window.
    nn.utils.parametrize.remove_parametrizations(model.wavlm.encoder.pos_conv_embed.conv, "weight")
    if device == "cpu" and torch.backends.mkldnn.is_available():
        for block in (layer.feed_forward for layer in model.wavlm.encoder.layers):
            block.intermediate_dense = _OneDnnLinear(block.intermediate_dense)
            block.output_dense = _OneDnnLinear(block.output_dense)
    return model.eval().requires_grad_(False).to(device)


def _head() -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(4):
        layers += [nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH), nn.GELU()]
    return nn.Sequential(*layers, nn.Linear(WIDTH, 1))


def _renamed(name: str) -> str:
    for pattern, replacement in RENAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
