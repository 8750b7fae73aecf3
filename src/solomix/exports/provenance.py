"""The tables that say where an export's sounds came from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from solomix.corpus.flags import MODEL_LABELLED
from solomix.corpus.manifest_writer import write_manifest
from solomix.corpus.readers.manifest import FOLDER_MANIFEST
from solomix.corpus.readers.records import joined
from solomix.exports import ATTRIBUTION_FILE
from solomix.exports.format import Written
from solomix.exports.items import TEXT, TEXTS, Sound
from solomix.tables.user_tables import write_user_csv

TERMS = ("recording", "licence", "credit")


def write_attribution(folder: Path, written: Sequence[Written]) -> None:
    """A row for each sound of each item."""
    rows = [
        (each.item.key, each.item.split, each.files[0], sound.clip_id, *_terms([sound]).values())
        for each in written
        for sound in each.item.sounds
    ]
    schema = dict.fromkeys(("key", "split", "file", "clip_id", *TERMS), TEXT)
    write_user_csv(folder / ATTRIBUTION_FILE, pl.DataFrame(rows, schema, orient="row"))


def write_folder_manifest(folder: Path, written: Sequence[Written]) -> None:
    """Without it, solomix would read an export in FUSS's layout as FUSS, under FUSS's licence."""
    schema: dict[str, Any] = {"path": TEXT, "split": TEXT, "role": TEXT, "labels": TEXTS, "captions": TEXTS}
    schema |= dict.fromkeys(TERMS, TEXT)
    if written[0].item.mixture:
        schema |= {"query": TEXT, "query_is_absent": pl.Boolean, "distance": TEXT}
    if any(each.item.sounds[0].model_labelled for each in written):
        schema[MODEL_LABELLED] = pl.Boolean
    rows = [row | {"split": each.item.split} for each in written for row in _manifest_rows(each)]
    write_manifest(folder / FOLDER_MANIFEST, pl.from_dicts(rows, schema))


def _manifest_rows(written: Written) -> Iterator[dict[str, Any]]:
    """A clip; or a mixture and then its stems, if the format has files for them."""
    item, (whole, *stems) = written.item, written.files
    mixture = item.mixture or {}
    if stems or mixture:
        query = {name: mixture.get(name) for name in ("query", "query_is_absent")}
        yield {"path": whole, "role": "mixture", "labels": [], "captions": []} | query | _terms(item.sounds)
    distances = mixture.get("distances", [None])
    for file, sound, distance in zip(
        stems or ([] if mixture else [whole]), item.sounds, distances, strict=False
    ):
        facts = {"labels": sound.labels, "captions": sound.captions, "distance": distance}
        facts[MODEL_LABELLED] = sound.model_labelled
        yield {"path": file, "role": "stem" if stems else "clip"} | facts | _terms([sound])


def _terms(sounds: Sequence[Sound]) -> dict[str, Any]:
    return {name: joined(getattr(sound, name) for sound in sounds) for name in TERMS}
