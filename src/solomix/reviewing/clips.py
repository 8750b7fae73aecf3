"""What the review page is told of a clip, and the sound of the stretch that it has in view."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from solomix.audio.decode import DecodeError
from solomix.corpus.decisions import file_digest
from solomix.corpus.fingerprints import file_fingerprint, has_changed
from solomix.detector.inputs import FRAME_S
from solomix.errors import SolomixError
from solomix.pages.players import listening_gain, read_to_play
from solomix.pages.shell import score_text, stretch_text
from solomix.reviewing.session import ROUNDING_S, Review

MAX_VIEW_S = 120
MAX_GAIN_OF_A_PART = 10.0  # so that a quiet stretch of a long recording is not made as loud as its sounds


def brief(review: Review, row: int) -> dict[str, Any]:
    """For the list."""
    clip = review.clip(row)
    stretch = stretch_text(clip["start_s"], clip["end_s"])
    with review.lock:
        decision, as_of = review.decision_on(clip["clip_id"]), review.num_saves
    return {name: clip[name] for name in ("row", "clip_id", "label", "verdict")} | {
        "name": clip["path" if stretch else "clip_id"].rpartition("/")[2],
        "stretch": stretch,
        "score": score_text(clip["p_single"], review.threshold),
        "review": decision and decision.verdict,
        "keep": decision and decision.keep,
        "new_label": decision and decision.label,
        "in_sample": bool(decision and decision.sample == review.sample.name),
        "as_of": as_of,
    }


def details(review: Review, row: int) -> dict[str, Any]:
    """For the stage."""
    clip, p_frames = review.clip(row), review.p_frames(row)
    with review.lock:  # the revision must be that of the decision which is shown
        decided = brief(review, row) | {
            "revision": review.revision(clip["clip_id"]),
            "segments": [segment._asdict() for segment in review.segments(row)],
        }
    return decided | {
        "labels": clip["labels"] or [],
        "flags": list(zip(clip["flags"], clip["flag_reasons"], strict=True)),
        "dropped": clip["dropped"],
        "best_copy": clip["duplicate_of"] or clip["copy_group"],
        "suggested_label": clip["suggested_label"],
        "captions": clip["captions"] or [],
        "duration_s": clip["duration_s"],
        "digest": file_digest(clip["path"], file_fingerprint(clip["path"])),
        "frame_s": FRAME_S,
        "p_frames": [None if math.isnan(chance) else round(chance, 2) for chance in p_frames.tolist()],
        "doubt_s": float(np.nan_to_num(p_frames, nan=2).argmin() * FRAME_S) if len(p_frames) else 0.0,
    }


def sound_in_view(review: Review, row: int, from_s: float, to_s: float) -> tuple[np.ndarray, int]:
    """At a comfortable level, with its rate. The times count from the start of the clip."""
    clip = review.clip(row)
    if not 0 <= from_s < to_s <= min(clip["duration_s"], from_s + MAX_VIEW_S + 1) + ROUNDING_S:
        raise SolomixError(f"{clip['clip_id']} cannot be shown from {from_s:g} to {to_s:g} s.")
    path, offset_s = clip["path"], clip["offset_s"]
    audio, rate_hz = _decoded(path, file_fingerprint(path), offset_s + from_s, offset_s + to_s)
    if not len(audio) or has_changed([path], [clip["stamp"]]).item():
        raise DecodeError(path, "has changed since it was scored; run `solomix curate` again")
    is_part = to_s - from_s < clip["duration_s"] - ROUNDING_S
    return audio * min(listening_gain(audio, rate_hz), MAX_GAIN_OF_A_PART if is_part else math.inf), rate_hz


@lru_cache(maxsize=4)
def _decoded(path: str, fingerprint: str, start_s: float, end_s: float) -> tuple[np.ndarray, int]:
    """The page asks for a sound and then for its picture. `fingerprint` is only part of the cache's key."""
    return read_to_play(path, start_s, end_s)
