"""UrbanSound8K (Salamon, Jacoby and Bello). Its ten folds are its splits."""

import polars as pl

from solomix.corpus.readers.layout import Layout, freesound_credit, freesound_recording, read_columns, spaced
from solomix.io.locations import Location

METADATA = "metadata/UrbanSound8K.csv"


def _read(root: Location) -> pl.DataFrame:
    # Its `start` and `end` are times in the Freesound recording, not in the clip's file.
    return read_columns(root / METADATA, "slice_file_name", "fsID", "salience", "fold", "class").select(
        "salience",
        file=pl.format("audio/fold{}/{}", "fold", "slice_file_name"),
        label=spaced("class"),
        split="fold" + pl.col("fold"),
        recording=freesound_recording(pl.col("fsID")),
        licence=pl.lit("CC BY-NC"),
        credit=freesound_credit(pl.col("fsID")),
    )


URBANSOUND8K = Layout("UrbanSound8K", (METADATA,), _read)
