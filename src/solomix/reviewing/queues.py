"""Which clips the review page goes through, and in what order."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import polars as pl

from solomix.corpus.decisions import Answer
from solomix.corpus.flags import FLAGS
from solomix.reviewing.session import Review

MAX_CLASSES_LISTED = 1000  # in a flat folder, every file may be a class
LABELS = pl.concat_list("label", pl.col("labels").fill_null([])).list.drop_nulls().list.unique()


@dataclass(frozen=True)
class Filters:
    """The fields of the page's form. A random sample takes only its order."""

    order: Literal["uncertain", "class", "sample", "sample-all"] = "uncertain"
    label: str | None = None  # any of a clip's labels, or "" for clips with none
    verdict: Answer | None = None
    shown: Literal["unreviewed", "reviewed", "all"] = "unreviewed"
    search: str = ""  # words, each of which is in the id, a label or a caption
    flag: str | None = None  # one of FLAGS, or "any"


class Queue(NamedTuple):
    rows: list[int]
    position: int | None  # of the clip that was asked for
    outsider: int | None  # that clip's row, if a random sample holds it only because it was asked for


def queue_of(review: Review, filters: Filters, clip_id: str | None = None) -> Queue:
    """`clip_id` is in the queue whatever the filters say, so that a link or a reload always finds it."""
    answers = {each: decision.verdict for each, decision in review.decisions.items()}
    answer = pl.col("clip_id").replace_strict(answers, default=None, return_dtype=pl.String)
    # Among flagged clips any decision counts as a review, and elsewhere only a verdict does.
    is_decided = pl.col("clip_id").is_in(pl.Series(list(answers), dtype=pl.String).implode())
    is_reviewed = is_decided if filters.flag else answer.is_not_null()
    clips = review.clips.with_columns(answer=answer, is_reviewed=is_reviewed)
    asked_row = review.rows.get(clip_id or "")
    is_asked, outsider = pl.col("row").eq_missing(asked_row), None
    if filters.order in ("sample", "sample-all"):
        drawn = (review.sample.kept if filters.order == "sample" else review.sample.all).select("clip_id")
        left = clips.filter(pl.col("answer").is_null() | is_asked).select("clip_id", "row")
        rows = drawn.join(left, "clip_id", maintain_order="left")["row"].to_list()
        if asked_row is not None and asked_row not in rows:
            rows.insert(0, outsider := asked_row)
    else:
        key = (pl.col("p_single") - review.threshold).abs() if filters.order == "uncertain" else "label"
        if filters.flag == "wrong_label" and filters.order == "uncertain":
            key = -pl.col("label_doubt")
        rows = clips.filter(_passes(filters) | is_asked).sort(key, "row", nulls_last=True)["row"].to_list()
    return Queue(rows, None if asked_row is None else rows.index(asked_row), outsider)


def classes_of(review: Review) -> list[tuple[str | None, int]]:
    """The largest classes and their numbers of clips, by name. None stands for clips with no label."""
    labels = review.clips.select(label=pl.when(LABELS.list.len() > 0).then(LABELS)).explode("label")
    largest = labels.group_by("label").len().sort("len", "label", descending=[True, False])
    return largest.head(MAX_CLASSES_LISTED).sort(pl.col("label").str.to_lowercase(), nulls_last=True).rows()


def flags_of(review: Review) -> list[tuple[str, int]]:
    """The flags that any clip has, and their numbers of clips."""
    counts = ((flag, int(review.clips["flags"].list.contains(flag).sum())) for flag in FLAGS)
    return [(flag, count) for flag, count in counts if count]


def _passes(filters: Filters) -> pl.Expr:
    tests = [pl.lit(True)]
    if filters.shown != "all":
        tests.append(pl.col("is_reviewed") == (filters.shown == "reviewed"))
    if filters.flag is not None:
        flags = pl.col("flags").list
        tests.append(flags.len() > 0 if filters.flag == "any" else flags.contains(pl.lit(filters.flag)))
    if filters.label is not None:
        tests.append(LABELS.list.contains(filters.label) if filters.label else LABELS.list.len() == 0)
    if filters.verdict is not None:
        tests.append(pl.coalesce("answer", "verdict") == filters.verdict)
    text = pl.concat_str(
        "clip_id", LABELS.list.join(" "), pl.col("captions").list.join(" "), separator=" ", ignore_nulls=True
    )
    tests += [
        _folded(text).str.contains(_folded(pl.lit(word)), literal=True) for word in filters.search.split()
    ]
    return pl.all_horizontal(tests)


def _folded(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFC").str.to_lowercase()
