"""Lay a person's decisions over the detector's, wherever a run's tables are read or written.

A reviewed run keeps the detector's own tables beside the public ones. Readers start from those and the
review file, so a decision counts at once, even while the review is running or after it was killed.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from solomix.corpus.decisions import REVIEW_FILE, Decision, DecisionLog, file_digest
from solomix.corpus.fingerprints import MISSING, file_fingerprints
from solomix.corpus.flags import MODEL_LABELLED, is_audited, is_dropped
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE, RUN_SEGMENTS, RUN_SEGMENTS_FILE
from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.io.locations import Location, Url
from solomix.io.remote import StorageError, listings
from solomix.messages import log, some_of
from solomix.tables.versioned import TableFormat

UNREVIEWED = "unreviewed-"
PUBLIC_TABLES = {RUN_CLIPS_FILE: RUN_CLIPS, RUN_SEGMENTS_FILE: RUN_SEGMENTS}
UNREVIEWED_TABLES = {UNREVIEWED + name: table for name, table in PUBLIC_TABLES.items()}
REVIEW_COLUMNS = ("review", "detector_verdict")
VERDICTS = {"single": "single", "multi": "multi", "unsure": "skipped"}
REASONS = {
    "single": "a person heard one source",
    "multi": "a person heard more than one source",
    "unsure": "a person was unsure",
}
STRETCH_SCHEMA = {
    "clip_id": pl.String,
    "path": pl.String,
    "start_s": pl.Float64,
    "end_s": pl.Float64,
    "label": pl.String,
    MODEL_LABELLED: pl.Boolean,
}

History = dict[str, list[Decision]]  # by clip, oldest first


class RunTables(NamedTuple):
    clips: pl.DataFrame
    segments: pl.DataFrame
    settings: dict[str, Any]
    decisions: dict[str, Decision]  # by clip, those in force


def read_tables(run: Location) -> RunTables:
    if not (run / REVIEW_FILE).is_file():
        return _read_pair(run, *(run / name for name in PUBLIC_TABLES))
    unreviewed = read_unreviewed(run)
    with _remote_log(run) if isinstance(run, Url) else DecisionLog(run) as decision_log:
        return _overlaid(unreviewed, in_force(history_of(unreviewed.clips, decision_log)))


@contextmanager
def _remote_log(run: Url) -> Iterator[DecisionLog]:
    """A temporary copy, since SQLite cannot open a URL."""
    with tempfile.TemporaryDirectory(prefix="solomix-") as folder:
        Path(folder, REVIEW_FILE).write_bytes((run / REVIEW_FILE).read_bytes())
        with DecisionLog(Path(folder), name=str(run / REVIEW_FILE)) as decision_log:
            yield decision_log


def read_unreviewed(run: Location) -> RunTables:
    def source(name: str, table: TableFormat) -> Location:
        return run / (UNREVIEWED + name if table.settings(run / name).get("reviewed") else name)

    return _read_pair(run, *(source(name, table) for name, table in PUBLIC_TABLES.items()))


def _read_pair(run: Location, clips: Location, segments: Location) -> RunTables:
    tables = RunTables(RUN_CLIPS.read(clips), RUN_SEGMENTS.read(segments), RUN_CLIPS.settings(clips), {})
    if RUN_SEGMENTS.settings(segments) != tables.settings:
        raise SolomixError(
            f"The clips and segments in {run} were made with different settings, so its last command was "
            "cut short. Run `solomix curate` on it again."
        )
    return tables


def write_tables(run: Path, unreviewed: RunTables) -> RunTables:
    """Write the tables with `unreviewed.decisions` laid over them. The caller holds the folder's lock."""

    def write(prefix: str, tables: RunTables) -> None:
        # Neither is replaced until both are written, so that a stop or a full disk leaves the old pair.
        with atomic_path(run / (prefix + RUN_CLIPS_FILE)) as draft:
            RUN_CLIPS.write(draft, tables.clips, tables.settings)
            RUN_SEGMENTS.write(run / (prefix + RUN_SEGMENTS_FILE), tables.segments, tables.settings)

    if unreviewed.decisions:
        write(UNREVIEWED, unreviewed)
    write("", reviewed := _overlaid(unreviewed, unreviewed.decisions))
    if not unreviewed.decisions:
        for name in UNREVIEWED_TABLES:
            (run / name).unlink(missing_ok=True)
    return reviewed


def history_of(clips: pl.DataFrame, decision_log: DecisionLog, relocate: bool = False) -> History:
    """The decisions that were made on these clips' audio as it is now. Any others are named in a warning.

    `relocate` notes the clips' ids and paths anew, so that moved files are read only once.
    """
    decisions = decision_log.read()
    judged = clips.drop_nulls("p_single").select("clip_id", "path", "start_s", "end_s")
    judged = judged.filter(  # most of a large run cannot be what any decision means
        pl.col("clip_id").is_in([old.clip_id for old in decisions])
        | pl.col("path").str.split("/").list.last().is_in([old.path.rpartition("/")[2] for old in decisions])
    )
    paths, find = dict(judged.select("clip_id", "path").iter_rows()), _finder(judged)
    history: History = defaultdict(list)
    changed, absent, moved = set(), set(), []
    found = [(old, find(old)) for old in decisions]
    current = _fingerprints_now([paths[clip_id] for _, clip_id in found if clip_id is not None])
    for old, clip_id in found:
        if clip_id is None:
            absent.add(old.clip_id)
            continue
        now = replace(old, clip_id=clip_id, path=paths[clip_id], file_stamp=current[paths[clip_id]])
        if now.file_stamp == old.file_stamp:
            digest = old.digest
        else:
            digest = None if now.file_stamp == MISSING else file_digest(now.path, now.file_stamp)
        if digest != old.digest and clip_id != old.clip_id and now.path != old.path:  # only a namesake
            absent.add(old.clip_id)
        elif digest is None:  # a disk that is not mounted has not changed its audio
            history[clip_id].append(replace(now, file_stamp=old.file_stamp))
        elif digest != old.digest:
            changed.add(clip_id)
        else:
            history[clip_id].append(now)
            moved += [now] * (now != old)
    if relocate and moved:
        decision_log.relocate(moved)
    if changed := changed.difference(history):
        log.warning(
            f"{decision_log.name}: the audio of {len(changed):,} of the reviewed clips has changed since, so "
            f"the detector decides until you review them again: {some_of(sorted(changed))}."
        )
    if absent:
        log.warning(
            f"{decision_log.name}: {len(absent):,} of the reviewed clips are now missing, skipped or "
            f"unreadable. Their decisions are kept for when they return: {some_of(sorted(absent))}."
        )
    return dict(history)


def _fingerprints_now(paths: list[str]) -> dict[str, str]:
    listings.forget()
    try:
        return dict(zip(paths, file_fingerprints(paths), strict=True))
    except StorageError as error:
        log.warning(f"The reviewed audio is taken to be unchanged. {error}")
        return dict.fromkeys(paths, MISSING)


def _finder(clips: pl.DataFrame) -> Callable[[Decision], str | None]:
    """The id that a decision's clip has now: the same stretch, known by its path, id or else file name."""
    ids: dict[tuple[Any, ...], str | None] = {}
    for clip_id, path, *stretch in clips.iter_rows():
        ids["path", path, *stretch] = ids["id", clip_id, *stretch] = clip_id
        name = "name", os.path.basename(path), *stretch
        ids[name] = None if name in ids else clip_id  # a name that several files share identifies none

    def find(old: Decision) -> str | None:
        keys = ("path", old.path), ("id", old.clip_id), ("name", os.path.basename(old.path))
        return next(filter(None, (ids.get((*key, old.start_s, old.end_s)) for key in keys)), None)

    return find


def in_force(history: History) -> dict[str, Decision]:
    return {clip_id: made[-1] for clip_id, made in history.items() if made and made[-1].says_anything}


def with_columns(clips: pl.DataFrame, added: pl.DataFrame) -> pl.DataFrame:
    """A source's column that would be replaced, such as `label`, is kept as `source_label`."""
    for column in added:
        if column.name in clips.columns:
            clips = with_columns(clips, clips.select(pl.col(column.name).name.prefix("source_")))
        clips = clips.with_columns(column)
    return clips


def _overlaid(unreviewed: RunTables, decisions: dict[str, Decision]) -> RunTables:
    clips, segments, settings, _ = unreviewed
    if not decisions:
        return unreviewed
    answers = {clip_id: decision.verdict for clip_id, decision in decisions.items()}
    answer = pl.col("clip_id").replace_strict(answers, default=None, return_dtype=pl.String)
    clips = with_columns(clips, clips.select(review=answer, detector_verdict="verdict")).with_columns(
        verdict=pl.col("review").replace_strict(VERDICTS, default=pl.col("verdict")),
        reason=pl.col("review").replace_strict(REASONS, default=pl.col("reason")),
    )
    if "n_sources" in clips.columns:  # a person says whether there are several sources, but not how many
        is_single, count = pl.col("verdict") == "single", pl.col("n_sources")
        clips = clips.with_columns(n_sources=pl.when(is_single).then(1).when(count > 1).then(count))
    # A reviewed clip has segments only if it is multi, and then only those that the person kept.
    drawn = [
        (each.clip_id, each.path, *stretch)
        for each in decisions.values()
        if each.verdict == "multi"
        for stretch in each.segments or ()
    ]
    is_taken = pl.col("clip_id").is_in(clips.drop_nulls("review")["clip_id"].implode())
    parts = [
        segments.filter(~is_taken).with_columns(reviewed=False),
        pl.DataFrame(drawn, STRETCH_SCHEMA, orient="row").with_columns(reviewed=True),
    ]
    segments = pl.concat(parts, how="diagonal").sort("clip_id", "start_s")
    segments = segments.with_columns(pl.col(MODEL_LABELLED).fill_null(pl.col("label").is_not_null()))
    clips, segments = _with_overrides(clips, segments, decisions)
    settings = settings | {"reviewed": len(decisions)}
    if is_audited(settings):
        clips = clips.with_columns(dropped=is_dropped(clips, settings))
    return RunTables(clips, segments, settings, decisions)


def _with_overrides(
    clips: pl.DataFrame, segments: pl.DataFrame, decisions: dict[str, Decision]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Lay "keep", "drop" and new labels over the audit's findings."""
    keeps = {clip_id: each.keep for clip_id, each in decisions.items() if each.keep is not None}
    labels = {clip_id: each.label for clip_id, each in decisions.items() if each.label}
    if not (keeps or labels):
        return clips, segments
    overrides = clips.select(
        review_keep=pl.col("clip_id").replace_strict(keeps, default=None, return_dtype=pl.Boolean),
        review_label=pl.col("clip_id").replace_strict(labels, default=None, return_dtype=pl.String),
    )
    clips, new = with_columns(clips, overrides), pl.col("review_label")
    if labels:
        own = pl.when(new.is_null()).then("labels").otherwise(pl.concat_list(new))
        clips = with_columns(clips, clips.select(own, label=pl.coalesce(new, "label")))
    # The model chose a segment's label from those that the person has now replaced.
    is_outdated = pl.col(MODEL_LABELLED) & pl.col("clip_id").is_in(list(labels))
    segments = segments.with_columns(
        pl.when(~is_outdated).then("label"), pl.col(MODEL_LABELLED) & ~is_outdated
    )
    return clips, segments
