"""Choose which stretch of a clip to use and where it starts, so that it sounds and overlaps the base."""

from typing import NamedTuple

import numpy as np

from solomix.corpus.bank import Bank
from solomix.corpus.bank_files import FULL_SCALE
from solomix.mixing.pool import Rng

QUICK_TRIES = 8
WANTED_OVERLAP_BLOCKS = 10
# A stretch counts only if it comes within 20 dB of the clip's peak. Or a faint tail would be amplified.
MIN_PEAK = FULL_SCALE / 10


class Place(NamedTuple):
    """In blocks."""

    first: int  # in the bank
    size: int
    onset: int


def place(bank: Bank, row: int, window: int, base: Place | None, rng: Rng) -> Place:
    first, count = bank.first_blocks[row], bank.num_blocks[row]
    for _ in range(QUICK_TRIES):
        shift = int(rng() * (abs(count - window) + 1))
        if count <= window:
            spot = Place(first, count, shift)
        else:
            spot = Place(first + shift, window, 0)
            peaks = bank.peaks[spot.first : spot.first + window]
            if peaks.item(peaks.argmax()) < MIN_PEAK:
                continue
        if base is None or _overlaps(bank.active, base, spot):
            return spot
    # Sparse sounds seldom meet by chance, so put a loud moment of each at the same time.
    at = base.onset + loud_block(bank, base.first, base.size, rng) if base else int(rng() * window)
    onset = at - loud_block(bank, first, count, rng)
    if base is None:
        onset = min(0, max(onset, window - count))
    lost = max(0, -onset)
    return Place(first + lost, min(count - lost, window - onset - lost), onset + lost)


def _overlaps(active: np.ndarray, one: Place, other: Place) -> bool:
    start = max(one.onset, other.onset)
    count = min(one.onset + one.size, other.onset + other.size) - start
    if count <= 0:
        return False
    first, second = one.first + start - one.onset, other.first + start - other.onset
    shared = np.count_nonzero(active[first : first + count] & active[second : second + count])
    return bool(shared >= min(WANTED_OVERLAP_BLOCKS, (one.size + 1) // 2, (other.size + 1) // 2))


def loud_block(bank: Bank, first: int, count: int, rng: Rng) -> int:
    powers = bank.powers[first : first + count]
    loud = np.flatnonzero(powers >= powers.item(powers.argmax()) / 10)
    return loud.item(int(rng() * len(loud)))
