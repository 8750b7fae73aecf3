"""Random stretches of a bank's clips, and the effects that vary them."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from solomix.audio.effects import Effect, Equaliser, Fade, Loop, Speed
from solomix.audio.rooms import MeasuredRoom, Room
from solomix.audio.spectrogram import RATE_HZ
from solomix.audio.synthesis import log_uniform
from solomix.corpus.bank import Bank
from solomix.mixing.recipe import Stem

ENERGETIC_WINDOWS = 5
BLOCKS_PER_START = 5


def event(
    rng: Generator, bank: Bank, row: int, wanted: int, effects: tuple[Effect, ...], after: Stem | None = None
) -> tuple[Stem, int]:
    """Up to `wanted` samples of a clip, and how many they are after `effects`.

    It is one of the clip's five most energetic windows or, `after` another, a loud one that avoids it.
    """
    size, powers = bank.block_samples, bank.powers[bank.blocks(row)]
    speed = next((effect.factor for effect in effects if isinstance(effect, Speed)), 1.0)
    count = max(1, min(len(powers), int(wanted * speed) // size))
    energy = np.concatenate([[0], np.cumsum(powers, dtype=np.float64)])
    starts = np.append(np.arange(0, len(powers) - count, BLOCKS_PER_START), len(powers) - count)
    energies, starts = energy[starts + count] - energy[starts], bank.lead_samples[row] + starts * size
    if after is None:
        best = np.argsort(-energies, kind="stable")[: min(ENERGETIC_WINDOWS, np.count_nonzero(energies) or 1)]
        start = starts[rng.choice(best)]
    else:
        weights = (energies / energies.max()) ** 2
        if after.clip_id == bank.clip_ids[row]:
            ends = np.minimum(starts + count * size, after.start_sample + after.num_samples)
            shared = (ends - np.maximum(starts, after.start_sample)).clip(0) / (count * size)
            weights *= 0.002**shared
        start = rng.choice(starts, p=weights / weights.sum())
    return Stem(bank.clip_ids[row], int(start), count * size, 0, 0.0, effects), round(count * size / speed)


def background(rng: Generator, bank: Bank, row: int, window: int, effects: tuple[Effect, ...]) -> Stem:
    """Any part of a clip, looped to fill the window."""
    size, active = bank.block_samples, bank.active[bank.blocks(row)]
    count = min(len(active), round(1.4 * window) // size + 1)
    first = min(int(rng.choice(np.flatnonzero(active))), len(active) - count)
    steady = tuple(effect for effect in effects if isinstance(effect, Speed | Equaliser))
    start = bank.lead_samples[row] + first * size
    return Stem(bank.clip_ids[row], start, count * size, 0, 0.0, (*steady, Loop(window)))


def effects(rng: Generator, room: Effect | None, fastest: float) -> tuple[Effect, ...]:
    drawn: list[Effect] = []
    if rng.random() < 0.7:
        drawn.append(Speed(log_uniform(rng, 1 / fastest, fastest)))
    if rng.random() < 0.5:
        drawn.append(Fade(round(log_uniform(rng, 0.002, 0.05) * RATE_HZ)))
    if rng.random() < 0.5:
        drawn.append(Equaliser(tuple(rng.normal(0, 5, rng.integers(3, 9)).tolist())))
    if isinstance(room, Room):  # each source has its own place in it
        room = Room(room.rt60_s, room.direct_to_reverberant_db + rng.normal(0, 3), int(rng.integers(1 << 31)))
    return (*drawn, room) if room else tuple(drawn)


def varied(rng: Generator, effects: tuple[Effect, ...]) -> tuple[Effect, ...]:
    """For a source's next take, since no two barks are the same."""
    if rng.random() < 0.3:
        return effects
    speed = next((effect.factor for effect in effects if isinstance(effect, Speed)), 1.0)
    return Speed(speed * rng.lognormal(0, 0.04)), *(each for each in effects if not isinstance(each, Speed))


def room(rng: Generator, chance: float, responses: Sequence[str]) -> Effect | None:
    if rng.random() >= chance:
        return None
    if responses and rng.random() < 0.6:
        return MeasuredRoom(responses[int(rng.integers(len(responses)))], rng.uniform(0, 18))
    return Room(log_uniform(rng, 0.15, 1.3), rng.uniform(-3, 16), 0)
