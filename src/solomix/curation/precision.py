"""How many of the clips that the detector keeps are truly single, from a reviewed random sample.

The clips stand in a random order, and a sample is the start of that order, up to the first clip that has
no answer. So a clip that somebody picked counts only when its turn comes, and none can be passed over.
"""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import betaincinv

from solomix.corpus.decisions import Decision

CONFIDENCE = 0.95
THRESHOLDS = (*(step / 100 for step in range(100)), 0.995, 0.999)
MIN_CLIPS_FOR_AN_OFFER = 10


class Estimate(NamedTuple):
    threshold: float
    kept: int  # by the detector, in the whole run
    sampled: int
    single: int
    unsure: int  # they count as not single
    precision: float
    low: float
    high: float


class Offer(NamedTuple):
    estimate: Estimate
    is_assured: bool  # the whole interval reaches the goal, and not only the estimate


class Skipped(NamedTuple):
    order: str  # "sample" for that of kept clips, or "sample-all"
    clip_id: str
    waiting: int  # later answers, which count once it has one


class RandomSample:
    def __init__(self, clips: pl.DataFrame, settings: dict[str, Any]) -> None:
        # Each detector gets an order of its own, since it may have been tuned on the last one's sample.
        self.name: str = settings["detector"]
        self.threshold: float = settings["threshold"]
        judged = clips.select("clip_id", "p_single").drop_nulls()
        keys = [hashlib.sha256(f"{self.name}|{clip_id}".encode()).digest() for clip_id in judged["clip_id"]]
        self.all = judged.sort(pl.Series(keys, dtype=pl.Binary))
        self.kept = self.all.filter(pl.col("p_single") >= self.threshold)
        self._scores = np.sort(judged["p_single"].to_numpy())

    def estimate(self, decisions: Mapping[str, Decision]) -> Estimate | None:
        """At the run's own threshold."""
        return next(iter(self._estimates(self._answered(self.kept, decisions), [self.threshold])), None)

    def curve(self, decisions: Mapping[str, Decision]) -> list[Estimate]:
        """By rising threshold. Those under the run's need a sample that has reached the dropped clips."""
        of_all = self._answered(self.all, decisions)
        has_dropped = (of_all["p_single"] < self.threshold).any()
        lower = [each for each in THRESHOLDS if each < self.threshold and has_dropped]
        higher = [self.threshold, *(each for each in THRESHOLDS if each > self.threshold)]
        return self._estimates(of_all, lower) + self._estimates(self._answered(self.kept, decisions), higher)

    def skipped(self, decisions: Mapping[str, Decision]) -> Skipped | None:
        """The first clip that has no answer though later ones of its sample have, if there is one."""
        decisions = _with_verdicts(decisions)
        drawn = [clip_id for clip_id, decision in decisions.items() if decision.sample == self.name]
        is_drawn = pl.col("clip_id").is_in(pl.Series(drawn, dtype=pl.String).implode())
        is_answered = pl.col("clip_id").is_in(pl.Series(list(decisions), dtype=pl.String).implode())
        # Only the sample of all clips draws one that the detector dropped.
        is_dropped = pl.col("p_single") < self.threshold
        for order, ordered, shows_it in (("sample-all", self.all, is_dropped), ("sample", self.kept, True)):
            rest = ordered.filter((~is_answered).cum_sum() > 0)
            if (later := rest.filter(is_drawn)).filter(shows_it).height:
                return Skipped(order, rest["clip_id"][0], later.height)
        return None

    def _answered(self, ordered: pl.DataFrame, decisions: Mapping[str, Decision]) -> pl.DataFrame:
        decisions = _with_verdicts(decisions)
        clip_ids = ordered["clip_id"].head(len(decisions))
        made = [decisions[clip_id] for clip_id in takewhile(decisions.__contains__, clip_ids)]
        # Clips at the end that were answered for some other reason were not reached by chance.
        while 0 < len(made) < ordered.height and made[-1].sample != self.name:
            made.pop()
        answers = pl.Series("answer", [each.verdict for each in made], pl.String)
        return ordered.head(len(made)).with_columns(answers)

    def _estimates(self, answered: pl.DataFrame, thresholds: Sequence[float]) -> list[Estimate]:
        scores = answered["p_single"].to_numpy()
        is_single, is_unsure = ((answered["answer"] == answer).to_numpy() for answer in ("single", "unsure"))
        found = []
        for threshold in thresholds:
            passes = scores >= threshold
            if sampled := int(passes.sum()):
                kept = len(self._scores) - int(np.searchsorted(self._scores, threshold))
                single, unsure = int(is_single[passes].sum()), int(is_unsure[passes].sum())
                low, high = share_interval(single, sampled, kept)
                found.append(Estimate(threshold, kept, sampled, single, unsure, single / sampled, low, high))
        return found


def _with_verdicts(decisions: Mapping[str, Decision]) -> dict[str, Decision]:
    """Keeping, dropping or relabelling a clip says nothing of its sources."""
    return {clip_id: decision for clip_id, decision in decisions.items() if decision.verdict}


def share_interval(hits: int, sampled: int, population: int) -> tuple[float, float]:
    """Clopper and Pearson's exact interval. Once every clip has an answer, the share is known."""
    if sampled == population:
        return hits / sampled, hits / sampled
    tail, misses = (1 - CONFIDENCE) / 2, sampled - hits
    low = float(betaincinv(hits, misses + 1, tail)) if hits else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - tail)) if misses else 1.0
    return low, high


def offer(curve: Sequence[Estimate], goal: float) -> Offer | None:
    """The lowest threshold that surely reaches `goal`, or failing that the lowest that seems to."""
    enough = [each for each in curve if each.sampled >= MIN_CLIPS_FOR_AN_OFFER]
    assured = (Offer(each, True) for each in enough if each.low >= goal)
    likely = (Offer(each, False) for each in enough if each.precision >= goal)
    return next(assured, None) or next(likely, None)
