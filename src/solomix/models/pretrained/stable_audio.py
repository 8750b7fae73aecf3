"""Stable Audio Open (Evans et al.), through diffusers."""

import warnings
from typing import Any

import numpy as np

from solomix.engine.devices import best_device
from solomix.errors import SolomixError, needs_extra
from solomix.models.pretrained.hub import fetching

with needs_extra("models", "Generating clips"):
    import diffusers
    import torch
    import torchsde  # noqa: F401  # the sampler needs it, and diffusers does not say so until it is too late


class StableAudio:
    def __init__(self, model: str, seconds: float, steps: int) -> None:
        kind: Any = diffusers.StableAudioPipeline
        dtype = torch.float32 if best_device() == "cpu" else torch.float16
        with fetching(model), torch.random.fork_rng([]):  # layers draw random weights before theirs load
            self.pipeline = kind.from_pretrained(model, use_safetensors=True, dtype=dtype)
        self.pipeline.to(best_device()).set_progress_bar_config(disable=True)
        self.rate_hz: int = self.pipeline.vae.config.sampling_rate
        self.options = {"audio_end_in_s": seconds, "num_inference_steps": steps, "output_type": "np"}
        longest_s = self.pipeline.transformer.config.sample_size * self.pipeline.vae.hop_length / self.rate_hz
        if seconds > longest_s:
            raise SolomixError(f"{model} makes at most {longest_s:.1f} s, not {seconds:g}. Lower --seconds.")

    def __call__(self, prompt: str, negative_prompt: str, seed: int) -> np.ndarray:
        """(channels, samples) at `rate_hz`, neither normalised nor clipped.

        One clip a call, because the sampler seeds its noise from the generator's first seed.
        """
        generator = torch.Generator().manual_seed(seed)
        with warnings.catch_warnings():
            # The sampler's first and last times round to just outside torchsde's interval, at every clip.
            warnings.filterwarnings("ignore", "Should have t", module="torchsde")
            made = self.pipeline(prompt, negative_prompt=negative_prompt, generator=generator, **self.options)
        return made.audios[0]
