"""Clotho (Drossos et al.): five captions a clip, and no label."""

import polars as pl

from solomix.corpus.readers.layout import Layout, freesound_credit, freesound_recording, read_columns
from solomix.io.locations import Location

SPLITS = ("development", "validation", "evaluation")
CAPTIONS = tuple(f"caption_{number}" for number in range(1, 6))


def _read(root: Location) -> pl.DataFrame:
    return pl.concat(_read_split(root, split) for split in SPLITS)


def _read_split(root: Location, split: str) -> pl.DataFrame:
    captions = read_columns(root / f"clotho_captions_{split}.csv", "file_name", *CAPTIONS)
    # The official files are Latin-1. A UTF-8 copy also reads, at the cost of the accents in a credit.
    columns = ("file_name", "sound_id", "manufacturer", "license")
    terms = read_columns(root / f"clotho_metadata_{split}.csv", *columns, encoding="latin-1")
    return captions.join(terms, "file_name", "full", coalesce=True).select(
        file=f"{split}/" + pl.col("file_name"),
        captions=pl.concat_list(CAPTIONS).list.drop_nulls(),
        split=pl.lit(split),
        recording=freesound_recording(pl.col("sound_id")),
        licence="license",
        credit=freesound_credit(pl.col("sound_id"), pl.col("manufacturer")),
    )


CLOTHO = Layout(
    "Clotho",
    tuple(f"clotho_{kind}_{split}.csv" for kind in ("captions", "metadata") for split in SPLITS),
    _read,
)
