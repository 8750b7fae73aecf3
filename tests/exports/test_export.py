import csv
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

import solomix
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.exports import conversion, writer
from solomix.exports.licences import licence_name
from solomix.exports.published import published

SPELLINGS = {
    "CC0": ["CC0", "CC0 1.0", "CC 0", "Public Domain", "http://creativecommons.org/publicdomain/zero/1.0/"],
    "CC-BY": [
        "CC-BY",
        "CC BY 4.0",
        "cc-by-3.0",
        "Attribution",
        "https://creativecommons.org/licenses/by/4.0/",
    ],
    "CC-BY-NC": ["CC BY-NC", "Attribution Noncommercial", "http://creativecommons.org/licenses/by-nc/3.0/"],
    "CC-BY-SA": ["CC BY-SA 3.0", "Creative Commons Attribution-ShareAlike 4.0 International"],
    "CC-BY-NC-ND": ["https://creativecommons.org/licenses/by-nc-nd/4.0/deed.en"],
    "CC-Sampling+": ["Sampling+", "CC-Sampling+", "http://creativecommons.org/licenses/sampling+/1.0/"],
    None: [
        *(None, "", "0", "CC", "non-commercial", "OGA BY 3.0", "CC-BY/CC0", "CC0 or CC BY-SA, unmapped"),
        *("not public domain", "CC BY 4.0, research only", "CC0; unknown"),
    ],
}


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("name", "spellings"), SPELLINGS.items())
def test_licence_spellings(name, spellings):
    assert [licence_name(text) for text in spellings] == [name] * len(spellings)


def test_the_filter_and_the_credits(run, tmp_path, caplog):
    result = solomix.export(run, tmp_path / "out", format="lhotse", licences=["cc0,CC BY"])
    assert [(row["clip_id"], row["credit"]) for row in read_csv(result.folder / "attribution.csv")] == [
        ("a.b c/dog.1@x.wav", "Ann"),
        ("a.b c/dog_1 x.wav", '\'=HYPERLINK("x")'),
        ("street.wav@0.5-1.25", "Cy"),
    ]
    assert result.left_out == {"the licence is CC-BY-NC": 1, "the licence is missing or unknown": 1}
    assert "2 of 5 are left out" in caplog.text
    assert len(list(result.folder.rglob("*.wav"))) == 3


def test_a_mixture_passes_only_if_all_its_stems_do(mixtures, tmp_path):
    out = solomix.export(mixtures.folder, tmp_path / "out", format="fuss", licences="CC0,CC-BY").folder
    clip_ids = mixtures.table["clip_ids"].to_list()
    passing = [ids for ids in clip_ids if not {"123.wav", "雨.flac"} & set(ids)]
    assert 0 < len(passing) < sum(ids[0].startswith("a.b") for ids in clip_ids)
    assert [row["clip_id"] for row in read_csv(out / "attribution.csv")] == [
        i for ids in passing for i in ids
    ]


@pytest.mark.parametrize("format", ["audiofolder", "fuss"])
def test_resampled_stems_still_sum(mixtures, tmp_path, format):
    out = solomix.export(mixtures.folder, tmp_path / "out", format=format, rate_hz=22_050).folder
    files = read_sources(out)
    for path in files.filter(role="mixture")["path"]:
        mixture, rate_hz = soundfile.read(path)
        stems = [stem for stem in files.filter(role="stem")["path"] if stem.startswith(path[:-4])]
        assert (rate_hz, len(mixture)) == (22_050, 22_050)
        assert np.abs(mixture - sum(soundfile.read(stem)[0] for stem in stems)).max() < 1e-6


def test_audio_past_full_scale_is_turned_down_for_16_bits(tmp_path):
    tone = np.sin(np.arange(16_000) / 10)
    soundfile.write(tmp_path / "loud.wav", 1.5 * tone, 16_000, "FLOAT")
    out = solomix.export(tmp_path / "loud.wav", tmp_path / "out", format="fuss").folder
    assert soundfile.read(out / "train/example00000.wav")[0] == pytest.approx(tone, abs=1e-4)


def test_an_export_is_a_source_with_the_same_facts(run, tmp_path):
    out = solomix.export(run, tmp_path / "out", format="lhotse").folder
    facts = ("label", "labels", "captions", "split", "recording", "licence", "credit")
    before, after = (read_sources(source).sort("recording").select(facts) for source in (run, out))
    assert after.rows() == before.rows()


def test_splits_of_several_sets_and_of_clips_without_one(corpus, mixtures, tmp_path):
    test_set = solomix.mix(corpus, tmp_path / "set", 2, split="test", num_sources=1, seconds=1)
    result = solomix.export([mixtures.folder, test_set.folder], tmp_path / "out", format="fuss")
    assert result.counts == {"unsplit": 12, "eval": 2}


def test_names_that_differ_only_in_case_or_punctuation_stay_apart(tmp_path):
    (tmp_path / "in").mkdir()
    splits = ["a b", "a/b", "../c", "a_b"]
    for number, name in enumerate(["a.wav", "A.wav", "a_.wav", "." + "x" * 240 + "a.wav"]):
        soundfile.write(tmp_path / "in" / name, np.full(100, number / 8), 8000)
        with (tmp_path / "in/list.csv").open("a") as file:
            file.write("path,split\n" * (number == 0) + f"{name},{splits[number]}\n")
    result = solomix.export(tmp_path / "in/list.csv", tmp_path / "out", format="lhotse")
    files = list(result.folder.glob("*/*/*.wav"))
    assert len(result.counts) == len({file.name.lower() for file in files}) == 4
    assert sorted(soundfile.read(file)[0][0] for file in files) == [0, 1 / 8, 2 / 8, 3 / 8]


def test_unreadable_audio_is_named_and_left_out(mixtures, tmp_path, caplog):
    folder = shutil.copytree(mixtures.folder, tmp_path / "set")
    first, second, *_ = (stems for stems in mixtures.table["stems"] if len(stems) > 1)
    (folder / first[0]).unlink()
    soundfile.write(folder / second[1], np.ones(10), 16_000)
    result = solomix.export(folder, tmp_path / "out", format="webdataset")
    assert (result.counts, result.left_out) == ({"train": 10}, {"unreadable audio": 2})
    missing, short = (row["detail"] for row in read_csv(result.folder / "left-out.csv"))
    assert Path(first[0]).name in missing
    assert f"{Path(second[1]).name}: is shorter" in short
    assert first[0] in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "zip"}, "Choose one of: audiofolder"),
        ({"licences": ["MIT"]}, "'MIT' is not a licence"),
        ({"licences": []}, "not a licence"),
        ({"licences": ["CC-BY-ND"]}, r"(?s)Nothing can be exported.*2: the licence is CC-BY\n"),
        ({"rate_hz": 16}, "rate_hz must be a whole number from"),
        ({"split": "dev"}, "no split 'dev'"),
    ],
)
def test_bad_options_leave_nothing(run, tmp_path, options, message):
    with pytest.raises(SolomixError, match=message):
        solomix.export(run, tmp_path / "out", **{"format": "fuss"} | options)
    assert not list(tmp_path.iterdir())


def test_clips_and_mixtures_do_not_go_together(run, mixtures, tmp_path):
    with pytest.raises(SolomixError, match="Export them apart"):
        solomix.export([mixtures.folder, run], tmp_path / "out", format="fuss")


def test_existing_files_are_never_touched(corpus):
    before = contents(corpus)
    for out in (corpus, corpus / "123.wav"):
        with pytest.raises(SolomixError, match="not an empty folder"):
            solomix.export(corpus, out, format="fuss")
    assert contents(corpus) == before


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("format", ["fuss", "lhotse", "webdataset"])
def test_an_interrupted_export_resumes(mixtures, tmp_path, monkeypatch, format):
    out, written, wav_writer = tmp_path / "out", [], conversion.wav_writer
    whole = contents(solomix.export(mixtures.folder, out, format=format).folder)
    shutil.rmtree(out)

    def watched(path, *arguments):
        written.append(path)
        return (interrupt if len(written) == 20 else wav_writer)(path, *arguments)

    monkeypatch.setattr(conversion, "wav_writer", watched)
    monkeypatch.setattr(writer, "ITEMS_PER_BATCH", 1)
    with pytest.raises(KeyboardInterrupt):
        solomix.export(mixtures.folder, out, format=format, workers=1)
    assert not out.exists()
    assert contents(solomix.export(mixtures.folder, out, format=format).folder) == whole
    assert len(written) - len(set(written)) <= 4  # the files of the one mixture that was cut short
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.parametrize(("level", "rate_hz"), [(0.5, 8000), (0.25, 16_000), (0.25, 8000)])
def test_resuming_takes_up_changed_audio_and_options(tmp_path, monkeypatch, level, rate_hz):
    soundfile.write(source := tmp_path / "a.wav", np.full(800, 0.25), 8000)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writer, "write_attribution", interrupt)
        solomix.export(source, tmp_path / "out", format="lhotse", rate_hz=8000)
    if level != 0.25:
        soundfile.write(source, np.full(800, level), 8000, "FLOAT")
    out = solomix.export(source, tmp_path / "out", format="lhotse", rate_hz=rate_hz).folder
    audio, found_hz = soundfile.read(*out.rglob("*.wav"))
    assert (audio[400], found_hz) == (pytest.approx(level, abs=1e-3), rate_hz)


def test_a_fuss_export_reads_back_with_its_own_licences(run, tmp_path):
    out = solomix.export(run, tmp_path / "out", format="fuss").folder
    assert set(read_sources(out)["licence"]) == set(read_sources(run)["licence"])


def test_the_command_needs_no_consumer_and_two_workers_write_the_same_bytes(corpus, tmp_path):
    manifest = tmp_path / "list.csv"
    rows = (f"{corpus}/123.wav,{start / 50},1.5\n" for start in range(40))
    manifest.write_text("path,start_s,end_s\n" + "".join(rows))
    absent = ["torch", "datasets", "webdataset", "lhotse", "pyarrow", "pandas"]
    program = (
        f"import sys; sys.modules |= dict.fromkeys({absent}); import solomix.cli.main as cli; cli.main()"
    )
    arguments = ["export", manifest, "--format", "webdataset", "--out", tmp_path / "two", "--workers", "2"]
    printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert printed.startswith("40 segments exported")
    solomix.export(manifest, tmp_path / "one", format="webdataset", workers=1)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


@pytest.mark.parametrize("format", ["audiofolder", "webdataset", "fsd50k"])
def test_no_folder_of_the_users_is_published(corpus, tmp_path, format):
    private = shutil.copytree(corpus, tmp_path / "private-folder")
    (private / "broken.wav").write_text("not audio")
    (manifest := tmp_path / "lists/list.csv").parent.mkdir()
    rows = (f"{private}/{name},{name[:-4]}x\n" for name in ("123.wav", "street.wav", "broken.wav"))
    manifest.write_text("path,label\n" + "".join(rows))
    made = solomix.mix(manifest, tmp_path / "set", 2, seconds=1, strategy="random", workers=1)
    assert "private" in made.table["recipe"][0]
    for number, sources in enumerate(([corpus, manifest], made)):
        out = solomix.export(sources, tmp_path / f"out{number}", format=format).folder
        for path, content in contents(out).items():
            if path.suffix == ".parquet":
                content = pl.read_parquet(out / path).write_json().encode()
            assert b"private" not in content + bytes(path), path
            assert bytes(tmp_path) not in content, path


def test_published_names_stay_apart_and_keep_no_secrets():
    names = ["/a/b/1.wav", "/a/c/1.wav", "2:C:/a/1.wav@1.0-2.0", "file:2:/a/1.wav; file:/a/2.wav"]
    names += ["https://a:secret@host.test/1.wav?key=secret", "https://host.test/1.wav?key=other"]
    assert len(set(map(published, names))) == len(names)
    assert not any("a/" in name[:3] or "/a/" in name or "secret" in name for name in map(published, names))
    for name in ("dog/1.wav", "freesound:12", "2:dog/1.wav@1.0-2.0", "s3://bucket/dog/1.wav"):
        assert published(name) == name


@pytest.mark.parametrize("format", ["audiofolder", "webdataset", "fuss"])
def test_an_export_inside_its_source_adds_no_clips_to_it(corpus, tmp_path, format):
    source = shutil.copytree(corpus, tmp_path / "source")
    solomix.export(source, source / "out", format=format)
    assert read_sources(source)["clip_id"].equals(read_sources(corpus)["clip_id"])


def test_a_filtered_table_is_exported_and_replaced_audio_is_not(corpus, tmp_path, caplog):
    source = shutil.copytree(corpus, tmp_path / "source")
    run = solomix.curate(source, tmp_path / "run", threshold=0.0, workers=1)
    table = run.clips.filter(pl.col("split") == "train")
    assert solomix.export(table, tmp_path / "table", format="lhotse").counts == {"train": 2}
    soundfile.write(source / "123.wav", np.sin(np.arange(32_000) / 3), 16_000)
    assert "val" not in solomix.export(run, tmp_path / "out", format="lhotse").counts
    assert "123.wav" in caplog.text


def test_a_sound_that_the_rate_cannot_hold_is_left_out(corpus, tmp_path):
    soundfile.write(tmp_path / "bat.wav", np.sin(np.arange(96_000) * 2) / 2, 96_000)
    result = solomix.export([corpus, tmp_path / "bat.wav"], tmp_path / "out", format="fuss")
    assert result.left_out == {"the sound is too high for the rate": 1}


@pytest.mark.parametrize(("format", "subtype"), [("webdataset", "FLOAT"), ("fuss", "PCM_16")])
def test_a_long_recording_is_never_held_whole(tmp_path, monkeypatch, format, subtype):
    audio = np.rint(np.random.default_rng(0).uniform(-8000, 8000, 4_000_000)).astype(np.float32) / 32768
    audio[-1] = 2.0  # only the last sample rules out 16 bits, or the level as it is
    soundfile.write(tmp_path / "long.wav", audio, 16_000, "FLOAT")
    for name in ("exports.conversion.CHUNK_VALUES", "audio.recording.BLOCK_VALUES"):
        monkeypatch.setattr(f"solomix.{name}", 50_000)
    export = solomix.export
    tracemalloc.start()
    out = export(tmp_path / "long.wav", tmp_path / "out", format=format, workers=1).folder
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < audio.nbytes / 2
    for shard in out.glob("*/*.tar"):
        shutil.unpack_archive(shard, shard.parent, filter="data")
    with soundfile.SoundFile(next(out.glob("train/*.wav"))) as file:
        assert file.subtype == subtype
        np.testing.assert_allclose(file.read(), audio / (2 if format == "fuss" else 1), atol=4e-5)


def test_mixtures_of_test_clips_are_not_exported_for_training(corpus, tmp_path):
    clips = read_sources(corpus).with_columns(split=pl.lit("test"))
    mixtures = solomix.mix(clips, tmp_path / "set", 2, seconds=1, strategy="random", workers=1)
    assert solomix.export(mixtures, tmp_path / "out", format="fuss", workers=1).counts == {"eval": 2}
    assert set(read_sources(mixtures)["split"]) == {"test"}


@pytest.mark.parametrize("kind", [pl.Boolean, pl.String])
def test_a_label_that_a_model_gave_is_marked(corpus, tmp_path, kind):
    clips = read_sources(corpus).with_columns(
        split=None, model_labelled=(pl.col("label") == "rain").cast(kind)
    )
    out = solomix.export(clips, tmp_path / "out", format="audiofolder", workers=1).folder
    assert pl.read_parquet(out / "train/metadata.parquet").filter("model_labelled")["label"].to_list() == [
        "rain"
    ]
    assert read_sources(out).filter(model_labelled="true")["label"].to_list() == ["rain"]
