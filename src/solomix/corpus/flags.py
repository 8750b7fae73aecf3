"""What the audit flags, and what that means for a run that is used as a source."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from solomix.corpus.table import MAY_BE
from solomix.errors import SolomixError
from solomix.messages import did_you_mean

FLAGS = ("duplicate", "overlapping", "clipped", "narrowband", "noisy", "dropouts", "truncated", "wrong_label")
DEFAULT_DROP = "duplicate,clipped"
NO_FLAGS = "none"
MODEL_LABELLED = "model_labelled"
AUDIT_COLUMNS = (
    *("flags", "flag_reasons", "dropped", "duplicate_of", "copy_group", "stands_in", "label_doubt"),
    *("suggested_label", "file_rate_hz", "file_channels", "loudness_lufs", "clipped_share", "bandwidth_hz"),
    *("noise_floor_db", "snr_db", "dropouts", "sounding_s", "cut_off_s"),
)
# A person's say on a clip's flags. A run has these once any clip has one.
OVERRIDE_COLUMNS = ("review_keep", "review_label")


def drop_setting(flags: str | Iterable[str]) -> str:
    """The flags in the form that a run stores: in a fixed order and joined by commas, or "none"."""
    words = flags.split(",") if isinstance(flags, str) else map(str, flags)
    names = {word.strip().lower().replace("-", "_") for word in words} - {""}
    for name in sorted(names.difference(FLAGS) if names != {NO_FLAGS} else ()):
        raise SolomixError(
            f"There is no flag {name!r} to drop. Choose among {', '.join(FLAGS)}, or give {NO_FLAGS} alone."
            f"{did_you_mean(name, FLAGS)}"
        )
    return ",".join(name for name in FLAGS if name in names) or NO_FLAGS


def is_audited(settings: Mapping[str, Any]) -> bool:
    """Runs of solomix 0.1 are not."""
    return "drop" in settings


def is_dropped(clips: pl.DataFrame, settings: Mapping[str, Any]) -> pl.Expr:
    """Whether a clip and its segments are left out, whatever its verdict."""
    names = settings["drop"].split(",") if is_audited(settings) else []
    by_flags = pl.any_horizontal(pl.lit(False), *(_counts(clips, name) for name in names if name in FLAGS))
    if settings.get("reviewed"):  # the review page says that these answers keep the clip or its segments
        by_flags &= ~pl.col("review").is_in(["single", "multi"]).fill_null(False)
    return pl.coalesce(~pl.col("review_keep"), by_flags) if "review_keep" in clips.columns else by_flags


def in_use(
    clips: pl.DataFrame, segments: pl.DataFrame, settings: Mapping[str, Any]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Without dropped clips, doubted labels and the audit's columns, and with the model's labels."""
    dropped = clips.filter(is_dropped(clips, settings))["clip_id"]
    is_kept = ~pl.col("clip_id").is_in(dropped.implode())
    clips, segments = clips.filter(is_kept), segments.filter(is_kept)
    if is_audited(settings):
        clips = _with_model_labels(clips)
        clips = clips if settings["drop"] == NO_FLAGS else _without_doubted_labels(clips)
        clips = clips.drop(AUDIT_COLUMNS)
        if not segments[MODEL_LABELLED].any():
            segments = segments.drop(MODEL_LABELLED)
    return clips.drop(OVERRIDE_COLUMNS, strict=False), segments


def _counts(clips: pl.DataFrame, flag: str) -> pl.Expr:
    """Whether a clip has the flag, and nothing has settled it."""
    has_flag = pl.col("flags").list.contains(flag)
    if flag == "duplicate":
        return has_flag & ~pl.col("stands_in")
    if flag == "wrong_label" and "review_keep" in clips.columns:
        return has_flag & pl.col("review_label").is_null() & pl.col("review_keep").ne_missing(True)
    return has_flag


def _with_model_labels(clips: pl.DataFrame) -> pl.DataFrame:
    is_new = pl.col("label").is_null() & pl.col("suggested_label").is_not_null()
    if clips.filter(is_new).is_empty():
        return clips
    earlier = pl.col(MODEL_LABELLED) if clips.schema.get(MODEL_LABELLED) == pl.Boolean else False
    return clips.with_columns(
        (is_new | earlier).alias(MODEL_LABELLED),
        label=pl.coalesce("label", "suggested_label"),
        labels=pl.when(is_new).then(pl.concat_list("suggested_label")).otherwise("labels"),
    )


def _without_doubted_labels(clips: pl.DataFrame) -> pl.DataFrame:
    """Such a clip is never queried, and is mixed with neither what it is called nor what it sounds like."""
    if clips.filter(is_doubted := _counts(clips, "wrong_label")).is_empty():
        return clips
    either = pl.concat_list("labels", "suggested_label").list.join(";")
    earlier = pl.col(MAY_BE) if MAY_BE in clips.columns else None
    return clips.with_columns(
        pl.when(is_doubted).then(either).otherwise(earlier).alias(MAY_BE),
        pl.when(~is_doubted).then("label"),
        *(
            pl.when(is_doubted).then(pl.col(name).list.head(0)).otherwise(name)
            for name in ("labels", "captions")
        ),
    )
