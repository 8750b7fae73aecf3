"""A Polars or pandas table as a source. It is saved in the cache, so that it has a path like any other."""

import hashlib
import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from solomix.corpus.flags import AUDIT_COLUMNS, OVERRIDE_COLUMNS
from solomix.corpus.readers.manifest import COLUMNS, manifest_rows
from solomix.corpus.readers.rows import FINGERPRINT, RUN_COLUMNS, as_clip_table, common_folder, stretch_id
from solomix.corpus.replaced import without_changed_rows
from solomix.corpus.reviewed import REVIEW_COLUMNS
from solomix.errors import SolomixError
from solomix.io.folders import cache_folder
from solomix.io.members import without_place
from solomix.tables.user_tables import with_known_names
from solomix.tables.versioned import TableFormat

SAVED_CLIPS = TableFormat("clips", 1)
NAME = "The table"  # in messages
GIVEN_ID = "solomix_given_id"


def is_frame(source: object) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or hasattr(source, "itertuples")


def saved_frame(frame: Any) -> Path:
    """The file is named by its contents, so a command resumes with the same rows and notices others."""
    clips = read_frame(frame).sort("clip_id")
    name = f"table-{hashlib.sha256(clips.write_ndjson().encode()).hexdigest()[:16]}.parquet"
    try:
        if not (path := cache_folder("tables") / name).exists():
            SAVED_CLIPS.write(path, clips)
    except OSError:  # a read-only cache
        SAVED_CLIPS.write(path := Path(_temporary_folder().name, name), clips)
    return path


def read_frame(frame: Any) -> pl.DataFrame:
    """The rows are read as a manifest's in the working folder, but keep the ids that they have."""
    rows = _as_polars(frame).drop(pl.selectors.by_dtype(pl.Object, pl.Binary))
    if {"mixture", "stems", "recipe"} <= set(rows.columns):
        raise SolomixError(
            "A table of mixtures does not say which folder they are in. Give the MixtureSet itself, or "
            "filter its stems: solomix.corpus.sources.read_sources(mixtures).filter(role='stem')."
        )
    if rows.is_empty():
        raise SolomixError("The table has no rows. Check the filter that made it.")
    if "clip_id" in rows.columns and "p_single" in rows.columns:  # from a run, as `read_run` gives them
        rows = without_changed_rows(rows, FINGERPRINT, "the table")
        findings = (*RUN_COLUMNS, *REVIEW_COLUMNS, *AUDIT_COLUMNS, *OVERRIDE_COLUMNS, FINGERPRINT)
        rows = rows.drop(findings, strict=False)
    rows = with_known_names(rows.rename({"clip_id": GIVEN_ID}, strict=False), NAME, COLUMNS, ["path"])
    rows = manifest_rows(rows, NAME, Path.cwd())
    if GIVEN_ID in rows.columns:
        # A run's segments carry the id of the clip that they were cut from.
        given = pl.col(GIVEN_ID).cast(pl.String)
        has_times = given.str.ends_with(stretch_id(pl.lit("")))
        ids = rows.select(clip_id=pl.when(has_times).then(given).otherwise(stretch_id(given))).to_series()
        is_usable = ids.drop_nulls().n_unique() == len(rows)  # two runs' ids may clash
        rows = rows.drop(GIVEN_ID).with_columns([ids] if is_usable else [])
    return as_clip_table(rows, common_folder(rows.select(without_place(pl.col("path"))).to_series()))


def _as_polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return frame.lazy().collect()
    # By way of lists, since `pl.from_pandas` needs PyArrow, which is optional.
    frame = frame.reset_index(drop=not set(frame.index.names).difference([None, *frame.columns]))
    columns = frame.astype(object).where(frame.notna(), None).to_dict("list")
    return pl.DataFrame(
        {str(name): list(map(_plain, cells)) for name, cells in columns.items()}, strict=False
    )


def _plain(cell: Any) -> Any:
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    return cell.tolist() if hasattr(cell, "tolist") else cell


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """It lasts until the process ends."""
    return tempfile.TemporaryDirectory(prefix="solomix-")
