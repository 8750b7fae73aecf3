import shutil

import numpy as np
import polars as pl
import pytest
import soundfile
import soxr
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.corpus.sources import read_sources
from solomix.corpus.splits import assign_splits
from solomix.errors import SolomixError


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Eight families of three files: two sounds from one recording, and a copy of one under another name."""
    folder, random = tmp_path_factory.mktemp("corpus"), np.random.default_rng(0)
    rows = ["path,recording,label,caption_1,caption_2,family"]
    for family in range(8):
        first, second = (np.convolve(random.normal(0, 0.03, 8000), np.hanning(20)) for _ in range(2))
        soundfile.write(folder / f"{family}a.wav", first, 16_000)
        soundfile.write(folder / f"{family}b.wav", second, 16_000)
        soundfile.write(
            folder / f"{family}c.flac", soxr.resample(np.pad(first / 3, 999), 16_000, 22_050), 22_050
        )
        rows += [f"{family}{name},r{family},=a;b,One,Two,{family}" for name in ("a.wav", "b.wav")]
        rows += [f"{family}c.flac,,,,,{family}"]
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.mark.parametrize("seed", range(6))
def test_recordings_and_copies_stay_on_one_side_and_no_split_is_empty(corpus, tmp_path, seed, caplog):
    solomix.split(corpus, tmp_path / "splits.csv", seed=seed)
    sides = [
        read_sources(tmp_path / "splits.csv", name)["family"] for name in ("train", "validation", "test")
    ]
    assert sum(map(len, sides)) == 24
    assert sum(side.n_unique() for side in sides) == 8
    assert not caplog.text


@pytest.mark.parametrize("name", ["splits.csv", "splits.parquet"])
def test_the_manifest_keeps_every_fact_and_moves_with_its_audio(corpus, tmp_path, name):
    folder = shutil.copytree(corpus, tmp_path / "before")
    clips = solomix.split(folder, folder / name)
    again = read_sources(folder.rename(tmp_path / "after") / name)
    facts = ("clip_id", "label", "labels", "captions", "recording", "family")
    assert again.select(facts).rows() == read_sources(corpus).select(facts).rows()
    assert again["split"].equals(clips["split"])


def test_three_groups_fill_three_splits():
    clips = pl.DataFrame({"recording": list("aaaaabbc")})
    for seed in range(50):
        splits = assign_splits(clips, {"train": 0.8, "val": 0.1, "test": 0.1}, seed)
        assert sorted(splits.value_counts()["count"]) == [1, 2, 5]


def test_the_command_divides_one_split_again(corpus, tmp_path, caplog):
    first = solomix.split(corpus, tmp_path / "first.csv")
    options = ["--split", "train", "--fractions", "Fit=1:holdout=1"]
    printed = invoke("split", tmp_path / "first.csv", "--out", tmp_path / "second.csv", *options)
    second = read_sources(tmp_path / "second.csv")
    assert set(second["path"]) == set(first.filter(split="train")["path"])
    assert set(second.select("original_split", "split").rows()) == {("train", "fit"), ("train", "holdout")}
    assert f"40.0%  {len(second.filter(split='holdout'))} clips" in printed
    assert not caplog.text
    solomix.split(tmp_path / "first.csv", tmp_path / "third.csv")
    assert "own splits (test, train, validation) are replaced" in caplog.text


@pytest.mark.parametrize("fractions", ["8", "a:b", "1:1:1:1", "a=1:a=2", "a=1:A=2", "a=1:2", "1:0", "1:nan"])
def test_bad_fractions(corpus, tmp_path, fractions):
    with pytest.raises(SolomixError, match="fractions"):
        invoke("split", corpus, "--out", tmp_path / "splits.csv", "--fractions", fractions)


@pytest.mark.parametrize(("name", "message"), [("clips.csv", "already exists"), ("splits", "End its name")])
def test_bad_outputs(corpus, name, message):
    with pytest.raises(SolomixError, match=message):
        solomix.split(corpus, corpus / name)


def test_a_mixture_set_is_not_split(corpus, tmp_path):
    made = solomix.mix(corpus, tmp_path / "set", 1, num_sources=1, seconds=1, workers=1)
    with pytest.raises(SolomixError, match="is a mixture set"):
        solomix.split(made.folder, tmp_path / "splits.csv")


def test_selecting_a_split_warns_only_if_that_one_leaks(tmp_path, caplog):
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,split,recording\na,train,1\nb,train,2\nc,val,1\nd,test,3\ne,test,3\nf,,3")
    read_sources(manifest, "test", keep_absent=True)
    assert "also in" not in caplog.text
    read_sources(manifest, "train", keep_absent=True)
    assert "1 of the 2 clips of the split 'train' come from recordings that are also in" in caplog.text
    assert "(val): '1'" in caplog.text


def test_overlap_says_when_it_has_nothing_to_compare(corpus, caplog):
    assert solomix.overlap(corpus / "0a.wav", corpus / "0c.flac", metadata_only=True).is_empty()
    assert "No recording is named for 1 clip " in caplog.text


def test_esc50_against_fsd50k(real_data, tmp_path):
    fsd50k, esc50 = real_data / "layouts/fsd50k", real_data / "layouts/esc50"
    assert "630 test clips" in invoke("overlap", fsd50k, esc50, "--out", tmp_path / "shared.csv")
    ids = pl.concat(
        pl.read_csv(fsd50k / f"FSD50K.ground_truth/{part}.csv")["fname"] for part in ("dev", "eval")
    )
    expected = pl.read_csv(esc50 / "meta/esc50.csv").filter(pl.col("src_file").is_in(ids.implode()))[
        "filename"
    ]
    assert {path.rpartition("/")[2] for path in pl.read_csv(tmp_path / "shared.csv")["path"]} == set(expected)


def test_one_file_is_shared_through_a_link_or_beside_a_named_recording(corpus, tmp_path, caplog):
    for link, target in {"train/a.wav": "0a.wav", "test/b.wav": "0a.wav", "test/c.wav": "1a.wav"}.items():
        (tmp_path / link).parent.mkdir(exist_ok=True)
        (tmp_path / link).symlink_to(corpus / target)
    assert solomix.overlap(tmp_path / "train", tmp_path / "test")["clip_id"].to_list() == ["b.wav"]
    assert solomix.overlap(tmp_path / "train", corpus, metadata_only=True)["clip_id"].to_list() == ["0a.wav"]
    read_sources(tmp_path, "test")
    assert "1 of the 2 clips of the split 'test'" in caplog.text


def test_exported_mixtures_are_not_split(corpus, tmp_path):
    solomix.mix(corpus, tmp_path / "set", 2, seconds=1, strategy="random")
    solomix.export(tmp_path / "set", tmp_path / "fuss", format="fuss")
    with pytest.raises(SolomixError, match=r"example00000\.wav is a mixture"):
        solomix.split(tmp_path / "fuss", tmp_path / "splits.csv")


def test_a_further_label_is_kept(corpus, tmp_path):
    (tmp_path / "in.csv").write_text(f"path,label,labels\n{corpus}/0a.wav,dog,wind\n")
    solomix.split(tmp_path.glob("in.csv"), tmp_path / "out.csv")
    assert read_sources(tmp_path / "out.csv").select("label", "labels").rows() == [("dog", ["wind"])]


def test_fractions_need_names(corpus, tmp_path):
    with pytest.raises(SolomixError, match="Name each fraction"):
        solomix.split(corpus, tmp_path / "out.csv", fractions=(0.8, 0.2))
