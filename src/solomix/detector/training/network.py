"""The bundled detector's network: convolutions over a mel spectrogram, then attention along time."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from solomix.detector.inputs import BANDS, HOPS_PER_FRAME

SHARED_BANDS = 16
CLASSES = 96
# For each frame: the logit of one source, the weaker source's level by band, and logits for what sounds.
# Only the first is used after training. The others teach the network to tell sources apart.
FRAME_OUTPUTS = [1, SHARED_BANDS, CLASSES]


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
        self.dropout = nn.Dropout(dropout)

    def forward(self, frames: Tensor, valid: Tensor) -> Tensor:
        padded = functional.pad(self.norms[0](frames) * valid[..., None], (0, 0, 1, 1))
        frames = frames + self.nearby(torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], 2).relu())
        parts = self.queries_keys_values(self.norms[1](frames)).unflatten(2, (3, self.heads, -1))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)
        similarity = queries @ keys.mT * keys.shape[-1] ** -0.5 + (valid[:, None, None] - 1) * 1e4
        frames = frames + self.merge((similarity.softmax(3) @ values).transpose(1, 2).flatten(2))
        return frames + self.dropout(self.feed(self.norms[2](frames)))


class DetectorNetwork(nn.Module):
    def __init__(self, channels: list[int], width: int, blocks: int, dropout: float) -> None:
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
        self.blocks = nn.ModuleList(Block(width, dropout) for _ in range(blocks))
        self.norm = nn.LayerNorm(width)
        self.frame_head = nn.Linear(width, sum(FRAME_OUTPUTS))
        self.clip_head = nn.Sequential(
            nn.Linear(2 * width, width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, 2)
        )

    def hidden_matrices(self) -> list[nn.Parameter]:
        layers = (self.stages, self.project, self.blocks)
        return [weight for layer in layers for weight in layer.parameters() if weight.ndim == 2]

    def forward(self, level: Tensor, valid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`level` is (clips, hops, BANDS), and `valid` is (clips, frames): 1, or 0 for padding.

        Returns (clips, 2), the logit of one source and the teacher's score; FRAME_OUTPUTS for
        each of (clips, frames); and (clips, 2 * width), the summary that the first two scores come from.
        """
        typical = level.sum(1, keepdim=True) / (HOPS_PER_FRAME * valid.sum(1)[:, None, None])
        maps = torch.stack([level * 4 - 1, (level - typical) * 6], 3).permute(0, 3, 1, 2)
        maps = self.stem(maps)
        maps = self.stages((maps + self.band_offsets.to(maps.dtype)).relu_())
        frames = self.project(maps.permute(0, 2, 3, 1).flatten(2))
        for block in self.blocks:
            frames = block(frames, valid)
        frames, weights = self.norm(frames), valid[..., None]
        pooled = [(frames * weights).sum(1) / weights.sum(1), (frames + (weights - 1) * 1e4).amax(1)]
        summary = torch.cat(pooled, 1)
        return self.clip_head(summary), self.frame_head(frames), summary
