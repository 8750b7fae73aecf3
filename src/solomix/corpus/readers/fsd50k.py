"""FSD50K (Fonseca et al.)."""

import json
from pathlib import Path

import polars as pl

from solomix.corpus.ontology import find_class, most_specific
from solomix.corpus.readers.layout import Layout, freesound_credit, freesound_recording, read_columns
from solomix.errors import SolomixError


def _read(root: Path) -> pl.DataFrame:
    truth = root / "FSD50K.ground_truth"
    dev = read_columns(truth / "dev.csv", "fname", "mids", "split").with_columns(part=pl.lit("dev"))
    test = read_columns(truth / "eval.csv", "fname", "mids").with_columns(
        split=pl.lit("eval"), part=pl.lit("eval")
    )
    clips = pl.concat([dev, test])
    terms = pl.concat(
        _read_terms(root / f"FSD50K.metadata/{part}_clips_info_FSD50K.json") for part in ("dev", "eval")
    )
    names = pl.DataFrame(
        [(mids, _specific_names(mids)) for mids in clips["mids"].drop_nulls().unique()],
        schema={"mids": pl.String, "labels": pl.List(pl.String)},
        orient="row",
    )
    return (
        clips.join(terms, "fname", "left")
        .join(names, "mids", "left")
        .select(
            "labels",
            "split",
            "licence",
            file=pl.format("FSD50K.{}_audio/{}.wav", "part", "fname"),
            recording=freesound_recording(pl.col("fname")),
            credit=freesound_credit(pl.col("fname"), pl.col("uploader")),
        )
    )


def _specific_names(mids: str) -> list[str]:
    # The ground truth repeats every ancestor of a label, and those are not further sounds.
    return [sound.name for sound in most_specific(filter(None, map(find_class, mids.split(","))))]


def _read_terms(path: Path) -> pl.DataFrame:
    try:
        clips = json.loads(path.read_bytes()) if path.exists() else {}
        rows = [(fname, clip.get("license"), clip.get("uploader")) for fname, clip in clips.items()]
    except (OSError, ValueError, AttributeError) as error:
        raise SolomixError(f"{path} cannot be read: {error}. Unpack FSD50K.metadata again.") from None
    return pl.DataFrame(rows, dict.fromkeys(("fname", "licence", "uploader"), pl.String), orient="row")


FSD50K = Layout("FSD50K", ("FSD50K.ground_truth", "FSD50K.dev_audio", "FSD50K.eval_audio"), _read)
