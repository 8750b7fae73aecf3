"""A review in progress: its clips, and recording what a person says of them."""

import secrets
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from solomix.corpus.decisions import Answer, Decision, DecisionLog, Stretch, file_digest
from solomix.corpus.fingerprints import file_fingerprint
from solomix.corpus.flags import is_audited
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
# The audit's columns that the page shows, and what stands for each in a run that has none.
FINDINGS: dict[str, tuple[Any, Any]] = {
    "flags": ([], pl.List(pl.String)),
    "flag_reasons": ([], pl.List(pl.String)),
    "dropped": (False, pl.Boolean),
    "copy_group": (None, pl.String),
    "duplicate_of": (None, pl.String),
    "suggested_label": (None, pl.String),
    "label_doubt": (None, pl.Float64),
}


class Review:
    """The caller holds the run's lock. A clip is named by its row among those that the detector judged."""

    def __init__(self, folder: Path, unreviewed: RunTables, decision_log: DecisionLog) -> None:
        self.folder, self.threshold = folder, unreviewed.settings["threshold"]
        self._unreviewed, self._log, self.lock = unreviewed, decision_log, threading.RLock()
        self._history = history_of(unreviewed.clips, decision_log, relocate=True)
        self.sample = RandomSample(unreviewed.clips, unreviewed.settings)
        scores = SCORES.read(folder, "stamp", "p_frames")
        facts = ("label", "labels", "captions", "duration_s", "p_single", "verdict")
        findings = [
            pl.col(name) if is_audited(unreviewed.settings) else pl.lit(empty, kind).alias(name)
            for name, (empty, kind) in FINDINGS.items()
        ]
        self.clips = (
            unreviewed.clips.drop_nulls("p_single")
            .select("clip_id", "path", "start_s", "end_s", *facts, *findings)
            .join(scores, "clip_id", "left", maintain_order="left")
            .with_row_index("row")
        )
        self.rows = {clip_id: row for row, clip_id in enumerate(self.clips["clip_id"])}
        self._revisions: dict[str, str] = {}  # by clip, the id of its last save in this sitting
        self._save_ids: set[str] = set()

    @property
    def decisions(self) -> dict[str, Decision]:
        with self.lock:
            return in_force(self._history)

    def decision_on(self, clip_id: str) -> Decision | None:
        made = self._history.get(clip_id, [])[-1:]
        return made[0] if made and made[0].says_anything else None

    @property
    def num_saves(self) -> int:
        return len(self._save_ids)

    def revision(self, clip_id: str) -> str:
        """Changes with each save on the clip. It is empty for a clip that was never decided on."""
        stored = self._history.get(clip_id)
        return self._revisions.get(clip_id, f"stored {stored[-1].number}" if stored else "")

    @contextmanager
    def saving(self, clip_id: str, revision: str, save_id: str | None) -> Iterator[bool]:
        """Guard a change that a page made to the clip as it stood at `revision`. Yields whether it is new.

        A page sends a save again, under the same `save_id`, if the reply was lost. It must count only once.
        """
        with self.lock:
            self._row_of(clip_id)
            if save_id in self._save_ids:
                yield False
                return
            if revision != self.revision(clip_id):
                decision = self.decision_on(clip_id)
                raise SolomixError(
                    f"{clip_id} was changed in another tab or sitting, and now stands as "
                    f"{(decision.verdict or 'reviewed') if decision else 'not reviewed'}."
                )
            yield True
            self._revisions[clip_id] = save_id or secrets.token_hex()
            self._save_ids.add(self._revisions[clip_id])

    def _row_of(self, clip_id: str) -> int:
        if clip_id not in self.rows:
            raise SolomixError(f"This run has no clip '{clip_id}' to review. Reload the page.")
        return self.rows[clip_id]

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
        return [
            each._replace(start_s=round(each.start_s - offset_s, 6), end_s=round(each.end_s - offset_s, 6))
            for each in found
        ]

    def _stretches(self, clip_id: str) -> tuple[Stretch, ...]:
        if (decision := self.decision_on(clip_id)) and decision.segments is not None:
            return decision.segments
        own = self._unreviewed.segments.filter(clip_id=clip_id)
        found = (Stretch(*each) for each in own.select("start_s", "end_s", "^label$").iter_rows())
        return tuple(each._replace(model_labelled=each.label is not None) for each in found)

    def decide(
        self,
        clip_id: str,
        digest: str | None,
        verdict: Answer | None,
        segments: Sequence[Stretch] | None = None,
        in_sample: bool = False,
        keep: bool | None = None,
        label: str | None = None,
    ) -> int:
        """Save a decision on the audio that has this `digest`, and return the clip's row.

        `segments` count from the start of the clip; None leaves them as they are.
        `verdict`, `keep` and `label` replace all that was said of the clip before.
        """
        clip = self.clip(self._row_of(clip_id))
        fingerprint = file_fingerprint(clip["path"])
        if digest != file_digest(clip["path"], fingerprint):
            raise SolomixError(f"{clip['path']} has changed since it was played. Reload the page.")
        if digest is None and verdict in ("single", "multi"):
            raise SolomixError(f"{clip['path']} cannot be read, so it can only be marked unsure.")
        stretches = None if segments is None else _in_file_time(segments, clip)
        sample = self.sample.name if in_sample else None
        with self.lock:
            # Store the segments on show, or another threshold would replace them with unreviewed ones.
            if verdict == "multi" and stretches is None:
                stretches = self._stretches(clip_id)
            if verdict and (before := self.decision_on(clip_id)):
                stretches = before.segments if stretches is None else stretches
                sample = sample or before.sample
            place = clip["path"], clip["start_s"], clip["end_s"]
            decision = Decision(clip_id, *place, fingerprint, digest, verdict, stretches, sample)
            saved = self._log.add(replace(decision, keep=keep, label=(label or "").strip() or None))
            self._history.setdefault(clip_id, []).append(saved)
        return clip["row"]

    def latest(self) -> str | None:
        """The clip of the last decision, in any sitting."""
        with self.lock:
            made = [(each[-1].number, clip_id) for clip_id, each in self._history.items() if each]
        return max(made)[1] if made else None

    def undo(self, clip_id: str | None = None) -> int | None:
        """Take back the last decision on `clip_id`, or else the latest of all. Returns its clip's row."""
        with self.lock:
            clip_id = clip_id or self.latest() or ""
            if not (made := self._history.get(clip_id)):
                return None
            self._log.remove(made[-1])
            return self.rows[made.pop().clip_id]

    def counts(self) -> dict[str, int]:
        return Counter(decision.verdict for decision in self.decisions.values() if decision.verdict)

    def write(self) -> Run:
        """Bring the run's public tables up to date."""
        return Run(
            self.folder, *write_tables(self.folder, self._unreviewed._replace(decisions=self.decisions))
        )


def run_folder(run: str | Path | Run) -> Path:
    folder = full_path(run)
    if not (folder / RUN_CLIPS_FILE).is_file():
        kind = "holds generated clips, not a run" if TAKES.matches(folder / TAKES_FILE) else "is not a run"
        raise SolomixError(f"{folder} {kind}. Make one with `solomix curate SOURCE --out RUN`, and give RUN.")
    return folder


def _in_file_time(segments: Sequence[Stretch], clip: dict[str, Any]) -> tuple[Stretch, ...]:
    duration_s, checked = clip["duration_s"], {}
    for start_s, end_s, label, model_labelled in segments:
        if not (
            -ROUNDING_S <= start_s <= end_s - MIN_SEGMENT_S + ROUNDING_S and end_s <= duration_s + ROUNDING_S
        ):
            raise SolomixError(
                f"A segment from {start_s:g} to {end_s:g} s does not fit. It must last {MIN_SEGMENT_S} s "
                f"or more, within the clip's {duration_s:g} s."
            )
        times = tuple(round(clip["offset_s"] + at, 6) for at in (max(start_s, 0), min(end_s, duration_s)))
        label = (label or "").strip() or None
        checked[times] = Stretch(times[0], times[1], label, model_labelled and label is not None)
    return tuple(checked[times] for times in sorted(checked))
