"""Turn what the scoring pass stored into each clip's flags, and into labels for what has none."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from solomix.corpus.flags import AUDIT_COLUMNS, FLAGS, MODEL_LABELLED, is_dropped
from solomix.corpus.table import MAY_BE
from solomix.curation.audit.duplicates import duplicates
from solomix.curation.audit.embeddings import as_matrix
from solomix.curation.audit.labels import LabelCheck, Labels, label_from_tags
from solomix.curation.audit.quality import Quality

MIN_CLIPPED_SHARE = 0.001
NARROWBAND_HZ = 5_000
MIN_EVENT_DB, NOISY_DB = 6, 20  # with no event that stands out, the noise is the sound itself
MIN_HISSING_CLIPS, HISSING_CLASS_SHARE = 3, 0.5
MIN_LABEL_DOUBT = 0.8

IS_CLIPPED = pl.col("clipped_share") >= MIN_CLIPPED_SHARE
IS_NARROWBAND = pl.col("bandwidth_hz") < NARROWBAND_HZ


def audit(
    clips: pl.DataFrame, scores: pl.DataFrame, segments: pl.DataFrame, drop: str
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """AUDIT_COLUMNS for each clip, and `segments` with the labels that are clear.

    `clips` has the verdicts, and `scores` the same rows. Each segment has its `embedding`, which is removed.
    """
    facts = clips.select("clip_id", "label", "labels", f"^{MAY_BE}$", "verdict", "duration_s").with_columns(
        scores.select(*Quality._fields, "signature", "embedding", "audioset_tags"),
        fingerprint=scores["stamp"].str.extract(r"^((?:[^|]*\|){4})"),
    )
    judged = facts.filter(clips["p_single"].is_not_null())
    judged = judged.with_columns(clipped=IS_CLIPPED, narrowband=IS_NARROWBAND)
    judged = judged.hstack(duplicates(judged.drop("signature"), judged["signature"]))
    judged, segments = _with_labels(judged.drop("signature"), segments)
    judged = judged.with_columns(_flags())
    found = facts.select("clip_id", *Quality._fields).join(
        judged.drop(Quality._fields), "clip_id", "left", maintain_order="left"
    )
    found = found.with_columns(
        pl.col("flags", "flag_reasons").fill_null([]), pl.col("stands_in").fill_null(False)
    )
    return found.with_columns(dropped=is_dropped(found, {"drop": drop})).select(AUDIT_COLUMNS), segments


def labels_of(clips: pl.DataFrame) -> list[Labels]:
    """Equal sets of labels share one tuple, which saves memory in a large corpus."""
    own = pl.concat_list("label", pl.col("labels").fill_null([])).list.drop_nulls()
    known = dict[Labels, Labels]()
    lists = clips.select(own.list.unique(maintain_order=True)).to_series()
    parts = (lists.slice(start, 10_000).to_list() for start in range(0, len(lists), 10_000))
    return [known.setdefault(each, each) for part in parts for each in map(tuple, part)]


def copy_groups(clips: pl.DataFrame) -> np.ndarray:
    """A number for each clip, which its duplicates share."""
    return clips.select(pl.coalesce("duplicate_of", "clip_id").rank("dense").cast(pl.Int64))[:, 0].to_numpy()


def _with_labels(clips: pl.DataFrame, segments: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    clips = clips.with_columns(group=copy_groups(clips)).with_row_index("row")
    embedded = clips.drop_nulls("embedding")
    embeddings, labels, groups = as_matrix(embedded["embedding"]), labels_of(embedded), embedded["group"]
    check = LabelCheck(embeddings, labels, groups.to_numpy())
    doubts = check.doubts(embeddings, labels, groups.to_numpy()).with_columns(embedded["row"])
    clips = clips.join(doubts, "row", "left", maintain_order="left")

    unlabelled = clips.filter(pl.col("label").is_null())
    new = pl.Series([None] * clips.height, dtype=pl.String)
    new.scatter(unlabelled["row"], _chosen(check, unlabelled))
    is_doubted = pl.col("label_doubt") >= MIN_LABEL_DOUBT
    clips = clips.with_columns(suggested_label=pl.when(is_doubted).then("likeliest_label").otherwise(new))

    parents = clips.select("clip_id", "label", "labels", f"^{MAY_BE}$", "group")
    label = _chosen(check, segments.join(parents, "clip_id", "left", maintain_order="left"))
    segments = segments.drop("embedding").with_columns(label, label.is_not_null().alias(MODEL_LABELLED))
    return clips.drop("embedding"), segments


def _chosen(check: LabelCheck, sounds: pl.DataFrame) -> pl.Series:
    """What each sound clearly is. A segment's `labels` are its clip's, and it must be one of them."""
    chosen = pl.Series("label", [None] * sounds.height, pl.String)
    rows = sounds["embedding"].is_not_null().arg_true()
    sounds = sounds[rows]
    if MAY_BE in sounds.columns:
        may_be = pl.col(MAY_BE).cast(pl.String).replace("", None).str.split(";")
        sounds = sounds.with_columns(
            labels=pl.when(pl.col("label").is_null()).then(may_be).otherwise("labels")
        )
    candidates = labels_of(sounds)
    names = check.choose(as_matrix(sounds["embedding"]), candidates, sounds["group"].to_numpy())
    if "audioset_tags" in sounds.columns and sounds["audioset_tags"].count():
        tags: Sequence[list[str] | None] = sounds["audioset_tags"].to_list()
        by_tags = map(label_from_tags, tags, candidates)
        names = [name or tagged for name, tagged in zip(names, by_tags, strict=True)]
    return chosen.scatter(rows, pl.Series(names, dtype=pl.String))


def _flags() -> list[pl.Expr]:
    """`flags`, and `flag_reasons` in the same order."""
    snr_db, is_duplicate = pl.col("snr_db"), pl.col("duplicate_of").is_not_null()
    has_hiss = (snr_db < NOISY_DB).fill_null(False)
    # Where most clips of a class have such a floor, as rain does, it is part of the sound.
    is_usual = pl.col("label").is_not_null() & (
        (has_hiss.sum() >= MIN_HISSING_CLIPS) & (has_hiss.mean() > HISSING_CLASS_SHARE)
    ).over("label")
    stays = pl.when("stands_in").then(pl.lit(", which is not solo, so this one stays")).otherwise(pl.lit(""))
    tests = {
        "duplicate": (is_duplicate, pl.format("its sound is in {}{}", "duplicate_of", stays)),
        "overlapping": (
            ~is_duplicate & (pl.col("copy_group") != pl.col("clip_id")),
            pl.format("shares part of its sound with the group of {}", "copy_group"),
        ),
        "clipped": (
            IS_CLIPPED,
            pl.format("{}% of its loud samples are clipped", (100 * pl.col("clipped_share")).round(1)),
        ),
        "narrowband": (
            IS_NARROWBAND,
            pl.format("is cut off above {} kHz", (pl.col("bandwidth_hz") / 1000).round(1)),
        ),
        "noisy": (
            snr_db.is_between(MIN_EVENT_DB, NOISY_DB) & ~is_usual,
            pl.format("stands only {} dB above a steady hiss", snr_db.round().cast(pl.Int64)),
        ),
        "dropouts": (
            pl.col("dropouts") > 0,
            pl.format("gaps of digital silence cut into it: {}", "dropouts"),
        ),
        "truncated": (
            pl.col("cut_off_s").is_not_null(),
            pl.format("its file is cut off after {} s", pl.col("cut_off_s").round(1)),
        ),
        "wrong_label": (
            pl.col("label_doubt") >= MIN_LABEL_DOUBT,
            pl.format("sounds more like {} than like {}", "suggested_label", "label"),
        ),
    }
    names = [pl.when(tests[name][0]).then(pl.lit(name)) for name in FLAGS]
    reasons = [pl.when(tests[name][0]).then(tests[name][1]) for name in FLAGS]
    return [
        pl.concat_list(names).list.drop_nulls().alias("flags"),
        pl.concat_list(reasons).list.drop_nulls().alias("flag_reasons"),
    ]
