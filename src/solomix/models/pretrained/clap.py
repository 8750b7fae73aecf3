"""The audio half of a CLAP model, through transformers. The text half is in text_encoders.py."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from solomix.audio.chunks import in_chunks
from solomix.engine.devices import best_device
from solomix.errors import SolomixError, needs_extra
from solomix.models.pretrained.hub import fetching, fingerprint
from solomix.models.pretrained.text_encoders import load_clap_half

with needs_extra("models", "CLAP"):
    import torch
    import transformers


class ClapAudioEncoder:
    def __init__(self, model: str) -> None:
        with fetching(model):
            self.extractor: Any = transformers.ClapFeatureExtractor.from_pretrained(model)
        self.network = load_clap_half(transformers.ClapAudioModelWithProjection, model).to(best_device())
        self.rate_hz: int = self.extractor.sampling_rate

    def encode(self, pieces: Iterable[np.ndarray]) -> np.ndarray:
        """A unit vector for a stream at `rate_hz`: the mean over its windows, weighted by their lengths.

        The library crops a long clip at random, and a fused model marks a random clip of each batch as
        long. So it is given one window at a time, and told that none is long.
        """
        total = np.zeros(self.network.config.projection_dim)
        is_longer = torch.tensor([[False]], device=self.network.device)
        for window in in_chunks(pieces, self.extractor.nb_max_samples):
            features = self.extractor(window, sampling_rate=self.rate_hz, return_tensors="pt").input_features
            vector = self.network(features.to(self.network.device, torch.float32), is_longer).audio_embeds[0]
            total += len(window) * (vector / vector.norm()).cpu().numpy()
        if not total.any():
            raise SolomixError("CLAP was given no audio. Give at least one sample.")
        return (total / np.linalg.norm(total)).astype(np.float32)


def load_clap_audio(model: str) -> ClapAudioEncoder:
    return _loaded(model, fingerprint(model), best_device())


@lru_cache(maxsize=1)
def _loaded(model: str, identity: str, device: str) -> ClapAudioEncoder:
    return ClapAudioEncoder(model)
