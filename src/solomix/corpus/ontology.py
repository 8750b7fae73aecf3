"""The AudioSet ontology's ids, names and parents (Gemmeke et al., CC BY-SA 4.0; see ontology.tsv)."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class SoundClass:
    id: str
    name: str
    parent_ids: tuple[str, ...]


@cache
def sound_classes() -> dict[str, SoundClass]:
    """Every class by its id, in the ontology's order."""
    lines = files("solomix.corpus").joinpath("ontology.tsv").read_text(encoding="utf-8").splitlines()
    rows = (line.split("\t") for line in lines if not line.startswith("#"))
    return {class_id: SoundClass(class_id, name, tuple(parents)) for class_id, name, *parents in rows}


def find_class(id_or_name: str) -> SoundClass | None:
    """Look up "/m/07q7njn", "Chink, clink" or FSD50K's "Chink_and_clink", in any letter case."""
    return sound_classes().get(id_or_name) or _classes_by_name().get(_name_key(id_or_name))


@cache
def ancestors(sound: SoundClass) -> tuple[SoundClass, ...]:
    """Every class above `sound`, nearest first. A class may have several parents."""
    found = [sound]
    for known in found:
        found += [parent for key in known.parent_ids if (parent := sound_classes()[key]) not in found]
    return tuple(found[1:])


def most_specific(sounds: Iterable[SoundClass]) -> list[SoundClass]:
    """Those of `sounds` that are above none of the others, deepest first and then by name."""
    given = set(sounds)
    return sorted(given.difference(*map(ancestors, given)), key=lambda sound: (-_depth(sound), sound.name))


@cache
def _depth(sound: SoundClass) -> int:
    return max((1 + _depth(sound_classes()[key]) for key in sound.parent_ids), default=0)


@cache
def _classes_by_name() -> dict[str, SoundClass]:
    return {_name_key(sound.name): sound for sound in sound_classes().values()}


def _name_key(name: str) -> str:
    # FSD50K writes a comma as "_and_".
    return " ".join(word for word in re.findall(r"[^\W_]+", name.casefold()) if word != "and")
