"""Which clips may share a mixture, and how to draw them."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from solomix.corpus.alike import lineage, lineages, too_alike
from solomix.distance.judge import Answers

QUICK_DRAWS = 24
NO_DESCRIPTION = -1

Uniform = Callable[[], float]
# A clip's row, and the index of the description that it goes by in this mixture.
Member = tuple[int, int]


def descriptions_of(clips: pl.DataFrame) -> pl.Series:
    """A list for each clip: its captions, or else its label, or else nothing."""
    captions = pl.col("captions")
    texts = pl.when(captions.list.len() > 0).then(captions).otherwise(pl.concat_list("label"))
    return clips.select(texts.list.drop_nulls()).to_series()


class Cast:
    """Two clips clash if they share a recording or a label, or if one's label is a kind of the other's."""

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
        self.lineages = [lineage()] * len(clips) if allow_same_label else lineages(clips)
        self.answers = answers
        self.is_known = [*(answers.known.tolist() if answers else [False] * len(descriptions)), False]
        self.settings = None if settings is None else [*settings.tolist(), 0]
        is_bed = clips["is_background"].to_numpy()
        self.events, self.beds = np.flatnonzero(~is_bed).tolist(), np.flatnonzero(is_bed).tolist()
        # A clip with no description cannot be asked for, so it is a base only where no clip has one.
        self.bases = [row for row in self.events if self.described[row][0] != NO_DESCRIPTION] or self.events
        self.rows_by_description: list[list[int]] = [[] for _ in descriptions]
        for row in self.events:
            for description in self.described[row]:
                if description != NO_DESCRIPTION:
                    self.rows_by_description[description].append(row)

    def member(self, row: int, uniform: Uniform) -> Member:
        choices = self.described[row]
        return row, choices[int(uniform() * len(choices))]

    def draw(self, rows: Sequence[int], others: Sequence[Member], uniform: Uniform) -> Member | None:
        """One of `rows` that goes with `others`, or None if there is none."""
        for _ in range(QUICK_DRAWS):
            member = self.member(rows[int(uniform() * len(rows))], uniform)
            if self._fits(member, others):
                return member
        return self._search([(row, each) for row in rows for each in self.described[row]], others, uniform)

    def draw_candidate(self, others: Sequence[Member], uniform: Uniform) -> Member | None:
        """Like `draw`, but among the sounds that the judge has compared with the base, `others[0]`."""
        base = others[0][1]
        partners = self.answers.partners(base) if self.answers and self.is_known[base] else None
        if partners is None:
            return self.draw(self.events, others, uniform)
        for _ in range(QUICK_DRAWS if len(partners) else 0):
            description = partners.item(int(uniform() * len(partners)))
            if rows := self.rows_by_description[description]:
                member = rows[int(uniform() * len(rows))], description
                if self._fits(member, others):
                    return member
        judged = [(row, each) for each in partners.tolist() for row in self.rows_by_description[each]]
        return self._search(judged, others, uniform)

    def _search(self, members: list[Member], others: Sequence[Member], uniform: Uniform) -> Member | None:
        fitting = [member for member in members if self._fits(member, others)]
        return fitting[int(uniform() * len(fitting))] if fitting else None

    def _fits(self, member: Member, others: Sequence[Member]) -> bool:
        row, description = member
        for other, _ in others:
            if self.recordings[row] == self.recordings[other]:
                return False
            if too_alike(self.lineages[row], self.lineages[other]):
                return False
        if self.settings is None:
            return True
        shared = self.settings[description]
        for _, other_description in others:
            shared &= self.settings[other_description]
        return bool(shared)
