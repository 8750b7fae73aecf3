"""Find the single-source clips of a corpus, or judge one sound."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from solomix.audio.decode import OutOfBand, stream_array, stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.flags import drop_setting
from solomix.corpus.outputs import checked_output
from solomix.corpus.sources import Sources, as_sources, read_sources
from solomix.curation.aesthetics import audiobox_model
from solomix.curation.clap_labels import clap_model
from solomix.curation.report import write_run_report
from solomix.curation.run import RUN_TABLES, Run, write_run
from solomix.curation.settings import settings_for, stored_settings
from solomix.detector.model import detector_location, load_detector
from solomix.detector.score import (
    DEFAULT_THRESHOLD,
    MIN_DURATION_S,
    Detection,
    Score,
    check_threshold,
    decide,
    score_stream,
)
from solomix.engine.choose import open_engine
from solomix.engine.devices import using_device
from solomix.errors import SolomixError
from solomix.io.folders import exclusive, full_path
from solomix.io.locations import full_location
from solomix.messages import noted_warnings
from solomix.models.pretrained.hub import model_name
from solomix.models.pretrained.text_encoders import CLAP_ID


def curate(
    sources: Sources,
    out: str | Path,
    *,
    threshold: float | None = None,
    max_duration_s: float | None = None,
    drop: str | Sequence[str] | None = None,
    split: str | None = None,
    detector: str | Path | None = None,
    audiobox: bool | None = None,
    clap: bool | str | Path | None = None,
    truth: str | Path | None = None,
    clip_list: str | Path | None = None,
    reset: str | Sequence[str] = (),
    workers: int | None = None,
    engine: str = "local",
    ray_address: str | None = None,
    device: str | None = None,
) -> Run:
    """Score every clip of `sources`, and write clips.parquet, segments.parquet and report.html into `out`.

    Clips that `out` has already scored are not scored again, whatever the threshold or the longest duration.
    A setting that is left as None stays as the run in `out` had it, unless `reset` names it.
    The `threshold` of a new run is 0.5.
    `drop` names the flags whose clips the run leaves out as a source: at first "duplicate,clipped".
    `audiobox` adds PC and PQ, and `clap` (True, a hub id or a folder) checks labels against the sound.
    `truth` is a table of your own verdicts, and `clip_list` a list of clips: see `Run.analysis`.
    `engine` is "local" or "ray". A `ray_address` joins that cluster. Unless `device` says otherwise, the
    bundled detector runs on the CPU, and the large models on this machine's GPU if it has one.
    """
    if threshold is not None:
        check_threshold(threshold)
    if max_duration_s is not None and not max_duration_s >= MIN_DURATION_S:
        raise SolomixError(f"The longest duration must be {MIN_DURATION_S} s or more, not {max_duration_s}.")
    sources = as_sources(sources)
    out = checked_output(out, sources, RUN_TABLES)
    if clap is True:
        clap = stored_settings(out).get("clap", CLAP_ID)
    given = {
        "threshold": None if threshold is None else float(threshold),
        "max_duration_s": max_duration_s and float(max_duration_s),
        "drop": None if drop is None else drop_setting(drop),
        "split": split,
        "detector_path": detector and detector_location(detector),
        "audiobox": audiobox,
        "clap": model_name(clap) if clap else None,
        "truth": truth and str(full_path(truth)),
        "clip_list": clip_list and str(full_path(clip_list)),
    }
    names = reset.split(",") if isinstance(reset, str) else list(reset)
    settings = settings_for(out, given, names + ["clap"] * (clap is False))
    with open_engine(engine, workers, ray_address, device) as runner:
        # Models that were asked for are loaded now, so that a missing one is reported before the long work.
        load_detector(settings.detector_path)
        if audiobox:
            audiobox_model()
        if clap:
            clap_model(model_name(clap))
        with noted_warnings() as source_warnings:
            clips = read_sources(sources, settings.split)
        with exclusive(out):
            run = write_run(clips, out, settings, runner, source_warnings)
            write_run_report(run)
    return run


def detect(
    audio: Any,
    rate_hz: int | None = None,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    detector: str | Path | None = None,
    device: str | None = None,
) -> Detection:
    """Judge one sound: an array with its rate, or a file's path.

    An array is (samples,), (samples, channels) or (channels, samples), as floats or as PCM integers.
    """
    check_threshold(threshold)
    if isinstance(audio, str | Path):
        pieces = stream_audio(full_location(audio), RATE_HZ, in_band=True)
    elif rate_hz is None:
        raise SolomixError("An array needs its sample rate, as in detect(audio, 44100).")
    else:
        pieces = stream_array(np.asarray(audio), rate_hz, RATE_HZ)
    try:
        with using_device(device):
            return decide(score_stream(pieces, load_detector(detector)), threshold)
    except OutOfBand as error:
        return decide(Score(error.duration_s, problem=error.reason), threshold)
