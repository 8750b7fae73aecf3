"""Blocks of a file's own samples, each with its place on the file's clock, and how they become mono."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

BLOCK_VALUES = 1 << 21  # over all channels: 8 MB, whatever the file holds
CELL_S = 0.5  # channels are checked for cancelling in cells of this length, counted from the file's start
HEAD_CELLS = 20  # the first ten seconds decide a file's polarity
OPPOSED_CORRELATION = -0.7
CANCELLED_POWER_RATIO = 1 / 16
AUDIBLE_POWER = 1e-8


class Block(NamedTuple):
    samples: np.ndarray  # (frames, channels)
    rate_hz: int
    first: int  # the number of its first frame, at its own rate

    @property
    def form(self) -> tuple[int, int]:
        return self.rate_hz, self.samples.shape[1]

    def within(self, start_s: float, end_s: float | None) -> slice:
        last = None if end_s is None else max(0, round(end_s * self.rate_hz) - self.first)
        return slice(max(0, round(start_s * self.rate_hz) - self.first), last)


class Polarity(NamedTuple):
    """How a file's channels are wired. It is decided once, so that every stretch has the same sign."""

    signs: np.ndarray  # -1 for a channel that is wired in reverse
    loudness: np.ndarray  # of two channels that cancel, the one that is louder here keeps its sign

    @classmethod
    def of(cls, head: np.ndarray) -> "Polarity":
        products = channel_products(head)
        return cls(np.where(_correlations(products) < OPPOSED_CORRELATION, -1, 1), products.diagonal())


def channel_products(samples: np.ndarray) -> np.ndarray:
    """(channels, channels). Raises ValueError for samples that are not sound."""
    with np.errstate(over="ignore", invalid="ignore"):
        products = samples.T @ samples
    if not np.isfinite(products).all():
        raise ValueError("holds NaN, infinite or absurdly large samples; export it again")
    return products


def in_whole_cells(blocks: Iterable[Block]) -> Iterator[Block]:
    """Cut blocks of several channels again, at places that do not depend on where reading began."""
    for (rate_hz, channels), run in itertools.groupby(blocks, lambda block: block.form):
        if channels == 1:
            yield from run
            continue
        cell = _cell_frames(rate_hz)
        size = cell * min(max(1, BLOCK_VALUES // (cell * channels)), HEAD_CELLS)
        held: list[np.ndarray] = []
        first = end = 0
        for samples, _, start in run:
            if not held:
                first = end = start
            while len(samples):
                held.append(samples[: size - end % size])
                samples, end = samples[len(held[-1]) :], end + len(held[-1])
                if not end % size:
                    yield Block(_joined(held), rate_hz, first)
                    held, first = [], end
        if held:
            yield Block(_joined(held), rate_hz, first)


def mix_down(block: Block, polarity: Polarity | None) -> np.ndarray:
    """The mean of the channels, with any that would cancel the others turned over."""
    samples, channels = block.samples, block.samples.shape[1]
    if channels == 1:
        channel_products(samples)
        return np.ascontiguousarray(samples[:, 0])
    if polarity is None or len(polarity.signs) != channels:
        polarity = Polarity(np.ones(channels), np.ones(channels))
    with np.errstate(over="ignore", invalid="ignore"):
        mono = samples @ (polarity.signs / channels).astype(np.float32)
    channel_products(mono[:, None])
    size = _cell_frames(block.rate_hz)
    for start in range(-(block.first % size), len(samples), size):
        cell = slice(max(0, start), start + size)
        values, mean = samples[cell].ravel(), mono[cell]
        if mean @ mean * channels < CANCELLED_POWER_RATIO * (values @ values):  # rare, and quick to rule out
            mono[cell] = samples[cell] @ (_rescuing_signs(samples[cell], polarity) / channels)
    return mono


def _rescuing_signs(cell: np.ndarray, polarity: Polarity) -> np.ndarray:
    """The file's own signs, unless they lose most of the sound in this cell."""
    wired = (cell - cell.mean(axis=0)) * polarity.signs
    products = wired.T @ wired
    correlations = _correlations(products)
    turns = np.where(correlations < OPPOSED_CORRELATION, -1, 1)
    # The loudest channel may differ from cell to cell, so the same one must keep its sign in all.
    turns *= turns[np.where(abs(correlations) > -OPPOSED_CORRELATION, polarity.loudness, -1).argmax()]
    rescued = turns @ products @ turns
    is_lost = products.sum() < CANCELLED_POWER_RATIO * rescued and rescued > AUDIBLE_POWER * cell.size
    return polarity.signs * turns if is_lost else polarity.signs


def _correlations(products: np.ndarray) -> np.ndarray:
    """Of each channel with the loudest one."""
    norms = np.sqrt(products.diagonal(), dtype=np.float64)
    return products[norms.argmax()] / np.maximum(norms * norms.max(), np.finfo(np.float64).tiny)


def _cell_frames(rate_hz: int) -> int:
    return max(1, int(rate_hz * CELL_S))


def _joined(pieces: list[np.ndarray]) -> np.ndarray:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
