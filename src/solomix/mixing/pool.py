"""Which clips may share a mixture, and how to draw them."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import polars as pl

from solomix.corpus.alike import lineages, too_alike
from solomix.judges.judge import Answers

QUICK_DRAWS = 24
NO_DESCRIPTION = -1

Role = Literal["event", "base", "bed"]
Uniform = Callable[[], float]
# A clip's row, and the index of the description that it goes by in this mixture.
Member = tuple[int, int]


def descriptions_of(clips: pl.DataFrame) -> pl.Series:
    """A list for each clip: its captions, or else its label, or else nothing."""
    captions = pl.col("captions")
    texts = pl.when(captions.list.len() > 0).then(captions).otherwise(pl.concat_list("label"))
    return clips.select(texts.list.drop_nulls()).to_series()


class Cast:
    """Two clips clash if they share a recording or a caption, or if their labels are too alike."""

    def __init__(
        self,
        clips: pl.DataFrame,
        descriptions: Sequence[str],
        answers: Answers | None,
        settings: np.ndarray | None,
        allow_same_label: bool,
    ) -> None:
        index = {text: number for number, text in enumerate(descriptions)}
        self.descriptions = [*descriptions, None]  # so that NO_DESCRIPTION finds None
        self.described = [
            tuple(index[text] for text in texts) or (NO_DESCRIPTION,)
            for texts in descriptions_of(clips).to_list()
        ]
        self.recordings = clips["recording"].rank("dense").to_list()
        self.lineages, self.allow_same_label = lineages(clips), allow_same_label
        self.answers = answers
        self.is_known = [*(answers.known.tolist() if answers else [False] * len(descriptions)), False]
        self.settings = None if settings is None else [*settings.tolist(), 0]
        is_bed = clips["is_background"].to_numpy()
        events = np.flatnonzero(~is_bed).tolist()
        # A clip with no description cannot be asked for, so it is a base only where no clip has one.
        bases = [row for row in events if self.described[row][0] != NO_DESCRIPTION] or events
        self.rows: dict[Role, list[int]] = {
            "event": events,
            "base": bases,
            "bed": np.flatnonzero(is_bed).tolist(),
        }
        self._kinds: dict[Role, dict[int, list[list[int]]]] = {}

    def member(self, row: int, uniform: Uniform) -> Member:
        choices = self.described[row]
        return row, choices[int(uniform() * len(choices))]

    def draw(self, role: Role, others: Sequence[Member], uniform: Uniform) -> Member | None:
        """A clip that goes with `others`, or None if there is none. A "base" is drawn as an absent query."""
        rows, base = self.rows[role], others[0][1]
        may_be_alike = self.allow_same_label and role != "base"
        # A judge of pairs may have compared the base with only some sounds.
        is_judged = role == "event" and self.is_known[base]
        partners = self.answers.partners(base) if self.answers and is_judged else None
        for _ in range(QUICK_DRAWS if partners is None else 0):
            member = self.member(rows[int(uniform() * len(rows))], uniform)
            if self._suits(member, others, may_be_alike) and self._is_new(member[0], others):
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
            position = int(uniform() * ends[-1])
            kind, description = fitting[number := bisect.bisect(ends, position)]
            if self._is_new(row := kind[position - ends[number]], others):
                return row, description
        left = [(row, each) for kind, each in fitting for row in kind if self._is_new(row, others)]
        return left[int(uniform() * len(left))] if left else None

    def _kinds_of(self, role: Role) -> dict[int, list[list[int]]]:
        """For each description, its clips in groups that differ only in their recordings."""
        if role not in self._kinds:
            groups, kinds = defaultdict(list), defaultdict(list)
            for row in self.rows[role]:
                groups[self.lineages[row], self.described[row]].append(row)
            for (_, described), rows in groups.items():
                for description in described:
                    kinds[description].append(rows)
            self._kinds[role] = dict(kinds)
        return self._kinds[role]

    def _is_new(self, row: int, others: Sequence[Member]) -> bool:
        return self.recordings[row] not in [self.recordings[other] for other, _ in others]

    def _suits(self, member: Member, others: Sequence[Member], may_be_alike: bool) -> bool:
        row, description = member
        for other, other_description in () if may_be_alike else others:
            is_same_text = description in self.described[other] or other_description in self.described[row]
            if is_same_text and description != NO_DESCRIPTION:
                return False
            if too_alike(self.lineages[row], self.lineages[other]):
                return False
        if self.settings is None:
            return True
        shared = self.settings[description]
        for _, other_description in others:
            shared &= self.settings[other_description]
        return bool(shared)
