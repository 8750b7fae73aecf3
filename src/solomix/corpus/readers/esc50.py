"""ESC-50 (Piczak). Its five folds are its splits."""

import re

import polars as pl

from solomix.corpus.readers.layout import Layout, freesound_credit, freesound_recording, read_columns, spaced
from solomix.io.locations import Location

METADATA = "meta/esc50.csv"


def _read(root: Location) -> pl.DataFrame:
    notice = root / "LICENSE"
    text = notice.read_bytes().decode(errors="replace") if notice.is_file() else ""
    authors = dict(re.findall(r"/sounds/(\d+)/\) by (.+) \[", text))
    sound_id = pl.col("src_file")
    is_esc10 = pl.col("esc10").str.to_lowercase() == "true"
    return read_columns(root / METADATA, "filename", "fold", "category", "esc10", "src_file").select(
        file="audio/" + pl.col("filename"),
        label=spaced("category"),
        split="fold" + pl.col("fold"),
        recording=freesound_recording(sound_id),
        licence=pl.when(is_esc10).then(pl.lit("CC BY 3.0")).otherwise(pl.lit("CC BY-NC 3.0")),
        credit=freesound_credit(
            sound_id, sound_id.replace_strict(authors, default=None, return_dtype=pl.String)
        ),
    )


ESC50 = Layout("ESC-50", (METADATA,), _read)
