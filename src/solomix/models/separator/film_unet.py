"""AudioSep's residual U-Net, steered by a query. Maps are (batch, channels, time, frequency)."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Film(nn.Module):
    """Batch norm, a shift (and perhaps a scale) from the query, and a leaky ReLU."""

    def __init__(self, channels: int, query_width: int, scales: bool, momentum: float) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(channels, momentum=momentum)
        self.shift = nn.Linear(query_width, channels)
        self.scale = nn.Linear(query_width, channels) if scales else None

    def forward(self, maps: Tensor, query: Tensor) -> Tensor:
        maps, shift = self.norm(maps), self.shift(query)[:, :, None, None]
        if self.scale is not None:
            maps = maps * (1 + self.scale(query))[:, :, None, None]
        return functional.leaky_relu_(maps + shift)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, film: partial[Film]) -> None:
        super().__init__()
        self.film1, self.conv1 = film(inputs), nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.film2, self.conv2 = film(outputs), nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, maps: Tensor, query: Tensor) -> Tensor:
        return self.shortcut(maps) + self.conv2(self.film2(self.conv1(self.film1(maps, query)), query))


class Up(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, stride: tuple[int, int], film: partial[Film], adds: bool
    ) -> None:
        super().__init__()
        self.film, self.conv = film(inputs), nn.ConvTranspose2d(inputs, outputs, stride, stride, bias=False)
        self.block, self.adds = Residual(outputs if adds else 2 * outputs, outputs, film), adds

    def forward(self, maps: Tensor, skip: Tensor, query: Tensor) -> Tensor:
        maps = self.conv(self.film(maps, query))
        return self.block(maps + skip if self.adds else torch.cat([maps, skip], 1), query)


class FilmUNet(nn.Module):
    """`widths` has one more entry than `strides`: the centre's."""

    def __init__(
        self,
        widths: Sequence[int],
        strides: Sequence[tuple[int, int]],
        film: partial[Film],
        adds_skips: bool = False,
    ) -> None:
        super().__init__()
        self.strides = strides
        self.down = nn.ModuleList(Residual(a, b, film) for a, b in pairwise([widths[0], *widths]))
        steps = zip(pairwise(widths[::-1]), strides[::-1], strict=True)
        self.up = nn.ModuleList(Up(a, b, stride, film, adds_skips) for (a, b), stride in steps)
        self.frames_multiple, self.bins_multiple = (math.prod(each) for each in zip(*strides, strict=True))

    def forward(self, maps: Tensor, query: Tensor) -> Tensor:
        maps, skips = maps.contiguous(memory_format=torch.channels_last), []
        for block, stride in zip(self.down, self.strides, strict=False):
            skips.append(block(maps, query))
            maps = functional.avg_pool2d(skips[-1], stride)
        maps = self.down[-1](maps, query)
        for block in self.up:
            maps = block(maps, skips.pop(), query)
        return maps
