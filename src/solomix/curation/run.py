"""Score a corpus into a run folder, doing only the work that is not already there."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.decode import DecodeError, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.stamps import CLIP_OF_STAMP, ClipFile, file_batches, stamped
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE, RUN_SEGMENTS, RUN_SEGMENTS_FILE
from solomix.curation.score import SCORING_VERSION, Score, decide, score_stream
from solomix.curation.segments import Segment
from solomix.engine.local import map_batches
from solomix.models.detector import load_detector
from solomix.store.resumable import ResumableTable
from solomix.store.tables import TableFormat

SCORES_FILE = "scores.parquet"
SCORES = TableFormat("run scores", 1)
SEGMENT_FIELDS = dict.fromkeys(Segment._fields, pl.Float64)
SCORE_SCHEMA = pl.Schema(
    {
        "stamp": pl.String(),
        "scorer": pl.String(),
        "duration_s": pl.Float64(),
        "p_single": pl.Float64(),
        "p_frames": pl.List(pl.Float16),
        "candidates": pl.List(pl.Struct(SEGMENT_FIELDS)),
        "problem": pl.String(),
    }
)


@dataclass(frozen=True, repr=False)
class Run:
    folder: Path
    clips: pl.DataFrame
    segments: pl.DataFrame
    settings: dict[str, Any]
    newly_scored: int = 0

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        clips, segments = Path(folder, RUN_CLIPS_FILE), Path(folder, RUN_SEGMENTS_FILE)
        return cls(
            Path(folder), RUN_CLIPS.read(clips), RUN_SEGMENTS.read(segments), RUN_CLIPS.settings(clips)
        )

    @property
    def summary(self) -> dict[str, Any]:
        verdict, duration_s = self.clips["verdict"], self.clips["duration_s"]
        return {
            "clips": self.clips.height,
            **{name: int((verdict == name).sum()) for name in ("single", "multi", "skipped", "error")},
            "segments": self.segments.height,
            "total_s": float(duration_s.sum()),
            "kept_s": float(duration_s.filter(verdict == "single").sum()),
            "recovered_s": float((self.segments["end_s"] - self.segments["start_s"]).sum()),
        }

    def p_frames(self, clip_ids: Sequence[str]) -> dict[str, np.ndarray]:
        """For each clip, the chance every 80 ms that no two sources overlap."""
        with (self.folder / SCORES_FILE).open("rb") as file:
            stored = pl.scan_parquet(file).select("p_frames", clip_id=CLIP_OF_STAMP)
            rows = stored.filter(pl.col("clip_id").is_in(list(clip_ids))).collect(engine="streaming")
        return {clip_id: np.array(chances, np.float32) for chances, clip_id in rows.iter_rows()}

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {self.summary})"


def score_corpus(
    clips: pl.DataFrame, out: Path, threshold: float, detector: str | Path | None, workers: int | None
) -> Run:
    """Write the run's tables. The caller holds the folder's lock."""
    scorer = f"{load_detector(detector).digest}.{SCORING_VERSION}"
    files = stamped(clips)
    store = ResumableTable(out / SCORES_FILE, SCORES, SCORE_SCHEMA)
    is_current = pl.col("scorer") == scorer
    # Errors are tried again: fixing a file's permissions does not change its stamp.
    scores = store.read().filter(is_current)
    pending = files.join(scores.drop_nulls("duration_s"), on="stamp", how="anti", maintain_order="left")
    work = partial(_score_batch, detector=Path(detector).resolve() if detector else None, scorer=scorer)
    store.extend(map_batches(work, file_batches(pending), "Scoring", workers, ordered=False))
    if store.parts.exists():
        # Scores of clips outside this corpus stay, for a later run on another split.
        scores = store.read().filter(is_current)
        is_stale = CLIP_OF_STAMP.is_in(clips["clip_id"].implode()) & ~pl.col("stamp").is_in(
            files["stamp"].implode()
        )
        scores = scores.filter(~is_stale & pl.col("stamp").is_last_distinct())
        store.replace(scores)

    found = files.join(scores.drop("p_frames"), on="stamp", maintain_order="left")
    verdicts, segments = _decided(found, threshold)
    table = clips.hstack(found.select("duration_s", "p_single")).hstack(verdicts)
    settings = {"threshold": threshold, "detector": scorer}
    RUN_SEGMENTS.write(out / RUN_SEGMENTS_FILE, segments, settings)
    RUN_CLIPS.write(out / RUN_CLIPS_FILE, table, settings)
    return Run(out, table, segments, settings, pending.height)


def _score_batch(batch: Sequence[ClipFile], detector: Path | None, scorer: str) -> pl.DataFrame:
    model, scores = load_detector(detector), []
    for _, path, start_s, end_s in batch:
        try:
            scores.append(score_stream(stream_audio(path, RATE_HZ, start_s, end_s), model))
        except DecodeError as error:
            scores.append(Score(None, problem=error.reason))
    columns = {
        "stamp": [stamp for stamp, *_ in batch],
        "scorer": [scorer] * len(batch),
        "duration_s": [score.duration_s for score in scores],
        "p_single": [score.p_single for score in scores],
        "p_frames": [pl.Series(score.p_frames).cast(pl.Float16) for score in scores],
        "candidates": [[segment._asdict() for segment in score.candidates] for score in scores],
        "problem": [score.problem for score in scores],
    }
    return pl.DataFrame(columns, SCORE_SCHEMA)


def _decided(found: pl.DataFrame, threshold: float) -> tuple[pl.DataFrame, pl.DataFrame]:
    verdicts, segments = [], []
    for row in found.iter_rows(named=True):
        candidates = tuple(Segment(**each) for each in row["candidates"])
        detection = decide(Score(row["duration_s"], row["p_single"], candidates, row["problem"]), threshold)
        verdicts.append((detection.verdict, detection.reason))
        offset_s = row["start_s"] or 0.0
        for start_s, end_s, p_single in detection.segments:
            segments.append((row["clip_id"], row["path"], offset_s + start_s, offset_s + end_s, p_single))
    return (
        pl.DataFrame(verdicts, {"verdict": pl.String, "reason": pl.String}, orient="row"),
        pl.DataFrame(segments, {"clip_id": pl.String, "path": pl.String} | SEGMENT_FIELDS, orient="row"),
    )
