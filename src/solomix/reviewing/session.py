"""A review in progress: which clips to hear next, and recording what a person says of them."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from solomix.corpus.decisions import Answer, Decision, DecisionLog, Stretch, file_digest
from solomix.corpus.fingerprints import CLIP_OF_STAMP, file_fingerprint
from solomix.corpus.generated import TAKES, TAKES_FILE
from solomix.corpus.reviewed import RunTables, history_of, in_force, write_tables
from solomix.corpus.table import RUN_CLIPS_FILE
from solomix.curation.precision import RandomSample
from solomix.curation.run import Run
from solomix.curation.verdicts import SCORES
from solomix.errors import SolomixError
from solomix.io.folders import full_path

MIN_SEGMENT_S = 0.1
ROUNDING_S = 0.002

Order = Literal["uncertain", "class", "sample", "sample-all"]
Shown = Literal["unreviewed", "reviewed", "all"]


class Review:
    """The caller holds the run's lock. A clip is named by its row among those that the detector judged."""

    def __init__(self, folder: Path, unreviewed: RunTables, decision_log: DecisionLog) -> None:
        self.folder, self.threshold = folder, unreviewed.settings["threshold"]
        self._unreviewed, self._log, self._lock = unreviewed, decision_log, threading.Lock()
        self._history = history_of(unreviewed.clips, decision_log, relocate=True)
        self.sample = RandomSample(unreviewed.clips, unreviewed.settings)
        scores = SCORES.format.read(folder / SCORES.file).select("stamp", "p_frames", clip_id=CLIP_OF_STAMP)
        facts = ("label", "labels", "captions", "duration_s", "p_single", "verdict")
        self.clips = (
            unreviewed.clips.drop_nulls("p_single")
            .select("clip_id", "path", "start_s", "end_s", *facts)
            .join(scores.unique("clip_id", keep="last"), "clip_id", "left", maintain_order="left")
            .with_row_index("row")
        )
        self._rows = {clip_id: row for row, clip_id in enumerate(self.clips["clip_id"])}

    @property
    def decisions(self) -> dict[str, Decision]:
        with self._lock:
            return in_force(self._history)

    def decision_on(self, clip_id: str) -> Decision | None:
        made = self._history.get(clip_id, [])[-1:]
        return made[0] if made and made[0].verdict else None

    def revision(self, clip_id: str) -> int:
        """Changes with each decision on the clip, and with each undo."""
        return next((each.number or 0 for each in self._history.get(clip_id, [])[-1:]), 0)

    def queue(self, order: Order, label: str | None, verdict: Answer | None, shown: Shown) -> list[int]:
        """The rows to go through. `label` "" is the unlabelled. A random sample takes no filters."""
        answers = {clip_id: decision.verdict for clip_id, decision in self.decisions.items()}
        answer = pl.col("clip_id").replace_strict(answers, default=None, return_dtype=pl.String)
        clips = self.clips.select("row", "clip_id", "label", "p_single", "verdict", answer=answer)
        is_new = pl.col("answer").is_null()
        if order in ("sample", "sample-all"):
            drawn = (self.sample.kept if order == "sample" else self.sample.all).select("clip_id")
            return drawn.join(clips.filter(is_new), "clip_id", maintain_order="left")["row"].to_list()
        if shown != "all":
            clips = clips.filter(is_new == (shown == "unreviewed"))
        if label is not None:
            clips = clips.filter(pl.col("label").fill_null("") == label)
        if verdict is not None:
            clips = clips.filter(pl.coalesce("answer", "verdict") == verdict)
        doubt = (pl.col("p_single") - self.threshold).abs()
        return clips.sort(doubt if order == "uncertain" else "label", "row", nulls_last=True)["row"].to_list()

    def clip(self, row: int) -> dict[str, Any]:
        if not 0 <= row < self.clips.height:
            raise SolomixError(f"This run has no clip number {row}. Reload the page.")
        clip = self.clips[row].drop("p_frames").row(0, named=True)
        return clip | {"offset_s": clip["start_s"] or 0.0}

    def p_frames(self, row: int) -> np.ndarray:
        stored = self.clips["p_frames"][row]
        return np.zeros(0, np.float32) if stored is None else stored.cast(pl.Float32).to_numpy()

    def segments(self, row: int) -> list[Stretch]:
        """The person's, or else the detector's, in seconds from the start of the clip."""
        clip = self.clip(row)
        found, offset_s = self._stretches(clip["clip_id"]), clip["offset_s"]
        return [Stretch(start - offset_s, end - offset_s, label) for start, end, label in found]

    def _stretches(self, clip_id: str) -> tuple[Stretch, ...]:
        if (decision := self.decision_on(clip_id)) and decision.segments is not None:
            return decision.segments
        own = self._unreviewed.segments.filter(clip_id=clip_id)
        return tuple(Stretch(*each) for each in own.select("start_s", "end_s", "^label$").iter_rows())

    def decide(
        self,
        clip_id: str,
        digest: str | None,
        verdict: Answer | None,
        segments: Sequence[Stretch] | None = None,
        in_sample: bool = False,
        revision: int | None = None,
    ) -> int:
        """Save a decision on the audio that has this `digest`, and return the clip's row.

        `segments` count from the start of the clip; None leaves them as they are. They are refused
        if they were drawn on a `revision` that is no longer the clip's.
        """
        if clip_id not in self._rows:
            raise SolomixError(f"This run has no clip '{clip_id}' to review. Reload the page.")
        clip = self.clip(self._rows[clip_id])
        stamp = file_fingerprint(clip["path"])
        if digest != file_digest(clip["path"], stamp):
            raise SolomixError(f"{clip['path']} has changed since it was played. Reload the page.")
        if digest is None and verdict in ("single", "multi"):
            raise SolomixError(f"{clip['path']} cannot be read, so it can only be marked unsure.")
        stretches = None if segments is None else _in_file_time(segments, clip)
        sample = self.sample.name if in_sample else None
        with self._lock:
            if segments is not None and revision not in (None, self.revision(clip_id)):
                raise SolomixError(f"{clip_id} was changed in another tab. Check its segments again.")
            # Those on show are kept, or another threshold would swap them for some that nobody heard.
            if verdict == "multi" and stretches is None:
                stretches = self._stretches(clip_id)
            if verdict and (before := self.decision_on(clip_id)):
                stretches = before.segments if stretches is None else stretches
                sample = sample or before.sample
            place = clip["path"], clip["start_s"], clip["end_s"]
            saved = self._log.add(Decision(clip_id, *place, stamp, digest, verdict, stretches, sample))
            self._history.setdefault(clip_id, []).append(saved)
        return clip["row"]

    def undo(self, clip_id: str | None = None) -> int | None:
        """Take back the last decision on `clip_id`, or on any clip in any sitting. Returns its clip's row."""
        with self._lock:
            clip_id = clip_id or max(self._history, key=self.revision, default="")
            if not (made := self._history.get(clip_id)):
                return None
            self._log.remove(made[-1])
            return self._rows[made.pop().clip_id]

    def counts(self) -> dict[str, int]:
        return Counter(str(decision.verdict) for decision in self.decisions.values())

    def write(self) -> Run:
        """Bring the run's public tables up to date."""
        return Run(
            self.folder, *write_tables(self.folder, self._unreviewed._replace(decisions=self.decisions))
        )


def run_folder(run: str | Path | Run) -> Path:
    folder = run.folder if isinstance(run, Run) else full_path(run)
    if not (folder / RUN_CLIPS_FILE).is_file():
        kind = "holds generated clips, not a run" if TAKES.matches(folder / TAKES_FILE) else "is not a run"
        raise SolomixError(f"{folder} {kind}. Make one with `solomix curate SOURCE --out RUN`, and give RUN.")
    return folder


def _in_file_time(segments: Sequence[Stretch], clip: dict[str, Any]) -> tuple[Stretch, ...]:
    duration_s, checked = clip["duration_s"], {}
    for start_s, end_s, label in segments:
        if not (
            -ROUNDING_S <= start_s <= end_s - MIN_SEGMENT_S + ROUNDING_S and end_s <= duration_s + ROUNDING_S
        ):
            raise SolomixError(
                f"A segment from {start_s:g} to {end_s:g} s does not fit. It must last {MIN_SEGMENT_S} s "
                f"or more, within the clip's {duration_s:g} s."
            )
        times = tuple(round(clip["offset_s"] + at, 6) for at in (max(start_s, 0), min(end_s, duration_s)))
        checked[times] = Stretch(times[0], times[1], (label or "").strip() or None)
    return tuple(checked[times] for times in sorted(checked))
