"""Score a corpus with the detector, doing only the work that is not already there, and give verdicts."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from solomix.audio.decode import DecodeError, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.batches import ClipFile, FileBatches, check_node_sees
from solomix.corpus.stamps import stamped
from solomix.curation.measures import Measure
from solomix.curation.score import SCORING_VERSION, Score, decide, score_stream
from solomix.curation.segments import Segment
from solomix.engine.choose import Engine
from solomix.engine.devices import is_cuda
from solomix.errors import SolomixError
from solomix.models.detector import load_detector
from solomix.store.tables import TableFormat

GPU_SHARE = 0.25  # decoding is on the CPU, so one worker would leave a GPU idle
SEGMENT_FIELDS = dict.fromkeys(Segment._fields, pl.Float64)
SCORES = Measure(
    "scores.parquet",
    TableFormat("run scores", 1),
    {
        "duration_s": pl.Float64,
        "p_single": pl.Float64,
        "p_frames": pl.List(pl.Float16),
        "candidates": pl.List(pl.Struct(SEGMENT_FIELDS)),
        "problem": pl.String,
    },
)
VERDICT_SCHEMA = {"duration_s": pl.Float64, "p_single": pl.Float64, "verdict": pl.String, "reason": pl.String}


class Scored(NamedTuple):
    scores: pl.DataFrame
    scorer: str
    newly_scored: int


def score_corpus(clips: pl.DataFrame, run: Path, detector: str | Path | None, engine: Engine) -> Scored:
    scorer = _scorer(detector)
    work = partial(_score_batch, detector=Path(detector).resolve() if detector else None, scorer=scorer)
    gpu_share = GPU_SHARE if is_cuda(engine.device) else 0.0

    def compute(pending: pl.DataFrame) -> Iterator[pl.DataFrame]:
        batches = FileBatches(pending)
        return engine.map(work, batches, "Scoring", check_node=check_node_sees, gpu_share=gpu_share)

    scores, newly_scored = SCORES.updated(run, stamped(clips), scorer, compute)
    return Scored(scores.drop("p_frames"), scorer, newly_scored)


def _scorer(detector: str | Path | None) -> str:
    return f"{load_detector(detector).digest}.{SCORING_VERSION}"


def decided(
    scores: pl.DataFrame, threshold: float, max_duration_s: float | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A verdict for each row, and the table of segments."""
    verdicts, segments = [], []
    for row in scores.iter_rows(named=True):
        duration_s, candidates = row["duration_s"], tuple(Segment(**each) for each in row["candidates"])
        score = Score(duration_s, row["p_single"], candidates, row["problem"])
        if max_duration_s and duration_s and duration_s > max_duration_s:
            score = Score(
                duration_s, problem=f"lasts {duration_s:g} s, over the {max_duration_s:g} s allowed"
            )
        found = decide(score, threshold)
        verdicts.append((duration_s, found.p_single, found.verdict, found.reason))
        offset_s = row["start_s"] or 0.0
        for start_s, end_s, p_single in found.segments:
            segments.append((row["clip_id"], row["path"], offset_s + start_s, offset_s + end_s, p_single))
    return (
        pl.DataFrame(verdicts, VERDICT_SCHEMA, orient="row"),
        pl.DataFrame(segments, {"clip_id": pl.String, "path": pl.String} | SEGMENT_FIELDS, orient="row"),
    )


def _score_batch(batch: Sequence[ClipFile], detector: Path | None, scorer: str) -> pl.DataFrame:
    if _scorer(detector) != scorer:
        raise SolomixError(
            f"The detector {detector or 'in the package'} is not the one that this command began with. "
            "Give every machine the same one, then run the command again."
        )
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
    return pl.DataFrame(columns, SCORES.schema)
