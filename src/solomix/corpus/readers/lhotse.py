"""Lhotse's manifests of recordings, supervisions and cuts, read without Lhotse."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from solomix.corpus.readers.records import Row, as_table, described
from solomix.corpus.splits import HELD_OUT_SPLITS, TRAINING_SPLITS
from solomix.errors import SolomixError
from solomix.io.channels import with_channels
from solomix.io.locations import Location
from solomix.messages import log, some_of
from solomix.tables.user_tables import decoded, unzipped

Record = dict[str, Any]
# Only Lhotse's records have these keys, near the start of the file.
LHOTSE_KEYS = re.compile(rb'"sources": *\[\s*\{\s*"(type|channels|source)"|"recording_id":|"type": *"\w*Cut"')
PATH_KEY = re.compile(rb'"(path|audio\w*|file\w*|fname|wav)": *"')
SPEECH_FIELDS = ("text", "speaker", "language", "gender")  # `text` is a transcript, and so no caption


def is_lhotse(content: bytes) -> bool:
    start = content[:20_000].lstrip()
    found = start.startswith((b"{", b"[")) and LHOTSE_KEYS.search(start)
    return bool(found and not PATH_KEY.search(re.split(rb'"custom"|\n', start)[0]))


def read_lhotse(path: Location, content: bytes) -> pl.DataFrame:
    """A manifest's rows: one for each recording, supervision or cut."""
    rows, left_out = [], []
    try:
        for cut in _as_cuts(path, content):
            rows += (found := list(_rows(cut)))
            left_out += [] if found else [str(cut["id"])]
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SolomixError(
            f"{path} is not a valid Lhotse manifest ({error!r}). Check it with `lhotse validate`."
        ) from None
    if left_out:
        fault = f"are mixed, transformed, or not in an audio file: {some_of(left_out)}"
        fix = "Write their audio with CutSet.save_audios()."
        if not rows:
            raise SolomixError(f"All the items of {path} {fault}. {fix}")
        log.warning(f"{path}: {len(left_out):,} of its items are left out, as they {fault}. {fix}")
    # Lhotse's recipes put the split in the name, as in cuts_train.jsonl.gz.
    words = re.findall("[a-z]+", path.name.lower())
    split = next((word for word in words if word in TRAINING_SPLITS + HELD_OUT_SPLITS), None)
    table = as_table(rows)[0].drop("name", "is_described", "sample_key")
    return table.with_columns(split=pl.coalesce("split", pl.lit(split, pl.String)))


def _records(path: Location, content: bytes) -> list[Record]:
    text = decoded(content, str(path)).strip()
    if text.startswith("["):
        return json.loads(text)
    return [json.loads(line) for line in text.split("\n") if line.strip()]


def _as_cuts(path: Location, content: bytes) -> list[Record]:
    records = _records(path, content)
    if "sources" in records[0]:
        return [{"id": each["id"], "recording": each} for each in records]
    if "type" in records[0]:
        return records
    beside = path.parent / path.name.replace("supervisions", "recordings")
    if beside == path or not beside.is_file():
        raise SolomixError(
            f"{path} holds Lhotse's supervisions, which name no files. Put their recordings beside it, under "
            "the same name with 'recordings' for 'supervisions', or give the cuts."
        )
    recordings = {each["id"]: each for each in _records(beside, unzipped(beside.read_bytes(), str(beside)))}
    return [
        each | {"recording": recordings[each["recording_id"]], "supervisions": [each]} for each in records
    ]


def _rows(cut: Record) -> Iterator[Row]:
    if "tracks" in cut:  # padding makes a MixedCut of one sound
        sounds = [track["cut"] for track in cut["tracks"] if track["type"] != "PaddingCut"]
        if len(sounds) == 1 and not cut.get("transforms"):
            yield from _rows(sounds[0])
        return
    recording = cut.get("recording") or {"sources": []}
    if any(each["name"] != "Resample" for each in recording.get("transforms") or ()):
        return
    row = _description(cut)
    start_s, duration_s = cut.get("start", 0), cut.get("duration")
    if duration_s is not None and (start_s > 0 or duration_s < recording.get("duration", 0) - 0.001):
        row |= {"start_s": str(start_s), "end_s": str(round(start_s + duration_s, 6))}
    if len(recording["sources"]) > 1:  # a file for each microphone
        row["recording"] = row["recording"] or f"lhotse:{recording['id']}"
    channels = cut.get("channel", [])
    channels = set(channels if isinstance(channels, list) else [channels])
    for source in recording["sources"]:
        # Another type is a shell command, which is never run, or bytes in the manifest.
        if source["type"] in ("file", "url") and (not channels or channels & set(source["channels"])):
            # A source lists the recording's id for each of its file's channels, in order.
            numbers = [at for at, each in enumerate(source["channels"], 1) if each in channels]
            yield row | {"path": with_channels(source["source"], numbers, len(source["channels"]))}


def _description(cut: Record) -> Row:
    supervisions = cut.get("supervisions") or []
    parts = [described(each.get("custom") or {}) for each in (cut, *supervisions)]
    row = {key: value for part in reversed(parts) for key, value in part.items() if value is not None}
    for name in ("labels", "captions"):
        row[name] = list(dict.fromkeys(text for part in parts for text in part[name]))
    for name in SPEECH_FIELDS:
        if texts := dict.fromkeys(str(each[name]) for each in supervisions if each.get(name)):
            row[name] = " ".join(texts)
    return {"recording": None} | row
