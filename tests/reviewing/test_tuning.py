"""The labels here follow the kind of sound, which any trained network's summary tells apart."""

import json
import shutil

import fsspec
import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import accuracy_score, log_loss, precision_score, recall_score, roc_auc_score
from sounds import RATE, save
from typer.testing import CliRunner

import solomix
from solomix import SolomixError
from solomix.audio.synthesis import synthesise
from solomix.cli.main import app
from solomix.detector import model as detector
from solomix.reviewing.refitting import Examples, _best_head, _deciding_windows, _scores_with, fit_head


@pytest.fixture(scope="module")
def labelled(tmp_path_factory, reviewing):
    folder, rows = tmp_path_factory.mktemp("tuning"), ["path,recording"]
    for number in range(40):
        label = ("engine", "siren")[number // 2 % 2]
        audio = np.resize(synthesise(label, np.random.default_rng(number % 36)), RATE)  # four are copies
        save(folder / "corpus" / f"{label}-{number}.wav", 0.05 * audio / audio.std())
        rows.append(f"{label}-{number}.wav,tape {number // 2}")
    (folder / "corpus" / "clips.csv").write_text("\n".join(rows))
    run = solomix.curate(folder / "corpus", folder / "run", workers=1)
    with reviewing(run.folder) as review:
        for clip_id in run.clips["clip_id"]:
            review.mark(clip_id, "single" if "siren" in clip_id else "multi")
    return run.folder


@pytest.fixture(scope="module")
def tuning(labelled):
    return solomix.tune(labelled, labelled.with_name("model"), workers=1)


def test_the_figures_are_those_of_the_held_out_scores_and_improve(labelled, tuning):
    scores, truth = tuning.scores, tuning.scores["is_single"].to_numpy()
    np.testing.assert_allclose(scores["before"], solomix.Run.open(labelled).clips["p_single"], atol=1e-6)
    for name, *figures in tuning.figures.iter_rows():
        chances = scores[name].to_numpy()
        counted = (
            measure(truth, chances >= 0.5) for measure in (accuracy_score, precision_score, recall_score)
        )
        expected = [roc_auc_score(truth, chances), *counted, log_loss(truth, chances)]
        assert figures == pytest.approx(expected, abs=1e-4)
    assert tuning.figures["accuracy"][1] >= 0.85 and tuning.loss_change.mean < 0


def test_a_run_of_a_remote_source_is_tuned_like_a_local_one(labelled, tuning, reviewing, tmp_path):
    fsspec.filesystem("memory").put(str(labelled.with_name("corpus")), "/tuned/corpus", recursive=True)
    run = solomix.curate("memory://tuned/corpus", tmp_path / "run", workers=1)
    with reviewing(run.folder) as review:
        for clip_id in run.clips["clip_id"]:
            review.mark(clip_id, "single" if "siren" in clip_id else "multi")
    scores = solomix.tune(run, tmp_path / "model", workers=1).scores
    np.testing.assert_allclose(scores["after"], tuning.scores["after"], atol=1e-6)


def test_a_held_out_score_owes_nothing_to_its_own_recordings_labels(labelled, tuning, reviewing, tmp_path):
    scores = tuning.scores
    assert scores.group_by("recording").agg(pl.col("fold").n_unique())["fold"].max() == 1
    fold_of = dict(scores.select("clip_id", "fold").iter_rows())
    assert (fold_of["engine-0.wav"], fold_of["siren-2.wav"]) == (
        fold_of["engine-36.wav"],
        fold_of["siren-38.wav"],
    )
    is_flipped = pl.col("fold") == scores["fold"].value_counts().sort("count", "fold")["fold"][0]
    with reviewing(shutil.copytree(labelled, tmp_path / "run")) as review:
        for clip_id, is_single in scores.filter(is_flipped).select("clip_id", "is_single").iter_rows():
            review.mark(clip_id, "multi" if is_single else "single")
    # From the tuned model, which has met every label.
    flipped = solomix.tune(tmp_path / "run", tmp_path / "model", detector=tuning.folder, workers=1).scores
    assert flipped.filter(is_flipped)["after"].equals(scores.filter(is_flipped)["after"])
    assert not flipped["after"].equals(scores["after"])


def test_a_held_out_score_is_what_curate_would_give_for_short_and_long_clips(tmp_path):
    engine, siren = (
        np.resize(synthesise(name, np.random.default_rng(0)), 40 * RATE) for name in ("engine", "siren")
    )
    sounds = {"short.wav": siren[:RATE], "long.wav": np.concatenate([siren, siren + engine])}
    paths = [str(save(tmp_path / name, 0.05 * audio / audio.std())) for name, audio in sounds.items()]
    clips, base = pl.DataFrame({"path": paths, "start_s": None, "end_s": None}), detector.tunable_base(None)
    windows = _deciding_windows(clips, base, [None, None], "", 1)
    upside_down = detector.Head(-1.0, 0.3, np.zeros(len(windows[0].summary)))  # so another window decides
    detector.save_tuned(tmp_path / "model", base, upside_down, {})
    expected = [solomix.detect(path, detector=tmp_path / "model").p_single for path in paths]
    assert _scores_with(clips, windows, base, [upside_down] * 2, 1).to_list() == pytest.approx(
        expected, abs=1e-6
    )
    assert expected[1] != pytest.approx(upside_down(*windows[1][:2]), abs=0.01)


def test_the_model_stands_alone_and_curate_uses_it(labelled, tuning, tmp_path, monkeypatch):
    model = shutil.copytree(tuning.folder, tmp_path / "moved")
    monkeypatch.setattr(detector, "BUNDLED", tmp_path / "gone")
    run = solomix.curate(labelled.with_name("corpus"), tmp_path / "run", detector=model, workers=1)
    assert ((run.clips["verdict"] == "single") == run.clips["clip_id"].str.contains("siren")).mean() >= 0.95


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "Upgrade solomix"), ({"weights": [1]}, "damaged"), ({"base": "0" * 16}, "damaged")],
)
def test_a_newer_or_damaged_model_is_refused(tuning, tmp_path, change, message):
    card = shutil.copytree(tuning.folder, tmp_path / "model") / "tuned.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | change))
    with pytest.raises(SolomixError, match=message):
        detector.load_detector(card.parent)


def test_the_command_prints_before_and_after(labelled, tuning):
    done = CliRunner().invoke(app, ["tune", str(labelled), "--out", str(tuning.folder), "--workers", "1"])
    assert "40 labelled clips, 20 of them single, from 20 recordings" in done.output
    assert (
        f"{tuning.figures['log_loss'][1]:.3f}" in done.output and f"--detector {tuning.folder}" in done.output
    )


def test_too_few_labels_and_a_users_folder_are_refused(corpus, run, tmp_path):
    with pytest.raises(SolomixError, match="This run has 0 and 0"):
        solomix.tune(run, tmp_path / "model")
    with pytest.raises(SolomixError, match="is not empty"):
        solomix.tune(run, corpus)
    assert not (tmp_path / "model").exists()


def test_a_detector_that_is_already_right_is_hardly_moved():
    rng = np.random.default_rng(0)
    logits, summaries = rng.normal(0, 2, 400), rng.normal(size=(400, 256))
    examples = Examples(logits, summaries, rng.random(400) < expit(logits), np.arange(400) % 5)
    fresh = rng.normal(size=(400, 256))
    moved = [
        np.abs(expit(head.logits(logits, fresh)) - expit(logits)).mean()
        for head in (_best_head(examples), fit_head(examples, 0.32))
    ]
    assert moved[0] < 0.07 and moved[1] > 0.15
