"""The detectors' networks: convolutions over a mel spectrogram, then attention along time.

The large detector has a second head, which reads YAMNet's features beside those of the same convolutions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.detector.inputs import BANDS, HOPS_PER_FRAME
from solomix.detector.judgement import CAUSES
from solomix.models.pretrained.yamnet_network import Maps

SHARED_BANDS, IDENTITY_WIDTH = 16, 24
YAMNET_COMPONENTS, AUDIOBOX_COMPONENTS = 128, 32
YAMNET_WIDTH = 2 * 512
LARGE_SHARE = 0.6
# Silent frames count this little, so that the length of a pause hardly changes a score.
SILENT_WEIGHT, AUDIBLE_LEVEL = 0.02, 0.25


class Outputs(NamedTuple):
    single: Tensor  # (clips,): the logit of one source
    pc: Tensor  # (clips,): Audiobox's complexity, less a typical value
    three: Tensor  # (clips,): the logit of three sources or more, given that there are several
    cause: Tensor  # (clips, CAUSES): logits
    solo: Tensor  # (clips, frames): the logit that no sources overlap
    shared: Tensor  # (clips, frames, SHARED_BANDS): the weaker source's level; only used in training
    identity: Tensor  # (clips, frames, IDENTITY_WIDTH): alike for frames of one source
    states: Tensor  # (clips, frames, width): what the frames' outputs are read from
    summary: Tensor  # (clips, 2 * width): what the clip's outputs are read from


class Convolution(nn.Module):
    """A 3x3 convolution whose weight is kept as a matrix, the only shape that Muon updates."""

    def __init__(
        self, inputs: int, outputs: int, stride: tuple[int, int] = (1, 1), scale: float = 1.0
    ) -> None:
        super().__init__()
        self.stride = stride
        self.weight = nn.Parameter(torch.randn(outputs, 9 * inputs) * scale * (2 / (9 * inputs)) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, maps: Tensor) -> Tensor:
        kernel = self.weight.view(len(self.weight), 3, 3, -1).permute(0, 3, 1, 2)
        return functional.conv2d(maps, kernel, self.bias, self.stride, padding=1)


class Stage(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: tuple[int, int]) -> None:
        super().__init__()
        self.shrink = Convolution(inputs, outputs, stride)
        self.refine = Convolution(outputs, outputs, scale=0.5)

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.shrink(maps).relu_()
        return (maps + self.refine(maps)).relu_()


class Encoder(nn.Module):
    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        first, second, third = channels
        self.stem = nn.Conv2d(2, first, 5, stride=2, padding=2)
        self.band_offsets = nn.Parameter(torch.zeros(1, first, 1, BANDS // 2))
        self.stages = nn.Sequential(
            Convolution(first, first),
            nn.ReLU(inplace=True),
            Stage(first, second, (2, 2)),
            Stage(second, third, (1, 2)),
        )
        self.project = nn.Linear(third * BANDS // 8, width)

    def forward(self, level: Tensor, weights: Tensor) -> Tensor:
        """From (clips, hops, BANDS) to (clips, frames, width)."""
        typical = weighted_mean(level.unflatten(1, (-1, HOPS_PER_FRAME)).mean(2), weights)[:, None]
        maps = self.stem(torch.stack([level * 4 - 1, (level - typical) * 6], 3).permute(0, 3, 1, 2))
        maps = self.stages((maps + self.band_offsets.to(maps.dtype)).relu_())
        return self.project(maps.permute(0, 2, 3, 1).flatten(2))


class Block(nn.Module):
    """Attention compares each frame with all the others. It has no positions, so any length will do."""

    def __init__(self, width: int, dropout: float, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.nearby = nn.Linear(3 * width, width)
        self.queries_keys_values = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width))
        self.dropout = nn.Dropout1d(dropout)

    def forward(self, frames: Tensor, valid: Tensor, log_weights: Tensor) -> Tensor:
        padded = functional.pad(self.norms[0](frames).relu() * valid, (0, 0, 1, 1))
        frames = frames + self.nearby(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2))
        parts = self.queries_keys_values(self.norms[1](frames)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        similarity = (queries * keys.shape[-1] ** -0.5) @ keys.mT + log_weights
        frames = frames + self.merge((similarity.softmax(3) @ values).transpose(1, 2).flatten(2))
        return frames + self.dropout(self.feed(self.norms[2](frames)).mT).mT


class Head(nn.Module):
    def __init__(self, width: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)
        self.for_frame = nn.Linear(width, 1 + SHARED_BANDS + IDENTITY_WIDTH)
        self.for_clip = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 3 + len(CAUSES))
        )

    def forward(self, frames: Tensor, weights: Tensor) -> Outputs:
        valid = (weights > 0)[..., None].to(frames.dtype)
        log_weights = (weights + 1e-20).log()[:, None, None].to(frames.dtype)
        for block in self.blocks:
            frames = block(frames, valid, log_weights)
        states = self.norm(frames)
        summary = torch.cat([weighted_mean(states, weights), (states + (valid - 1) * 1e4).max(1).values], 1)
        clip, each = self.for_clip(summary).float(), self.for_frame(states).float()
        shared, identity = each[..., 1:].split([SHARED_BANDS, IDENTITY_WIDTH], 2)
        identity = functional.normalize(identity, dim=2)
        single, pc, three, cause = clip[:, 0], clip[:, 1], clip[:, 2], clip[:, 3:]
        return Outputs(single, pc, three, cause, each[..., 0], shared, identity, states, summary)


class Components(nn.Module):
    """The principal components of a teacher's features."""

    mean: Tensor
    axes: Tensor

    def __init__(self, width: int, count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, count))

    def fit(self, features: Tensor) -> None:
        """Components are partly whitened, so that the first few do not take all of a student's effort."""
        self.mean.copy_(features.mean(0))
        spread = features.std(0) + features.std() / 4
        variances, axes = torch.linalg.eigh(torch.cov(((features - self.mean) / spread).T))
        count = self.axes.shape[1]
        variances, axes = variances[-count:].clamp(min=1e-6), axes[:, -count:]
        self.axes.copy_(axes / spread[:, None] * variances**-0.25 / variances.sqrt().mean().sqrt())

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean.to(features.dtype)) @ self.axes


class YamnetBranch(nn.Module):
    """What the large detector has beyond the small one. YAMNet's own weights are no part of it."""

    def __init__(self, width: int, blocks: int, dropout: float) -> None:
        super().__init__()
        self.components = Components(YAMNET_WIDTH, YAMNET_COMPONENTS)
        self.projections = nn.ModuleList(nn.Linear(inputs, width) for inputs in (512, 512, 512, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in self.projections)
        self.dropout = nn.Dropout1d(2 * dropout)
        self.head = Head(width, blocks, dropout)

    def forward(self, maps: Maps, encoded: Tensor, weights: Tensor) -> tuple[Outputs, Tensor]:
        """With YAMNet's principal components for each frame."""
        frames = torch.arange(encoded.shape[1], device=encoded.device)
        early = maps.early.unflatten(2, (2, -1)).mean(3).flatten(2)  # the lower and the upper bands
        middle, late = maps.middle.mean(2), maps.late.mean(2)
        inputs = zip(self.projections, self.norms, (early, middle, late, encoded), (1, 2, 2, 1), strict=True)
        parts = [
            norm(project(self.dropout(features.mT).mT)).index_select(1, frames // frames_per_step)
            for project, norm, features, frames_per_step in inputs
        ]
        components = self.components(torch.cat([middle, late], 2)).index_select(1, frames // 2)
        return self.head(sum(parts[1:], parts[0]) / 2, weights), components


class DetectorNetwork(nn.Module):
    def __init__(
        self, channels: list[int], width: int, blocks: int, dropout: float, large_blocks: int | None = None
    ) -> None:
        """Without `large_blocks`, there is only the small detector."""
        super().__init__()
        self.encoder, self.head = Encoder(channels, width), Head(width, blocks, dropout)
        self.as_yamnet = nn.Linear(width, YAMNET_COMPONENTS)
        self.as_audiobox = nn.Linear(width, AUDIOBOX_COMPONENTS)
        self.large = None if large_blocks is None else YamnetBranch(width, large_blocks, dropout)

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = [self.encoder, self.head.blocks]
        if self.large:
            layers += [self.large.projections, self.large.head.blocks]
        return [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]

    def forward(self, level: Tensor, valid: Tensor, maps: Maps | None = None) -> "Views":
        """`level` is (clips, hops, BANDS), and `valid` is (clips, frames): 1, or 0 for padding."""
        loudest = level.unflatten(1, (-1, HOPS_PER_FRAME)).amax((2, 3))
        weights = valid * (loudest / AUDIBLE_LEVEL).clamp(SILENT_WEIGHT, 1.0)
        encoded = self.encoder(level, weights)
        small = self.head(encoded, weights)
        views = Views(weights, small, self.as_yamnet(small.states), self.as_audiobox(small.states))
        if self.large is None or maps is None:
            return views
        # The convolutions learn for the small detector alone, which has nothing else to go on.
        count = len(maps.late)
        large, components = self.large(maps, encoded[:count].detach(), weights[:count])
        return views._replace(large=large, yamnet=components)


class Views(NamedTuple):
    weights: Tensor  # (clips, frames): how much each frame counts
    small: Outputs
    as_yamnet: Tensor  # the small network's estimates of its teachers' components
    as_audiobox: Tensor
    large: Outputs | None = None
    yamnet: Tensor | None = None

    def combined(self) -> Outputs:
        """The large detector's answer. Its two heads err in different ways, so their logits are averaged."""
        assert self.large is not None
        logits = {
            name: getattr(self.large, name) * LARGE_SHARE + getattr(self.small, name) * (1 - LARGE_SHARE)
            for name in ("single", "pc", "three", "cause", "solo")
        }
        identity = torch.cat([self.large.identity, self.small.identity], 2) * 0.5**0.5
        return self.large._replace(**logits, identity=identity)


def blended(outputs: Outputs, teacher_weight: float) -> Tensor:
    """The logit of one source, less what the estimate of Audiobox's complexity takes off it."""
    return outputs.single - teacher_weight * outputs.pc


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the frames of (clips, frames, width)."""
    return ((weights / weights.sum(1, keepdim=True))[:, None] @ values)[:, 0]
