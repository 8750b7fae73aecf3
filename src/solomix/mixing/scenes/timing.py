"""Choose the stretch of a clip that an event of a scene uses, and when it starts."""

from collections.abc import Iterator

import numpy as np

from solomix.corpus.bank import Bank
from solomix.mixing.placement import WANTED_OVERLAP_BLOCKS, loud_block, place
from solomix.mixing.pool import Rng
from solomix.mixing.recipe import Stem
from solomix.mixing.scenes.distributions import Distribution
from solomix.mixing.scenes.spec import SHORTEST_EVENT_S, Group, Sounds

ONSET_TRIES = 16


def with_excerpt(stem: Stem, wanted: int, sounds: Sounds, bank: Bank, rng: Rng) -> Stem:
    """The stem with up to `wanted` samples of its clip, which are never silent."""
    row, size = bank.rows[stem.clip_id], bank.block_samples
    lead, total = bank.lead_samples[row], bank.num_blocks[row] * size
    count, first = min(max(wanted, size), total), 0
    if count < total:
        first = -1
        if sounds.source_time_s:
            first = min(max(0, round(sounds.source_time_s.draw(rng) * bank.rate_hz) - lead), total - count)
        if first < 0 or not bank.active[_blocks(bank, row, first, count)].any():
            first = (place(bank, row, count // size, None, rng).first - bank.first_blocks[row]) * size
            first = min(first, total - count)
    return stem._replace(start_sample=lead + first, num_samples=count)


def _blocks(bank: Bank, row: int, first: int, count: int) -> slice:
    """The bank's blocks that lie wholly within `count` samples from `first`."""
    size, own = bank.block_samples, bank.first_blocks[row]
    return slice(own + -(-first // size), own + (first + count) // size)


class Timeline:
    """Places the events of one mixture, one after another."""

    def __init__(self, bank: Bank, num_samples: int, max_overlap: int | None, is_packed: bool) -> None:
        """With `is_packed`, an event takes the earliest free time, which wastes the least room."""
        self.bank, self.size, self.num_samples = bank, bank.block_samples, num_samples
        self.latest = max(0, num_samples - round(SHORTEST_EVENT_S * bank.rate_hz))
        self.max_overlap, self.is_packed = max_overlap, is_packed
        self.sounding = np.zeros(-(-num_samples // self.size), int)  # how many events, in each block
        self.stems: list[Stem] = []

    def add(self, stem: Stem, group: Group, rng: Rng) -> bool:
        """False if `max_overlap` leaves no room for it."""
        for placed in self._tries(stem, group, rng):
            if self.max_overlap:
                end = placed.onset_sample + placed.sounding_samples
                blocks = self.sounding[placed.onset_sample // self.size : -(-end // self.size)]
                if blocks.max() >= self.max_overlap:
                    continue
                blocks += 1
            self.stems.append(placed)
            return True
        return False

    def _tries(self, stem: Stem, group: Group, rng: Rng) -> Iterator[Stem]:
        length = stem.sounding_samples
        last_whole = max(0, self.num_samples - length)
        if isinstance(group.onset_s, Distribution):
            for _ in range(ONSET_TRIES):
                onset = round(group.onset_s.draw(rng) * self.bank.rate_hz)
                yield self._at(stem, min(onset, last_whole if group.keep_whole else self.latest), group, rng)
        elif group.onset_s == "overlap" and self.stems:
            yield from self._overlapping(stem, last_whole, rng)
        else:
            last = self.latest if group.onset_s == "anywhere" and not group.keep_whole else last_whole
            if len(onsets := self._free_blocks(last // self.size + 1, -(-length // self.size))):
                block = int(onsets[0 if self.is_packed else int(rng() * len(onsets))])
                yield self._at(stem, block * self.size, group, rng)

    def _free_blocks(self, count: int, length: int) -> np.ndarray | range:
        """Those of the first `count` blocks at which an event of `length` blocks may start."""
        if not self.max_overlap:
            return range(count)
        full = np.concatenate([[0], np.cumsum(self.sounding >= self.max_overlap)])
        return np.flatnonzero(full[np.minimum(np.arange(count) + length, len(full) - 1)] == full[:count])

    def _at(self, stem: Stem, onset: int, group: Group, rng: Rng) -> Stem:
        """An event that would run past the end is cut there, before its effects, so that it still fades."""
        stem, room = stem._replace(onset_sample=onset), self.num_samples - onset
        if (length := stem.sounding_samples) <= room:
            return stem
        cut = stem._replace(num_samples=stem.num_samples * room // length)
        is_audible = self.bank.active[self._blocks_of(cut)].any()
        return cut if is_audible else with_excerpt(cut, cut.num_samples, group, self.bank, rng)

    def _overlapping(self, stem: Stem, last_whole: int, rng: Rng) -> Iterator[Stem]:
        base, size = self.stems[0], self.size
        first, own, bases = base.onset_sample // size, self._activity(stem), self._activity(base)
        wanted = min(WANTED_OVERLAP_BLOCKS, (own.sum() + 1) // 2, (bases.sum() + 1) // 2)
        in_window = np.concatenate(
            [np.zeros(first, bool), bases, np.zeros(len(self.sounding) + len(own), bool)]
        )
        for _ in range(ONSET_TRIES):
            block = int(rng() * (last_whole // size + 1))
            if np.count_nonzero(in_window[block : block + len(own)] & own) >= max(1, wanted):
                yield stem._replace(onset_sample=block * size)
        # Sparse sounds seldom meet by chance, so put a loud moment of each at the same time.
        at = min(base.onset_sample + self._loud_sample(base, rng), self.num_samples - size)
        onset, ratio = at - self._loud_sample(stem, rng), stem.num_samples / stem.sounding_samples
        lost = round(max(0, -onset) * ratio)
        kept = min(stem.num_samples - lost, max(size, int((self.num_samples - max(0, onset)) * ratio)))
        yield stem._replace(
            start_sample=stem.start_sample + lost, num_samples=kept, onset_sample=max(0, onset)
        )

    def _blocks_of(self, stem: Stem) -> slice:
        row = self.bank.rows[stem.clip_id]
        return _blocks(self.bank, row, stem.start_sample - self.bank.lead_samples[row], stem.num_samples)

    def _activity(self, stem: Stem) -> np.ndarray:
        """Whether it sounds in each block from its onset, after any stretch."""
        active = self.bank.active[self._blocks_of(stem)]
        count = len(active) * stem.sounding_samples // stem.num_samples
        return active[np.arange(count) * len(active) // max(1, count)]

    def _loud_sample(self, stem: Stem, rng: Rng) -> int:
        """The start of one of its loud blocks, from its onset and after any stretch."""
        blocks, row = self._blocks_of(stem), self.bank.rows[stem.clip_id]
        if blocks.stop <= blocks.start:
            return 0
        block = blocks.start + loud_block(self.bank, blocks.start, blocks.stop - blocks.start, rng)
        in_clip = self.bank.lead_samples[row] + (block - self.bank.first_blocks[row]) * self.size
        return (in_clip - stem.start_sample) * stem.sounding_samples // stem.num_samples
