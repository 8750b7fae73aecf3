"""From a sampled recipe to the detector's inputs and targets."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from solomix.audio import levels, spectrogram
from solomix.corpus.bank import Bank
from solomix.detector.inputs import BANDS, FRAME_SAMPLES, HOPS_PER_FRAME, band_power, heard_span
from solomix.detector.training.network import FRAME_OUTPUTS, SHARED_BANDS
from solomix.detector.training.sampler import SoloExample
from solomix.mixing.render import render

BAND_CENTRES_HZ = spectrogram.band_edges_hz(BANDS)[1:-1]
# A source sounds in a frame that is within 35 dB of its own loudest, and 45 dB of the loudest of all.
OWN_RANGE, OVERALL_RANGE = 10**-3.5, 10**-4.5
SHORT_PAUSE_FRAMES = 5


class View(NamedTuple):
    level: np.ndarray  # (hops, BANDS)
    frame_targets: np.ndarray  # the network's FRAME_OUTPUTS, for each frame


def alone_and_mixed(
    example: SoloExample, bank: Bank, classes: np.ndarray, band_gains: np.ndarray | float = 1.0
) -> tuple[View, View]:
    """`classes` has a row for each clip: one-hot, or zeros if its class is too rare to learn."""
    made, sources = render(example.recipe, bank), np.array(example.source_of_stem)
    tracks = [made.stems[sources == source].sum(axis=0) for source in range(sources.max() + 1)]
    classes, alone = classes[list(example.source_rows)], made.stems[sources <= 0].sum(axis=0)

    span = heard_span(alone)
    alone_level = spectrogram.relative_level(band_power(alone[span]) * band_gains)
    nothing_shared = np.zeros((len(alone_level) // HOPS_PER_FRAME, SHARED_BANDS))
    alone_view = View(alone_level, _frame_targets([tracks[0][span]], nothing_shared, classes[:1]))

    span = heard_span(made.mixture)
    power = band_power(made.mixture[span]) * band_gains
    weaker = np.minimum(band_power(tracks[0][span]), band_power((made.mixture - alone)[span])) * band_gains
    shared = spectrogram.relative_level(weaker, float(power.sum(axis=1).max()))
    shared = shared.reshape(-1, HOPS_PER_FRAME, SHARED_BANDS, BANDS // SHARED_BANDS).mean(axis=(1, 3))
    targets = _frame_targets([track[span] for track in tracks], shared, classes)
    return alone_view, View(spectrogram.relative_level(power), targets)


def _frame_targets(tracks: list[np.ndarray], shared: np.ndarray, classes: np.ndarray) -> np.ndarray:
    powers = np.array([levels.block_powers(track, FRAME_SAMPLES) for track in tracks])
    loudness = (powers / (powers.max() or 1)) ** 0.25
    shares = loudness / np.maximum(loudness.sum(axis=0), 0.3)  # they fade out as the frame falls silent
    return np.column_stack([solo_frames(powers), shared, shares.T @ classes])


def solo_frames(powers: np.ndarray) -> np.ndarray:
    """From (sources, frames): False where sources overlap, and from one source's end to another's start."""
    loudest = powers.max(axis=1, keepdims=True)
    present = powers > np.maximum(loudest * OWN_RANGE, loudest.max() * OVERALL_RANGE)
    for flags in present:
        for start, end in levels.runs(~flags):
            flags[start:end] = start > 0 and end < len(flags) and end - start <= SHORT_PAUSE_FRAMES
    solo, heard = present.sum(axis=0) < 2, np.flatnonzero(present.any(axis=0))
    for change in np.flatnonzero((present[:, heard[1:]] != present[:, heard[:-1]]).any(axis=0)):
        before, after = heard[change], heard[change + 1]
        if after > before + 1 or (solo[before] and solo[after]):
            solo[before : after + 1] = False
    return solo


def recorder_response(rng: Generator) -> np.ndarray:
    """Power gains by band: sometimes a low sample rate or a codec, sometimes a small microphone."""
    gains = np.ones(BANDS)
    if rng.random() < 0.3:
        cutoff_hz = rng.choice([3_750, 3_750, 3_750, 5_150, rng.uniform(3_400, 7_000)])
        gains /= 1 + (BAND_CENTRES_HZ / cutoff_hz) ** 120
    if rng.random() < 0.15:
        gains /= 1 + (rng.uniform(60, 300) / BAND_CENTRES_HZ) ** 6
    return gains.astype(np.float32)


def stacked(views: list[View]) -> tuple[Tensor, Tensor, Tensor]:
    """Levels, validity and frame targets, padded to one of few lengths so that kernels are reused."""
    longest = max(len(view.frame_targets) for view in views)
    step = max(4, 1 << max(0, longest.bit_length() - 3))
    frames = -(-longest // step) * step
    level = np.zeros((len(views), frames * HOPS_PER_FRAME, BANDS), np.float32)
    valid = np.zeros((len(views), frames), np.float32)
    targets = np.zeros((len(views), frames, sum(FRAME_OUTPUTS)), np.float32)
    for row, view in enumerate(views):
        level[row, : len(view.level)] = view.level
        valid[row, : len(view.frame_targets)] = 1
        targets[row, : len(view.frame_targets)] = view.frame_targets
    return torch.from_numpy(level), torch.from_numpy(valid), torch.from_numpy(targets)
