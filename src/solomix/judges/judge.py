"""What every judge offers: the chances that a candidate sound is far, same or close beside a base."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

ANSWER_WORDS = ("far", "same", "close")
CHANCE_COLUMNS = tuple(f"p_{word}" for word in ANSWER_WORDS)

Pair = tuple[str, str]  # base, candidate
Chances = tuple[float, float, float]  # in the order of ANSWER_WORDS


class Answers(ABC):
    """A judge's answers about one list of descriptions, by index.

    It holds only arrays, so it pickles, and forked workers share it without copying.
    """

    known: np.ndarray  # one bool a description: False where it means nothing to the judge

    @abstractmethod
    def partners(self, base: int) -> np.ndarray | None:
        """The candidates that have an answer beside `base`, ascending. None stands for every known one."""

    @abstractmethod
    def chances(self, base: int, candidate: int) -> Chances:
        """The answer for a known base and one of its partners."""


class Judge(ABC):
    name: str  # `load_judge` reads it back. It never holds a secret.
    fingerprint: str | None = None  # of a table's answers, which can change under the same name

    @abstractmethod
    def ask(self, pairs: Sequence[Pair]) -> np.ndarray:
        """(pairs, 3) chances. A pair that the judge cannot answer gets a row of NaN."""

    @abstractmethod
    def prepare(self, descriptions: Sequence[str], seed: int) -> Answers:
        """Do all the slow work for a corpus's distinct descriptions, so that mixing runs no model."""
