"""TAU Urban Acoustic Scenes. Clips from one location count as one recording."""

import polars as pl

from solomix.corpus.readers.layout import Layout, read_columns, spaced
from solomix.io.locations import Location

# The `evaluate` list is the test list with its labels.
SPLIT_BY_LIST = {"train": "train", "test": "test", "evaluate": "test"}


def _read(root: Location) -> pl.DataFrame:
    splits = pl.concat(
        read_columns(root / f"evaluation_setup/fold1_{name}.csv", "filename").with_columns(
            split=pl.lit(split)
        )
        for name, split in SPLIT_BY_LIST.items()
    )
    clips = read_columns(root / "meta.csv", "filename", "scene_label", "identifier")
    return clips.join(splits.unique("filename", keep="first"), "filename", "left").select(
        "split",
        file="filename",
        label=spaced("scene_label"),
        recording="tau:" + pl.col("identifier"),
        licence=pl.lit("non-commercial"),
        credit=pl.lit("TAU Urban Acoustic Scenes, Tampere University"),
    )


TAU = Layout("TAU", ("meta.csv",), _read, marker_text=b"scene_label\tidentifier")
