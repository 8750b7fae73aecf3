"""Run a separation network on audio of any length and rate."""

import hashlib
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from solomix.audio.decode import stream_array
from solomix.engine.devices import best_device, using_device
from solomix.errors import SolomixError, needs_extra
from solomix.io.folders import full_path
from solomix.messages import log
from solomix.models.pretrained.text_encoders import TextEncoder, load_text_encoder
from solomix.models.separator.folder import FILES
from solomix.models.separator.other_rates import at_rate
from solomix.models.separator.overlap_add import overlap_add

with needs_extra("train", "A separator"):
    import torch

    from solomix.models.seeding import seeded
    from solomix.models.separator import audiosep, files, user_modules
    from solomix.models.separator.channels import across_channels
    from solomix.models.separator.code_fingerprint import code_fingerprint

RUNNING_VERSION = 3  # raise it when the same weights give other outputs
SHORTEST_CHUNK_S = 1.0

Query = str | np.ndarray  # a text, or an embedding in its place


class Separator:
    """A network with all that it needs to run.

    `network` is `forward(mixture (batch, samples)) -> (batch, outputs, samples)`, or, queried,
    `forward(mixture, query_embedding (batch, width)) -> (batch, samples)`. It gets `chunk_s` at a time, at
    `rate_hz` or, if that is None, at the audio's own rate. With a `level_dbfs`, each chunk is brought near
    that RMS level for it, and back afterwards.

    `takes_query` says which kind it is, `digest` changes with its weights (and with the settings and code of
    a user's module), and `card` is what a trained model says of itself.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        rate_hz: int | None = 16_000,
        text_encoder: str | Path | TextEncoder | None = None,
        *,
        chunk_s: float = 10.0,
        level_dbfs: float | None = None,
        device: str | None = None,
        card: dict[str, Any] | None = None,
        folder: Path | None = None,
    ) -> None:
        with using_device(device):
            self.device = torch.device(best_device())
        # Taken now, since a module may change its own attributes as it runs.
        self._code = None if type(network) in files.NETWORKS.values() else code_fingerprint(network)
        self.network = network.eval().to(self.device)
        self.rate_hz, self.chunk_s, self.level_dbfs, self.card = rate_hz, chunk_s, level_dbfs, card or {}
        self.folder = folder
        self.takes_query = user_modules.takes_query(network)
        self.text_encoder = load_text_encoder(text_encoder or "minilm") if self.takes_query else None
        self._embedding = lru_cache(maxsize=4096)(self._encode)

    def __call__(
        self, audio: np.ndarray, rate_hz: int, query: Query | None = None, *, keep_channels: bool = False
    ) -> np.ndarray:
        """Samples in; float32 (outputs, samples) out, at the same rate, length and level.

        Of two axes, the longer is time. Channels are mixed down, or with `keep_channels` the result is
        (outputs, channels, samples). A queried model needs `query` and has one output. Any other ignores it.
        """
        pieces = stream_array(np.asarray(audio), rate_hz, rate_hz, keep_channels=keep_channels)
        frames = (np.atleast_2d(piece).T for piece in pieces)
        outputs = np.concatenate(list(self.stream(frames, rate_hz, query)), axis=1).swapaxes(1, 2)
        return outputs if keep_channels else outputs[:, 0]

    def stream(
        self, pieces: Iterable[np.ndarray], rate_hz: int, query: Query | None = None
    ) -> Iterator[np.ndarray]:
        """Consecutive float32 (samples, channels) in, (outputs, samples, channels) out, in bounded memory."""
        if not self.takes_query:
            embedding = None
        elif isinstance(query, np.ndarray):
            embedding = torch.tensor(query[None], dtype=torch.float32, device=self.device)
        elif query and query.strip():
            embedding = self._embedding(query)
        else:
            raise SolomixError("This model separates what a text asks for. Give a query, such as 'dog'.")
        model_hz = self.rate_hz or rate_hz
        run = partial(self._run, rate_hz=model_hz, query=embedding)
        mono = partial(at_rate, run, model_hz, rate_hz=rate_hz)
        return overlap_add(pieces, partial(across_channels, mono, rate_hz), round(self.chunk_s * rate_hz))

    @cached_property
    def num_outputs(self) -> int:
        return (
            1 if self.takes_query else len(self._run(np.zeros(0, np.float32), self.rate_hz or 16_000, None))
        )

    @cached_property
    def digest(self) -> str:
        encoder = self.card.get("text_probe") or (self.text_encoder and self.text_encoder.identity)
        settings = (RUNNING_VERSION, self.rate_hz, self.chunk_s, self.level_dbfs, encoder, self._code)
        digest = hashlib.sha256(repr((settings, user_modules.name_of(self.network))).encode())
        digest.update(files.weights_as_bytes(self.network))
        return digest.hexdigest()[:16]

    def _encode(self, query: str) -> torch.Tensor:
        vectors = self.checked_encoder.encode([unicodedata.normalize("NFC", query)])
        return torch.tensor(vectors, dtype=torch.float32, device=self.device)

    @cached_property
    def checked_encoder(self) -> TextEncoder:
        assert self.text_encoder is not None
        if (probe := self.card.get("text_probe")) and not files.agrees(self.text_encoder, probe):
            raise SolomixError(
                f"This text encoder is not the one that the model was trained with "
                f"({self.card['config']['text_encoder']}). Name that one with --text-encoder."
            )
        return self.text_encoder

    @torch.inference_mode()
    def _run(self, chunk: np.ndarray, rate_hz: int, query: torch.Tensor | None) -> np.ndarray:
        gain, power = 1.0, np.square(chunk, dtype=np.float64).sum() / max(1, len(chunk))
        if self.level_dbfs is not None and power > 1e-30:
            # A power of two, so that scaling there and back changes no sample.
            gain = 2.0 ** round(math.log2(10 ** (self.level_dbfs / 20) / math.sqrt(power)))
        padding = max(0, round(min(SHORTEST_CHUNK_S, self.chunk_s) * rate_hz) - len(chunk))
        mixture = torch.from_numpy(np.pad(chunk * gain, (0, padding))).to(self.device)
        outputs = user_modules.outputs_of(self.network, mixture[None], query)[0, :, : len(chunk)]
        if not outputs.isfinite().all():
            raise SolomixError(
                "The model gave NaN or infinite samples. Check its weights, or train it again."
            )
        return outputs.cpu().numpy() / gain


def load_separator(
    location: str | Path | torch.nn.Module | Separator,
    device: str | None = None,
    *,
    module: user_modules.UserModule | None = None,
    text_encoder: str | Path | TextEncoder | None = None,
) -> Separator:
    """Open a folder from `train_separator` or AudioSep's checkpoint, or wrap a PyTorch module.

    A module gets audio at its attribute `rate_hz` or `sample_rate`, or without one at the audio's own rate.

    A folder trained from your own module opens only with that `module`: an instance, a factory or
    "package.module:factory". Nothing that a folder names is ever imported. `text_encoder` says where the
    model's text encoder is, if it has moved or is an object of yours.
    """
    if isinstance(location, Separator):
        return location
    if isinstance(location, torch.nn.Module):
        if (rate_hz := user_modules.declared_rate_hz(location)) is None:
            log.info(f"{user_modules.name_of(location)} has no `rate_hz`, so its audio is not resampled.")
        return Separator(user_modules.build_module(location), rate_hz, text_encoder, device=device)
    if not isinstance(location, str | os.PathLike):
        raise SolomixError(
            f"A model is a path or an instance of torch.nn.Module, not {location!r:.80}. Give one of those."
        )
    path = full_path(location)
    if path.is_file() and path.name not in FILES:
        with seeded(0):  # building a network draws random weights
            released, own_encoder = audiosep.load_audiosep(path, needs_text=text_encoder is None)
        encoder = text_encoder or own_encoder
        return Separator(released, released.rate_hz, encoder, chunk_s=audiosep.CHUNK_S, device=device)
    folder = path.parent if path.is_file() else path
    with seeded(0):
        network, card = files.read_separator(folder, module)
    if card["takes_query"] and text_encoder is None:
        text_encoder = files.text_encoder_of(card, path)
    running = {name: card[name] for name in ("chunk_s", "level_dbfs")}
    return Separator(
        network, card["rate_hz"], text_encoder, **running, device=device, card=card, folder=folder
    )
