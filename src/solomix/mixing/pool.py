"""Which clips may share a mixture, and how to draw them."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from random import Random

import numpy as np
import polars as pl

from solomix.corpus.alike import ancestries, too_alike
from solomix.corpus.bank import OUT_OF_BAND
from solomix.judges.judge import Answers
from solomix.mixing.target_weights import target_weights

QUICK_DRAWS = 24
TURNS_PER_WEIGHT = 10
NO_DESCRIPTION = -1

# Names a list of clips to draw from: "event", "base", "background", or one that a scene adds.
Role = Hashable
Rng = Callable[[], float]  # uniform in [0, 1)
# A clip's row, and the index of the description that it goes by in this mixture.
Member = tuple[int, int]


def descriptions_of(clips: pl.DataFrame) -> pl.Series:
    """A list for each clip: its captions, or else its label, or else nothing."""
    captions = pl.col("captions")
    texts = pl.when(captions.list.len() > 0).then(captions).otherwise(pl.concat_list("label"))
    return clips.select(texts.list.drop_nulls()).to_series()


class Pool:
    """Two clips clash if they share a recording or a caption, or if their labels are too alike."""

    def __init__(
        self,
        clips: pl.DataFrame,
        descriptions: Sequence[str],
        answers: Answers | None,
        settings: np.ndarray | None,
        allow_same_label: bool,
        speakers: pl.Series | None = None,
    ) -> None:
        index = {text: number for number, text in enumerate(descriptions)}
        self.descriptions = [*descriptions, None]  # so that NO_DESCRIPTION finds None
        self.described = [
            tuple(index[text] for text in texts) or (NO_DESCRIPTION,)
            for texts in descriptions_of(clips).to_list()
        ]
        self.labels: list[str | None] = clips["label"].to_list()
        self.speakers = None if speakers is None else speakers.rank("dense").to_list()
        self.recordings = clips["recording"].rank("dense").to_list()
        self.ancestries, self.allow_same_label = ancestries(clips), allow_same_label
        self.answers = answers
        self.is_known = [*(answers.known.tolist() if answers else [False] * len(descriptions)), False]
        self.settings = None if settings is None else [*settings.tolist(), 0]
        is_background, is_usable = clips["is_background"].to_numpy(), ~clips[OUT_OF_BAND].to_numpy()
        events = np.flatnonzero(is_usable & ~is_background).tolist()
        # A clip with no description cannot be asked for, so it is a base only where no clip has one.
        bases = [row for row in events if self.described[row][0] != NO_DESCRIPTION] or events
        self.rows: dict[Role, list[int]] = {
            "event": events,
            "base": bases,
            "background": np.flatnonzero(is_usable & is_background).tolist(),
        }
        self.target_weights = target_weights(clips)
        self._kinds: dict[Role, dict[int, list[list[int]]]] = {}

    def turns(self, rows: Sequence[int], seed: int) -> "Turns":
        """The order in which `rows` are the base. With target weights, a row has several turns in a lap."""
        if weights := self.target_weights:
            rows = [row for row in rows for _ in range(max(1, round(TURNS_PER_WEIGHT * weights[row])))]
        return Turns(rows, seed)

    def member(self, row: int, rng: Rng) -> Member:
        choices = self.described[row]
        return row, choices[int(rng() * len(choices))]

    def draw(
        self,
        role: Role,
        others: Sequence[Member],
        rng: Rng,
        is_judged: bool = False,
        may_repeat: bool = False,
    ) -> Member | None:
        """A clip that goes with `others`, or None if there is none. A "base" is drawn as an absent query.

        With `is_judged`, the judge must have compared it with the first of `others`.
        With `may_repeat`, it may come from the recording of one of them.
        """
        rows, used = self.rows[role], () if may_repeat else others
        may_be_alike = self.allow_same_label and role != "base"
        partners = None
        if is_judged and self.answers and self.is_known[base := others[0][1]]:
            partners = self.answers.partners(base)
        for _ in range(QUICK_DRAWS if partners is None else 0):
            member = self.member(rows[int(rng() * len(rows))], rng)
            if self._suits(member, others, may_be_alike) and self._is_new(member[0], used):
                return member
        # Few clips fit, so look through the kinds of clip, of which there are usually far fewer.
        kinds = self._kinds_of(role)
        fitting = [
            (kind, description)
            for description in (kinds if partners is None else partners.tolist())
            for kind in kinds.get(description, ())
            if self._suits((kind[0], description), others, may_be_alike)
        ]
        ends = list(itertools.accumulate(len(kind) for kind, _ in fitting))
        for _ in range(QUICK_DRAWS if fitting else 0):
            position = int(rng() * ends[-1])
            kind, description = fitting[number := bisect.bisect(ends, position)]
            if self._is_new(row := kind[position - ends[number]], used):
                return row, description
        left = [(row, each) for kind, each in fitting for row in kind if self._is_new(row, used)]
        return left[int(rng() * len(left))] if left else None

    def level(self, base: int, candidate: int, gamma_db: float, rng: Rng) -> tuple[float, str | None]:
        """A level against the base, for two descriptions, and the judge's answer if it gave one."""
        choice, amount = rng(), 1 - rng()
        if not (self.answers and self.is_known[base] and self.is_known[candidate]):
            return gamma_db * (2 * amount - 1), None
        p_far, p_same, _ = self.answers.chances(base, candidate)
        if choice < p_far:
            return -gamma_db * amount, "far"
        return (0.0, "same") if choice < p_far + p_same else (gamma_db * amount, "close")

    def _kinds_of(self, role: Role) -> dict[int, list[list[int]]]:
        """For each description, its clips in groups that differ only in their recordings."""
        if role not in self._kinds:
            groups, kinds = defaultdict(list), defaultdict(list)
            for row in self.rows[role]:
                groups[self.ancestries[row], self.described[row]].append(row)
            for (_, described), rows in groups.items():
                for description in described:
                    kinds[description].append(rows)
            self._kinds[role] = dict(kinds)
        return self._kinds[role]

    def _is_new(self, row: int, others: Sequence[Member]) -> bool:
        if self.speakers and self.speakers[row] in [self.speakers[other] for other, _ in others]:
            return False
        return self.recordings[row] not in [self.recordings[other] for other, _ in others]

    def _suits(self, member: Member, others: Sequence[Member], may_be_alike: bool) -> bool:
        row, description = member
        for other, other_description in () if may_be_alike else others:
            is_same_text = description in self.described[other] or other_description in self.described[row]
            if is_same_text and description != NO_DESCRIPTION:
                return False
            if too_alike(self.ancestries[row], self.ancestries[other]):
                return False
        if self.settings is None:
            return True
        shared = self.settings[description]
        for _, other_description in others:
            shared &= self.settings[other_description]
        return bool(shared)


class Turns:
    """Takes every row once before any twice, in a new order each time round."""

    def __init__(self, rows: Sequence[int], seed: int) -> None:
        self.rows: list[int] = np.random.RandomState(seed).permutation(rows).tolist()
        self.seed = seed

    def place_of(self, epoch: int, index: int) -> int:
        """Which of `rows` has its turn."""
        lap, turn = divmod(index, len(self.rows))
        stride, offset = _shuffle(self.seed, epoch, lap, len(self.rows))
        return (turn * stride + offset) % len(self.rows)


@lru_cache(maxsize=64)
def _shuffle(seed: int, epoch: int, lap: int, count: int) -> tuple[int, int]:
    """A stride and an offset that visit each of `count` places once."""
    rng = Random(f"{seed} {epoch} {lap}").random
    while math.gcd(stride := 1 + int(rng() * count), count) != 1:
        pass
    return stride, int(rng() * count)


def mixture_rng(seed: int, epoch: int, index: int) -> Rng:
    """Python keeps the stream of `Random.random` the same across versions, unlike its other methods."""
    return Random((index << 64 | epoch) << 32 | seed).random
