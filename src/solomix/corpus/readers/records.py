"""What a shard says of a clip, be it a row of a Parquet file or a WebDataset sample's other members."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import polars as pl

from solomix.corpus.readers.labels import labels_in
from solomix.corpus.readers.manifest import SPELLINGS

MAX_EXTRA_COLUMNS = 64
TERMS = ("split", "recording", "licence", "credit")
LISTS = ("labels", "captions")
SCHEMA: dict[str, Any] = {
    "path": pl.String,
    "name": pl.String,  # in the shard
    "is_described": pl.Boolean,
    "sample_key": pl.String,  # shared by the sounds of one WebDataset sample
    "label": pl.String,
    **dict.fromkeys(LISTS, pl.List(pl.String)),
    **dict.fromkeys(TERMS, pl.String),
}
MORE_SPELLINGS = {"label": ("cls",), "labels": ("tags", "tag"), "captions": ("text", "txt", "description")}
FIELD_BY_SPELLING = {
    spelling: field
    for field in ("label", *LISTS, *TERMS)
    for spelling in (field, *SPELLINGS[field], *MORE_SPELLINGS.get(field, ()))
}

Row = dict[str, Any]


@lru_cache(maxsize=1024)
def field_of(key: str) -> str | None:
    """The column of the clip table that a key stands for."""
    numbered = re.fullmatch(r"(label|caption)s?[ _]?\d+", key := key.strip().lower())
    return f"{numbered[1]}s" if numbered else FIELD_BY_SPELLING.get(key)


def described(record: Mapping[str, Any]) -> Row:
    """A row of the clip table. Other plain values are kept as text."""
    found: dict[str, list[str]] = {field: [] for field in ("label", *LISTS, *TERMS)}
    row: Row = {}
    for key, value in record.items():
        if field := field_of(key):
            is_list = isinstance(value, str) and key.strip().lower() in ("labels", "tags")
            found[field] += _texts(labels_in(value) if is_list else value)
        elif isinstance(value, str | int | float) and key[:1] not in ("", "*", "^"):
            # Polars would take a column name that starts with * or ^ for a pattern.
            is_taken = key in SCHEMA or key.lower() in (*SPELLINGS, "clip_id")
            row[f"source_{key}" if is_taken else key] = str(value)
    # A class's number says less than its name, when both are given.
    labels = list(dict.fromkeys(found["label"] + found["labels"]))
    labels = [label for label in labels if not label.isdecimal()] or labels
    terms = {field: next(iter(found[field]), None) for field in TERMS}
    texts = {"labels": labels, "captions": list(dict.fromkeys(found["captions"]))}
    return row | terms | texts | {"is_described": True, "label": next(iter(labels), None)}


def as_table(rows: list[Row]) -> tuple[pl.DataFrame, list[str]]:
    """The rows, and a note if some of their columns are left out."""
    extras = list(dict.fromkeys(key for row in rows for key in row if key not in SCHEMA))
    notes = [f"has {len(extras):,} further fields, of which the first {MAX_EXTRA_COLUMNS} are kept"]
    table = pl.from_dicts(rows, SCHEMA | dict.fromkeys(extras[:MAX_EXTRA_COLUMNS], pl.String))
    return table, notes * (len(extras) > MAX_EXTRA_COLUMNS)


def joined(texts: Iterable[str | None]) -> str | None:
    """Join the different texts. A missing one becomes "unknown", lest another's licence seem to cover it."""
    different = list(dict.fromkeys(texts))
    return "; ".join(text or "unknown" for text in different) if any(different) else None


def _texts(value: Any) -> list[str]:
    values = [each for each in (value if isinstance(value, list) else [value]) if each == each]  # not NaN
    return [text for each in values if isinstance(each, str | int | float) and (text := str(each).strip())]
