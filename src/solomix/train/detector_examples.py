"""From a sampled recipe to the detector's inputs and targets."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from solomix.audio import levels, spectrogram
from solomix.corpus.bank import Bank
from solomix.mixing.render import render
from solomix.mixing.solo_sampler import SoloExample
from solomix.models.detector_input import BANDS, FRAME_SAMPLES, HOPS_PER_FRAME, band_power, heard_span
from solomix.models.detector_network import SHARED_BANDS

BAND_CENTRES_HZ = spectrogram.band_edges_hz(BANDS)[1:-1]
# A source sounds in a frame that is within 30 dB of its own loudest, and 45 dB of the loudest of all.
OWN_RANGE, OVERALL_RANGE = 10**-3.0, 10**-4.5


class View(NamedTuple):
    level: np.ndarray  # (hops, BANDS)
    frame_targets: np.ndarray  # (frames, 1 + SHARED_BANDS), as the network returns them


def alone_and_mixed(
    example: SoloExample, bank: Bank, band_gains: np.ndarray | float = 1.0
) -> tuple[View, View]:
    made, sources = render(example.recipe, bank), np.array(example.source_of_stem)
    tracks = [made.stems[sources == source].sum(axis=0) for source in range(sources.max() + 1)]
    alone = made.stems[sources <= 0].sum(axis=0)
    alone_level = spectrogram.relative_level(band_power(alone[heard_span(alone)]) * band_gains)
    alone_targets = np.zeros((len(alone_level) // HOPS_PER_FRAME, 1 + SHARED_BANDS), np.float32)
    alone_targets[:, 0] = 1

    span = heard_span(made.mixture)
    power = band_power(made.mixture[span]) * band_gains
    weaker = np.minimum(band_power(tracks[0][span]), band_power((made.mixture - alone)[span])) * band_gains
    shared = spectrogram.relative_level(weaker, float(power.sum(axis=1).max()))
    shared = shared.reshape(-1, HOPS_PER_FRAME, SHARED_BANDS, BANDS // SHARED_BANDS).mean(axis=(1, 3))
    powers = np.array([levels.block_powers(track[span], FRAME_SAMPLES) for track in tracks])
    sounding = powers > np.maximum(
        powers.max(axis=1, keepdims=True) * OWN_RANGE, powers.max() * OVERALL_RANGE
    )
    mixed_targets = np.column_stack([sounding.sum(axis=0) < 2, shared])
    return View(alone_level, alone_targets), View(spectrogram.relative_level(power), mixed_targets)


def recorder_response(rng: Generator) -> np.ndarray:
    """Power gains by band: sometimes a low sample rate or a codec, sometimes a small microphone."""
    gains = np.ones(BANDS)
    if rng.random() < 0.25:
        cutoff_hz = rng.choice([3_750, 3_750, 5_150, rng.uniform(3_400, 7_000)])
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
    targets = np.zeros((len(views), frames, 1 + SHARED_BANDS), np.float32)
    for row, view in enumerate(views):
        level[row, : len(view.level)] = view.level
        valid[row, : len(view.frame_targets)] = 1
        targets[row, : len(view.frame_targets)] = view.frame_targets
    return torch.from_numpy(level), torch.from_numpy(valid), torch.from_numpy(targets)
