"""Score a corpus with the detector, doing only the work that is not already there, and give verdicts."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from solomix.audio.decode import DECODER_VERSION, DecodeError, OutOfBand, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.batches import ClipFile, map_files, read_ahead
from solomix.corpus.fingerprints import stamped
from solomix.corpus.signatures import SIGNATURE_VERSION, Signer
from solomix.curation.audit.embeddings import as_bytes
from solomix.curation.audit.quality import QUALITY_COLUMNS, QUALITY_VERSION, Meter, Quality
from solomix.curation.measures import Measure
from solomix.detector.judgement import Detector
from solomix.detector.model import detector_location, load_detector, uses_pytorch
from solomix.detector.score import SCORING_VERSION, Score, score_stream, verdict_of
from solomix.detector.segments import Segment, solo_indexes
from solomix.engine.choose import Engine
from solomix.engine.devices import best_device, is_cuda
from solomix.errors import SolomixError
from solomix.tables.versioned import TableFormat

GPU_SHARE = 0.25  # decoding is on the CPU, so one worker would leave a GPU idle
ROWS_AT_ONCE = 50_000  # as Python objects
SEGMENT_FIELDS = dict.fromkeys(Segment._fields, pl.Float64)
TAGS = pl.List(pl.String)
SCORES = Measure(
    "scores.parquet",
    TableFormat("run scores", 1),
    {
        "duration_s": pl.Float64,
        "p_single": pl.Float64,
        "p_frames": pl.List(pl.Float16),
        "candidates": pl.List(pl.Struct(SEGMENT_FIELDS)),
        "problem": pl.String,
        "n_sources": pl.Int32,
        "cause": pl.String,
        "audioset_tags": TAGS,
        "candidate_tags": pl.List(TAGS),
        "embedding": pl.Binary,
        "candidate_embeddings": pl.Binary,  # one after another
        "signature": pl.Binary,
        **QUALITY_COLUMNS,
    },
)
VERDICT_SCHEMA = {
    "duration_s": pl.Float64,
    "p_single": pl.Float64,
    "verdict": pl.String,
    "reason": pl.String,
    "n_sources": pl.Int32,
}


class Scored(NamedTuple):
    scores: pl.DataFrame
    scorer: str
    newly_scored: int


def score_corpus(clips: pl.DataFrame, run: Path, detector: str | Path | None, engine: Engine) -> Scored:
    scorer = _scorer(detector)
    work = partial(_score_batch, detector=detector_location(detector) if detector else None, scorer=scorer)
    device = engine.device or (best_device() if uses_pytorch(load_detector(detector)) else None)
    compute = partial(map_files, engine, work, title="Scoring", gpu_share=GPU_SHARE * is_cuda(device))
    scores, newly_scored = SCORES.updated(run, stamped(clips), scorer, compute)
    return Scored(scores.drop("p_frames"), detector_name(detector), newly_scored)


def _scorer(detector: str | Path | None) -> str:
    return f"{detector_name(detector)}.{SIGNATURE_VERSION}.{QUALITY_VERSION}"


def detector_name(detector: str | Path | None) -> str:
    """It changes with whatever changes scores and embeddings."""
    return f"{load_detector(detector).digest}.{SCORING_VERSION}.{DECODER_VERSION}"


def decided(
    scores: pl.DataFrame, threshold: float, max_duration_s: float | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A verdict for each row, and the table of segments with their embeddings."""
    parts = [_decided(part, threshold, max_duration_s) for part in scores.iter_slices(ROWS_AT_ONCE)]
    verdicts, segments = (pl.concat(tables) for tables in zip(*parts, strict=True))
    if scores["audioset_tags"].is_null().all():  # only the large detector gives tags
        return verdicts, segments.drop("audioset_tags")
    return verdicts.with_columns(scores["audioset_tags"]), segments


def _decided(
    scores: pl.DataFrame, threshold: float, max_duration_s: float | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = []
    found = scores.select("duration_s", "p_single", "problem", "n_sources", "cause")
    for duration_s, p_single, problem, n_sources, cause in found.iter_rows():
        if max_duration_s and duration_s and duration_s > max_duration_s:
            p_single, problem = None, f"lasts {duration_s:g} s, over the {max_duration_s:g} s allowed"
        score = Score(duration_s, p_single, problem=problem, n_sources=n_sources, cause=cause)
        rows.append((duration_s, p_single, *verdict_of(score, threshold)))
    verdicts = pl.DataFrame(rows, VERDICT_SCHEMA, orient="row")

    multi = scores.filter(verdicts["verdict"] == "multi", pl.col("candidates").list.len() > 0)
    stored_columns = ("candidates", "candidate_tags", "candidate_embeddings")
    multi = multi.select("clip_id", "path", pl.col("start_s").fill_null(0.0), *stored_columns)
    segments = []
    for clip_id, path, offset_s, stored, tags, embeddings in multi.iter_rows():
        candidates = [Segment(**each) for each in stored]
        size = len(embeddings) // len(candidates)
        for index in solo_indexes(candidates, threshold):
            start_s, end_s, p_single = candidates[index]
            sound = tags and tags[index], embeddings[index * size : (index + 1) * size] or None
            segments.append((clip_id, path, offset_s + start_s, offset_s + end_s, p_single, *sound))
    places = {"clip_id": pl.String, "path": pl.String}
    schema: dict[str, Any] = {**places, **SEGMENT_FIELDS, "audioset_tags": TAGS, "embedding": pl.Binary}
    return verdicts, pl.DataFrame(segments, schema, orient="row")


def _score_batch(batch: Sequence[ClipFile], detector: str | None, scorer: str) -> pl.DataFrame:
    if _scorer(detector) != scorer:
        raise SolomixError(
            f"The detector {detector or 'in the package'} is not the one that this command began with. "
            "Give every machine the same one, then run the command again."
        )
    read_ahead(batch)
    model = load_detector(detector)
    scores, signatures, qualities = zip(*(_examined(*clip[1:], model) for clip in batch), strict=True)
    p_frames = np.concatenate([score.p_frames for score in scores])
    found = pl.DataFrame(
        [each for score in scores for each in score.candidates], SEGMENT_FIELDS, orient="row"
    )
    columns = {
        "stamp": [stamp for stamp, *_ in batch],
        "scorer": [scorer] * len(batch),
        "duration_s": [score.duration_s for score in scores],
        "p_single": [score.p_single for score in scores],
        "p_frames": _as_lists(
            pl.Series(p_frames).cast(pl.Float16), [len(score.p_frames) for score in scores]
        ),
        "candidates": _as_lists(found.to_struct(), [len(score.candidates) for score in scores]),
        "problem": [score.problem for score in scores],
        "n_sources": [score.n_sources for score in scores],
        "cause": [score.cause for score in scores],
        "audioset_tags": (tags := [score.sound.tags if score.sound else None for score in scores]),
        "candidate_tags": [
            None if own is None else [sound.tags for sound in score.candidate_sounds]
            for score, own in zip(scores, tags, strict=True)
        ],
        "embedding": [score.sound and as_bytes(score.sound.embedding) for score in scores],
        "candidate_embeddings": [
            b"".join(as_bytes(sound.embedding) for sound in score.candidate_sounds) for score in scores
        ],
        "signature": signatures,
        **{name: [getattr(each, name, None) for each in qualities] for name in QUALITY_COLUMNS},
    }
    return pl.DataFrame(columns, SCORES.schema)


def _examined(
    path: str, start_s: float | None, end_s: float | None, model: Detector
) -> tuple[Score, bytes | None, Quality | None]:
    """A clip's score, signature and measures, from one decoding."""
    signer, meter, cut_offs_s = Signer(), Meter(), list[float]()

    def pieces() -> Iterator[np.ndarray]:
        for piece in stream_audio(
            path, RATE_HZ, start_s, end_s, in_band=True, on_block=meter.add, on_cut_off=cut_offs_s.append
        ):
            signer.add(piece)
            yield piece

    try:
        score, quality = score_stream(pieces(), model), meter.finish()
        return score, signer.finish(), quality and quality._replace(cut_off_s=next(iter(cut_offs_s), None))
    except OutOfBand as error:
        return Score(error.duration_s, problem=error.reason), None, meter.finish()
    except DecodeError as error:
        return Score(None, problem=error.reason), None, None


def _as_lists(values: pl.Series, counts: list[int]) -> pl.Series:
    """Polars is slow to build nested columns from Python's lists."""
    return pl.Series(
        [values.slice(end - count, count) for count, end in zip(counts, accumulate(counts), strict=True)]
    )
