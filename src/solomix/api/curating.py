"""Find the single-source clips of a corpus, or judge one sound."""

from pathlib import Path
from typing import Any

import numpy as np

from solomix.api.outputs import checked_output
from solomix.audio.decode import stream_array, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE, RUN_SEGMENTS, RUN_SEGMENTS_FILE
from solomix.curation.run import SCORES, SCORES_FILE, Run, score_corpus
from solomix.curation.score import DEFAULT_THRESHOLD, Detection, check_threshold, decide, score_stream
from solomix.errors import SolomixError
from solomix.models.detector import load_detector
from solomix.store.folders import exclusive
from solomix.web.run_report import write_run_report


def curate(
    sources: Sources,
    out: str | Path,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    split: str | None = None,
    detector: str | Path | None = None,
    workers: int | None = None,
) -> Run:
    """Score every clip of `sources`, and write clips.parquet, segments.parquet and report.html into `out`.

    Clips that `out` has already scored are not scored again, whatever the threshold.
    """
    check_threshold(threshold)
    load_detector(detector)
    tables = {RUN_CLIPS_FILE: RUN_CLIPS, RUN_SEGMENTS_FILE: RUN_SEGMENTS, SCORES_FILE: SCORES}
    out = checked_output(out, as_sources(sources), tables)
    clips = read_sources(sources, split)
    with exclusive(out):
        run = score_corpus(clips, out, threshold, detector, workers)
        write_run_report(run)
    return run


def detect(
    audio: Any,
    rate_hz: int | None = None,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    detector: str | Path | None = None,
) -> Detection:
    """Judge one sound: an array with its rate, or a file's path.

    An array is (samples,), (samples, channels) or (channels, samples), as floats or as PCM integers.
    """
    check_threshold(threshold)
    if isinstance(audio, str | Path):
        pieces = stream_audio(audio, RATE_HZ)
    elif rate_hz is None:
        raise SolomixError("An array needs its sample rate, as in detect(audio, 44100).")
    else:
        pieces = stream_array(np.asarray(audio), rate_hz, RATE_HZ)
    return decide(score_stream(pieces, load_detector(detector)), threshold)
