"""Tar shards and Hugging Face Parquet files, on this machine."""

import errno
import gzip
import json
import random
import shutil
import subprocess
import sys
import tarfile

import datasets
import numpy as np
import polars as pl
import pytest
from packing import audio_files, write_hub_parquet, write_shards, write_tar
from pyarrow import parquet

import solomix
from solomix.audio.decode import DecodeError, read_audio
from solomix.corpus.fingerprints import file_fingerprint, stamped
from solomix.corpus.readers import shards as packs
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.io import gzipped
from solomix.io.clip_files import open_clip
from solomix.io.folders import cache_folder
from solomix.io.remote import StorageError


def content_of(path):
    with open_clip(path) as file:
        return file.read()


def members_of(folder):
    return [(f"./{file.relative_to(folder)}", file.read_bytes()) for file in audio_files(folder)]


@pytest.fixture(scope="module")
def wav(loose):
    return (loose / "bell/00.wav").read_bytes()


class TestTar:
    def test_shards_give_their_sidecars(self, loose, tmp_path):
        clips = read_sources(write_shards(tmp_path, audio_files(loose)))
        assert len(clips) == 12
        assert clips.select("clip_id", "label", "captions", "split", "licence", "take").row(4) == (
            *("shard-001.tar/01.flac", "dog", ["a dog"], "train", "CC0", "2"),
        )

    def test_a_shard_a_pattern_and_a_folder_agree_on_ids(self, loose, tmp_path):
        ids = read_sources(write_shards(tmp_path, audio_files(loose)))["clip_id"].to_list()
        assert read_sources(tmp_path / "shard-001.tar")["clip_id"].to_list() == ids[4:8]
        assert read_sources(f"{tmp_path}/shard-{{000..001}}.tar")["clip_id"].to_list() == ids[:8]
        with pytest.raises(SolomixError, match=r"do not exist: '.*shard-003\.tar'"):
            read_sources(f"{tmp_path}/shard-{{000..003}}.tar")

    def test_a_plain_tar_reads_as_its_folder(self, loose, tmp_path):
        packed, plain = read_sources(write_tar(tmp_path / "a.tar", members_of(loose))), read_sources(loose)
        assert packed["label"].to_list() == plain["label"].to_list()
        assert packed["clip_id"].to_list() == ["a.tar/" + name for name in plain["clip_id"]]
        sizes = [int(stamp.partition("|")[0]) for stamp in stamped(packed)["stamp"]]
        assert sizes == [file.stat().st_size for file in audio_files(loose)]
        for member, file in zip(packed["path"], plain["path"], strict=True):
            assert np.array_equal(read_audio(member, 8000, 0.2, 0.9), read_audio(file, 8000, 0.2, 0.9))

    def test_sidecars_of_each_kind(self, wav, tmp_path, caplog):
        sidecars = {
            "a.cls": b"7",
            "b.json": json.dumps({"label": 3, "category": "cat", "text": ["x", "y"], "path": "p"}).encode(),
            "c.json": b"{",
            "d.1.txt": b"first",
            "e.label.txt": b"owl",
        }
        audio = [(f"{stem}.wav", wav) for stem in ("a", "b", "c", "d.1", "d.2", "e")]
        clips = read_sources(write_tar(tmp_path / "x-test-01.tar", [*audio, *sidecars.items()]))
        assert clips.select("label", "captions").rows() == [
            *[("7", []), ("cat", ["x", "y"]), (None, []), (None, ["first"]), (None, []), ("owl", [])]
        ]
        assert set(clips["split"]) == {"test"}
        assert "metadata that is not used" in caplog.text and "'c.json'" in caplog.text

    @pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
    def test_any_member_reads_back_byte_for_byte(self, tmp_path, tar_format):
        rng = random.Random(0)
        words = ["é", "a b", "x" * 120, "p::1+2", "{0..1}", "q?", "%41", "i.tar"]
        members = {
            "/".join([*rng.choices(words, k=rng.randrange(3)), f"{number}.wav"]): rng.randbytes(size)
            for number, size in enumerate(rng.choices([0, 1, 511, 512, 513, 300_000], k=40))
        }
        clips = read_sources(write_tar(tmp_path / "a.tar", members.items(), tar_format))
        found = {
            name.removeprefix("a.tar/"): content_of(path) for name, path in clips["clip_id", "path"].rows()
        }
        assert found == members

    def test_odd_members_stay_inside_and_are_named(self, wav, tmp_path, caplog):
        members = [
            ("../../up.wav", wav),
            ("/root.wav", wav),
            ("._a.wav", b"x"),
            ("a.wav", b"old"),
            ("a.wav", wav),
        ]
        with tarfile.open(write_tar(tmp_path / "a.tar", members), "a") as archive:
            link = tarfile.TarInfo("link.wav")
            link.type, link.linkname = tarfile.SYMTYPE, "a.wav"
            archive.addfile(link)
        clips = read_sources(tmp_path)
        assert clips["clip_id"].to_list() == ["a.tar/a.wav", "a.tar/root.wav", "a.tar/up.wav"]
        assert content_of(clips["path"][0]) == wav
        assert "names twice" in caplog.text and "'link.wav'" in caplog.text

    @pytest.mark.parametrize("cut_bytes", [0, 100, 2000])
    def test_a_cut_shard_says_so_every_time(self, wav, tmp_path, caplog, cut_bytes):
        shard = write_tar(tmp_path / "a.tar", [("a.wav", wav), ("b.wav", wav)])
        with tarfile.open(shard) as archive:
            second = archive.getmember("b.wav").offset
        shard.write_bytes(shard.read_bytes()[: second + cut_bytes])
        assert [len(read_sources(shard)) for _ in range(2)] == [1, 1]
        assert caplog.text.count("cut short or damaged after 1 clip") == 2

    def test_other_names_of_sidecars_and_what_a_sample_shares(self, wav, tmp_path):
        sidecars = {
            "1.label": b"owl",
            "2.metadata.json": b'{"label": "cat"}',
            "3.a.wav.json": b'{"label": "dog"}',
            "4.json": b'{"license": "CC0"}',
            "4.s1.cls": b"5",
            "2024.05.01.txt": b"a day",
            "2024.05.02.txt": b"the next",
        }
        stems = (
            "1",
            "2",
            "2024.05.01",
            "2024.05.02",
            "3.a",
            "4.mix",
            "4.s1",
            "5.mix",
            "5.s1",
            "pop.1",
            "pop.2",
        )
        clips = read_sources(
            write_tar(tmp_path / "a.tar", [*((f"{stem}.WAV", wav) for stem in stems), *sidecars.items()])
        )
        assert clips["label"][:7].to_list() == ["owl", "cat", None, None, "dog", None, "5"]
        assert clips["licence"][5:7].to_list() == ["CC0", "CC0"]
        shared = clips.filter(pl.col("recording").is_duplicated())["recording"]
        assert shared.to_list() == ["file:a.tar/4"] * 2 + ["file:a.tar/5"] * 2

    def test_described_members_keep_their_folders_split_and_freesound_id(self, wav, tmp_path):
        names = ("test/7__a__b", "train/8")
        members = [each for name in names for each in [(f"{name}.wav", wav), (f"{name}.txt", b"words")]]
        clips = read_sources(write_tar(tmp_path / "a.tar", members))
        assert clips["split", "recording"].rows() == [
            ("test", "freesound:7"),
            ("train", "file:a.tar/train/8.wav"),
        ]

    def test_only_a_changed_shard_is_scanned_and_its_old_paths_give_no_other_clip(
        self, wav, tmp_path, monkeypatch
    ):
        write_tar(tmp_path / "0.tar", [("a.wav", wav)])
        write_tar(tmp_path / "1.tar", [("a.wav", wav)])
        before, scanned, scan = stamped(read_sources(tmp_path)), [], packs.read_tar
        monkeypatch.setattr(packs, "read_tar", lambda pack, state: scanned.append(pack) or scan(pack, state))
        write_tar(tmp_path / "1.tar", [("b.wav", wav), ("a.wav", wav)])
        after = stamped(read_sources(tmp_path))
        assert scanned == [f"{tmp_path}/1.tar"]
        assert after["clip_id"][:2].equals(before["clip_id"])
        assert after["stamp"][:2].equals(before["stamp"])  # the same audio, at another place
        assert file_fingerprint(before["path"][1]) == "0|missing"
        assert after["stamp"][1].startswith(file_fingerprint(after["path"][1]))
        with pytest.raises(DecodeError, match="its shard has changed"):
            read_audio(before["path"][1], 8000)


class TestGzipped:
    def test_shards_read_as_plain_ones_and_are_decompressed_once(self, loose, tmp_path, monkeypatch):
        plain = read_sources(write_shards(tmp_path / "a/shards", audio_files(loose)))
        (folder := tmp_path / "b/shards").mkdir(parents=True)
        for shard in (tmp_path / "a/shards").iterdir():
            (folder / f"{shard.name}.gz").write_bytes(gzip.compress(shard.read_bytes()))
        clips = read_sources(folder)
        monkeypatch.setattr(gzipped, "_decompress", None)
        assert clips["label", "captions"].equals(plain["label", "captions"])
        assert clips["clip_id"][4] == "shard-001.tar.gz/01.flac"
        assert read_sources(f"{folder}/shard-{{000..002}}.tar.gz").equals(clips)
        assert list(map(content_of, clips["path"])) == list(map(content_of, plain["path"]))

    def test_the_cache_holds_one_version_and_may_be_deleted(self, wav, tmp_path, monkeypatch):
        monkeypatch.setenv("SOLOMIX_CACHE", str(tmp_path / "cache"))
        for name in ("a.wav", "bb.wav"):
            (path,) = read_sources(write_tar(tmp_path / "a.tgz", [(name, wav)], mode="w:gz"))["path"]
        assert len(list(cache_folder("tars").rglob("*.tar"))) == 1
        shutil.rmtree(tmp_path / "cache")
        assert content_of(path) == wav

    def test_a_full_cache_is_no_verdict(self, wav, tmp_path, monkeypatch):
        def fill_disk(*_):
            raise OSError(errno.ENOSPC, "No space left on device")

        (path,) = read_sources(write_tar(tmp_path / "a.tgz", [("a.wav", wav)], mode="w:gz"))["path"]
        shutil.rmtree(cache_folder("tars"))
        monkeypatch.setattr(gzipped, "_decompress", fill_disk)
        with pytest.raises(StorageError, match=r"No space left.*SOLOMIX_CACHE"):
            read_audio(path, 8000)

    def test_a_cut_or_misnamed_one(self, tmp_path, caplog):
        members = [(f"{number}.wav", random.Random(number).randbytes(50_000)) for number in range(3)]
        shard = write_tar(tmp_path / "a.tar.gz", members, mode="w:gz")
        with pytest.raises(SolomixError, match=r"b\.tar is damaged or is not a plain tar"):
            read_sources(shutil.copy(shard, tmp_path / "b.tar"))
        with pytest.raises(SolomixError, match="is not gzipped"):
            read_sources(write_tar(tmp_path / "c.tar.gz", members))
        shard.write_bytes(shard.read_bytes()[:120_000])
        assert list(map(content_of, read_sources(shard)["path"])) == [members[0][1], members[1][1]]
        assert "cut short or damaged after 2 clips" in caplog.text

    def test_one_beside_other_audio_is_named_and_left(self, wav, tmp_path, caplog):
        write_tar(tmp_path / "a.tar.gz", [("a.wav", wav)], mode="w:gz")
        (tmp_path / "c.wav").write_bytes(wav)
        assert len(read_sources(tmp_path)) == 1 and "a.tar.gz" in caplog.text
        with pytest.raises(SolomixError, match="Decompress it"):
            read_sources(write_tar(tmp_path / "a.tar.xz", [("a.wav", wav)], mode="w:xz"))


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.parquet"])
class TestShuffled:
    """The clips have one size, and are numbered afresh or have no names."""

    def write(self, pack, loose, order):
        contents = [(loose / f"bell/{number:02d}.wav").read_bytes() for number in order]
        if pack.suffix == ".parquet":
            write_hub_parquet(pack, [{"bytes": content, "path": None} for content in contents])
        else:
            members = [(f"{number}.wav", content) for number, content in enumerate(contents)]
            write_tar(pack, members, mode="w:gz" if pack.suffix == ".gz" else "w")
        return pack

    def test_a_run_exports_only_what_is_still_in_place(self, loose, tmp_path, name):
        pack = self.write(tmp_path / name, loose, [0, 6, 9])
        run = solomix.curate(pack, tmp_path / "run", threshold=0, workers=1)
        self.write(pack, loose, [0, 9, 6])
        assert content_of(run.clips["path"][0]) == (loose / "bell/00.wav").read_bytes()
        for path in run.clips["path"][1:]:
            with pytest.raises(DecodeError, match="its shard has changed"):
                read_audio(path, 8000)
        solomix.export(tmp_path / "run", tmp_path / "out", format="audiofolder", workers=1)
        assert len(list((tmp_path / "out").rglob("*.wav"))) == 1

    def test_a_bank_leaves_out_what_has_moved(self, loose, tmp_path, name, caplog):
        pack = self.write(tmp_path / name, loose, [0, 6, 9])
        read_sources(pack).select("path", label=pl.lit("bell")).write_csv(tmp_path / "a.csv")
        for order in ([0, 6, 9], [0, 6, 6]):
            self.write(pack, loose, order)
            solomix.Mixer(tmp_path / "a.csv", seconds=1, strategy="random", allow_same_label=True, workers=1)
            assert ("its shard has changed" in caplog.text) == (order == [0, 6, 6])

    def test_an_old_manifest_in_the_folder_gives_no_id_twice(self, loose, tmp_path, name, caplog):
        self.write(tmp_path / name, loose, [0, 6])
        read_sources(tmp_path).select("path").write_csv(tmp_path / "clips.csv")
        self.write(tmp_path / name, loose, [0, 9, 6])
        clips = read_sources(tmp_path)
        assert len(clips) == clips["clip_id"].n_unique() == 3
        assert "lists 1 clip from shards that have changed" in caplog.text


class TestParquet:
    @pytest.mark.parametrize(
        ("name", "split"),
        [
            ("train/shard-00000-of-00002.parquet", "train"),
            ("train/esc50-00000-of-00002.parquet", "train"),
            ("data/shard-00000-of-00002.parquet", None),
            ("data/test.other-00000-of-00002.parquet", "test.other"),
            ("data/train_clean-00000-of-00002-1a2b.parquet", "train_clean"),
            ("default/validation/0000.parquet", "validation"),
        ],
    )
    def test_the_split_in_a_name(self, wav, tmp_path, name, split):
        write_hub_parquet(tmp_path / name, [{"bytes": wav, "path": None}])
        assert read_sources(tmp_path)["split"].to_list() == [split]

    def test_class_names_splits_and_bytes(self, loose, tmp_path):
        files = audio_files(loose)
        tags = datasets.List(datasets.ClassLabel(names=["near", "far"])), [[1, 0]] * 4
        write_hub_parquet(tmp_path / "data/train-00000-of-00001.parquet", files[:8], 3)
        write_hub_parquet(tmp_path / "data/fold_b-00000-of-00001.parquet", files[8:], labels=tags)
        pl.DataFrame({"note": ["no audio"]}).write_parquet(tmp_path / "notes.parquet")
        clips, files = read_sources(tmp_path), files[8:] + files[:8]
        assert clips["split"].to_list() == ["fold_b"] * 4 + ["train"] * 8
        assert clips["label"].to_list() == [file.parent.name for file in files]
        assert clips.select("clip_id", "labels").row(1) == (
            *("data/fold_b-00000-of-00001.parquet/000001/05.wav", ["rain", "far", "near"]),
        )
        assert list(map(content_of, clips["path"])) == [file.read_bytes() for file in files]

    def test_each_row_group_is_decoded_once_until_the_file_changes(self, loose, tmp_path, monkeypatch):
        files = audio_files(loose)
        paths = read_sources(write_hub_parquet(tmp_path / "a.parquet", files))["path"]
        groups, read = [], parquet.ParquetFile.read_row_group
        monkeypatch.setattr(
            parquet.ParquetFile,
            "read_row_group",
            lambda file, group, *rest, **keys: groups.append(group) or read(file, group, *rest, **keys),
        )
        list(map(content_of, paths))
        assert groups == [0, 1, 2]
        write_hub_parquet(tmp_path / "a.parquet", files[::-1])
        with pytest.raises(DecodeError, match="its shard has changed"):
            read_audio(paths[0], 8000)

    def test_rows_with_no_bytes_no_name_or_nothing(self, wav, tmp_path):
        (tmp_path / "b.wav").write_bytes(wav)
        cells = [{"bytes": wav, "path": None}, {"bytes": None, "path": "b.wav"}, None]
        table = pl.DataFrame({"audio": cells, "label": ["x", "y", "z"]})
        table.write_parquet(tmp_path / "a.parquet", statistics=False)
        clips = read_sources(tmp_path)
        assert clips["clip_id", "label"].rows() == [
            *[("a.parquet/000000/audio", "x"), ("a.parquet/000002/audio", "z"), ("b.wav", "y")]
        ]
        assert np.array_equal(read_audio(clips["path"][0], 8000), read_audio(tmp_path / "b.wav", 8000))
        with pytest.raises(DecodeError, match="is empty"):
            read_audio(clips["path"][1], 8000)

    def test_other_columns_of_sound_are_named(self, wav, tmp_path, caplog):
        cell = {"bytes": wav, "path": "a.wav"}
        pl.DataFrame({"noisy": [cell], "audio": [cell]}).write_parquet(tmp_path / "two.parquet")
        assert len(read_sources(tmp_path)) == 1 and "not by 'noisy'" in caplog.text
        pl.DataFrame({"audio": [{"array": [0.1], "sampling_rate": 8000}]}).write_parquet(
            tmp_path / "a.parquet"
        )
        with pytest.raises(SolomixError, match="not a struct of bytes and path"):
            read_sources(tmp_path / "a.parquet")
        pl.DataFrame({"speech": [{"array": [0.1], "sampling_rate": 8000}]}).write_parquet(
            tmp_path / "b.parquet"
        )
        assert (
            len(read_sources(tmp_path)) == 1 and "b.parquet has audio in the column 'speech'" in caplog.text
        )

    def test_only_audio_needs_pyarrow(self, loose, tmp_path, monkeypatch):
        write_hub_parquet(tmp_path / "a.parquet", audio_files(loose))
        pl.DataFrame({"path": [str(loose / "bell/00.wav")]}).write_parquet(tmp_path / "manifest.parquet")
        monkeypatch.setitem(sys.modules, "pyarrow", None)
        assert len(read_sources(tmp_path / "manifest.parquet")) == 1
        with pytest.raises(SolomixError, match=r'pip install "\.\[parquet\]"'):
            read_sources(tmp_path)


class TestFolders:
    def test_packs_beside_their_contents_count_once(self, loose, tmp_path, caplog):
        shutil.copytree(loose, tmp_path / "sounds")
        write_tar(tmp_path / "a.tar", members_of(loose))
        write_hub_parquet(tmp_path / "a.parquet", audio_files(loose))
        assert len(read_sources(tmp_path)) == 12
        assert caplog.text.count("12 of its 12 clips are also there as loose files") == 2

    def test_a_namesake_with_other_sound_is_kept(self, loose, wav, tmp_path):
        (tmp_path / "a.wav").write_bytes(wav)
        write_tar(tmp_path / "a.tar", [("a.wav", (loose / "bell/06.wav").read_bytes())])
        assert read_sources(tmp_path)["clip_id"].to_list() == ["a.tar/a.wav", "a.wav"]

    def test_namesakes_among_many_copies_are_kept(self, tmp_path):
        contents = [random.Random(number).randbytes(100) for number in range(12)]
        cells = [{"bytes": content, "path": f"{number}.wav"} for number, content in enumerate(contents)]
        for cell in cells:
            (tmp_path / cell["path"]).write_bytes(cell["bytes"])
        (tmp_path / "2.wav").write_bytes(b"shorter")
        cells.insert(1, {"bytes": bytes(100), "path": "0.wav"})
        write_hub_parquet(tmp_path / "a.parquet", cells)
        found = map(content_of, read_sources(tmp_path)["path"])
        assert sorted(found) == sorted([*contents, b"shorter", bytes(100)])

    def test_a_manifest_of_members_moves_with_them_and_counts_each_once(self, loose, tmp_path):
        folder = write_shards(tmp_path / "a", audio_files(loose))
        made = solomix.split(folder, folder / "clips.csv", fractions={"one": 1, "two": 1}, workers=1)
        clips = read_sources(folder.rename(tmp_path / "b"))
        assert clips["clip_id", "split"].equals(made["clip_id", "split"])
        assert len(read_audio(clips["path"][0], 8000)) == 9600

    def test_local_files_import_no_remote_library(self, loose):
        code = (
            "import sys; from solomix.corpus.sources import read_sources; import solomix.audio.decode;"
            f"read_sources({str(loose)!r}); print({{'fsspec', 'pyarrow'}} & set(sys.modules))"
        )
        assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


class TestOwnExport:
    FACTS = ("label", "labels", "captions", "split", "recording", "licence", "credit")

    def facts(self, source, *more):
        return sorted(map(repr, read_sources(source).select(*self.FACTS, *more).rows()))

    def test_clips_read_back(self, loose, tmp_path):
        shards = write_shards(tmp_path / "shards", audio_files(loose))
        solomix.export(shards, tmp_path / "out", format="webdataset", workers=1)
        assert self.facts(tmp_path / "out") == self.facts(shards)

    def test_mixtures_read_back_as_they_do_from_loose_files(self, loose, tmp_path):
        solomix.mix(loose, tmp_path / "mixed", 3, seconds=1, strategy="random", workers=1)
        for name in ("webdataset", "audiofolder"):
            solomix.export(tmp_path / "mixed", tmp_path / name, format=name, workers=1)
        assert self.facts(tmp_path / "webdataset", "role") == self.facts(tmp_path / "audiofolder", "role")
