"""Judging from each sound's level at the microphone, taken as normally distributed."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import erfc, hypot, sqrt

import numpy as np

from solomix.judges.judge import Answers, Chances, Judge, Pair

SAME_WITHIN_DB = 4.0  # two sounds that differ by less are "about as loud"
ROOT_TWO = sqrt(2)


@dataclass(frozen=True)
class LevelAnswers(Answers):
    known: np.ndarray
    level_db: np.ndarray
    spread_db: np.ndarray  # standard deviation

    def partners(self, base: int) -> None:
        return None

    def chances(self, base: int, candidate: int) -> Chances:
        level_db, spread_db = self.level_db.item, self.spread_db.item
        above_db = level_db(candidate) - level_db(base)
        scale_db = ROOT_TWO * hypot(spread_db(base), spread_db(candidate))
        far = 0.5 * erfc((SAME_WITHIN_DB + above_db) / scale_db)
        close = 0.5 * erfc((SAME_WITHIN_DB - above_db) / scale_db)
        return far, 1.0 - (far + close), close


class LevelJudge(Judge):
    """Costs one evaluation a description rather than one a pair. Swapping the two swaps the answer."""

    @abstractmethod
    def levels(self, descriptions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each description's level and spread in dB, NaN where it is unknown."""

    def prepare(self, descriptions: Sequence[str], seed: int) -> LevelAnswers:
        level_db, spread_db = self.levels(descriptions)
        return LevelAnswers(~np.isnan(level_db), level_db, spread_db)

    def ask(self, pairs: Sequence[Pair]) -> np.ndarray:
        rows = {text: row for row, text in enumerate(dict.fromkeys(chain.from_iterable(pairs)))}
        answers = self.prepare(list(rows), seed=0)
        return np.array([answers.chances(rows[base], rows[other]) for base, other in pairs]).reshape(-1, 3)
