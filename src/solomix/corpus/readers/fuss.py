"""FUSS (Wisdom et al.): unlabelled mixtures and their sources, told apart by a `role` column."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

import polars as pl

from solomix.corpus.readers.layout import Layout
from solomix.errors import SolomixError
from solomix.io.locations import Location

LIST_BY_SPLIT = {split: f"{split}_example_list.txt" for split in ("train", "validation", "eval")}


def _read(root: Location) -> pl.DataFrame:
    rows = [row for split, name in LIST_BY_SPLIT.items() for row in _read_list(root / name, split)]
    clips = pl.DataFrame(rows, dict.fromkeys(("file", "split", "recording", "role"), pl.String), orient="row")
    return clips.with_columns(licence=pl.lit("CC BY 4.0"), credit=pl.lit("FUSS, Wisdom et al."))


def _read_list(path: Location, split: str) -> Iterator[tuple[str, str, str, str]]:
    text = path.read_bytes().decode("utf-8-sig", "replace") if path.is_file() else ""
    for line in filter(str.strip, text.splitlines()):
        mixture, *sources = line.strip().split("\t")
        example = mixture.removesuffix(".wav")
        recordings = _source_recordings(path.parent / f"{example}.jams")
        yield mixture, split, f"fuss:{example}", "mixture"
        for source in sources:
            stem = source.rpartition("/")[2].partition("_")[0]
            yield source, split, recordings.get(stem, f"fuss:{example}"), stem.rstrip("0123456789")


def _source_recordings(jams: Location) -> dict[str, str]:
    """Such as {"foreground0": "freesound:123"}. Scaper numbers each role's events in this order."""
    if not jams.is_file():
        return {}
    recordings, counts = {}, Counter[str]()
    try:
        for event in json.loads(jams.read_bytes())["annotations"][0]["data"]:
            role, name = event["value"]["role"], PurePosixPath(event["value"]["source_file"]).stem
            if name.isdecimal():
                recordings[f"{role}{counts[role]}"] = f"freesound:{name}"
            counts[role] += 1
    except (OSError, ValueError, LookupError, TypeError):
        raise SolomixError(f"{jams} is not a Scaper annotation. Unpack it again, or remove it.") from None
    return recordings


FUSS = Layout("FUSS", tuple(LIST_BY_SPLIT.values()), _read)
