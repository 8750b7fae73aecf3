"""A run, a mixture set or a table serves wherever a path does."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import soundfile
from sounds import save, tone

import solomix
from solomix.corpus.sources import as_sources, read_sources
from solomix.corpus.table import CLIP_SCHEMA, MIXTURES, MIXTURES_FILE
from solomix.errors import SolomixError

QUICK = {"seconds": 1, "strategy": "random", "workers": 1}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("kinds"), np.random.default_rng(0)
    for label in ("dog", "rain", "bell"):
        (root / "sounds" / label).mkdir(parents=True)
        for take in range(2):
            soundfile.write(root / f"sounds/{label}/{take}.wav", rng.normal(0, 0.1, 32_000), 16_000)
    return solomix.curate(root / "sounds", root / "run", threshold=0.0, workers=1)


def test_every_form_of_the_same_clips_reads_the_same(run):
    expected = read_sources(run.folder).select(*CLIP_SCHEMA)
    assert len(expected) == 6
    indexed = run.clips.to_pandas().set_index("path")
    for source in (run, [run], run.clips, run.clips.lazy(), run.clips.to_pandas(), indexed):
        assert read_sources(source).select(*CLIP_SCHEMA).equals(expected)
        assert read_sources(as_sources(source)).select(*CLIP_SCHEMA).equals(expected)


def test_a_filtered_table_goes_through_each_command(run, tmp_path):
    kept = run.clips.filter(pl.col("label") != "bell")
    mixer = solomix.Mixer(kept, background=run.clips.filter(label="bell").to_pandas(), **QUICK)
    assert mixer.clips.filter(is_background=False)["clip_id"].equals(kept["clip_id"])
    assert mixer.recipe(0).stems[-1].clip_id.startswith("background:bell/")
    assert sum(solomix.export(kept, tmp_path / "out", format="audiofolder", workers=1).counts.values()) == 4
    assert solomix.curate(kept, tmp_path / "again", workers=1).clips["p_single"].equals(kept["p_single"])
    assert len(solomix.split(kept, tmp_path / "s.csv", fractions={"a": 1, "b": 1}, workers=1)) == 4
    assert solomix.overlap(run, kept)["clip_id"].equals(kept["clip_id"])


def test_a_set_resumes_from_the_same_rows_and_refuses_others(run, tmp_path):
    solomix.mix(run.clips, tmp_path, 1, **QUICK)
    mixtures = solomix.mix(run.clips.reverse().to_pandas(), tmp_path, 2, **QUICK)
    with pytest.raises(SolomixError, match="other settings"):
        solomix.mix(run.clips.head(5), tmp_path, 3, **QUICK)
    clips = read_sources(mixtures)
    assert clips.filter(role="stem")["label"].to_list() == mixtures.table["labels"].explode().to_list()
    assert clips.filter(role="mixture")["label"].to_list() == [None, None]
    with pytest.raises(SolomixError, match="Give the MixtureSet itself"):
        read_sources(mixtures.table)
    stems = clips.filter(role="stem")  # as that error advises
    assert read_sources(stems).select("path", "label").equals(stems.select("path", "label"))


def test_stretches_of_one_file_have_ids_of_their_own(run):
    segments = run.clips.head(1).select("clip_id", "path", start_s=pl.lit([0.0, 1.0])).explode("start_s")
    clips = read_sources(segments.with_columns(end_s=pl.col("start_s") + 1))
    assert clips["clip_id"].to_list() == ["bell/0.wav@0.0-1.0", "bell/0.wav@1.0-2.0"]
    assert read_sources(clips).equals(clips)


def test_a_users_own_table_is_read_as_a_manifest_in_the_working_folder(run, monkeypatch):
    monkeypatch.chdir(run.folder.parent)
    files = [Path("sounds/dog/0.wav"), Path("sounds/rain/1.wav")]
    clips = read_sources(pd.DataFrame({"File": files, "Class": ["dog", np.nan]}, index=[7, 3]))
    assert clips.select("clip_id", "label", "corpus").rows() == [
        ("dog/0.wav", "dog", "sounds"),
        ("rain/1.wav", None, "sounds"),
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [(pl.DataFrame({"path": []}), "no rows"), (pl.DataFrame({"a": [1]}), "no 'path'"), (3, "type int")],
)
def test_what_is_no_source_is_refused(source, message):
    with pytest.raises(SolomixError, match=message):
        read_sources(source)


def test_audio_replaced_since_it_was_scored_is_left_out(run, tmp_path, caplog):
    sounds = shutil.copytree(run.folder.parent / "sounds/dog", tmp_path / "dog")
    clips = solomix.curate(sounds, tmp_path / "run", workers=1).clips
    shutil.copy(sounds / "1.wav", sounds / "0.wav")
    assert read_sources(clips)["clip_id"].to_list() == ["1.wav"]
    assert "has changed since" in caplog.text


def test_a_runs_segments_keep_their_clips_split_and_recording(run):
    segments = run.clips.head(1).select("clip_id", "path", start_s=0.5, end_s=1.5, p_single=0.9)
    segments = solomix.Run(run.folder, run.clips.with_columns(split=pl.lit("test")), segments, {}).segments
    assert read_sources(segments).select("split", "recording", "label", "may_be").rows() == [
        ("test", "file:bell/0.wav", None, "bell")
    ]


def test_rooms_may_be_a_table(run):
    rooms = run.clips.filter(label="bell")
    recipe = solomix.Mixer(run, impulse_responses=rooms, **QUICK).recipe(0).to_json()
    assert any(path in recipe for path in rooms["path"])


def test_a_known_corpus_has_one_unicode_form(tmp_path):
    forms = ["caf\u00e9", "cafe\u0301"]
    rows = [f"{number}.wav,1,{label},False,{number}" for number, label in enumerate(forms)]
    for number in range(2):
        save(tmp_path / "audio" / f"{number}.wav", tone(300, 0.1))
    (tmp_path / "meta").mkdir()
    (tmp_path / "meta/esc50.csv").write_text(
        "\n".join(["filename,fold,category,esc10,src_file", *rows]), "utf-8"
    )
    assert read_sources(tmp_path).select("label", "labels").unique().rows() == [(forms[0], forms[:1])]


def test_a_listening_test_inside_a_source_is_left_out(tmp_path):
    for name in ("dog/1.wav", "study/sounds/00001-original.wav", "study/sounds/00001-a.wav"):
        save(tmp_path / name, tone(300, 0.1))
    (tmp_path / "study/study.sqlite").touch()
    assert read_sources(tmp_path)["clip_id"].to_list() == ["dog/1.wav"]


def test_a_manifest_says_when_its_files_are_taken_from_another_folder(tmp_path, caplog):
    save(tmp_path / "1.wav", tone(300, 0.1))
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/a.csv").write_text("path\n1.wav")
    assert read_sources(tmp_path / "lists/a.csv")["path"].item() == str(tmp_path / "1.wav")
    assert f"taken from {tmp_path}." in caplog.text


def test_a_damaged_or_unfinished_set_is_not_read_as_a_plain_folder(run, tmp_path):
    made = solomix.mix(run, tmp_path / "set", 1, **QUICK)
    with pytest.raises(SolomixError, match="A path is needed here, not a DataFrame"):
        solomix.evaluate(tmp_path, made.table, tmp_path / "scores.parquet")
    MIXTURES.write(file := made.folder / MIXTURES_FILE, made.table.clear(), made.settings)
    with pytest.raises(SolomixError, match="unfinished mixture set"):
        read_sources(made)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(SolomixError, match=r"mixtures\.parquet is damaged"):
        read_sources(made)


def test_odd_headers_and_cells_stay_text(tmp_path):
    save(tmp_path / "1.wav", tone(300, 0.1))
    (tmp_path / "a.csv").write_text("path,labels,*,^a$\n1.wav,['a\0'],x,y")
    assert read_sources(tmp_path / "a.csv").select("column_3", "column_4").rows() == [("x", "y")]
