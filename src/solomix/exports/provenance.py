"""The tables that say where an export's sounds came from."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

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
        (each.item.key, each.item.split, each.files[0], sound.clip_id, *_terms([sound]))
        for each in written
        for sound in each.item.sounds
    ]
    schema = dict.fromkeys(("key", "split", "file", "clip_id", *TERMS), TEXT)
    write_user_csv(folder / ATTRIBUTION_FILE, pl.DataFrame(rows, schema, orient="row"))


def write_folder_manifest(folder: Path, written: Sequence[Written]) -> None:
    """Without it, solomix would read an export in FUSS's layout as FUSS, under FUSS's licence."""
    rows: list[tuple[object, ...]] = []
    for item, (whole, *stems), _, _ in written:
        if stems or item.mixture:
            rows.append((whole, item.split, "mixture", [], [], *_terms(item.sounds)))
        if stems or not item.mixture:
            rows += [
                (
                    file,
                    item.split,
                    "stem" if stems else "clip",
                    sound.labels,
                    sound.captions,
                    *_terms([sound]),
                )
                for file, sound in zip(stems or [whole], item.sounds, strict=True)
            ]
    schema = {"path": TEXT, "split": TEXT, "role": TEXT, "labels": TEXTS, "captions": TEXTS}
    write_manifest(
        folder / FOLDER_MANIFEST, pl.DataFrame(rows, schema | dict.fromkeys(TERMS, TEXT), orient="row")
    )


def _terms(sounds: Sequence[Sound]) -> list[str | None]:
    return [joined(getattr(sound, name) for sound in sounds) for name in TERMS]
