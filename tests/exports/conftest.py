import numpy as np
import polars as pl
import pytest
import soundfile

import solomix
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE, RUN_SEGMENTS, RUN_SEGMENTS_FILE

RATE_HZ = 16_000
MANIFEST = """path,label,caption_1,caption_2,split,recording,licence,credit
a.b c/dog.1@x.wav,dog,A dog barks,Un chien aboie près d'ici,train,,CC0 1.0,Ann
a.b c/dog_1 x.wav,=1+1,,,train,,http://creativecommons.org/licenses/by/3.0/,"=HYPERLINK(""x"")"
123.wav,"Chink, clink",,,val,freesound:123,CC-BY-NC,Bo
雨.flac,rain,,,test,,,
street.wav,dog and traffic,A dog in traffic,,fold1,,CC BY 4.0,Cy
"""


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """Five tones of 2 s, at 300 Hz, 600 Hz and so on, under awkward names."""
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "a.b c").mkdir()
    (folder / "clips.csv").write_text(MANIFEST, encoding="utf-8")
    for number, line in enumerate(MANIFEST.splitlines()[1:], 1):
        tone = np.sin(2 * np.pi * 300 * number * np.arange(2 * RATE_HZ) / RATE_HZ)
        soundfile.write(folder / line.partition(",")[0], tone * np.linspace(0.1, 0.9, len(tone)), RATE_HZ)
    return folder


@pytest.fixture(scope="session")
def run(corpus, tmp_path_factory):
    """Four solo clips, and a segment of street.wav."""
    folder = tmp_path_factory.mktemp("run")
    verdict = pl.when(pl.col("clip_id") == "street.wav").then(pl.lit("multi")).otherwise(pl.lit("single"))
    clips = read_sources(corpus).with_columns(duration_s=2.0, p_single=0.9, verdict=verdict, reason=None)
    segments = clips.filter(verdict="multi").select("clip_id", "path", "p_single", start_s=0.5, end_s=1.25)
    RUN_CLIPS.write(folder / RUN_CLIPS_FILE, clips)
    RUN_SEGMENTS.write(folder / RUN_SEGMENTS_FILE, segments)
    return folder


@pytest.fixture(scope="session")
def mixtures(run, tmp_path_factory):
    """Twelve mixtures near full scale, with one to three stems. Some have an absent query."""
    options = {"seconds": 1, "num_sources": (1, 3), "absent_share": 0.4, "base_dbfs": 0, "workers": 1}
    made = solomix.mix(run, tmp_path_factory.mktemp("mixtures"), 12, strategy="random", **options)
    assert set(made.table["query_is_absent"]) == {True, False}
    assert set(made.table["stems"].list.len()) == {1, 2, 3}
    assert made.table["labels"].explode().has_nulls()
    return made
