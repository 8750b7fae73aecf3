"""Sources behind a URL, on a real S3 server."""

import functools
import gzip
import http.server
import os
import socket
import sys
import threading
import tracemalloc

import numpy as np
import polars as pl
import pytest
import soundfile
from packing import audio_files, write_hub_parquet, write_shards
from sounds import RATE, encode_with_ffmpeg, save, tone

import solomix
from solomix.audio.decode import DecodeError, read_audio, stream_audio
from solomix.corpus.decisions import DecisionLog
from solomix.corpus.fingerprints import file_fingerprint, stamped
from solomix.corpus.reviewed import read_unreviewed
from solomix.corpus.sources import read_sources
from solomix.errors import SolomixError
from solomix.io import clip_files, ranges, remote
from solomix.io.remote import StorageError
from solomix.reviewing.clips import details, sound_in_view
from solomix.reviewing.session import Review
from solomix.separation.separating import _result_folders


@pytest.fixture(scope="module")
def copies(loose, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    write_hub_parquet(folder / "hub/train-00000-of-00001.parquet", audio_files(loose))
    return {
        "files": loose,
        "shards": write_shards(folder / "shards", audio_files(loose)),
        "hub": folder / "hub",
    }


@pytest.fixture(scope="module")
def urls(server, copies):
    return {kind: server.upload(folder) for kind, folder in copies.items()}


@pytest.fixture(scope="module")
def loose_run(loose, tmp_path_factory):
    return solomix.curate(loose, tmp_path_factory.mktemp("run"), workers=1)


def scores(run):
    name = pl.col("clip_id").str.split("/").list.last()
    return run.clips.select(name, "label", "duration_s", "p_single", "verdict").sort("clip_id")


def fetches(s3):
    """The requests for files' content since the last call."""
    made = [line for line in s3.relay.requests if line.startswith("GET") and "list-type" not in line]
    s3.relay.requests.clear()
    return made


@pytest.mark.parametrize("kind", ["files", "shards", "hub"])
class TestEveryKind:
    def test_scores_equal_the_loose_files_and_a_rerun_scores_nothing(
        self, s3, urls, loose_run, kind, tmp_path
    ):
        assert scores(solomix.curate(urls[kind], tmp_path, workers=1)).equals(scores(loose_run))
        assert solomix.curate(urls[kind], tmp_path, workers=1).newly_scored == 0

    def test_the_table_is_the_local_one_and_comes_from_one_listing(self, s3, urls, copies, kind):
        read_sources(urls[kind])
        fetches(s3)
        clips = read_sources(urls[kind])
        asked = len(s3.relay.requests)
        stamps = stamped(clips)["stamp"]
        assert len(s3.relay.requests) == asked and fetches(s3) == []
        assert clips.drop("path").equals(read_sources(copies[kind]).drop("path"))
        assert stamps[0].startswith(file_fingerprint(clips["path"][0]))

    def test_a_clip_takes_about_one_request(self, s3, urls, kind):
        paths = read_sources(urls[kind])["path"]
        fetches(s3)
        for path in paths:
            read_audio(path, RATE)
        assert len(s3.relay.requests) <= len(paths) + (3 if kind == "hub" else 0)  # three row groups

    def test_mixtures_equal_the_local_ones(self, s3, urls, copies, kind):
        mixers = [
            solomix.Mixer(each[kind], seconds=1, strategy="random", workers=1) for each in (urls, copies)
        ]
        assert np.array_equal(mixers[0][3].stems, mixers[1][3].stems)


class TestFolders:
    def test_one_file_a_pattern_and_a_manifest_of_urls(self, s3, urls, loose, tmp_path):
        assert read_sources(urls["files"] + "/dog/01.flac")["clip_id"].to_list() == ["01.flac"]
        assert len(read_sources(urls["shards"] + "/shard-{001..002}.tar")) == 8
        names = [str(file.relative_to(loose)) for file in audio_files(loose)] + ["dog/absent.wav"]
        pl.DataFrame({"path": [f"{urls['files']}/{name}" for name in names]}).write_csv(tmp_path / "a.csv")
        fetches(s3)
        sizes = [int(stamp.split("|")[0]) for stamp in stamped(read_sources(tmp_path / "a.csv"))["stamp"]]
        assert sorted(sizes) == sorted([0, *(file.stat().st_size for file in audio_files(loose))])
        assert len(s3.relay.requests) == 3  # a listing for each folder
        with pytest.raises(DecodeError, match="No such file"):
            read_audio(urls["files"] + "/dog/absent.wav", RATE)

    def test_metadata_is_read_as_on_disk(self, s3, tmp_path):
        for name in (
            "esc/audio/1-7-A-0.wav",
            "own/a b/ü #1?.wav",
            "own/b.wav",
            ".hidden/c.wav",
            "plain/d.wav",
        ):
            save(tmp_path / name, tone(300, 0.1))
        (tmp_path / "esc/meta").mkdir()
        (tmp_path / "esc/meta/esc50.csv").write_text(
            "filename,fold,category,esc10,src_file\n1-7-A-0.wav,1,dog,True,7"
        )
        (tmp_path / "own/clips.csv").write_text("file;label;end\na b/ü #1?.wav;owl;0,05\n../own/b.wav;cat;\n")
        (tmp_path / "plain/empty.wav").touch()
        url = s3.upload(tmp_path)
        for part in ("", "/esc/audio", "/own/clips.csv", "/own/b.wav"):
            assert (
                read_sources(url + part).drop("path").equals(read_sources(f"{tmp_path}{part}").drop("path"))
            )
        clips = read_sources(url + "/")
        assert clips["label"].to_list() == ["dog", "owl", "cat", "plain", "plain"]
        assert len(read_audio(clips["path"][1], RATE)) == 1600
        with pytest.raises(DecodeError, match="is empty"):
            read_audio(clips["path"][4], RATE)

    def test_a_listing_of_several_pages(self, s3, urls, loose, new_connection, monkeypatch):
        system = remote._file_system("s3://corpora", os.getpid())
        monkeypatch.setattr(system, "call_s3", functools.partial(system.call_s3, MaxKeys=5))
        assert read_sources(urls["files"])["clip_id"].equals(read_sources(loose)["clip_id"])
        assert sum("continuation-token" in line for line in s3.relay.requests) == 2

    def test_a_replaced_file_of_the_same_size_is_scored_again(self, s3, loose, tmp_path):
        url = s3.upload(loose / "bell")
        solomix.curate(url, tmp_path, workers=1)
        s3.files.pipe(f"{url}/00.wav", (loose / "bell/00.wav").read_bytes()[:-200] + bytes(200))
        assert solomix.curate(url, tmp_path, workers=1).newly_scored == 1

    def test_a_remote_run_is_a_source_and_no_part_of_one(self, s3, urls, tmp_path, caplog):
        run = solomix.curate(urls["shards"], tmp_path / "run", threshold=0, workers=1)
        save(tmp_path / "a.wav", tone(300, 0.1))
        url = s3.upload(tmp_path)
        assert read_sources(url + "/run")["path"].equals(run.clips["path"])
        assert len(read_sources(url)) == 1 and "solomix's own output" in caplog.text


class TestCommands:
    def test_export_split_and_overlap(self, s3, urls, loose, tmp_path):
        solomix.export(urls["shards"], tmp_path / "out", format="audiofolder", workers=1)
        (written,) = (tmp_path / "out").rglob("*06_wav*.wav")
        assert np.array_equal(soundfile.read(written)[0], soundfile.read(loose / "bell/06.wav")[0])
        made = solomix.split(urls["hub"], tmp_path / "a.csv", fractions={"one": 1, "two": 1}, workers=1)
        shared = solomix.overlap(tmp_path / "a.csv", urls["hub"], train_split="two")
        assert shared["path"].equals(made.filter(split="two")["path"])
        with pytest.raises(SolomixError, match="not to a URL"):
            solomix.export(loose, "s3://corpora/out", format="audiofolder")

    def test_a_remote_mixture_set_exports_as_the_local_one(self, s3, loose, tmp_path):
        solomix.mix(loose, tmp_path / "mixed", 2, seconds=1, strategy="random", workers=1)
        for name, source in {"a": tmp_path / "mixed", "b": s3.upload(tmp_path / "mixed")}.items():
            solomix.export(source, tmp_path / name, format="webdataset", workers=1)
        assert (tmp_path / "a/train/000000.tar").read_bytes() == (
            tmp_path / "b/train/000000.tar"
        ).read_bytes()

    def test_detect_and_the_folders_of_separate(self, s3, urls, loose, tmp_path):
        url = urls["files"] + "/dog/01.flac"
        assert solomix.detect(url).p_single == solomix.detect(loose / "dog/01.flac").p_single
        folders = _result_folders([url, urls["shards"] + "/shard-000.tar"], tmp_path)
        assert list(folders)[:2] == [tmp_path / "01", tmp_path / "shard-000.tar/00"]
        assert folders[tmp_path / "01"].path == url and len(folders) == 5

    def test_a_review_plays_and_outlasts_a_move_to_s3(self, s3, urls, copies, tmp_path):
        solomix.curate(copies["shards"], tmp_path, workers=1)
        with DecisionLog(tmp_path) as log:
            review = Review(tmp_path, read_unreviewed(tmp_path), log)
            clip = details(review, 0)
            review.decide(clip["clip_id"], clip["digest"], "single")
        assert list(solomix.curate(urls["shards"], tmp_path, workers=1).decisions) == [clip["clip_id"]]
        with DecisionLog(tmp_path) as log:
            review = Review(tmp_path, read_unreviewed(tmp_path), log)
            audio, rate_hz = sound_in_view(review, 0, 0, 1.2)
            assert len(audio) == round(1.2 * rate_hz)


class TestLongRecordings:
    @pytest.fixture
    def small_fetches(self, monkeypatch):
        monkeypatch.setattr(clip_files, "WHOLE_CLIP_BYTES", 20_000)
        monkeypatch.setattr(ranges, "MIN_FETCH_BYTES", 10_000)

    def test_memory_does_not_hold_the_file(self, s3, tmp_path, monkeypatch):
        for module in ("blocks", "decode", "recording"):
            monkeypatch.setattr(f"solomix.audio.{module}.BLOCK_VALUES", 1 << 16)
        monkeypatch.setattr(clip_files, "WHOLE_CLIP_BYTES", 1 << 19)
        monkeypatch.setattr(ranges, "MAX_FETCH_BYTES", 1 << 20)
        path = save(tmp_path / "a.wav", tone(300, 600))
        url = s3.upload(tmp_path) + "/a.wav"
        assert np.array_equal(read_audio(url, RATE, 500, 501), read_audio(path, RATE, 500, 501))
        assert len(fetches(s3)) <= 3
        tracemalloc.start()
        try:
            assert sum(map(len, stream_audio(url, RATE))) == 600 * RATE
            assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
        finally:
            tracemalloc.stop()

    @pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aac"])
    def test_a_failure_part_way_never_gives_a_short_clip(self, s3, small_fetches, tmp_path, name):
        noise = np.random.default_rng(0).normal(0, 0.1, 8 * RATE)
        path = tmp_path / name
        encode_with_ffmpeg(path, noise, RATE, "aac") if name == "a.aac" else save(path, noise)
        url = f"{s3.upload(tmp_path)}/{name}"
        assert np.array_equal(read_audio(url, RATE), read_audio(path, RATE))
        s3.relay.cut = rb"bytes=[1-9]"
        with pytest.raises(StorageError, match="cannot be reached"):
            read_audio(url, RATE)


class TestFailures:
    def test_a_network_failure_is_no_verdict(self, s3, urls, loose_run, tmp_path):
        s3.relay.cut = rb"GET \S+/07\.wav"
        with pytest.raises(StorageError, match=r"07\.wav cannot be reached"):
            solomix.curate(urls["files"], tmp_path, workers=1)
        s3.relay.cut = None
        assert scores(solomix.curate(urls["files"], tmp_path, workers=1)).equals(scores(loose_run))

    def test_a_failed_scan_is_not_cached(self, s3, copies):
        url = s3.upload(copies["shards"])
        s3.relay.cut = rb"GET \S+001\.tar"
        with pytest.raises(StorageError):
            read_sources(url)
        s3.relay.cut = None
        assert len(read_sources(url)) == 12

    @pytest.mark.parametrize(
        ("url", "cause"),
        [
            ("s3://no-such-bucket/a", "bucket does not exist"),
            ("s3://no-such-bucket/a.wav", "bucket does not exist"),
            ("s3://corpora/absent", "does not exist"),
            ("nonsense://a/b", "Protocol not known"),
        ],
    )
    def test_a_wrong_url(self, s3, url, cause):
        with pytest.raises(SolomixError, match=cause):
            read_sources(url)

    def test_refused_credentials(self, s3, urls, new_connection, monkeypatch):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
        for attempt in (read_sources, lambda url: read_audio(url + "/bell/00.wav", RATE)):
            with pytest.raises(StorageError, match=r"signature.*AWS_SECRET_ACCESS_KEY") as caught:
                attempt(urls["files"])
            assert "wrong-secret" not in str(caught.value)

    def test_a_manifest_of_forbidden_files_is_not_said_to_be_missing(
        self, s3, urls, new_connection, monkeypatch, tmp_path
    ):
        (tmp_path / "a.csv").write_text(f"path\n{urls['files']}/bell/00.wav\n")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
        with pytest.raises(SolomixError, match=r"signature.*AWS_SECRET_ACCESS_KEY"):
            read_sources(tmp_path / "a.csv")

    def test_credentials_that_go_bad_are_no_verdict_on_a_row(self, s3, urls, new_connection, monkeypatch):
        path = read_sources(urls["hub"])["path"][0]
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
        remote._file_system.cache_clear()
        with pytest.raises(StorageError, match="signature"):
            read_audio(path, RATE)

    def test_a_gzipped_shard_that_fails_part_way_is_not_kept_as_cut(self, s3, copies, tmp_path, monkeypatch):
        monkeypatch.setattr(ranges, "MAX_FETCH_BYTES", 20_000)
        (tmp_path / "a.tar.gz").write_bytes(gzip.compress((copies["shards"] / "shard-000.tar").read_bytes()))
        url = s3.upload(tmp_path)
        s3.relay.cut = rb"bytes=[1-9]"
        with pytest.raises(StorageError, match="cannot be reached"):
            read_sources(url)
        s3.relay.cut = None
        assert [len(read_audio(path, RATE)) for path in read_sources(url)["path"][:1]] == [round(1.2 * RATE)]
        assert len(read_sources(url)) == 4

    def test_a_dead_endpoint(self, s3, new_connection, monkeypatch):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
            with pytest.raises(StorageError, match=r"Could not connect.*AWS_ENDPOINT_URL"):
                read_sources("s3://corpora/a")

    def test_no_s3fs(self, new_connection, monkeypatch):
        monkeypatch.setitem(sys.modules, "s3fs", None)
        with pytest.raises(SolomixError, match=r'pip install "\.\[s3\]"'):
            read_sources("s3://corpora/a")

    @pytest.mark.parametrize(
        "url", ["nonsense://me:hush@a/b.wav", "http://127.0.0.1:0/a.wav?X-Amz-Signature=hush"]
    )
    def test_a_url_with_a_secret_is_neither_kept_nor_shown(self, url, tmp_path):
        (tmp_path / "a.csv").write_text(f"path\n{url}\n")
        for source in (url, tmp_path / "a.csv"):
            with pytest.raises(SolomixError, match="password or a token") as caught:
                read_sources(source)
            assert "hush" not in str(caught.value)


def test_a_web_server_and_a_file_url(loose, tmp_path):
    assert read_sources(f"file://{loose}").equals(read_sources(loose))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=loose)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/bell"
        try:
            (tmp_path / "a.csv").write_text(f"path\n{url}/00.wav\n{url}/absent.wav\n")
            clips = stamped(read_sources(tmp_path / "a.csv"))
            assert [stamp.split("|")[0] for stamp in clips["stamp"]] == ["38444", "0"]
            assert np.array_equal(read_audio(clips["path"][0], RATE), read_audio(loose / "bell/00.wav", RATE))
            with pytest.raises(DecodeError, match="No such file"):
                read_audio(clips["path"][1], RATE)
        finally:
            web.shutdown()
