"""Each format, read by its own consumer and compared with the files that went in."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import soundfile

import solomix
from solomix.corpus.sources import read_sources
from solomix.exports import webdataset as shards

SEGMENT = "street.wav@0.5-1.25"


def samples(file):
    return soundfile.read(io.BytesIO(file) if isinstance(file, bytes) else file, dtype="float32")[0]


def original(corpus, clip_id):
    return samples(corpus / "street.wav")[8000:20000] if clip_id == SEGMENT else samples(corpus / clip_id)


def pitch_hz(path):
    audio, rate_hz = soundfile.read(path)
    return np.abs(np.fft.rfft(audio)).argmax() * rate_hz / len(audio)


def check_mixture(mixtures, row, record, mixture, stems):
    for audio, file in zip([mixture, *stems], [row["mixture"], *row["stems"]], strict=True):
        assert np.array_equal(audio, samples(mixtures.folder / file))
    assert (record["captions"], record["query"]) == (row["captions"], row["query"])
    assert record.get("target_stem") == (None if row["query_is_absent"] else 0)


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)

    def load(*arguments, **options):
        loaded = datasets.load_dataset(*arguments, **options, cache_dir=tmp_path / "hf")
        return {name: list(split) for name, split in loaded.items()}

    return load


def test_audiofolder_of_a_run(run, corpus, tmp_path, load_dataset):
    splits = load_dataset(str(solomix.export(run, tmp_path / "out", format="audiofolder").folder))
    assert {name: [row["label"] for row in rows] for name, rows in splits.items()} == {
        "train": ["dog", "=1+1"],
        "validation": ["Chink, clink"],
        "test": ["rain"],
        "fold1": [None],
    }
    assert splits["fold1"][0]["captions"] == []
    for row in (row for rows in splits.values() for row in rows):
        assert np.array_equal(row["audio"]["array"], original(corpus, row["clip_id"]))


def test_audiofolder_names_its_files_in_the_type_that_datasets_3_and_4_need(mixtures, tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    out = solomix.export(mixtures.folder, tmp_path / "out", format="audiofolder").folder
    schema = parquet.read_schema(out / "train/metadata.parquet")
    assert {str(field.type) for field in schema if field.name.endswith("file_name")} == {"string"}


def test_audiofolder_of_mixtures(mixtures, tmp_path, load_dataset):
    out = solomix.export(mixtures.folder, tmp_path / "out", format="audiofolder").folder
    loaded = load_dataset("audiofolder", data_dir=out)["train"]
    for row, each in zip(mixtures.table.to_dicts(), loaded, strict=True):
        stems = [stem["array"] for index in range(3) if (stem := each[f"stem{index}"])]
        check_mixture(mixtures, row, each, each["audio"]["array"], stems)


def read_shards(paths):
    webdataset = pytest.importorskip("webdataset")
    return list(webdataset.WebDataset(sorted(map(str, paths)), shardshuffle=False))


def test_webdataset_of_a_run(run, corpus, tmp_path):
    out = solomix.export(run, tmp_path / "out", format="webdataset").folder
    loaded = read_shards(out.glob("*/*.tar"))
    assert len({each["__key__"] for each in loaded}) == 5
    assert {path.name for path in out.iterdir()} == {"train", "val", "test", "fold1", "attribution.csv"}
    for each in loaded:
        assert np.array_equal(samples(each["wav"]), original(corpus, json.loads(each["json"])["clip_id"]))


def test_webdataset_of_mixtures_in_several_shards(mixtures, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 900_000)
    out = solomix.export(mixtures.folder, tmp_path / "out", format="webdataset").folder
    assert sorted(path.name for path in (out / "train").iterdir()) == [f"00000{n}.tar" for n in range(3)]
    for row, each in zip(mixtures.table.to_dicts(), read_shards(out.glob("*/*.tar")), strict=True):
        stems = [samples(each[name]) for name in sorted(each) if name.startswith("stem")]
        check_mixture(mixtures, row, json.loads(each["json"]), samples(each["wav"]), stems)


def read_cuts(out, split):
    lhotse = pytest.importorskip("lhotse")
    recordings, supervisions, cuts = (
        lhotse.load_manifest(out / f"{kind}_{split}.jsonl.gz")
        for kind in ("recordings", "supervisions", "cuts")
    )
    lhotse.validate_recordings_and_supervisions(recordings, supervisions, read_data=True)
    lhotse.validate(cuts, read_data=True)
    return list(cuts)


def test_lhotse_of_a_run(run, corpus, tmp_path):
    out = solomix.export(run, tmp_path / "out", format="lhotse").folder
    cuts = read_cuts(out, "train") + read_cuts(out, "fold1")
    assert [cut.supervisions[0].text for cut in cuts] == ["A dog barks", "=1+1", None]
    for cut in cuts:
        assert np.array_equal(cut.load_audio()[0], original(corpus, cut.clip_id))


def test_lhotse_of_mixtures(mixtures, tmp_path):
    out = solomix.export(mixtures.folder, tmp_path / "out", format="lhotse").folder
    for row, cut in zip(mixtures.table.to_dicts(), read_cuts(out, "train"), strict=True):
        stems = [cut.load_custom(f"stem{index}")[0] for index in range(len(row["stems"]))]
        check_mixture(mixtures, row, cut.custom, cut.load_audio()[0], stems)
        for supervision, stem, caption in zip(cut.supervisions, stems, row["captions"], strict=True):
            sounding_s = np.flatnonzero(stem)[[0, -1]] / cut.sampling_rate
            assert (supervision.start, supervision.end) == pytest.approx(sounding_s, abs=0.021)
            assert supervision.text == caption


def test_audiosep_of_a_run(run, tmp_path, caplog):
    result = solomix.export(run, tmp_path / "out", format="audiosep")
    data = json.loads((result.folder / "train.json").read_text("ascii"))["data"]
    assert [(entry["caption"], pitch_hz(entry["wav"])) for entry in data] == [
        ("A dog barks", 300),
        ("Un chien aboie près d'ici", 300),
        ("=1+1", 600),
    ]
    assert result.counts == {"val": 1, "train": 2, "test": 1}
    assert "1: no caption or label" in caplog.text
    assert SEGMENT in (result.folder / "left-out.csv").read_text()


def test_audiosep_gets_a_whole_second_of_a_short_clip(tmp_path):
    soundfile.write(tmp_path / "click.wav", np.full(800, 0.5), 8000)
    out = solomix.export(tmp_path / "click.wav", tmp_path / "out", format="audiosep").folder
    audio, rate_hz = soundfile.read(json.loads((out / "train.json").read_text())["data"][0]["wav"])
    assert (len(audio), rate_hz, audio[3200:].any()) == (32_000, 32_000, False)


def test_audiosep_never_gives_the_base_an_absent_query(mixtures, tmp_path):
    out = solomix.export(mixtures.folder, tmp_path / "out", format="audiosep", rate_hz=16_000).folder
    data = json.loads((out / "train.json").read_text())["data"]
    for row, entry in zip(mixtures.table.to_dicts(), data, strict=True):
        assert np.array_equal(samples(entry["wav"]), samples(mixtures.folder / row["stems"][0]))
        assert entry["caption"] == row["captions"][0]
        assert (entry["caption"] != row["query"]) == row["query_is_absent"]


def test_fuss_of_mixtures(mixtures, tmp_path, caplog):
    out = solomix.export(mixtures.folder, tmp_path / "out", format="fuss").folder
    lines = (out / "train_example_list.txt").read_text().splitlines()
    for row, line in zip(mixtures.table.to_dicts(), lines, strict=True):
        files = [out / name for name in line.split("\t")]
        names = ["background0_sound", "foreground0_sound", "foreground1_sound"][: len(row["stems"])]
        assert [file.stem for file in files[1:]] == names
        assert {soundfile.info(file).subtype for file in files} == {"PCM_16"}
        assert np.array_equal(samples(files[0]), sum(map(samples, files[1:])))
        for file, stem in zip(files[1:], row["stems"], strict=True):
            assert np.abs(samples(file) - samples(mixtures.folder / stem)).max() <= 0.5 / 32768
    assert "12 of the examples are not 10 s long" in caplog.text

    stems = read_sources(out).filter(role="stem")
    assert set(stems["licence"]) == set(mixtures.table["licences"].explode())
    (out / "clips.csv").unlink()
    as_fuss = read_sources(out, "train")
    roles = {"mixture": 12, "background": 12, "foreground": len(stems) - 12}
    assert (set(as_fuss["corpus"]), dict(as_fuss["role"].value_counts().rows())) == ({"FUSS"}, roles)


def test_fuss_takes_a_mixtures_background_as_its_own(corpus, tmp_path):
    options = {"seconds": 1, "strategy": "random", "split": "train"}
    background_file = shutil.copy(corpus / "雨.flac", tmp_path / "background.flac")
    made = solomix.mix(corpus, tmp_path / "set", 1, background=background_file, **options)
    out = solomix.export(made.folder, tmp_path / "out", format="fuss").folder
    _, background, *events = (out / "train_example_list.txt").read_text().split()
    assert background.endswith("background0_sound.wav")
    assert pitch_hz(out / background) == 1200
    assert {pitch_hz(out / event) for event in events} == {300, 600}


def test_fsd50k_of_a_run(run, tmp_path):
    result = solomix.export(run, tmp_path / "out", format="fsd50k")
    out = result.folder
    assert list(result.left_out.values()) == [1]
    with (out / "FSD50K.ground_truth/dev.csv").open() as file:
        header, glass, dog, formula = csv.reader(file)
    assert header == ["fname", "labels", "mids", "split"]
    assert glass[:2] + glass[3:] == ["123", "Chink_and_clink,Glass,Sounds_of_things", "val"]
    assert dog[2] == "/m/0bt9lr,/m/068hy,/m/0jbk"
    assert formula[1] == "'=1+1"
    vocabulary = (out / "FSD50K.ground_truth/vocabulary.csv").read_text().splitlines()
    assert vocabulary[0].startswith("0,'=1+1,/x/")
    assert vocabulary[1] == "1,Animal,/m/0jbk"

    (out / "clips.csv").unlink()
    clips = read_sources(out).sort("label")
    assert clips.select("label", "split", "licence", "corpus").rows() == [
        ("=1+1", "train", "http://creativecommons.org/licenses/by/3.0/", "FSD50K"),
        ("Chink, clink", "val", "CC-BY-NC", "FSD50K"),
        ("Dog", "train", "CC0 1.0", "FSD50K"),
        ("Rain", "eval", None, "FSD50K"),
    ]
    assert [name for name in clips["recording"] if name.startswith("freesound")] == ["freesound:123"]
    assert list(map(pitch_hz, clips["path"])) == [600, 900, 300, 1200]
    assert {(info.samplerate, info.subtype) for info in map(soundfile.info, clips["path"])} == {
        (44_100, "PCM_16")
    }


def test_fsd50k_takes_only_mixtures_whose_stems_all_have_labels(mixtures, tmp_path):
    result = solomix.export(mixtures.folder, tmp_path / "out", format="fsd50k")
    terms = json.loads((result.folder / "FSD50K.metadata/dev_clips_info_FSD50K.json").read_text())
    assert [clip["tags"] for clip in terms.values()] == [
        labels for labels in mixtures.table["labels"].to_list() if None not in labels
    ]


@pytest.mark.parametrize("has_background", [False, True])
def test_librimix_of_mixtures(corpus, tmp_path, has_background):
    options = {"seconds": 1, "strategy": "random", "split": "train", "rate_hz": 8_000, "workers": 1}
    background = shutil.copy(corpus / "雨.flac", tmp_path) if has_background else None
    made = solomix.mix(corpus, tmp_path / "set", 2, background=background, **options)
    root = solomix.export(made, tmp_path / "out", format="librimix").folder / "wav8k/max"
    columns = {"mix_clean": ["source_1_path", "source_2_path"]}
    if has_background:
        columns["mix_both"] = ["source_1_path", "source_2_path", "noise_path"]
        columns["mix_single"] = ["source_1_path", "noise_path"]
    assert len(list(root.glob("metadata/train/*"))) == len(columns)
    for kind, names in columns.items():
        with (root / f"metadata/train/mixture_train_{kind}.csv").open() as file:
            rows = list(csv.DictReader(file))
        for row, stems in zip(rows, made.table["stems"], strict=True):
            assert list(row) == ["mixture_ID", "mixture_path", *names, "length"]
            assert row["mixture_path"] == str(root / "train" / kind / f"{row['mixture_ID']}.wav")
            assert np.array_equal(samples(row["mixture_path"]), sum(samples(row[name]) for name in names))
            assert np.abs(samples(row["source_1_path"]) - samples(made.folder / stems[0])).max() <= 1 / 32768
            assert row["length"] == "8000"


def test_librimix_refuses_clips_and_differing_numbers_of_sources(run, mixtures, tmp_path):
    for source, message in ((run, "mixtures, not clips"), (mixtures, "same number of sources")):
        with pytest.raises(solomix.SolomixError, match=message):
            solomix.export(source, tmp_path / "out", format="librimix")
