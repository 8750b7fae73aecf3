"""What a format says about itself, and what its writer is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from solomix.exports.items import Item

ITEMS_PER_FOLDER = 1000


class Written(NamedTuple):
    """An item whose audio is on disk."""

    item: Item
    files: list[str]  # from the export's folder: the clip or the mixture, then any stems
    rate_hz: int
    num_samples: int


class Draft(NamedTuple):
    """An export that has its audio. It is built in `folder`, which then becomes `out`."""

    folder: Path
    out: Path
    splits: dict[str, list[Written]]
    workers: int | None


def files_by_split(item: Item, number: int) -> list[str]:
    name = f"{item.split}/{number // ITEMS_PER_FOLDER:03d}/{item.key}"
    stems = range(len(item.sounds) if item.mixture else 0)
    return [f"{name}.wav", *(f"{name}.stem{index}.wav" for index in stems)]


def takes_all(_: object) -> None:
    return None


def has_unlabelled_event(item: Item) -> str | None:
    return None if all(event["label"] for event in item.events) else "an event has no label"


def no_submixes(_: Item) -> dict[str, list[int]]:
    return {}


@dataclass(frozen=True)
class Format:
    finish: Callable[[Draft], None]  # writes everything but the audio
    files: Callable[[Item, int], list[str]] = files_by_split  # given the item's number in its split
    objection: Callable[[Item], str | None] = takes_all  # why the format cannot hold an item
    split_names: tuple[str, str, str] | None = None  # its names for training, validation and test
    rate_hz: int | None = None  # None keeps each file's own
    is_16_bit: bool = False
    min_duration_s: float = 0.0
    has_loose_files: bool = True
    takes_clips: bool = True  # as well as mixtures
    is_mono: bool = False
    submixes: Callable[[Item], dict[str, list[int]]] = no_submixes  # more files, and the stems that each sums
    check: Callable[[Sequence[Item]], None] = takes_all  # raises if the items cannot go together
