"""YAMNet in PyTorch, for training. It stays frozen."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.models.pretrained.yamnet import CLASSES, FIRST_CHANNELS, PAIRS, Yamnet

# On input longer than the 960 ms that YAMNet was trained on, the convolutions after these lose accuracy.
FEATURE_LAYERS = (10, 16, 22)


class Maps(NamedTuple):
    """The outputs of FEATURE_LAYERS, each as (clips, steps, bands, channels)."""

    early: Tensor  # every 80 ms: 8 bands of 256 channels
    middle: Tensor  # every 160 ms: 4 of 512
    late: Tensor  # likewise


class YamnetNetwork(nn.Module):
    """Without `yamnet`, its weights are random."""

    def __init__(self, yamnet: Yamnet | None = None) -> None:
        super().__init__()
        self.layers, channels = nn.ModuleList([nn.Conv2d(1, FIRST_CHANNELS, 3, 2)]), FIRST_CHANNELS
        for stride, outputs in PAIRS:
            self.layers.append(nn.Conv2d(channels, channels, 3, stride, int(stride == 1), groups=channels))
            self.layers.append(nn.Conv2d(channels, channels := outputs, 1))
        self.layers.append(nn.Linear(channels, CLASSES))
        if yamnet:
            self.load_state_dict({name: torch.from_numpy(array) for name, array in yamnet.weights.items()})
        self.requires_grad_(False)

    def forward(self, log_mel: Tensor) -> Maps:
        """From (clips, hops, bands), with any number of hops."""
        outputs = enumerate(self._convolved(log_mel, FEATURE_LAYERS[-1] + 1))
        return Maps(*(maps.permute(0, 2, 3, 1) for number, maps in outputs if number in FEATURE_LAYERS))

    def class_chances(self, patches: Tensor) -> Tensor:
        """From (patches, PATCH_HOPS, bands) to (patches, CLASSES)."""
        *_, maps = self._convolved(patches, len(self.layers) - 1)
        return self.layers[-1](maps.mean((2, 3))).sigmoid()

    def _convolved(self, log_mel: Tensor, count: int) -> Iterator[Tensor]:
        maps = log_mel[..., None].permute(0, 3, 1, 2)
        for layer in self.layers[:count]:
            if layer.stride == (2, 2):  # TensorFlow pads these at the end only
                maps = functional.pad(maps, (0, 1, 0, 1))
            yield (maps := layer(maps).clamp_(0, 6))
