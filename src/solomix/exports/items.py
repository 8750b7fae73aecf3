"""What every format is written from: an item, which is one clip or one mixture with its stems."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from solomix.corpus.flags import MODEL_LABELLED
from solomix.corpus.readers.results import finished_set, split_of_set
from solomix.corpus.sources import read_sources
from solomix.corpus.table import MIXTURES, MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.exports.published import published, published_recipe
from solomix.io.locations import Location, locate
from solomix.io.remote import listings
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.sets import EVENTS, NUMBERS, POSITION_COLUMNS, upgraded

MAX_NAME_LENGTH = 48
TEXT, TEXTS = pl.String(), pl.List(pl.String)
# The types of `Item.record`, which a format cannot infer from a split whose values are all null.
CLIP_RECORD = {"key": TEXT, "labels": TEXTS, "captions": TEXTS} | dict.fromkeys(
    ("label", "clip_id", "recording", "licence", "credit"), TEXT
)
MIXTURE_RECORD = {
    "key": TEXT,
    "query": TEXT,
    "query_is_absent": pl.Boolean(),
    "target_stem": pl.Int64(),
    **dict.fromkeys(
        ("labels", "captions", "distances", "clip_ids", "recordings", "licences", "credits"), TEXTS
    ),
    "level_db": pl.List(pl.Float64),
    "activity_s": pl.List(pl.List(pl.List(pl.Float64))),
    "events": EVENTS,
    "recipe": TEXT,
}
# Only a set with several channels has these.
POSITION_RECORD = dict.fromkeys((*POSITION_COLUMNS, "onset_s"), NUMBERS)


class Sound(NamedTuple):
    """A clip, or one stem of a mixture. The fields are the clip table's."""

    clip_id: str
    path: str
    start_s: float | None
    end_s: float | None
    labels: list[str]  # the main one first
    captions: list[str]
    recording: str
    licence: str | None
    credit: str | None
    model_labelled: bool = False

    @property
    def label(self) -> str | None:
        return next(iter(self.labels), None)

    @property
    def descriptions(self) -> list[str]:
        return self.captions or self.labels[:1]


class Item(NamedTuple):
    key: str  # unique, of ASCII letters, digits and "_"
    split: str
    sounds: list[Sound]  # the item's audio is their sum
    mixture: dict[str, Any] | None = None  # its row of mixtures.parquet
    settings: Mapping[str, Any] = {}  # of its mixture set
    rate_hz: int | None = None  # to write it at. None keeps its file's

    @property
    def num_channels(self) -> int:
        return self.settings.get("num_channels", 1)

    @property
    def events(self) -> list[dict[str, Any]]:
        return self.mixture["events"] if self.mixture else []

    @property
    def has_background(self) -> bool:
        return self.mixture is not None and self.mixture["distances"][-1] == BACKGROUND

    @property
    def kind(self) -> str:
        if self.mixture is not None:
            return "mixture"
        return "clip" if self.sounds[0].start_s is None else "segment"

    @property
    def record(self) -> dict[str, Any]:
        """All that is known of the item, for formats that take any fields."""
        if self.mixture is None:
            names = [*CLIP_RECORD, *[MODEL_LABELLED] * self.sounds[0].model_labelled]
            return {name: getattr(self if name == "key" else self.sounds[0], name) for name in names}
        is_asked_for = self.mixture["query"] is not None and not self.mixture["query_is_absent"]
        facts = self.mixture | {"key": self.key, "target_stem": 0 if is_asked_for else None}
        return {name: facts[name] for name in MIXTURE_RECORD | POSITION_RECORD if name in facts}


def read_items(sources: Sequence[str | Path], split: str | None) -> list[Item]:
    """The items of mixture sets, or of any other sources. One with no split has "" for it."""
    listings.forget()
    folders = [_mixture_folder(source) for source in sources]
    if not any(folders):
        return _clip_items(read_sources(sources, split))
    if not all(folders):
        raise SolomixError(
            f"{sources[folders.index(None)]} is not a mixture set, and another source is. Export them apart."
        )
    if split is not None:
        raise SolomixError("A mixture set is of one split. Leave out --split, and name the sets to export.")
    unique = dict.fromkeys(filter(None, folders))
    return [item for number, folder in enumerate(unique, 1) for item in _mixture_items(folder, number)]


def unique_name(text: str) -> str:
    """The end of a path or a name, and a hash of it all. It has no dot, which would end a WebDataset key."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", "/".join(text.split("/")[-2:]))[-MAX_NAME_LENGTH:].strip("_")
    return f"{readable or 'x'}_{hashlib.blake2b(text.encode(), digest_size=5).hexdigest()}"


def _clip_items(clips: pl.DataFrame) -> list[Item]:
    labels = pl.concat_list("label", "labels").list.drop_nulls().list.unique(maintain_order=True)
    marks = pl.coalesce(pl.col(f"^{MODEL_LABELLED}$").cast(pl.String), pl.lit(""))  # text, in a CSV
    clips = clips.with_columns(labels=labels, model_labelled=marks.str.to_lowercase() == "true")
    sounds = [
        sound._replace(clip_id=published(sound.clip_id), recording=published(sound.recording))
        for sound in map(Sound._make, clips.select(Sound._fields).iter_rows())
    ]
    clip_counts = Counter(sound.recording for sound in sounds if sound.start_s is None)

    def key(sound: Sound) -> str:
        # FSD50K's clips keep their names, which are Freesound ids.
        stem = os.path.splitext(os.path.basename(sound.path))[0]
        is_only_whole = sound.start_s is None and clip_counts[sound.recording] == 1
        if is_only_whole and sound.recording == f"freesound:{stem}" and re.fullmatch("[0-9]+", stem):
            return stem
        return unique_name(sound.clip_id)

    splits = clips["split"].fill_null("")
    return [Item(key(sound), split, [sound]) for sound, split in zip(sounds, splits, strict=True)]


def _mixture_folder(source: str | Path) -> Location | None:
    path = locate(source).resolve()
    table = path if path.name == MIXTURES_FILE else path / MIXTURES_FILE
    if not table.is_file():
        return None
    MIXTURES.settings(table)  # a damaged set must not pass for a folder of clips
    return table.parent


def _mixture_items(folder: Location, number: int) -> list[Item]:
    table, settings = finished_set(folder)
    split, rate_hz = split_of_set(settings), settings["rate_hz"]
    return [
        Item(f"set{number}_{row['index']:06d}", split, _stems(folder, row), row, settings, rate_hz)
        for row in map(_published_row, upgraded(table, settings).iter_rows(named=True))
    ]


def _published_row(row: dict[str, Any]) -> dict[str, Any]:
    names = {column: list(map(published, row[column])) for column in ("clip_ids", "recordings")}
    return row | names | {"recipe": published_recipe(row["recipe"])}


def _stems(folder: Location, row: dict[str, Any]) -> list[Sound]:
    names = ("clip_ids", "stems", "labels", "captions", "recordings", "licences", "credits")
    return [
        Sound(clip_id, f"{folder}/{file}", None, None, _listed(label), _listed(caption), *origin)
        for clip_id, file, label, caption, *origin in zip(*(row[name] for name in names), strict=True)
    ]


def _listed(text: str | None) -> list[str]:
    return [] if text is None else [text]
