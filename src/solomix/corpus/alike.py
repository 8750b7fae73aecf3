"""Which sounds are too alike to count as two sources: a bell and a cowbell, or a liquid and water."""

from functools import cache
from typing import NamedTuple

import polars as pl

from solomix.corpus import ontology
from solomix.corpus.table import MAY_BE

# Classes that the ontology keeps in separate branches, but that name one sound. The first pair is
# FSD50K-Solo's example; the others are model-labelled.
SAME_SOUND = {"Water": "Liquid", "Applause": "Clapping", "Canidae, dogs, wolves": "Dog"}


class Ancestry(NamedTuple):
    own: frozenset[str]  # what a clip is
    with_ancestors: frozenset[str]


def too_alike(one: Ancestry, other: Ancestry) -> bool:
    """Whether one is the other, or a kind of it. A guitar and a piano may share "Music"."""
    return not (one.own.isdisjoint(other.with_ancestors) and other.own.isdisjoint(one.with_ancestors))


def ancestries(clips: pl.DataFrame) -> list[Ancestry]:
    labels = pl.col("labels")
    if MAY_BE in clips.columns:
        may_be = pl.col(MAY_BE).cast(pl.String).str.split(";")
        labels = pl.when(labels.list.len() > 0).then(labels).otherwise(may_be)
    rows = zip(clips["label"].to_list(), clips.select(labels).to_series().to_list(), strict=True)
    return [ancestry(label, *others or ()) for label, others in rows]


@cache
def ancestry(*labels: str | None) -> Ancestry:
    """A label outside the ontology is like only itself, however it is spaced or capitalised."""
    given = {name: ontology.find_class(name) for name in labels if name}
    classes = ontology.most_specific(sound for sound in given.values() if sound)
    own = {" ".join(name.casefold().replace("_", " ").split()) for name, sound in given.items() if not sound}
    own.update(map(_key, classes))
    above = (_key(ancestor) for sound in classes for ancestor in ontology.ancestors(sound))
    return Ancestry(frozenset(own), frozenset(own.union(above)))


def _key(sound: ontology.SoundClass) -> str:
    return SAME_SOUND.get(sound.name, sound.name)
