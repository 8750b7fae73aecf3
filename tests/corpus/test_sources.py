import json
import os
import random
import shutil

import polars as pl
import pytest
from empty_files import make, rows

from solomix.corpus.sources import read_sources
from solomix.corpus.table import CLIP_SCHEMA, MIXTURES, RUN_CLIPS, RUN_SEGMENTS
from solomix.errors import SolomixError


def make_run(folder, clips, verdicts, segments=()):
    scored = clips.with_columns(duration_s=9.0, p_single=0.5, verdict=pl.Series(verdicts), reason=None)
    RUN_CLIPS.write(folder / "clips.parquet", scored)
    schema = {name: CLIP_SCHEMA[name] for name in ("clip_id", "path", "start_s", "end_s")}
    table = pl.DataFrame(list(segments), schema, orient="row").with_columns(p_single=0.9)
    RUN_SEGMENTS.write(folder / "segments.parquet", table)
    return folder


class TestPlainFolders:
    def test_finds_and_labels_audio_at_any_depth(self, tmp_path):
        make(tmp_path, "a/dog/1.WAV", "door.slam.mp4", "rain/12__ann__drip.flac")
        make(tmp_path, "notes.txt", "wav", "rain/._1.wav", ".cache/2.wav")
        assert read_sources([tmp_path]).schema == CLIP_SCHEMA
        assert rows(tmp_path, "clip_id", "label", "labels", "recording") == [
            ("a/dog/1.WAV", "dog", ["dog"], "file:a/dog/1.WAV"),
            ("door.slam.mp4", "door slam", ["door slam"], "file:door.slam.mp4"),
            ("rain/12__ann__drip.flac", "rain", ["rain"], "freesound:12"),
        ]

    def test_train_is_a_split_beside_a_held_out_folder_and_otherwise_a_sound(self, tmp_path):
        expected = [
            ("a/Test/dog/1.wav", "dog", "test"),
            ("a/train/train/1.wav", "train", "train"),
            ("b/car/1.wav", "car", None),
            ("b/train/1.wav", "train", None),
            ("c/test_audio/dog_1.wav", "c", "test"),
            ("c/train_audio/dog_1.wav", "c", "train"),
            ("rain/train/1.wav", "rain", "train"),
            ("rain/val/1.wav", "rain", "val"),
        ]
        assert rows(make(tmp_path, *(row[0] for row in expected)), "clip_id", "label", "split") == expected
        assert rows(tmp_path / "rain", "label", "split") == [(None, "train"), (None, "val")]

    def test_sources_may_be_any_iterable(self, tmp_path):
        make(tmp_path, "a.wav", "b.wav")
        for sources in (iter(sorted(tmp_path.iterdir())), pl.Series([f"{tmp_path}/{n}.wav" for n in "ab"])):
            assert read_sources(sources)["clip_id"].to_list() == ["a.wav", "2:b.wav"]

    def test_one_file_by_a_relative_path(self, tmp_path, monkeypatch):
        monkeypatch.chdir(make(tmp_path, "a.wav", "b.wav"))
        assert rows("a.wav", "path", "label") == [(str(tmp_path / "a.wav"), None)]

    def test_ids_and_order_survive_a_move_and_new_files(self, tmp_path):
        names = [f"{folder}/{number}.wav" for folder in "abc" for number in range(5)]
        before = read_sources([make(tmp_path / "x", *names), make(tmp_path / "y", *names[1:])])
        random.Random(0).shuffle(names)
        moved = [make(tmp_path / "new" / root, *names, "0.wav") for root in "qp"]
        after = read_sources(moved)
        assert after["clip_id"].n_unique() == after["recording"].n_unique() == 32
        assert after.join(before, "clip_id", "semi", maintain_order="left")["clip_id"].equals(
            before["clip_id"]
        )

    def test_links_neither_loop_nor_repeat_files(self, tmp_path, caplog):
        corpus = make(tmp_path, "corpus/dog/1.wav", "outside/2.wav", "unrelated.wav") / "corpus"
        links = {"dog/loop": "..", "up": "..", "alias": "dog", "0.wav": "dog/1.wav", "cat": "../outside"}
        for name, target in {**links, "self": "self"}.items():
            (corpus / name).symlink_to(target)
        assert read_sources([corpus, corpus / "dog"])["clip_id"].to_list() == ["cat/2.wav", "dog/1.wav"]
        assert "reached twice" in caplog.text

    def test_bad_names_and_closed_folders_are_reported(self, tmp_path, caplog, monkeypatch):
        make(tmp_path, "a.wav", os.fsdecode(b"caf\xe9.wav"), "closed/b.wav")
        scandir = os.scandir

        def refusing(path):
            if str(path).endswith("closed"):
                raise PermissionError(13, "Permission denied")
            return scandir(path)

        monkeypatch.setattr(os, "scandir", refusing)
        assert rows(tmp_path, "clip_id") == [("a.wav",), (r"caf\xe9.wav",)]
        assert "not UTF-8" in caplog.text
        assert "closed is left out, because it cannot be read" in caplog.text

    def test_own_output_is_not_input(self, tmp_path):
        make_run(tmp_path / "run", read_sources([make(tmp_path, "a.wav")]), ["single"])
        MIXTURES.write(tmp_path / "mixed/mixtures.parquet", pl.DataFrame({"mixture": ["0.wav"]}))
        make(tmp_path, "run/example.wav", "mixed/0.wav", "other/clips.parquet", "other/b.wav")
        assert rows(tmp_path, "clip_id") == [("a.wav",), ("other/b.wav",)]

    @pytest.mark.parametrize(
        ("name", "cause"),
        [("absent", "does not exist"), ("empty", "No audio"), ("a.zip", "Unpack another kind")],
    )
    def test_unusable_sources(self, tmp_path, name, cause):
        make(tmp_path, "empty/notes.txt", "a.zip")
        with pytest.raises(SolomixError, match=cause):
            read_sources([tmp_path / name])


class TestManifests:
    def test_columns_stretches_and_extras(self, tmp_path):
        text = (
            "File;Start;End;Class;caption_1;caption_2;Group;License;verdict;clip_id;pc\n"
            " a.wav;0,5;2; dog ;It barks.;Woof;r1;CC0;good;7;007\n"
            " a.wav;;3;;;;;;;;\n"
            " sub\\b.wav ;;;cat;;;;;;;\n"
        )
        clips = read_sources([make(tmp_path, " a.wav", "sub/b.wav", texts={"m.csv": text}) / "m.csv"])
        assert clips.select("clip_id", "start_s", "end_s", "label", "captions", "recording").rows() == [
            (" a.wav@0.0-3.0", 0, 3, None, [], "r1"),  # one file is one recording
            (" a.wav@0.5-2.0", 0.5, 2, "dog", ["It barks.", "Woof"], "r1"),
            ("sub/b.wav", None, None, "cat", [], "file:sub/b.wav"),
        ]
        assert clips.select("licence", "manifest_verdict", "manifest_clip_id", "pc").row(1) == (
            ("CC0", "good", "7", "007")
        )
        assert "verdict" not in clips.columns

    def test_json_lines_with_lists(self, tmp_path):
        lines = [
            {"audio": str(tmp_path / "a.wav"), "labels": ["dog", "wind"]},
            {"audio": "./b.wav", "label": 3},
        ]
        make(tmp_path, "a.wav", "b.wav", texts={"m.jsonl": "\n".join(map(json.dumps, lines))})
        assert rows(tmp_path / "m.jsonl", "clip_id", "label", "labels") == [
            ("a.wav", "dog", ["dog", "wind"]),
            ("b.wav", "3", ["3"]),
        ]

    def test_repeated_rows_merge(self, tmp_path, caplog):
        make(tmp_path, "a.wav", texts={"m.csv": "path,label,caption\na.wav,dog,One\n./a.wav,wind,Two\n"})
        assert rows(tmp_path / "m.csv", "labels", "captions") == [(["dog", "wind"], ["One", "Two"])]
        assert "1 of the rows repeat" in caplog.text

    def test_a_folder_keeps_missing_and_unlisted_files(self, tmp_path, caplog):
        text = "file,label,split\nx/a.wav,dog,Train\ngone.wav,cat,test\n"
        make(tmp_path, "x/a.wav", "rain/new.wav", texts={"clips.csv": text})
        assert rows(tmp_path, "label", "split") == [("cat", "test"), ("rain", None), ("dog", "train")]
        assert "gone.wav" in caplog.text
        assert "new.wav" in caplog.text
        assert rows(tmp_path / "x", "clip_id", "label") == [("x/a.wav", "dog")]
        assert rows(tmp_path, "label", split="train") == [("dog",)]
        assert "1 of the clips have no split 'train'" in caplog.text
        with pytest.raises(SolomixError, match="Choose one of: test, train"):
            read_sources([tmp_path], "dev")

    @pytest.mark.parametrize(
        ("text", "cause"),
        [
            ("path\n", "No audio"),
            ("path\ngone.wav\n", "None of the files"),
            ("path,label\na.wav,dog\n,cat\n", "row 2 names no file"),
            ("path,start,end\na.wav,3,2\n", "row 1: start_s is 3.0"),
            ("path,start\na.wav,3\n", "row 1: start_s is 3.0"),
        ],
    )
    def test_faults(self, tmp_path, text, cause):
        with pytest.raises(SolomixError, match=cause):
            read_sources([make(tmp_path, "a.wav", texts={"m.csv": text}) / "m.csv"])


class TestRuns:
    def test_a_run_is_its_singles_and_unlabelled_segments(self, tmp_path):
        text = (
            "path,label,caption,split,group,licence\n"
            "a.wav,dog,Woof,train,r1,CC0\nb.wav,cat,Mew,dev,r2,CC BY\n"
        )
        clips = read_sources([make(tmp_path / "pets", "a.wav", "b.wav", texts={"clips.csv": text})])
        segments = [("b.wav", clips["path"][1], 1.0, 2.5), ("b.wav", clips["path"][1], 4.0, 6.0)]
        run = make_run(tmp_path / "run", clips, ["single", "multi"], segments)
        assert read_sources([run]).drop("may_be").schema == CLIP_SCHEMA
        assert rows(
            run, "clip_id", "label", "labels", "captions", "split", "recording", "licence", "corpus"
        ) == [
            ("a.wav", "dog", ["dog"], ["Woof"], "train", "r1", "CC0", "pets"),
            ("b.wav@1.0-2.5", None, [], [], "dev", "r2", "CC BY", "pets"),
            ("b.wav@4.0-6.0", None, [], [], "dev", "r2", "CC BY", "pets"),
        ]

    def test_a_run_of_two_sources_beside_a_third(self, tmp_path):
        first, second, third = (make(tmp_path / name, "a.wav") for name in "xyz")
        run = make_run(tmp_path / "run", read_sources([first, second]), ["single", "single"])
        assert read_sources([run, third])["clip_id"].n_unique() == 3

    def test_a_run_that_kept_nothing(self, tmp_path):
        run = make_run(tmp_path / "run", read_sources([make(tmp_path, "a.wav")]), ["multi"])
        with pytest.raises(SolomixError, match="no solo clips"):
            read_sources([run])


class TestLayouts:
    COLUMNS = ("clip_id", "label", "split", "recording")

    def test_fsd50k_from_its_root_parent_and_audio_folder(self, tmp_path, caplog):
        texts = {
            "FSD50K.ground_truth/dev.csv": 'fname,labels,mids,split\n1,"Animal,Bark,Dog",'
            '"/m/0jbk,/m/05tny_,/m/0bt9lr",val\n2,Dog,/m/0bt9lr,train\n',
            "FSD50K.metadata/dev_clips_info_FSD50K.json": '{"1": {"license": "CC0", "uploader": "ann"}}',
        }
        root = make(tmp_path / "fsd", "FSD50K.dev_audio/1.flac", "FSD50K.dev_audio/9.wav", texts=texts)
        for source in (root, tmp_path, root / "FSD50K.dev_audio"):
            assert rows(source, "labels", "split", "licence", "credit", "corpus") == [
                (["Bark"], "val", "CC0", "ann https://freesound.org/s/1/", "FSD50K"),
                ([], None, None, None, "FSD50K"),
            ]
        assert "1 of its 2 clips is missing" in caplog.text
        assert "9.wav" in caplog.text
        with pytest.raises(SolomixError, match="is part of FSD50K"):
            read_sources([root / "FSD50K.ground_truth/dev.csv"])

    def test_fsd50k_audio_without_its_metadata_has_no_labels(self, tmp_path, caplog):
        assert rows(make(tmp_path, "FSD50K.eval_audio/1.wav"), "label", "corpus") == [(None, "FSD50K")]
        assert "not in the FSD50K metadata" in caplog.text

    def test_clotho_with_latin_1_metadata_and_a_leading_space(self, tmp_path):
        metadata = "file_name,sound_id,manufacturer,license\n é.wav,5,Ávila,CC0\nb.wav,Not found,bo,CC0\n"
        texts = {
            "clotho_captions_evaluation.csv": "file_name,caption_1,caption_2,caption_3,caption_4,caption_5\n"
            " é.wav,a,b,c,d,e\nb.wav,f,g,h,i,j\n",
            "clotho_metadata_evaluation.csv": metadata.encode("latin-1"),
        }
        make(tmp_path, "evaluation/ é.wav", "evaluation/b.wav", texts=texts)
        assert rows(tmp_path, "label", "captions", "recording", "credit") == [
            (None, list("abcde"), "freesound:5", "Ávila https://freesound.org/s/5/"),
            (None, list("fghij"), "file:evaluation/b.wav", "bo"),
        ]

    def test_esc50_and_urbansound8k_side_by_side(self, tmp_path):
        texts = {
            "e/meta/esc50.csv": "filename,fold,category,esc10,src_file\n1-7-A-0.wav,1,sea_waves,True,7\n",
            "u/metadata/UrbanSound8K.csv": "slice_file_name,fsID,start,end,salience,fold,class\n"
            "8-3-0-0.wav,8,50.5,54.5,1,10,dog_bark\n",
        }
        make(tmp_path, "e/audio/1-7-A-0.wav", "u/audio/fold10/8-3-0-0.wav", "mine.wav", texts=texts)
        assert rows(tmp_path, *self.COLUMNS, "start_s") == [
            ("e/audio/1-7-A-0.wav", "sea waves", "fold1", "freesound:7", None),
            ("mine.wav", "mine", None, "file:mine.wav", None),
            ("u/audio/fold10/8-3-0-0.wav", "dog bark", "fold10", "freesound:8", None),
        ]
        assert rows(tmp_path / "u/audio/fold10/8-3-0-0.wav", "label") == [("dog bark",)]

    def test_tau(self, tmp_path):
        texts = {
            "meta.csv": "filename\tscene_label\tidentifier\tsource_label\n"
            "audio/a.wav\tmetro_station\tlisbon-1\ta\naudio/b.wav\tbus\tlyon-2\ta\n",
            "evaluation_setup/fold1_train.csv": "filename\tscene_label\naudio/a.wav\tmetro_station\n",
            "evaluation_setup/fold1_test.csv": "filename\naudio/b.wav\n",
            "evaluation_setup/fold1_evaluate.csv": "filename\tscene_label\naudio/b.wav\tbus\n",
        }
        assert rows(make(tmp_path, "audio/a.wav", "audio/b.wav", texts=texts), *self.COLUMNS) == [
            ("audio/a.wav", "metro station", "train", "tau:lisbon-1"),
            ("audio/b.wav", "bus", "test", "tau:lyon-2"),
        ]

    def test_any_other_meta_csv_is_not_tau(self, tmp_path):
        assert rows(make(tmp_path, "dog.wav", texts={"meta.csv": "x,y\n"}), "label") == [("dog",)]

    def test_fuss(self, tmp_path):
        files = [
            "eval/example0.wav",
            *(f"eval/example0_sources/{r}ground0_sound.wav" for r in ("back", "fore")),
        ]
        events = [
            {"value": {"role": role, "source_file": f"/fsd_data/eval/sound/{sound_id}.wav"}}
            for role, sound_id in [("foreground", 4), ("background", 3)]
        ]
        texts = {
            "eval_example_list.txt": "\t".join(files) + "\r\n",
            "eval/example0.jams": json.dumps({"annotations": [{"data": events}]}),
        }
        assert rows(make(tmp_path, *files, texts=texts), "role", "label", "split", "recording") == [
            ("mixture", None, "eval", "fuss:eval/example0"),
            ("background", None, "eval", "freesound:3"),
            ("foreground", None, "eval", "freesound:4"),
        ]

    @pytest.mark.parametrize(
        ("name", "listed"), [("fsd50k", 51_197), ("clotho", 5_929), ("esc50", 2_000), ("urbansound8k", 8_732)]
    )
    def test_real_metadata_is_read_in_full(self, real_data, name, listed):
        clips = read_sources([real_data / "layouts" / name], keep_absent=True)
        assert len(clips) == clips["clip_id"].n_unique() == listed
        assert clips["split"].null_count() == 0
        assert (clips["label"].is_not_null() ^ (clips["captions"].list.len() == 5)).all()

    def test_real_partial_download_moves_with_its_ids(self, real_data, tmp_path):
        root = real_data / "layouts/clotho"
        moved = shutil.copytree(root, tmp_path / "renamed")
        assert len(read_sources([root])) == 7
        assert read_sources([root]).drop("path").equals(read_sources([moved]).drop("path"))
