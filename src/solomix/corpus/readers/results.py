"""Folders that solomix wrote, as sources: a run, and a mixture set."""

from typing import Any

import polars as pl

from solomix.corpus.flags import MODEL_LABELLED, in_use
from solomix.corpus.readers.records import joined
from solomix.corpus.readers.rows import FINGERPRINT, RUN_COLUMNS, as_clip_table, as_prefix, stretch_id
from solomix.corpus.replaced import without_replaced
from solomix.corpus.reviewed import REVIEW_COLUMNS, read_tables
from solomix.corpus.table import MAY_BE, MIXTURES, MIXTURES_FILE, P_SOLO
from solomix.errors import SolomixError
from solomix.io.locations import Location

TOO_SHORT = r"under the [\d.]+ s needed$"  # the reason for skipping a clip that the detector cannot score
INHERITED = ("split", "recording", "licence", "credit", "corpus")
# For each column of the clip table, the list in mixtures.parquet that gives it stem by stem.
STEM_LISTS = {"label": "labels", "recording": "recordings", "licence": "licences", "credit": "credits"}


def read_run(run: Location, keep_multi: bool = False) -> pl.DataFrame:
    """A run stands for its solo clips and segments, but for those that its flags or a person dropped.

    `keep_multi` adds the clips that the detector called multi or too short, and the column `P_SOLO`.
    """
    clips, segments, settings, _ = read_tables(run)
    clips, segments = without_replaced(run, *in_use(clips, segments, settings))
    columns = ("clip_id", "path", "start_s", "end_s", "^label$", f"^{MODEL_LABELLED}$")
    segments = with_provenance(segments.select(columns), clips).drop(FINGERPRINT, strict=False)
    segments = segments.with_columns(clip_id=stretch_id(pl.col("clip_id")))
    is_kept = pl.col("verdict") == "single"
    if keep_multi:
        is_reviewed = pl.col("review").is_not_null() if settings.get("reviewed") else pl.lit(False)
        is_too_short = (pl.col("verdict") == "skipped") & pl.col("reason").str.contains(TOO_SHORT)
        is_kept |= ((pl.col("verdict") == "multi") | is_too_short) & ~is_reviewed
        chance = pl.when(is_reviewed).then(1.0).otherwise(_centred(pl.col("p_single"), settings["threshold"]))
        clips, segments = clips.with_columns(chance.alias(P_SOLO)), segments.with_columns(**{P_SOLO: 1.0})
    singles = clips.filter(is_kept).drop(*RUN_COLUMNS, FINGERPRINT, strict=False)
    singles = singles.drop(REVIEW_COLUMNS) if settings.get("reviewed") else singles
    if singles.is_empty() and segments.is_empty():
        raise SolomixError(
            f"The run {run} has no solo clips or segments. See its report, or try a lower --threshold or "
            "--drop none."
        )
    return as_clip_table(pl.concat([singles, segments], how="diagonal_relaxed"), run)


def _centred(chance: pl.Expr, threshold: float) -> pl.Expr:
    """Divide the odds by those of the threshold."""
    chance = chance.cast(pl.Float64)
    in_favour, against = chance * (1 - threshold), (1 - chance) * threshold
    return (in_favour / (in_favour + against)).fill_nan(1.0)


def with_provenance(segments: pl.DataFrame, clips: pl.DataFrame) -> pl.DataFrame:
    """A run's segments, each with its clip's split, recording and terms of use."""
    # A segment of "dog and traffic" may be the traffic, so it inherits no label or caption.
    # It has a label of its own where the audit, CLAP or a person gave it one.
    may_be = pl.coalesce(f"^{MAY_BE}$", pl.col("labels").list.join(";")).alias(MAY_BE)
    inherited = clips.select("clip_id", *INHERITED, may_be, f"^{FINGERPRINT}$")
    segments = segments.drop(inherited.columns[1:], strict=False)
    return segments.join(inherited, "clip_id", "left", maintain_order="left")


def finished_set(folder: Location) -> tuple[pl.DataFrame, dict[str, Any]]:
    """A mixture set's table and settings."""
    if (table := MIXTURES.read(path := folder / MIXTURES_FILE)).is_empty():
        raise SolomixError(f"{folder} is an unfinished mixture set. Run its `solomix mix` command again.")
    return table, MIXTURES.settings(path)


def split_of_set(settings: dict[str, Any]) -> str:
    """The split that a mixture set was asked for, or else the only one that its clips have, or else ""."""
    return (settings.get("split") or settings.get("clips_split") or "").lower()


def read_mixture_set(folder: Location) -> pl.DataFrame:
    """Its mixtures and their stems, told apart by a `role` column."""
    table, settings = finished_set(folder)
    terms = {
        name: pl.Series(list(map(joined, table[STEM_LISTS[name]].to_list())), dtype=pl.String)
        for name in ("recording", "licence", "credit")
    }
    mixtures = table.select(path="mixture", role=pl.lit("mixture"), **terms)
    stems = table.select("captions", path="stems", **STEM_LISTS).explode(pl.selectors.all())
    stems = stems.with_columns(pl.concat_list("captions").list.drop_nulls(), role=pl.lit("stem"))
    rows = pl.concat([mixtures, stems], how="diagonal").with_columns(
        path=as_prefix(folder) + pl.col("path"),
        split=pl.lit(split_of_set(settings) or None, pl.String),
    )
    return as_clip_table(rows, folder)
