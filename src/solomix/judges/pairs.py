"""Answers that exist only for certain pairs, as an LLM or a table of pairs gives them."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from solomix.judges.judge import Answers, Chances


@dataclass(frozen=True)
class PairAnswers(Answers):
    """A sparse matrix: base b's answers are rows `starts[b]` to `starts[b + 1]`."""

    known: np.ndarray
    starts: np.ndarray  # (descriptions + 1,)
    candidates: np.ndarray  # (pairs,)
    rows: np.ndarray  # (pairs, 3)

    @classmethod
    def of(cls, known: np.ndarray, pairs: np.ndarray, chances: np.ndarray) -> "PairAnswers":
        """From (pairs, 2) indexes and their (pairs, 3) chances, in any order."""
        order = np.lexsort((pairs[:, 1], pairs[:, 0]))
        starts = np.searchsorted(pairs[order, 0], np.arange(len(known) + 1))
        return cls(known, starts, pairs[order, 1], chances[order])

    def partners(self, base: int) -> np.ndarray:
        return self.candidates[self.starts.item(base) : self.starts.item(base + 1)]

    def chances(self, base: int, candidate: int) -> Chances:
        end = self.starts.item(base + 1)
        row = bisect_left(self.candidates.data, candidate, self.starts.item(base), end)
        if row == end or self.candidates.item(row) != candidate:
            raise KeyError(f"Description {candidate} is not a partner of description {base}.")
        chance = self.rows.item
        return chance(3 * row), chance(3 * row + 1), chance(3 * row + 2)
