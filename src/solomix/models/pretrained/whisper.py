"""Whisper's encoder (Radford et al., 2022), run on a clip's own length instead of on 30 s of padding."""

from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional

from solomix.audio.chunks import in_chunks
from solomix.audio.spectrogram import RATE_HZ
from solomix.errors import SolomixError
from solomix.models.pretrained.hub import fetching


class Whisper(nn.Module):
    def __init__(self, model: str) -> None:
        super().__init__()
        with fetching(model):
            kind = transformers.AutoConfig.from_pretrained(model, trust_remote_code=False).model_type
        if kind != "whisper":
            raise SolomixError(
                f"{model} is a {kind} model. As the encoder, give a Whisper model, yamnet, "
                "facebook/audiobox-aesthetics or the file of a BEATs checkpoint."
            )
        with fetching(model):
            self.front_end = transformers.WhisperFeatureExtractor.from_pretrained(model)
            self.encoder: Any = transformers.WhisperModel.from_pretrained(
                model, use_safetensors=True, dtype=torch.float32
            ).encoder

    def hidden_states(self, audio: np.ndarray) -> Tensor:
        """(1 + layers, frames, width): the transformer's input, then each layer's output, every 20 ms."""
        windows = in_chunks([audio], self.front_end.n_samples)
        return torch.cat([self._window_states(window) for window in windows], 1)

    def _window_states(self, window: np.ndarray) -> Tensor:
        encoder, window = self.encoder, np.pad(window, (0, max(0, self.front_end.n_fft - len(window))))
        with torch.autocast("cpu", enabled=False):  # the front end returns NumPy, which has no bfloat16
            mel = self.front_end(window, sampling_rate=RATE_HZ, padding="longest", return_tensors="pt")
        maps = functional.gelu(encoder.conv1(mel.input_features.to(encoder.device)))
        frames = functional.gelu(encoder.conv2(maps)).mT
        states = [frames + encoder.embed_positions.weight[: frames.shape[1]]]
        for layer in encoder.layers:
            states.append(layer(states[-1], None))
        return torch.cat(states)
