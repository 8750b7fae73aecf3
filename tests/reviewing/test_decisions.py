"""A person's decision overrides the detector wherever a run is read, and outlasts what happens to the run."""

import os
import shutil
import sqlite3
from contextlib import closing

import fsspec
import numpy as np
import polars as pl
import pytest
from sounds import save, tone
from starlette.testclient import TestClient

import solomix
from solomix import SolomixError
from solomix.corpus.decisions import Stretch
from solomix.corpus.generated import GeneratedSet
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_SEGMENTS
from solomix.reviewing.app import review_app
from solomix.reviewing.queues import Filters, queue_of

DECIDED = {
    "dog/a.wav": "multi",
    "dog/b.wav": "single",
    "dog/c.wav": "multi",
    "rain/d.wav": "single",
    "rain/e.wav": "skipped",
}
SOLO = {"dog/b.wav": "dog", "rain/d.wav": "rain", "dog/c.wav@0.25-1.0": None, "dog/c.wav@2.0-3.5": "puppy"}


@pytest.fixture
def reviewed(run, reviewing):
    """As a killed server leaves it: the tables on disk have not been written again."""
    with reviewing(run) as review:
        review.mark("dog/a.wav", "multi")
        review.mark("dog/c.wav", "multi", [Stretch(2, 3.5, " puppy "), Stretch(0.25, 1, "")])
        review.mark("rain/d.wav", "single")
        review.mark("rain/e.wav", "unsure")
    return run


def column(clips, name="verdict"):
    return dict(clips.select("clip_id", name).iter_rows())


def test_decisions_count_at_once_for_runs_mixing_and_export(reviewed, tmp_path):
    run = solomix.Run.open(reviewed)
    assert column(run.clips) == DECIDED
    assert run.review_summary == {"clips": 4, "single": 1, "multi": 2, "unsure": 1, "overruled": 2}
    assert (run.summary["kept_s"], run.summary["recovered_s"]) == (8, 2.25)
    assert column(read_sources(reviewed), "label") == SOLO
    mixer = solomix.Mixer(reviewed, seconds=1, strategy="random", workers=1)
    used = {stem.clip_id for index in range(60) for stem in mixer[index].recipe.stems}
    assert {"rain/d.wav", "dog/c.wav@2.0-3.5"} <= used <= set(SOLO)
    solomix.export(reviewed, tmp_path / "out", format="lhotse", workers=1)
    assert set(pl.read_csv(next((tmp_path / "out").glob("[Aa]*.csv")))["clip_id"]) == set(SOLO)


def test_they_outlast_curating_again_and_reach_the_files_and_the_report(corpus, reviewed):
    again = solomix.curate(corpus, reviewed, threshold=0.6, workers=1)
    assert column(pl.read_parquet(reviewed / "clips.parquet")) == DECIDED | {"dog/b.wav": "multi"}
    assert pl.read_parquet(reviewed / "segments.parquet").select("clip_id", "start_s", "reviewed").rows() == [
        ("dog/b.wav", 0.5, False),
        ("dog/c.wav", 0.25, True),
        ("dog/c.wav", 2, True),
    ]
    opened = solomix.Run.open(reviewed)
    assert opened.clips.equals(again.clips) and opened.segments.equals(again.segments)
    assert "multi by ear, scored 0.90" in (reviewed / "report.html").read_text(encoding="utf-8")


def test_undoing_everything_in_a_later_sitting_restores_the_detectors_tables(run, reviewing):
    before, files = solomix.Run.open(run), set(os.listdir(run))
    with reviewing(run) as review:
        review.mark("dog/c.wav", "multi", [Stretch(2, 3)])
        review.mark("dog/c.wav", "single")
        assert review.write().segments["clip_id"].to_list() == ["rain/d.wav"]
    with reviewing(run) as review:
        review.undo()
        assert solomix.Run.open(run).segments["start_s"].to_list() == [2, 0.5]
        assert review.undo() == 2 and review.undo() is None
        review.write()
    assert pl.read_parquet(run / "clips.parquet").equals(before.clips)
    assert pl.read_parquet(run / "segments.parquet").equals(
        before.segments.select("clip_id", "path", "start_s", "end_s", "p_single", "label", "model_labelled")
    )
    assert set(os.listdir(run)) == files | {"review.sqlite"}


def test_any_sequence_of_decisions_matches_a_plain_list(run, reviewing):
    rng, made = np.random.default_rng(0), []
    with reviewing(run) as review:
        for step in range(40):
            if rng.random() < 0.3:
                review.undo()
                del made[-1:]
            else:
                made.append((str(rng.choice(list(DECIDED))), rng.choice(["single", "multi", "unsure", None])))
                review.mark(*made[-1])
            if step % 7 == 0:
                review.write()
            found = {clip_id: each.verdict for clip_id, each in solomix.Run.open(run).decisions.items()}
            assert found == {clip_id: answer for clip_id, answer in dict(made).items() if answer}


def test_a_decision_lapses_when_the_audio_changes_and_returns_with_it(corpus, reviewed, caplog):
    path = corpus / "rain" / "d.wav"
    original = path.read_bytes()
    save(path, tone(900, 4, peak=0.45))  # of the same size and score
    for run in (solomix.Run.open(reviewed), solomix.curate(corpus, reviewed, workers=1)):
        assert column(run.clips) == DECIDED | {"rain/d.wav": "multi"}
    assert "has changed since" in caplog.text and "rain/d.wav" in caplog.text
    path.write_bytes(original)
    assert column(solomix.curate(corpus, reviewed, workers=1).clips) == DECIDED


def test_decisions_follow_a_copied_corpus_and_then_new_ids(corpus, reviewed, tmp_path, caplog):
    moved = shutil.copytree(corpus, tmp_path / "all" / "mine", copy_function=shutil.copy)
    shutil.rmtree(corpus)
    assert column(solomix.Run.open(reviewed).clips) == DECIDED
    assert column(solomix.curate(moved, reviewed, workers=1).clips) == DECIDED
    wider = solomix.curate(moved.parent, reviewed, workers=1)
    assert column(wider.clips) == {f"mine/{clip_id}": verdict for clip_id, verdict in DECIDED.items()}
    assert "reviewed clips" not in caplog.text


def test_a_decision_follows_its_file_into_another_class_but_not_to_a_namesake(corpus, reviewed, caplog):
    (corpus / "rain" / "d.wav").rename(corpus / "dog" / "d.wav")
    (corpus / "dog" / "a.wav").unlink()
    save(corpus / "rain" / "a.wav", tone(900, 4, peak=0.9))
    verdicts = column(solomix.curate(corpus, reviewed, workers=1).clips, "review")
    assert (verdicts["dog/d.wav"], verdicts["rain/a.wav"]) == ("single", None)
    assert "1 of the reviewed clips are now missing" in caplog.text and "has changed" not in caplog.text


def test_a_decision_stays_with_its_stretch_of_a_file(corpus, tmp_path, reviewing):
    def curate(stretch):
        (tmp_path / "list.csv").write_text(f"path,start_s,end_s\n{corpus}/dog/c.wav,{stretch}")
        return solomix.curate(tmp_path / "list.csv", tmp_path / "run", workers=1)

    with reviewing(curate("0,2").folder) as review:
        review.mark(review.clips["clip_id"].item(), "single")
    assert [curate(stretch).summary["single"] for stretch in ("2,4", "0,2")] == [0, 1]


def test_multi_keeps_the_segments_that_were_on_show_under_any_threshold(corpus, run, reviewing):
    with reviewing(run) as review:
        review.mark("dog/a.wav", "multi")  # the detector kept it whole, and offered no segment
        review.mark("dog/c.wav", "multi")
    for threshold in (0.1, 0.95):
        segments = solomix.curate(corpus, run, threshold=threshold, workers=1).segments
        theirs = segments.filter(pl.col("clip_id").is_in(["dog/a.wav", "dog/c.wav"]))
        assert theirs.select("clip_id", "start_s", "end_s").rows() == [("dog/c.wav", 0.5, 1.5)]


def test_corrections_do_not_flatter_the_detector_against_the_truth(corpus, reviewed, tmp_path):
    (truth := tmp_path / "truth.csv").write_text("clip_id,single\ndog/a.wav,0\ndog/b.wav,1\nrain/d.wav,1")
    agreement = solomix.curate(corpus, reviewed, truth=truth, workers=1).analysis.agreement
    assert agreement.select("precision", "recall").rows() == [(0.5, 0.5)]


def test_decisions_wait_for_clips_that_left_the_run(corpus, reviewed, caplog):
    assert solomix.curate(corpus / "dog", reviewed, workers=1).review_summary["clips"] == 2
    assert "2 of the reviewed clips are now missing" in caplog.text
    assert solomix.curate(corpus, reviewed, max_duration_s=3, workers=1).summary["skipped"] == 5
    assert column(solomix.curate(corpus, reviewed, reset="max-duration", workers=1).clips) == DECIDED


def test_a_stretchs_segments_are_in_file_time_and_a_manifests_column_is_kept(corpus, tmp_path, reviewing):
    (tmp_path / "list.csv").write_text(f"path,start_s,end_s,review\n{corpus}/dog/c.wav,1,4,five stars")
    folder = solomix.curate(tmp_path / "list.csv", tmp_path / "run", workers=1).folder
    with reviewing(folder) as review:
        assert review.segments(0) == [Stretch(0.5, 1.5)]
        review.mark(review.clip(0)["clip_id"], "multi", [Stretch(1, 3)])
        for bad in (Stretch(1, 3.5), Stretch(2, 1), Stretch(-1, 1), Stretch(1, 1.01), Stretch(np.nan, 1)):
            with pytest.raises(SolomixError, match="does not fit"):
                review.mark(review.clip(0)["clip_id"], "multi", [bad])
    run = solomix.Run.open(folder)
    assert run.segments.select("start_s", "end_s").rows() == [(2, 4)]
    assert run.clips.select("review", "source_review").rows() == [("multi", "five stars")]


def test_queues_order_and_filter(reviewed, reviewing):
    with reviewing(reviewed) as review:

        def names(*choice):
            return "".join(review.clip(row)["clip_id"][-5] for row in queue_of(review, Filters(*choice)).rows)

        assert names("uncertain", None, None, "all") == "bdeca"
        assert names("uncertain", None, None, "unreviewed") == "b"
        assert names("class", "dog", "multi", "all") == "ac"
        assert names("class", None, "unsure", "reviewed") == "e"
        assert names("sample", "rain", "multi", "all") == "b"


def test_a_newer_or_damaged_review_is_refused_and_never_passed_over(corpus, reviewed):
    with closing(sqlite3.connect(reviewed / "review.sqlite")) as sql:
        sql.execute("PRAGMA user_version = 3")
    for use in (solomix.Run.open, read_sources, solomix.review, lambda run: solomix.curate(corpus, run)):
        with pytest.raises(SolomixError, match="Upgrade solomix"):
            use(reviewed)
    (reviewed / "review.sqlite").write_text("not a database, but long enough to have a header")
    with pytest.raises(SolomixError, match=r"review\.sqlite is damaged"):
        read_sources(reviewed)


def test_generated_clips_are_checked_by_ear_through_a_run(corpus, tmp_path, reviewing):
    takes = {"label": "Bark", "take": [0, 1], "file": ["dog/a.wav", "dog/b.wav"], "verdict": "single"}
    GeneratedSet(corpus, pl.DataFrame(takes), 0).write({"model": "any"})
    shutil.rmtree(corpus / "rain")
    (corpus / "dog" / "c.wav").unlink()
    with pytest.raises(SolomixError, match=r"holds generated clips.*solomix curate"):
        solomix.review(corpus)
    run = solomix.curate(corpus, tmp_path / "run", threshold=0, drop="none", workers=1)
    with reviewing(run.folder) as review:
        review.mark("dog/a.wav", "multi")
    assert column(read_sources(tmp_path / "run"), "label") == {"dog/b.wav": "Bark"}


def test_a_folder_that_is_no_run_is_left_alone(corpus):
    with pytest.raises(SolomixError, match="is not a run"):
        solomix.review(corpus)
    assert sorted(os.listdir(corpus)) == ["dog", "rain"]


def test_a_remote_run_has_its_latest_decisions(reviewed):
    fsspec.filesystem("memory").put(str(reviewed), "/reviewed", recursive=True)
    assert column(read_sources("memory://reviewed"), "label") == SOLO
    fsspec.filesystem("memory").pipe("/reviewed/review.sqlite", b"damaged" * 100)
    with pytest.raises(SolomixError, match=r"memory://reviewed/review\.sqlite is damaged"):
        read_sources("memory://reviewed")


def test_a_models_label_stays_marked_until_the_person_confirms_it(run, reviewing):
    path = run / "segments.parquet"
    labelled = RUN_SEGMENTS.read(path).with_columns(label=pl.lit("bark"), model_labelled=True)
    RUN_SEGMENTS.write(path, labelled, RUN_SEGMENTS.settings(path))
    with reviewing(run) as review:
        client = TestClient(review_app(review))
        for change, is_models in [(None, True), ({"end_s": 2}, True), ({"model_labelled": False}, False)]:
            clip = client.get(f"api/clips/{review.rows['dog/c.wav']}").json()
            segments = change and [clip["segments"][0] | change]
            client.post(
                "api/decisions", json=clip | {"verdict": "multi", "segments": segments, "label": None}
            )
            found = solomix.Run.open(run).segments.filter("reviewed").select("label", "model_labelled")
            assert found.rows() == [("bark", is_models)]
