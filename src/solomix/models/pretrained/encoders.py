"""Frozen pretrained audio encoders, behind one interface."""

import copy
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.engine.devices import best_device
from solomix.errors import needs_extra
from solomix.models.pretrained.beats import load_beats
from solomix.models.pretrained.yamnet import load_yamnet
from solomix.models.pretrained.yamnet_network import YamnetNetwork
from solomix.models.seeding import seeded

# Raise this when a change alters any encoder's features, so that cached ones are made again.
FEATURES_VERSION = 1
YAMNET = "yamnet"
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt")


class Encoder:
    """`name` is a BEATs checkpoint, yamnet, facebook/audiobox-aesthetics, or a Whisper model's id or folder.

    Each gives 50 frames a second, and `pool_frames` neighbours are averaged into a step.
    """

    def __init__(self, name: str, pool_frames: int, bfloat16: bool) -> None:
        path = Path(name).expanduser()
        self.name = str(path.absolute()) if path.exists() else name
        self.pool_frames, self.bfloat16 = pool_frames, bfloat16
        self.device = best_device()
        is_checkpoint = path.is_file() or path.suffix in CHECKPOINT_SUFFIXES
        network: nn.Module = (
            load_beats(path)
            if is_checkpoint
            else _YamnetFrames()
            if self.name == YAMNET
            else _LayerMean(self.name)
        )
        weights = hashlib.sha256()
        for tensor in network.state_dict().values():
            weights.update(tensor.cpu().contiguous().numpy().data)
        self.weights_digest = weights.hexdigest()[:16]
        if bfloat16:  # autocast would convert the matrices again for every clip
            network = copy.deepcopy(network)  # Audiobox's own scores use the same weights
            for layer in network.modules():
                if isinstance(layer, nn.Linear):
                    layer.bfloat16()
        self.network = network.eval().to(self.device)

    @property
    def features_id(self) -> str:
        precision = "bfloat16" if self.bfloat16 else "float32"
        return f"{self.weights_digest}-{self.pool_frames}-{precision}-{FEATURES_VERSION}"

    @torch.no_grad()
    def __call__(self, audio: np.ndarray) -> Tensor:
        """From one clip at 16 kHz to (steps, width), as float16 on the CPU."""
        with torch.autocast(torch.device(self.device).type, torch.bfloat16, enabled=self.bfloat16):
            frames = self.network(audio)
        return functional.avg_pool1d(frames.float().T, self.pool_frames, ceil_mode=True).T.half().cpu()


class _YamnetFrames(nn.Module):
    """Two of the convolutions that the large detector reads. Each of their steps stands for 8 frames."""

    def __init__(self) -> None:
        super().__init__()
        self.yamnet = load_yamnet()
        with seeded(0):
            self.model = YamnetNetwork(self.yamnet)

    def forward(self, audio: np.ndarray) -> Tensor:
        log_mel = torch.from_numpy(self.yamnet.log_mel(audio)).to(next(self.parameters()).device)
        maps = self.model(log_mel[None])
        return torch.cat([maps.middle, maps.late], 3)[0].mean(1).repeat_interleave(8, 0)


class _LayerMean(nn.Module):
    """A speech model's last layer is tuned to its own task, so every layer gets an equal say."""

    def __init__(self, name: str) -> None:
        super().__init__()
        with needs_extra("models", f"The encoder {name}"):
            from solomix.models.pretrained.audiobox import AUDIOBOX_ID, load_audiobox
            from solomix.models.pretrained.whisper import Whisper

        self.model: Any = load_audiobox() if name == AUDIOBOX_ID else Whisper(name)

    def forward(self, audio: np.ndarray) -> Tensor:
        states = self.model.hidden_states(audio).float()
        return functional.layer_norm(states, states.shape[-1:]).mean(0)
