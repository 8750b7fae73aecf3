"""Carry a mono sound from its position to each channel, directly and by way of a room."""

import math
from typing import NamedTuple

import numpy as np
import scipy  # which imports scipy.signal on first use

from solomix.audio.effects import convolved
from solomix.audio.space.layouts import SOUND_M_PER_S, Layout, diffuse_noise
from solomix.audio.space.position import Position
from solomix.audio.space.shoebox import Shoebox

SPREAD_RT60_S = 0.3
GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
# A moving source gets new filters often enough that each differs little from the one before.
STEP_DEG, STEP_SAMPLES_OF_DELAY = 2.0, 0.2
STEP_RANGE_S = (0.005, 0.05)
STEPS_AT_ONCE = 64


class Space(NamedTuple):
    """Every result is (channels, samples), and starts `layout.lead_samples` before the sound.

    The time that the direct sound takes to reach the centre is left out, so onsets stay where they are.
    """

    layout: Layout
    room: Shoebox | None
    rate_hz: int

    def placed(self, audio: np.ndarray, at: Position, number: int, until_s: float = math.inf) -> np.ndarray:
        """The sound of source `number`, with the echoes that arrive up to `until_s` after it."""
        tail = self._tail(at.distance_m, number, until_s)
        if not at.is_moving:
            return convolved(audio, _summed(self._early(at.points_m(np.zeros(1)), until_s)[0], tail))
        early = self._moving(audio, at, until_s)
        return _summed(early, convolved(audio, tail)) if tail.size else early

    def spread(self, audio: np.ndarray, number: int) -> np.ndarray:
        """The sound as if it came from all around, as a background does."""
        length = round(SPREAD_RT60_S * self.rate_hz)
        decay = np.geomspace(1, 1e-3, length, dtype=np.float32)
        return convolved(audio, self._noise(decay / np.linalg.norm(decay), number))

    def _early(self, sources_m: np.ndarray, until_s: float) -> np.ndarray:
        """(sources, channels, samples): the direct sound and the distinct echoes."""
        images_m = self.room.images_m(sources_m) if self.room and until_s else sources_m[:, None]
        paths_m = np.linalg.norm(images_m, axis=2)
        after_s = (paths_m - paths_m[:, :1]) / SOUND_M_PER_S
        gains = (after_s <= until_s) / paths_m * (self.room.decay(after_s) if self.room else 1)
        filters = self.layout.filters(images_m.reshape(-1, 3), self.rate_hz)
        filters = filters.reshape(*gains.shape, *filters.shape[1:]) * gains[..., None, None]
        count, _, channels, taps = filters.shape
        delays = np.rint(np.minimum(after_s, until_s) * self.rate_hz).astype(int)
        length = delays.max() + taps
        rows = length * np.arange(count * channels).reshape(count, 1, channels, 1)
        cells = rows + delays[..., None, None] + np.arange(taps)
        summed = np.bincount(cells.ravel(), filters.ravel(), count * channels * length)
        return summed.reshape(count, channels, length).astype(np.float32)

    def _tail(self, distance_m: float, number: int, until_s: float) -> np.ndarray:
        if not (self.room and until_s):
            return np.zeros((self.layout.num_channels, 0), np.float32)
        kept = round(min(until_s, self.room.rt60_s) * self.rate_hz)
        return self._noise(self.room.tail_envelope(distance_m, self.rate_hz)[:kept], number)

    def _noise(self, envelope: np.ndarray, number: int) -> np.ndarray:
        """Diffuse noise under `envelope`. Each room, and each source in it, gets another stretch."""
        noise, lead = diffuse_noise(self.layout, self.rate_hz), self.layout.lead_samples(self.rate_hz)
        first = (self.room.seed if self.room else 0) + int(number * GOLDEN_RATIO * noise.shape[1])
        stretch = noise.take(np.arange(lead + len(envelope)) + first % noise.shape[1], axis=1, mode="wrap")
        return stretch * np.concatenate([np.zeros(lead, np.float32), envelope])

    def _moving(self, audio: np.ndarray, at: Position, until_s: float) -> np.ndarray:
        """Cut the sound into overlapping frames whose windows sum to 1, and place each on its own."""
        speed_deg_per_s = math.hypot(at.azimuth_deg_per_s, at.elevation_deg_per_s)
        delay_per_s = math.radians(speed_deg_per_s) * self.layout.radius_m / SOUND_M_PER_S * self.rate_hz
        steps_per_s = max(speed_deg_per_s / STEP_DEG, delay_per_s / STEP_SAMPLES_OF_DELAY, 1)
        hop = round(np.clip(1 / steps_per_s, *STEP_RANGE_S) * self.rate_hz)
        frames = np.lib.stride_tricks.sliding_window_view(np.pad(audio, (hop, 2 * hop)), 2 * hop)[::hop]
        window = scipy.signal.get_window("hann", 2 * hop).astype(np.float32)
        points_m = at.points_m(np.minimum(np.arange(len(frames)) * hop, len(audio)) / self.rate_hz)
        placed = np.zeros((self.layout.num_channels, 0), np.float32)
        for first in range(0, len(frames), STEPS_AT_ONCE):
            some = slice(first, first + STEPS_AT_ONCE)
            responses = self._early(points_m[some], until_s)
            pieces = scipy.signal.fftconvolve((frames[some] * window)[:, None], responses, axes=2)
            if (missing := len(frames) * hop + pieces.shape[2] - placed.shape[1]) > 0:
                placed = np.pad(placed, ((0, 0), (0, missing)))
            for step, piece in enumerate(pieces, first):
                placed[:, step * hop : step * hop + piece.shape[1]] += piece
        return placed[:, hop:]


def _summed(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Adds the shorter into the longer."""
    shorter, longer = sorted((one, other), key=lambda audio: audio.shape[1])
    longer[:, : shorter.shape[1]] += shorter
    return longer
