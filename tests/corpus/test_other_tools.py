"""Other tools' tables are read as their makers mean them."""

import gzip
import json

import numpy as np
import polars as pl
import pytest
import soundfile
from empty_files import make, rows

import solomix
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError

STRETCH = ("start_s", "end_s", "label")


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_noise(path, seconds):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, seconds * 16_000), 16_000)


def test_nemo(tmp_path):
    write_noise(tmp_path / "wavs/a.wav", 7)
    times = [(0.1, 0.2), (4, 2), (5, None), (0, 0)]
    text = json_lines(
        *({"audio_filepath": "wavs/a.wav", "offset": at, "duration": length} for at, length in times),
        {"audio_filepath": "wavs/b.wav", "duration": 3.2, "text": "hello"},
    )
    make(tmp_path, "wavs/b.wav", texts={"manifests/m.json": text})
    assert rows(tmp_path / "manifests/m.json", "clip_id", "captions") == [
        (f"wavs/{name}", []) for name in ("a.wav", "a.wav@0.1-0.3", "a.wav@4.0-6.0", "a.wav@5.0-7.0", "b.wav")
    ]


def test_dcase_strong_and_weak_lists(tmp_path, caplog):
    texts = {
        "metadata/validation/validation.tsv": "filename\tonset\toffset\tevent_label\n"
        "a.wav\t1.5\t4\tDog\na.wav\t3\t5\tSpeech\na.wav\t6\t6\tCat\nb.wav\t\t\t\n",
        "metadata/train/weak.tsv": "filename\tevent_labels\nc.wav\tAlarm_bell_ringing,Speech\n",
    }
    make(tmp_path, "audio/validation/a.wav", "audio/validation/b.wav", "audio/train/weak/c.wav", texts=texts)
    strong, weak = (tmp_path / name for name in texts)
    assert rows(strong, *STRETCH) == [(1.5, 4, "Dog"), (3, 5, "Speech"), (None, None, None)]
    assert "1 of its labels mark a point" in caplog.text
    assert rows(weak, "clip_id", "labels") == [("c.wav", ["Alarm_bell_ringing", "Speech"])]


class TestAudiofolders:
    @pytest.mark.parametrize(
        ("suffix", "write"), [("csv", "csv"), ("jsonl", "ndjson"), ("parquet", "parquet")]
    )
    @pytest.mark.parametrize("column", ["file_name", "audio_file_name"])
    def test_each_split_has_its_metadata(self, tmp_path, suffix, write, column):
        for split, label in (("train", "dog"), ("test", "cat")):
            make(tmp_path, f"{split}/data/1.wav")
            table = pl.DataFrame({column: ["data/1.wav"], "label": [label]})
            getattr(table, f"write_{write}")(tmp_path / f"{split}/metadata.{suffix}")
        assert rows(tmp_path, "clip_id", "label", "split") == [
            ("test/data/1.wav", "cat", "test"),
            ("train/data/1.wav", "dog", "train"),
        ]
        assert rows(tmp_path / "test/data", "clip_id", "label") == [("1.wav", "cat")]

    def test_folders_label_what_the_metadata_does_not(self, tmp_path, caplog):
        text = "file_name,license\ndog/1.wav,CC0\ngone.wav,CC0\n"
        make(tmp_path, "dog/1.wav", "cat/new.wav", texts={"metadata.csv": text})
        assert rows(tmp_path, "label", "licence") == [("cat", None), ("dog", "CC0")]
        assert "gone.wav" in caplog.text
        assert "new.wav" in caplog.text

    def test_another_kind_of_metadata_is_passed_over_and_a_broken_one_refused(self, tmp_path, caplog):
        make(tmp_path, "dog/1.wav", texts={"metadata.csv": "LJ001|Printing, in the only sense\n"})
        assert rows(tmp_path, "label") == [("dog",)]
        assert "metadata.csv is not used" in caplog.text
        make(tmp_path, texts={"metadata.csv": "file_name,label\ndog/1.wav,a,b\n"})
        with pytest.raises(SolomixError, match="line 2"):
            read_sources(tmp_path)

    def test_a_manifest_in_each_split_keeps_the_splits(self, tmp_path):
        texts = {f"{split}/clips.csv": "path,label\n1.wav,dog\n" for split in ("train", "test")}
        assert rows(make(tmp_path, "train/1.wav", "test/1.wav", texts=texts), "split") == [
            ("test",),
            ("train",),
        ]


class TestLabelFiles:
    AUDACITY = "1,500000\t3,000000\tdog\r\n\\\t100.0\t900.0\r\n4.0\t4.0\tpoint\r\n5.0\t6.0\r\n"
    RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\t"

    @pytest.mark.parametrize("name", ["a.b.txt", "a.b.wav.txt", "a.b_labels.txt"])
    def test_audacity(self, tmp_path, name):
        make(tmp_path, "a.wav", "a.b.wav", texts={name: self.AUDACITY, "a.txt": "1 transcript"})
        marked = [("a.b.wav@1.5-3.0", "dog"), ("a.b.wav@5.0-6.0", None)]
        assert rows(tmp_path / name, "clip_id", "label") == marked
        assert rows(tmp_path, "clip_id", "label") == [*marked, ("a.wav", None)]
        assert rows(tmp_path / "a.b.wav", "clip_id") == [("a.b.wav",)]

    def test_a_label_file_of_another_name_needs_a_lone_recording(self, tmp_path):
        make(tmp_path, "a.wav", texts={"Label Track.txt": self.AUDACITY})
        assert len(read_sources(tmp_path / "Label Track.txt")) == 2
        with pytest.raises(SolomixError, match="which recording"):
            read_sources(make(tmp_path, "b.wav") / "Label Track.txt")

    def test_raven_lists_a_selection_once_for_each_view(self, tmp_path, caplog):
        text = self.RAVEN + "Annotation\n1\tWaveform 1\t1\t2.5\t4\twren\n1\tSpectrogram 1\t1\t2.5\t4\twren\n"
        make(tmp_path, "a.wav", "b.wav", texts={"a.Table.1.selections.txt": text})
        assert rows(tmp_path, *STRETCH) == [(2.5, 4, "wren"), (None, None, None)]
        assert "repeat" not in caplog.text

    def test_raven_counts_on_through_a_sequence_of_files(self, tmp_path):
        text = self.RAVEN + "Begin Path\tFile Offset (s)\tSpecies\n"
        text += "1\tS\t1\t1\t2\tD:\\old\\a.wav\t1\twren\n2\tS\t1\t61.1\t63.3\tD:\\old\\b.wav\t1.1\towl\n"
        make(tmp_path, "a.wav", "b.wav", texts={"all.selections.txt": text})
        for source in (tmp_path, tmp_path / "all.selections.txt"):
            assert rows(source, "clip_id", "label") == [("a.wav@1.0-2.0", "wren"), ("b.wav@1.1-3.3", "owl")]
        make(tmp_path, texts={"all.selections.txt": text.replace("File Offset (s)", "Other")})
        with pytest.raises(SolomixError, match="add the measurement"):
            read_sources(tmp_path / "all.selections.txt")


class TestLhotse:
    def test_manifests_that_lhotse_wrote(self, tmp_path, caplog):
        lhotse = pytest.importorskip("lhotse")
        write_noise(tmp_path / "audio/a.wav", 8)
        recordings = lhotse.RecordingSet([lhotse.Recording.from_file(tmp_path / "audio/a.wav")])
        supervisions = lhotse.SupervisionSet.from_segments(
            lhotse.SupervisionSegment(label, "a", start_s, 2, text="hi", custom={"label": label})
            for label, start_s in (("dog", 1.0), ("cat", 4.5))
        )
        whole = lhotse.CutSet.from_manifests(recordings, supervisions)
        dog, cat = whole.trim_to_supervisions().to_eager()
        cuts = lhotse.CutSet.from_cuts([dog, cat.pad(5), dog.mix(cat), dog.perturb_speed(1.1)])
        names = ("recordings_dev.jsonl.gz", "supervisions_dev.jsonl.gz", "whole.json", "cuts_dev.jsonl")
        for manifest, name in zip((recordings, supervisions, whole, cuts), names, strict=True):
            manifest.to_file(tmp_path / name)
        assert rows(tmp_path / names[0], "clip_id", "split") == [("a.wav", "dev")]
        assert rows(tmp_path / names[2], "clip_id", "labels") == [("a.wav", ["dog", "cat"])]
        for name in names[1::2]:
            assert rows(tmp_path / name, *STRETCH, "captions", "text") == [
                (1, 3, "dog", [], "hi"),
                (4.5, 6.5, "cat", [], "hi"),
            ]
        assert "2 of its items are left out" in caplog.text

    def test_faults(self, tmp_path):
        piped = {"id": "a", "sources": [{"type": "command", "channels": [0], "source": "sox a.sph -"}]}
        lone = json_lines({"id": "s", "recording_id": "a", "start": 0, "duration": 1})
        for content, cause in [
            (json_lines(piped), "not in an audio file: 'a'"),
            (lone, "name no files"),
            (gzip.compress(lone.encode())[:-9], "damaged"),
        ]:
            with pytest.raises(SolomixError, match=cause):
                read_sources(make(tmp_path, texts={"m.jsonl.gz": content}) / "m.jsonl.gz")


@pytest.mark.parametrize("format", ["audiofolder", "webdataset", "lhotse"])
def test_an_export_inside_its_source_does_not_double_it(tmp_path, format):
    write_noise(tmp_path / "dog/1.wav", 1)
    made = solomix.export(tmp_path, tmp_path / "out", format=format, workers=1)
    assert rows(tmp_path, "clip_id") == [("dog/1.wav",)]
    for source in (made, *made.folder.glob("cuts*"), *made.folder.glob("supervisions*")):
        assert rows(source, "label") == [("dog",)]
