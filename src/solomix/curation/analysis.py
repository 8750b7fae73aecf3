"""The tables of the FSD50K-Solo paper, for any run. Single-source is the positive class."""

from dataclasses import dataclass
from typing import Any

import polars as pl

LARGEST_CLASSES = 20
MIN_PP_VOTES = 2
IS_KEPT = pl.col("verdict") == "single"


@dataclass(frozen=True)
class Analysis:
    """Tables by `set` count only clips judged single or multi. A table is None without its input."""

    agreement: pl.DataFrame | None  # Table I, given `truth`
    by_verdict: pl.DataFrame  # Table II; its PC and PQ need `audiobox`
    classes: pl.DataFrame  # kept against total, largest first
    pp_overlap: pl.DataFrame | None  # with FSD50K's raters
    list_overlap: pl.DataFrame | None  # given `clip_list`

    @property
    def largest_classes(self) -> pl.DataFrame:
        return self.classes.drop_nulls("label").head(LARGEST_CLASSES)


def analyse(clips: pl.DataFrame, segments: pl.DataFrame, settings: dict[str, Any]) -> Analysis:
    # The settings decide, since a manifest or an earlier run may bring columns of the same names.
    judged = _judged(clips)
    # Table I measures the detector, which a person's corrections would flatter.
    unreviewed = clips.with_columns(verdict="detector_verdict") if settings.get("reviewed") else clips
    is_rated = clips.schema.get("pp_votes") == pl.Int64 and judged["pp_votes"].count()
    return Analysis(
        agreement=_agreement(_judged(unreviewed)) if settings.get("truth") else None,
        by_verdict=_by_verdict(judged, ("pc", "pq") if settings.get("audiobox") else ()),
        classes=_classes(clips, segments),
        pp_overlap=_overlap(judged, pl.col("pp_votes") >= MIN_PP_VOTES) if is_rated else None,
        list_overlap=_overlap(judged, pl.col("in_list")) if settings.get("clip_list") else None,
    )


def _judged(clips: pl.DataFrame) -> pl.DataFrame:
    """Each single or multi clip under its corpus and split, and again under "All" if there are several."""
    clips = clips.filter(pl.col("verdict").is_in(["single", "multi"]))
    corpus, split = pl.col("corpus"), pl.col("split")
    # FSD50K calls its train and val splits together "dev".
    part = pl.when(corpus == "FSD50K").then(split.replace({"train": "dev", "val": "dev"})).otherwise(split)
    clips = clips.with_columns(set=pl.concat_str(corpus, part, separator=" ", ignore_nulls=True)).sort("set")
    return pl.concat([clips, clips.with_columns(set=pl.lit("All"))]) if clips["set"].n_unique() > 1 else clips


def _overlap(clips: pl.DataFrame, theirs: pl.Expr) -> pl.DataFrame:
    both = pl.col("both")
    return (
        clips.filter(theirs.is_not_null())
        .group_by("set", maintain_order=True)
        .agg(
            clips=pl.len(),
            both=(IS_KEPT & theirs).sum(),
            only_ours=(IS_KEPT & ~theirs).sum(),
            only_theirs=(~IS_KEPT & theirs).sum(),
            neither=(~IS_KEPT & ~theirs).sum(),
        )
        .with_columns(jaccard=both / (pl.col("clips") - pl.col("neither")))
        .fill_nan(None)
    )


def _agreement(clips: pl.DataFrame) -> pl.DataFrame:
    hits, false_alarms, misses = pl.col("both"), pl.col("only_ours"), pl.col("only_theirs")
    table = _overlap(clips, pl.col("truly_single")).select(
        "set",
        "clips",
        precision=hits / (hits + false_alarms),
        recall=hits / (hits + misses),
        f1=2 * hits / (2 * hits + false_alarms + misses),
        accuracy=(hits + pl.col("neither")) / pl.col("clips"),
    )
    return table.fill_nan(None)


def _by_verdict(clips: pl.DataFrame, axes: tuple[str, ...]) -> pl.DataFrame:
    spreads = [
        each
        for axis in axes
        for each in (pl.col(axis).mean(), (2 * pl.col(axis).std()).alias(f"{axis}_two_sigma"))
    ]
    return (
        clips.sort(pl.col("set") == "All", "set", ~IS_KEPT)
        .group_by("set", "verdict", maintain_order=True)
        .agg(pl.len().alias("clips"), *spreads)
        .with_columns(share=pl.col("clips") / pl.col("clips").sum().over("set"))
    )


def _classes(clips: pl.DataFrame, segments: pl.DataFrame) -> pl.DataFrame:
    recovered = segments.group_by("clip_id").agg(recovered_s=(pl.col("end_s") - pl.col("start_s")).sum())
    return (
        clips.select("clip_id", "label", "verdict", "duration_s")
        .join(recovered, on="clip_id", how="left")
        .group_by("label")
        .agg(
            total=pl.len(),
            kept=IS_KEPT.sum(),
            kept_s=pl.col("duration_s").filter(IS_KEPT).sum(),
            recovered_s=pl.col("recovered_s").sum(),
        )
        .sort("total", "label", descending=[True, False])
    )
