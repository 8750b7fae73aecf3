import os
import shutil

import numpy as np
import polars as pl
import pytest
from sounds import RATE, save, silence, tone

import solomix
from solomix import SolomixError
from solomix.audio.synthesis import synthesise
from solomix.corpus import batches
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_CLIPS
from solomix.curation import verdicts as verdicts_module
from solomix.io.folders import exclusive


def take(label, seed, seconds):
    audio = np.resize(synthesise(label, np.random.default_rng([77, seed])), seconds * RATE)
    return 0.05 * audio / audio.std()


@pytest.fixture
def corpus(tmp_path):
    folder = tmp_path / "corpus [1]"
    for seed, label in enumerate(["siren", "engine", "siren", "engine"]):
        save(folder / label / f"{seed}.wav", take(label, seed, 2))
    save(
        folder / "street" / "both.flac",
        np.pad(take("siren", 1, 6), (0, 3 * RATE)) + np.pad(take("engine", 2, 6), (3 * RATE, 0)),
    )
    save(folder / "bad" / "short.wav", tone(440, 0.2))
    save(folder / "bad" / "silent.wav", silence(2))
    (folder / "bad" / "<img src=x>.wav").write_text("not a sound")
    return folder


def verdicts(run):
    return dict(run.clips.select("clip_id", "verdict").iter_rows())


def test_every_file_gets_a_row_a_verdict_and_a_reason(corpus, tmp_path):
    before = {path: path.read_bytes() for path in corpus.rglob("*.*")}
    solomix.curate(corpus, tmp_path / "run [2]")
    run = solomix.Run.open(tmp_path / "run [2]")
    assert verdicts(run) == {
        **dict.fromkeys(["siren/0.wav", "engine/1.wav", "siren/2.wav", "engine/3.wav"], "single"),
        **dict.fromkeys(["bad/short.wav", "bad/silent.wav"], "skipped"),
        "street/both.flac": "multi",
        "bad/<img src=x>.wav": "error",
    }
    assert run.clips["reason"].str.len_chars().min() > 5
    assert run.summary["kept_s"] == 8 and run.summary["total_s"] == pytest.approx(19.2)
    assert pl.read_parquet((run.folder / "segments.parquet").read_bytes()).columns == [
        "clip_id",
        "path",
        "start_s",
        "end_s",
        "p_single",
        "label",
        "model_labelled",
    ]
    assert set(run.segments["clip_id"]) == {"street/both.flac"}
    assert len(run.p_frames(["street/both.flac"])["street/both.flac"]) == 113
    assert read_sources([run.folder]).height == 4 + run.segments.height
    assert {path: path.read_bytes() for path in corpus.rglob("*.*")} == before

    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert page.count("<audio") == 5 and "://" not in page
    assert "&lt;img src=x&gt;.wav" in page and "<img src=x>" not in page


def test_scores_do_not_depend_on_batches_workers_or_company(corpus, tmp_path, monkeypatch):
    together = solomix.curate(corpus, tmp_path / "together", workers=1)
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    apart = solomix.curate(corpus, tmp_path / "apart", workers=2)
    assert apart.clips.equals(together.clips) and apart.segments.equals(together.segments)
    for path, p_single in together.clips.drop_nulls("p_single").select("path", "p_single").iter_rows():
        assert solomix.detect(path).p_single == pytest.approx(p_single, abs=1e-6)


def test_a_rerun_scores_only_what_changed(corpus, tmp_path):
    shutil.rmtree(corpus / "bad")
    assert solomix.curate(corpus, corpus / "run").newly_scored == 5
    strict = solomix.curate(corpus, corpus / "run", threshold=1)
    assert (
        strict.newly_scored == 0 and set(strict.clips["verdict"]) == {"multi"} and strict.segments.is_empty()
    )

    save(corpus / "siren" / "0.wav", silence(1))
    save(corpus / "siren" / "new.wav", take("siren", 8, 1))
    (corpus / "engine" / "1.wav").unlink()
    again = solomix.curate(corpus, corpus / "run", reset="threshold")
    assert again.newly_scored == 2
    assert again.clips.equals(solomix.curate(corpus, tmp_path / "fresh").clips)


def test_a_twin_of_the_same_name_size_and_time_is_not_taken_for_the_first(tmp_path):
    sounds = {"a": take("siren", 1, 3), "b": take("siren", 1, 3) + take("engine", 2, 3)}
    for name, audio in sounds.items():
        os.utime(save(tmp_path / name / "dog" / "1.wav", audio), (0, 0))
    found = [verdicts(solomix.curate(tmp_path / name, tmp_path / "run")) for name in sounds]
    assert found == [{"dog/1.wav": "single"}, {"dog/1.wav": "multi"}]


def test_a_run_takes_numpy_numbers_and_outlives_the_working_folder(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = solomix.curate(corpus / "siren", "run", threshold=np.float32(0.5), max_duration_s=np.int64(30))
    monkeypatch.chdir(corpus)
    assert len(run.p_frames(["0.wav"])["0.wav"]) == 25 and run.settings["threshold"] == 0.5


def test_an_interrupted_run_keeps_its_finished_work(corpus, tmp_path, monkeypatch):
    started, score = [], verdicts_module.score_stream

    def score_four(*arguments):
        started.append(1)
        if len(started) > 4:
            raise KeyboardInterrupt
        return score(*arguments)

    shutil.rmtree(corpus / "bad")
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    monkeypatch.setattr(verdicts_module, "score_stream", score_four)
    with pytest.raises(KeyboardInterrupt):
        solomix.curate(corpus, tmp_path / "run", workers=1)
    monkeypatch.undo()
    resumed = solomix.curate(corpus, tmp_path / "run")
    assert resumed.newly_scored == 1
    assert resumed.clips.equals(solomix.curate(corpus, tmp_path / "whole").clips)


def test_a_manifests_stretch_gets_segments_in_the_files_own_time(corpus, tmp_path):
    (tmp_path / "list.csv").write_text(f"path,start_s,end_s,stamp\n{corpus}/street/both.flac,4,9,mine")
    run = solomix.curate(tmp_path / "list.csv", tmp_path / "run")
    assert run.clips.select("duration_s", "stamp").row(0) == (5, "mine")
    np.testing.assert_allclose(run.segments.select("start_s", "end_s").rows(), [(6, 9)], atol=0.5)


def test_a_corpus_with_nothing_to_score_still_gets_its_report(corpus, tmp_path):
    run = solomix.curate(corpus / "bad", tmp_path / "run")
    assert (run.summary["skipped"], run.summary["error"]) == (2, 1)
    assert "is silent" in (run.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["clips.parquet", "report.html"])
def test_a_users_file_is_never_replaced(corpus, tmp_path, name):
    pl.DataFrame({"mine": [1]}).write_parquet(tmp_path / name)
    with pytest.raises(SolomixError, match=f"{name} is damaged or is not from this command"):
        solomix.curate(corpus, tmp_path)
    assert pl.read_parquet(tmp_path / name).columns == ["mine"]


def test_bad_arguments_are_refused_before_any_work(corpus, tmp_path):
    with pytest.raises(SolomixError, match="both a source and the output"):
        solomix.curate(corpus, corpus)
    with pytest.raises(SolomixError, match="holds some of the source's audio"):
        solomix.curate(corpus, corpus / "siren")
    with pytest.raises(SolomixError, match="from 0 to 1"):
        solomix.curate(corpus, tmp_path / "run", threshold=50)
    with pytest.raises(SolomixError, match="not a solomix detector"):
        solomix.curate(corpus, tmp_path / "run", detector=corpus / "siren" / "0.wav")
    assert not (tmp_path / "run").exists()
    with exclusive(tmp_path / "run"), pytest.raises(SolomixError, match="Another solomix command"):
        solomix.curate(corpus, tmp_path / "run")


def test_a_run_from_a_later_release_is_left_alone(corpus, tmp_path):
    table = RUN_CLIPS
    type(table)(table.name, table.version + 1).write(tmp_path / "clips.parquet", pl.DataFrame({"a": [1]}))
    for use in (lambda: solomix.Run.open(tmp_path), lambda: solomix.curate(corpus, tmp_path)):
        with pytest.raises(SolomixError, match="Upgrade solomix"):
            use()
