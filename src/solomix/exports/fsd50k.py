"""FSD50K's layout: two folders of audio, ground truth, a vocabulary and each clip's terms."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import polars as pl

from solomix.corpus.ontology import ancestors, find_class
from solomix.corpus.readers.records import joined
from solomix.exports.format import Draft, Format
from solomix.exports.items import Item, unique_name
from solomix.io.atomic import write_text
from solomix.tables.user_tables import write_user_csv

COLUMNS = {"dev": ("fname", "labels", "mids", "split"), "eval": ("fname", "labels", "mids")}


def _objection(item: Item) -> str | None:
    return None if all(sound.labels for sound in item.sounds) else "a sound has no label, which FSD50K needs"


def _part(item: Item) -> str:
    return "eval" if item.split == "eval" else "dev"


def _files(item: Item, _: int) -> list[str]:
    return [f"FSD50K.{_part(item)}_audio/{item.key}.wav"]


def _finish(draft: Draft) -> None:
    items = [each.item for written in draft.splits.values() for each in written]
    truth = draft.folder / "FSD50K.ground_truth"
    for part, columns in COLUMNS.items():
        members = [item for item in items if _part(item) == part]
        rows = [
            (item.key, ",".join(classes), ",".join(classes.values()), item.split)[: len(columns)]
            for item in members
            for classes in [_classes([item])]
        ]
        write_user_csv(truth / f"{part}.csv", pl.DataFrame(rows, dict.fromkeys(columns, str), orient="row"))
        terms = json.dumps({item.key: _terms(item) for item in members})
        write_text(draft.folder / f"FSD50K.metadata/{part}_clips_info_FSD50K.json", terms)
    _write_vocabulary(truth / "vocabulary.csv", _classes(items))


def _classes(items: Sequence[Item]) -> dict[str, str]:
    """Each label's id, by its name as FSD50K would write it."""
    labels = (label for item in items for sound in item.sounds for label in sound.labels)
    return dict(pair for label in labels for pair in _with_ancestors(label))


@cache
def _with_ancestors(label: str) -> list[tuple[str, str]]:
    if sound := find_class(label):
        return [(_spelt(each.name), each.id) for each in (sound, *ancestors(sound))]
    return [(_spelt(label), f"/x/{unique_name(_spelt(label))}")]


def _spelt(name: str) -> str:
    return "_".join(name.replace(",", " and ").split())


def _terms(item: Item) -> dict[str, object]:
    return {
        "title": joined(sound.clip_id for sound in item.sounds),
        "description": joined(caption for sound in item.sounds for caption in sound.captions) or "",
        "tags": [label for sound in item.sounds for label in sound.labels],
        "license": joined(sound.licence for sound in item.sounds),
        "uploader": joined(sound.credit for sound in item.sounds),
    }


def _write_vocabulary(path: Path, classes: dict[str, str]) -> None:
    write_user_csv(
        path, pl.DataFrame(sorted(classes.items()), ["label", "mid"], orient="row").with_row_index()
    )
    path.write_bytes(path.read_bytes().partition(b"\n")[2])  # FSD50K's has no header


FSD50K = Format(
    _finish, _files, _objection, ("train", "val", "eval"), rate_hz=44_100, is_16_bit=True, is_mono=True
)
