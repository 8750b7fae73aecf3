"""Write clips as a manifest that reads back as the same clips."""

import re
from pathlib import Path

import polars as pl

from solomix.corpus.readers.rows import as_prefix
from solomix.tables.user_tables import write_user_csv
from solomix.tables.versioned import write_parquet

MANIFEST_SUFFIXES = (".csv", ".parquet")


def write_manifest(path: Path, clips: pl.DataFrame) -> None:
    """Files below the manifest's folder get relative paths, so that the two can move together."""
    # Numbered columns from an earlier manifest are already in the lists.
    numbered = [name for name in clips.columns if re.fullmatch(r"(?i)(label|caption)s?[ _]?\d+", name)]
    clips = clips.drop(numbered).with_columns(pl.col("path").str.strip_prefix(as_prefix(path.parent)))
    if path.suffix.lower() == ".parquet":
        write_parquet(path, clips)
        return
    labels = pl.col("labels")
    # A lone label goes only in `label`, the one column where a ";" does not part two labels.
    clips = clips.with_columns(label=pl.coalesce(pl.col("^label$"), labels.list.first()))
    is_lone = (labels.list.len() == 1) & (labels.list.first() == pl.col("label"))
    clips = clips.with_columns(labels=pl.when(~is_lone).then(labels))
    cells = [
        pl.col(name).list.get(index, null_on_oob=True).alias(f"{name.removesuffix('s')}_{index + 1}")
        for name in ("labels", "captions")
        for index in range(clips.select(pl.col(name).list.len().max()).item() or 0)
    ]
    clips = clips.with_columns(cells).drop("labels", "captions")
    nested = [name for name, dtype in clips.schema.items() if dtype.is_nested()]
    write_user_csv(path, clips.with_columns(pl.struct(name).struct.json_encode() for name in nested))
