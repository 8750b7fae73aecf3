"""A run: the verdicts on a corpus, its solo segments, and whichever other columns were asked for."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.audio.decode import stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.decisions import REVIEW_FILE, Decision, DecisionLog
from solomix.corpus.fingerprints import FILE_PART
from solomix.corpus.flags import FLAGS, MODEL_LABELLED, is_audited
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
from solomix.corpus.table import MAY_BE
from solomix.curation.aesthetics import AESTHETICS, aesthetics
from solomix.curation.analysis import Analysis, analyse
from solomix.curation.audit.auditing import audit, copy_groups, labels_of
from solomix.curation.audit.embeddings import as_matrix, similarities
from solomix.curation.audit.labels import LabelCheck
from solomix.curation.clap_labels import LABEL_VECTORS, SOUND_VECTORS, clap_labels
from solomix.curation.precision import Estimate, RandomSample
from solomix.curation.references import read_list, read_truth
from solomix.curation.settings import RunSettings
from solomix.curation.verdicts import SCORES, decided, detector_name, score_corpus
from solomix.detector.model import load_detector
from solomix.detector.score import score_stream
from solomix.engine.choose import Engine
from solomix.errors import SolomixError
from solomix.io.atomic import remove_drafts
from solomix.io.folders import full_path
from solomix.io.locations import full_location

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
    def audit_summary(self) -> dict[str, Any] | None:
        """How many clips have each flag, are dropped and got a label. None for a run of solomix 0.1."""
        if not is_audited(self.settings):
            return None
        clips = self.clips
        return {
            "flags": {name: int(clips["flags"].list.contains(name).sum()) for name in FLAGS},
            "dropped": int(clips["dropped"].sum()),
            "labelled_clips": clips.filter(pl.col("label").is_null())["suggested_label"].count(),
            "labelled_segments": int(self.segments[MODEL_LABELLED].sum()),
        }

    @property
    def review_summary(self) -> dict[str, int] | None:
        """How many clips a person gave each answer, and on how many they said the detector's opposite."""
        if not self.decisions:
            return None
        answer = self.clips["review"]
        counts = {name: int((answer == name).sum()) for name in ("single", "multi", "unsure")}
        overruled = (answer != "unsure") & (answer != self.clips["detector_verdict"])
        if "review_keep" in self.clips.columns:
            keep, relabelled = self.clips["review_keep"], self.clips["review_label"].count()
            counts |= {"kept": int(keep.sum()), "dropped": int((~keep).sum()), "relabelled": relabelled}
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
        rows = SCORES.read(self.folder, "p_frames", clip_ids=clip_ids)
        return {clip_id: np.array(chances, np.float32) for chances, clip_id in rows.iter_rows()}

    def embeddings(self) -> np.ndarray:
        """(clips, width), in half precision. A clip that was skipped or unreadable has a row of NaN."""
        if not is_audited(self.settings):
            raise SolomixError(f"{self.folder} has no embeddings, since it is an older run. Curate it again.")
        stored = SCORES.read(self.folder, "embedding")
        rows = self.clips.select("clip_id").join(stored, "clip_id", "left", maintain_order="left")
        return as_matrix(rows["embedding"])

    def similar(self, clip_or_file: str | Path, count: int = 10) -> pl.DataFrame:
        """The clips that sound most like one of the run's, named by its id, or like any audio file."""
        if count < 1:
            raise SolomixError(f"The number of similar clips must be 1 or more, not {count}.")
        embeddings, is_asked = self.embeddings(), self.clips["clip_id"] == str(clip_or_file)
        has_sound = np.isfinite(embeddings[:, :1]).any(axis=1)
        if not has_sound.any():
            raise SolomixError(f"No clip of {self.folder} could be scored, so none can be compared.")
        if not is_asked.any():
            wanted = self._embedding_of(clip_or_file)
        elif has_sound[row := is_asked.arg_true()[0]]:
            wanted = embeddings[row]
        else:
            raise SolomixError(f"{clip_or_file} {self.clips['reason'][row]}, so nothing is like it.")
        found = pl.Series(similarities(embeddings[has_sound], wanted)).cast(pl.Float64)
        clips = (
            self.clips.filter(has_sound).with_columns(similarity=found).filter(~is_asked.filter(has_sound))
        )
        return clips.sort("similarity", descending=True, maintain_order=True).head(count)

    def label_check(self) -> LabelCheck:
        """For holding other sounds' embeddings, from this run's detector, against the run's labels."""
        embeddings = self.embeddings()
        clips = self.clips.filter(has_sound := np.isfinite(embeddings[:, :1]).any(axis=1))
        return LabelCheck(embeddings[has_sound], labels_of(clips), copy_groups(clips))

    def _embedding_of(self, file: str | Path) -> np.ndarray:
        detector = self.settings["detector_path"]
        if detector_name(detector) != self.settings["detector"]:
            raise SolomixError(f"The detector has changed since {self.folder} was made. Curate it again.")
        try:
            pieces = stream_audio(full_location(file), RATE_HZ, in_band=True)
            score = score_stream(pieces, load_detector(detector))
        except SolomixError as error:
            raise SolomixError(f"The run has no clip with the id '{file}', and the file {error}") from error
        if score.sound is None:
            raise SolomixError(f"{file} {score.problem}, so nothing is like it.")
        return score.sound.embedding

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
    added = added.with_columns(fingerprint=scores["stamp"].str.extract(FILE_PART))
    facts = clips.select("clip_id", "label", "labels", f"^{MAY_BE}$").hstack(verdicts)
    findings, segments = audit(facts, scores, segments, options.drop)
    added = added.hstack(findings)
    del scores
    judged = clips.filter(verdicts["p_single"].is_not_null())
    if options.audiobox:
        added = added.join(aesthetics(out, judged, engine), "clip_id", "left", maintain_order="left")
    if options.clap:
        matches, confirmed = clap_labels(out, judged, segments, options.clap, engine)
        label = confirmed["label"].fill_null(segments["label"])
        segments = segments.with_columns(label, label.is_not_null().alias(MODEL_LABELLED))
        added = added.join(matches, "clip_id", "left", maintain_order="left")
        added = added.with_columns(pl.col("label").fill_null(clips["label"]))

    table = with_columns(clips.hstack(verdicts), added.drop("clip_id"))
    settings = asdict(options) | {"detector": scorer, "source_warnings": list(source_warnings)}
    decisions = {}
    if is_reviewed:
        with DecisionLog(out) as decision_log:
            decisions = in_force(history_of(table, decision_log, relocate=True))
    return Run(out, *write_tables(out, RunTables(table, segments, settings, decisions)), newly_scored)
