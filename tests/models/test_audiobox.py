"""Audiobox on its real weights."""

import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sounds import RATE, save, tone

import solomix
from solomix.audio.chunks import in_chunks

pytest.importorskip("transformers")
from solomix.models.pretrained import audiobox
from solomix.models.pretrained.audiobox import load_audiobox

# PC and PQ of `chirps`, by its length, from the network of audiobox-aesthetics 0.0.4.
OFFICIAL = {9_600: (1.6638, 7.6501), 11_207: (1.6211, 7.6928), 160_100: (1.7887, 7.9317)}


def chirps(num_samples):
    time = np.arange(num_samples) / RATE
    rising = 0.3 * np.sin(2 * np.pi * (300 * time + 90 * time**2)) * np.exp(-3 * (time % 0.9))
    return (rising + 0.02 * np.sin(2 * np.pi * 2900 * time)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    try:
        return load_audiobox()
    except solomix.SolomixError:
        pytest.skip("Audiobox cannot be downloaded")


@pytest.mark.parametrize("num_samples", OFFICIAL)
def test_scores_match_the_official_network_however_the_stream_is_cut(model, num_samples):
    pieces = np.array_split(chirps(num_samples), 7)
    assert model.scores(pieces) == pytest.approx(OFFICIAL[num_samples], abs=3e-4)


def test_a_detector_is_taught_the_complexity_and_features_of_real_clips_that_lack_a_pc(model, tmp_path):
    from solomix.corpus.bank import open_bank
    from solomix.corpus.sources import read_sources
    from solomix.detector.training.teachers import ask_audiobox

    for name in "abc":
        save(tmp_path / "chirps" / f"{name}.wav", chirps(9_600), subtype="FLOAT")
    bank, clips = open_bank(read_sources(tmp_path), RATE, workers=1)
    clips = clips.with_columns(origin=pl.Series(["real", "real", "talker"]), pc=pl.Series([4.0, None, None]))
    clips, features = ask_audiobox(bank, clips, bfloat16=False)
    assert clips["pc"].to_list() == [4.0, pytest.approx(OFFICIAL[9_600][0], abs=0.01), None]
    assert {row: each.shape for row, each in features.items()} == {1: (8, 32)}


def test_hidden_states_have_a_frame_for_every_20_ms_begun(model):
    assert [model.hidden_states(chirps(n)).shape for n in (1, 640, 641)] == [(13, n, 768) for n in (1, 2, 3)]


def test_chunks_cover_a_stream_exactly_once():
    pieces = np.split(np.arange(10), [0, 1, 9])
    assert [chunk.tolist() for chunk in in_chunks(pieces, 4)] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert [len(chunk) for chunk in in_chunks(pieces, 5)] == [5, 5]


def test_a_run_keeps_its_columns_and_computes_only_what_is_new(model, tmp_path, monkeypatch, caplog):
    corpus, out = tmp_path / "corpus", tmp_path / "run"
    save(corpus / "a.wav", chirps(9_600), subtype="FLOAT")
    save(corpus / "short.wav", tone(440, 0.2))
    (corpus / "clips.csv").write_text("file,pc\na.wav,mine\n")
    clips = solomix.curate(corpus, out, audiobox=True, workers=1).clips
    assert clips.select("pc", "pq").row(0) == pytest.approx(OFFICIAL[9_600], abs=3e-4)
    assert clips.select("source_pc", pl.col("pc").is_null()).rows() == [("mine", False), (None, True)]

    calls, scores = [], model.scores
    monkeypatch.setattr(model, "scores", lambda pieces: calls.append(1) or scores(pieces))
    save(corpus / "b.wav", chirps(11_207), subtype="FLOAT")
    run = solomix.curate(corpus, out, threshold=0, workers=1)
    first, second = OFFICIAL[9_600][0], OFFICIAL[11_207][0]
    assert run.clips["pc"].drop_nulls().to_list() == pytest.approx([first, second], abs=3e-4)
    assert f"{(first + second) / 2:.2f} ± {2 * np.std([first, second], ddof=1):.2f}" in (
        (out / "report.html").read_text(encoding="utf-8")
    )
    assert "--reset audiobox" in caplog.text

    assert "pq" not in solomix.curate(corpus, out, audiobox=False).clips.columns
    assert solomix.curate(corpus, out, audiobox=True, workers=1).clips["pq"].equals(run.clips["pq"])
    assert len(calls) == 1
    script = """import sys, solomix
print(solomix.curate(*sys.argv[1:]).clips["pq"].count(), "torch" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script, corpus, out], text=True) == "2 False\n"


def test_missing_weights_say_how_to_get_them(no_hub):
    with pytest.raises(solomix.SolomixError, match=r"huggingface\.co/facebook/audiobox-aesthetics"):
        audiobox._loaded.__wrapped__("cpu")
