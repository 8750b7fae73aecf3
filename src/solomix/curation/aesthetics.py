"""Audiobox's production complexity and quality, as columns of a run."""

from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from solomix.audio.decode import stream_audio
from solomix.audio.spectrogram import RATE_HZ
from solomix.corpus.fingerprints import stamped
from solomix.curation.measures import Measure
from solomix.engine.choose import Engine
from solomix.tables.versioned import TableFormat

if TYPE_CHECKING:
    from solomix.models.pretrained.audiobox import Audiobox

AESTHETICS = Measure(
    "audiobox.parquet", TableFormat("Audiobox scores", 1), {"pc": pl.Float64, "pq": pl.Float64}
)
# Change this with the weights or the windows, so that stored scores are made again.
SCORER = "audiobox.1"


def aesthetics(run: Path, clips: pl.DataFrame, engine: Engine) -> pl.DataFrame:
    """`clip_id`, `pc` and `pq`."""
    found = AESTHETICS.by_large_model(run, stamped(clips), SCORER, audiobox_model, _scores, engine)
    return found.select("clip_id", *AESTHETICS.columns)


def audiobox_model() -> "Audiobox":
    from solomix.models.pretrained.audiobox import load_audiobox

    return load_audiobox()


def _scores(path: str, start_s: float | None, end_s: float | None) -> tuple[float, float]:
    return audiobox_model().scores(stream_audio(path, RATE_HZ, start_s, end_s))
