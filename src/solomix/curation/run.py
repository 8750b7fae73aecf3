"""A run: the verdicts on a corpus, its solo segments, and whichever other columns were asked for."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.corpus.decisions import REVIEW_FILE, Decision, DecisionLog
from solomix.corpus.fingerprints import CLIP_OF_STAMP
from solomix.corpus.readers.results import with_provenance
from solomix.corpus.reviewed import (
    PUBLIC_TABLES,
    UNREVIEWED_TABLES,
    RunTables,
    history_of,
    in_force,
    read_tables,
    with_columns,
    write_tables,
)
from solomix.curation.aesthetics import AESTHETICS, aesthetics
from solomix.curation.analysis import Analysis, analyse
from solomix.curation.clap_labels import LABEL_VECTORS, SOUND_VECTORS, clap_labels
from solomix.curation.precision import Estimate, RandomSample
from solomix.curation.references import read_list, read_truth
from solomix.curation.settings import RunSettings
from solomix.curation.verdicts import SCORES, decided, score_corpus
from solomix.engine.choose import Engine
from solomix.io.atomic import remove_drafts
from solomix.io.folders import full_path

RUN_TABLES = {
    **PUBLIC_TABLES,
    **UNREVIEWED_TABLES,
    **{measure.file: measure.format for measure in (SCORES, AESTHETICS, SOUND_VECTORS, LABEL_VECTORS)},
}


@dataclass(frozen=True, repr=False)
class Run:
    folder: Path
    clips: pl.DataFrame
    segments: pl.DataFrame
    settings: dict[str, Any]
    decisions: dict[str, Decision] = field(default_factory=dict)  # a person's, already in the tables
    newly_scored: int = 0

    def __post_init__(self) -> None:
        # So that a filtered table of segments serves as a source with nothing lost.
        object.__setattr__(self, "segments", with_provenance(self.segments, self.clips))

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        folder = full_path(folder)
        return cls(folder, *read_tables(folder))

    def __fspath__(self) -> str:
        return str(self.folder)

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

    @property
    def review_summary(self) -> dict[str, int] | None:
        """How many clips a person gave each answer, and on how many they said the detector's opposite."""
        if not self.decisions:
            return None
        answer = self.clips["review"]
        counts = {name: int((answer == name).sum()) for name in ("single", "multi", "unsure")}
        overruled = (answer != "unsure") & (answer != self.clips["detector_verdict"])
        return {"clips": len(self.decisions), **counts, "overruled": int(overruled.sum())}

    @property
    def precision(self) -> Estimate | None:
        """The detector's, at this threshold, once a person has reviewed a random sample."""
        return RandomSample(self.clips, self.settings).estimate(self.decisions) if self.decisions else None

    @property
    def analysis(self) -> Analysis:
        return analyse(self.clips, self.segments, self.settings)

    def p_frames(self, clip_ids: Sequence[str]) -> dict[str, np.ndarray]:
        """For each clip, the chance every 80 ms that no two sources overlap."""
        with (self.folder / SCORES.file).open("rb") as file:
            stored = pl.scan_parquet(file).select("p_frames", clip_id=CLIP_OF_STAMP)
            rows = stored.filter(pl.col("clip_id").is_in(list(clip_ids))).collect(engine="streaming")
        return {clip_id: np.array(chances, np.float32) for chances, clip_id in rows.iter_rows()}

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r}, {self.summary})"

    def _repr_html_(self) -> str:
        from solomix.curation.report import run_html

        return run_html(self)


def write_run(
    clips: pl.DataFrame, out: Path, options: RunSettings, engine: Engine, source_warnings: Sequence[str] = ()
) -> Run:
    """Write the run's tables. The caller holds the folder's lock."""
    remove_drafts(out, at_any_depth=False)
    # The user's tables come first, so that a fault in one is reported before the long work.
    added = clips.select("clip_id")
    if is_reviewed := (out / REVIEW_FILE).exists():
        DecisionLog(out).close()  # opening refuses a damaged or newer review
    if options.truth:
        added = added.with_columns(truly_single=read_truth(Path(options.truth), clips))
    if options.clip_list:
        added = added.with_columns(in_list=read_list(Path(options.clip_list), clips))

    scores, scorer, newly_scored = score_corpus(clips, out, options.detector_path, engine)
    verdicts, segments = decided(scores, options.threshold, options.max_duration_s)
    added = added.with_columns(fingerprint=scores["stamp"].str.extract(r"^([^|]*\|[^|]*)"))  # the file's part
    judged = clips.filter(verdicts["p_single"].is_not_null())
    if options.audiobox:
        added = added.join(aesthetics(out, judged, engine), "clip_id", "left", maintain_order="left")
    if options.clap:
        matches, segments = clap_labels(out, judged, segments, options.clap, engine)
        added = added.join(matches, "clip_id", "left", maintain_order="left")
        added = added.with_columns(pl.col("label").fill_null(clips["label"]))

    table = with_columns(clips.hstack(verdicts), added.drop("clip_id"))
    settings = asdict(options) | {"detector": scorer, "source_warnings": list(source_warnings)}
    decisions = {}
    if is_reviewed:
        with DecisionLog(out) as decision_log:
            decisions = in_force(history_of(table, decision_log, relocate=True))
    return Run(out, *write_tables(out, RunTables(table, segments, settings, decisions)), newly_scored)
