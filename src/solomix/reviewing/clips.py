"""What the review page is told of a clip. A long recording is shown and played a part at a time."""

import math
from typing import Any

import numpy as np

from solomix.audio.decode import DecodeError, read_audio
from solomix.corpus.decisions import file_digest
from solomix.corpus.fingerprints import file_fingerprint, size_in
from solomix.detector.inputs import FRAME_S
from solomix.errors import SolomixError
from solomix.pages.players import listening_gain, spectrogram_jpeg
from solomix.reviewing.session import Review

PLAYED_RATE_HZ = 48_000  # the ear gets all that the file has, not the detector's 16 kHz
MAX_PART_S = 31.0
MAX_PART_GAIN = 10.0


def brief(review: Review, row: int) -> dict[str, Any]:
    clip = review.clip(row)
    decision = review.decision_on(clip["clip_id"])
    told = {name: clip[name] for name in ("row", "clip_id", "label", "p_single", "verdict")}
    return told | {"review": decision and decision.verdict}


def details(review: Review, row: int) -> dict[str, Any]:
    clip, p_frames = review.clip(row), review.p_frames(row)
    parts, part_s = _parts(clip)
    doubt_s = np.nan_to_num(p_frames, nan=2).argmin() * FRAME_S if len(p_frames) else 0.0
    return brief(review, row) | {
        **{name: clip[name] for name in ("labels", "captions", "duration_s")},
        "digest": file_digest(clip["path"], file_fingerprint(clip["path"])),
        "revision": review.revision(clip["clip_id"]),
        "segments": [segment._asdict() for segment in review.segments(row)],
        "frame_s": FRAME_S,
        "p_frames": [None if math.isnan(chance) else round(chance, 2) for chance in p_frames.tolist()],
        "parts": parts,
        "part_s": part_s,
        "first_part": min(int(doubt_s / part_s), parts - 1),
    }


def part_media(review: Review, row: int, part: int) -> tuple[np.ndarray, bytes]:
    """16-bit samples at a comfortable level, and their spectrogram as a JPEG."""
    clip = review.clip(row)
    parts, part_s = _parts(clip)
    if not 0 <= part < parts:
        raise SolomixError(f"{clip['clip_id']} has no part {part}. Reload the page.")
    start_s = clip["offset_s"] + part * part_s
    audio = read_audio(clip["path"], PLAYED_RATE_HZ, start_s, start_s + part_s)
    # A file of another size may go on past what is played here.
    if not len(audio) or size_in(file_fingerprint(clip["path"])) != size_in(clip["stamp"] or ""):
        raise DecodeError(clip["path"], "has changed since it was scored; run `solomix curate` again")
    # The hush between a long recording's sounds must not be turned up into one.
    audio *= min(listening_gain(audio, PLAYED_RATE_HZ), MAX_PART_GAIN if parts > 1 else math.inf)
    return (audio * 32767).round().astype("<i2"), spectrogram_jpeg(audio, PLAYED_RATE_HZ)


def _parts(clip: dict[str, Any]) -> tuple[int, float]:
    parts = math.ceil(clip["duration_s"] / MAX_PART_S)
    return parts, clip["duration_s"] / parts
