"""What users stored with release 202ac9b opens whole. make_202ac9b.py made the archive, in another folder."""

import json
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
from starlette.testclient import TestClient

import solomix
from solomix.corpus.decisions import DecisionLog
from solomix.corpus.reviewed import read_unreviewed
from solomix.evaluation.scores import Scores
from solomix.listening.app import study_app
from solomix.listening.serving import opened_study
from solomix.models.separator import load_separator
from solomix.reviewing.app import review_app
from solomix.reviewing.session import Review


@pytest.fixture
def home(tmp_path):
    with tarfile.open(Path(__file__).with_name("202ac9b.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def expected(home):
    return json.loads((home / "expected.json").read_text())


def check_review(run, expected):
    assert run.review_summary.items() >= {"clips": 23, "single": 11, "multi": 11, "unsure": 1}.items()
    for clip_id, verdict in run.clips.drop_nulls("review").select("clip_id", "verdict").iter_rows():
        assert verdict == expected["verdicts"][clip_id]
    drawn = run.segments.filter("reviewed").select("clip_id", "start_s", "end_s", "label")
    assert drawn.rows() == [("bell/1.wav", 0.25, 0.875, "ring")]


def test_a_reviewed_run_opens_and_keeps_its_review_when_curated_again(home, expected):
    run = solomix.Run.open(home / "run")
    assert dict(run.clips.select("clip_id", "verdict").iter_rows()) == expected["verdicts"]
    assert len(run.p_frames(["bell/0.wav"])["bell/0.wav"]) == 13
    check_review(run, expected)
    check_review(solomix.curate(home / "corpus", home / "run", detector=home / "tuned", workers=1), expected)
    check_review(solomix.Run.open(home / "run"), expected)


def test_a_run_gains_the_audit_and_its_review_takes_the_new_decisions(home, expected):
    file, before = home / "run" / "review.sqlite", (home / "run" / "review.sqlite").read_bytes()
    old = solomix.Run.open(home / "run")
    assert old.audit_summary is None and "flags" not in old.clips.columns
    with pytest.raises(solomix.SolomixError, match="Curate it again"):
        old.similar("bell/0.wav")
    assert file.read_bytes() == before  # reading migrates nothing

    run = solomix.curate(home / "corpus", home / "run", reset="detector", workers=1)
    assert {"flags", "duplicate_of", "label_doubt", "suggested_label"} <= set(run.clips.columns)
    assert run.clips["bandwidth_hz"].count() == run.clips["p_single"].count()
    assert run.similar("bell/0.wav", 3).height == 3
    check_review(run, expected)
    assert not run.clips.filter(pl.col("review").is_in(["single", "multi"]))["dropped"].any()
    with DecisionLog(home / "run") as decision_log:
        decision_log.add(replace(run.decisions["bell/1.wav"], keep=False, label="gong"))
        assert decision_log.rows("PRAGMA user_version") == [{"user_version": 2}]
    check_review(run := solomix.Run.open(home / "run"), expected)
    assert run.clips.filter(clip_id="bell/1.wav").select("dropped", "label").row(0) == (True, "gong")


@pytest.mark.parametrize("name", ["detector", "tuned"])
def test_a_trained_and_a_tuned_detector_give_their_scores(home, expected, name):
    found = solomix.detect(home / "corpus" / "siren" / "0.wav", detector=home / name)
    assert found.p_single == pytest.approx(expected["p_single"][name], abs=1e-4)


@pytest.mark.parametrize("name", ["mixtures", "physical"])
def test_recipes_render_to_the_stored_samples(home, name):
    options = {"physical": True, "background": home / "corpus" / "rain"} if name == "physical" else {}
    mixer = solomix.Mixer(home / "corpus", seconds=0.5, rate_hz=8_000, workers=1, **options)
    stored = solomix.MixtureSet.open(home / name)
    assert stored.table.height >= 2
    for index, files, recipe in stored.table.select("index", "stems", "recipe").iter_rows():
        stems = [soundfile.read(stored.folder / file)[0] for file in files]
        np.testing.assert_allclose(mixer.render(recipe).stems, stems, atol=1e-6)
        np.testing.assert_allclose(mixer[index].stems, stems, atol=1e-6)


def test_a_set_grows_and_exports(home):
    before = solomix.MixtureSet.open(home / "mixtures").table
    solomix.export(home / "mixtures", home / "exported", format="fuss", workers=1)
    assert len(list((home / "exported").rglob("*.wav"))) == 12
    after = solomix.mix(home / "corpus", home / "mixtures", 5, seconds=0.5, rate_hz=8_000, workers=1).table
    assert after.height == 5 and after["clip_ids"].head(4).equals(before["clip_ids"])


def test_a_study_keeps_its_votes(home, expected):
    (home / "study" / "votes.csv").unlink()
    solomix.votes(home / "study")
    votes = pl.read_csv(home / "study" / "votes.csv").select("voter", "item", "choice", "points_a")
    assert votes.rows() == list(map(tuple, expected["votes"])) and votes.height == 6


def test_a_separator_gives_its_outputs_and_its_scores(home, expected):
    audio, rate_hz = soundfile.read(home / "corpus" / "siren" / "0.wav", dtype="float32")
    outputs = load_separator(home / "separator")(audio, rate_hz)
    np.testing.assert_allclose(outputs[:, ::1000], expected["separated"], atol=1e-4)
    stored = Scores.open(home / "scores.parquet")
    assert stored.summary.filter(metric="SI-SDRi")["mean"].item() == pytest.approx(
        np.mean(expected["si_sdr_i"])
    )
    again = solomix.evaluate(home / "separator", home / "mixtures", home / "scores.parquet")
    assert "unknown whether the model trained on the clips of 4 mixtures" in again.notes[0]  # all have moved
    assert again.table["si_sdr_i"].to_list() == pytest.approx(expected["si_sdr_i"], abs=1e-2)


def test_a_separators_training_is_known_as_finished_and_its_checkpoint_resumes(home):
    network = {"bands": 16, "width": 16, "hidden": 16, "repeats": 2, "dilations": 1}
    quick = {"seconds": 0.25, "batch_size": 2, "validation_mixtures": 4, "strategy": "random", "workers": 1}
    card, weights = home / "separator" / "separator.json", home / "separator" / "separator.safetensors"
    stored, stored_weights = json.loads(card.read_text()), weights.read_bytes()
    for _ in ("finished", "stopped before its card was written"):
        again = solomix.train_separator(
            home / "corpus", card.parent, "tdcn", steps=4, network=network, **quick
        )
        assert again["config"] == stored["config"] and weights.read_bytes() == stored_weights
        card.unlink()


def test_a_review_and_a_study_go_on_where_they_stopped(home):
    solomix.curate(home / "corpus", home / "run", detector=home / "tuned", workers=1)  # the corpus has moved
    with DecisionLog(home / "run") as decision_log:
        review = Review(home / "run", read_unreviewed(home / "run"), decision_log)
        client = TestClient(review_app(review))
        clip = client.get(f"api/clips/{review.rows['bell/1.wav']}").json()
        assert clip["segments"] == [
            {"start_s": 0.25, "end_s": 0.875, "label": "ring", "model_labelled": False}
        ]
        assert client.post("api/undo", json=clip).json()["revision"] != clip["revision"]
    with opened_study(None, None, None, home / "study") as study:
        client, code = TestClient(study_app(study)), study.voters()[0]["code"]
        vote = {"choice": "tie", "replaces": study.ballot(code)[0]["choice"]}
        assert client.post(f"api/voters/{code}/1", json=vote).json()["choices"][0] == "tie"
        assert client.get(f"api/voters/{code}/1/1.jpg").status_code == 200


def test_a_study_of_models_that_has_votes_goes_on(home):
    plan = {"A": "d8e5a2a03448b24f", "B": "d8e5a2a03448b24f"}  # what that release stored for this separator
    with opened_study(None, None, None, home / "study") as study:
        plan = json.dumps(study.settings()["plan"] | plan)
        with study.transaction() as sql:
            sql.execute("UPDATE settings SET json = ? WHERE name = 'plan'", [plan])
    given = home / "separator", home / "separator", home / "items.csv", home / "study"
    with opened_study(*given, rate_hz=8_000) as study:
        assert study.votes().height == 6
    card = home / "separator" / "separator.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"chunk_s": 3.0}))
    with pytest.raises(solomix.SolomixError, match="A, B changed"), opened_study(*given, rate_hz=8_000):
        pass
