import os
import shutil
import tarfile
import zlib

import polars as pl
import pytest
from sounds import save, tone

import solomix
from solomix.corpus import fingerprints
from solomix.corpus.fingerprints import MISSING, file_fingerprint, file_fingerprints, has_changed
from solomix.corpus.sources import read_sources
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE
from solomix.curation.verdicts import SCORES
from solomix.errors import SolomixError
from solomix.io.remote import FileState


def replace_keeping_size_and_time(file, hz):
    before = file.stat()
    save(file, tone(hz, 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert file.stat().st_size == before.st_size


def drop_fingerprints(run):
    """The first release's clips had no such column."""
    file = run / RUN_CLIPS_FILE
    RUN_CLIPS.write(file, RUN_CLIPS.read(file).drop("fingerprint"), RUN_CLIPS.settings(file))


@pytest.fixture
def corpus(tmp_path):
    for hz in (300, 500, 700):
        save(tmp_path / "corpus" / "beep" / f"{hz}.wav", tone(hz, 2))
    return tmp_path / "corpus"


def test_a_fingerprint_follows_the_bytes_and_not_the_name_time_or_shard(corpus, tmp_path):
    file = corpus / "beep" / "300.wav"
    first = file_fingerprint(str(file))
    os.utime(file, (0, 0))
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        tar.add(file, "inside.wav")
    places = [
        file,
        shutil.copy(file, tmp_path / "copy.wav"),
        read_sources(tmp_path / "a.tar")["path"][0],
        file,
    ]
    assert file_fingerprints(list(map(str, places))).to_list() == [first] * 4
    replace_keeping_size_and_time(file, 301)
    assert file_fingerprint(str(file)) not in (first, MISSING)
    paths = [str(file), str(places[1]), str(tmp_path / "gone.wav"), str(file)]
    assert has_changed(paths, [first, first, first, None]).to_list() == [True, False, False, False]


def test_an_unchanged_file_is_read_once(corpus, monkeypatch):
    read, hashed = [], fingerprints._hashed
    monkeypatch.setattr(fingerprints, "_hashed", lambda path: read.append(path) or hashed(path))
    monkeypatch.setattr(fingerprints, "CLOCK_TICK_NS", -(10**9))
    paths = read_sources(corpus)["path"]
    assert file_fingerprints(paths).equals(file_fingerprints(paths))
    assert sorted(read) == paths.to_list()


def test_only_an_etag_that_is_a_checksum_makes_remote_files_equal():
    def are_equal(etag):
        one, other = (fingerprints._remote_fingerprint(f"s3://b/{n}.wav", FileState(9, etag)) for n in "ab")
        return one == other

    assert are_equal('"9e107d9d372bb6826bd81d3542a419d6"')
    assert not are_equal('"5f3a1c22-7d2c"')


def test_replaced_audio_leaves_the_run_until_it_is_scored(corpus, tmp_path, caplog):
    run = tmp_path / "run"
    solomix.curate(corpus, run, threshold=0.0, workers=1)
    os.utime(corpus / "beep" / "300.wav", (0, 0))
    replace_keeping_size_and_time(corpus / "beep" / "500.wav", 900)
    assert read_sources(run)["clip_id"].to_list() == ["beep/300.wav", "beep/700.wav"]
    assert "has changed" in caplog.text and "500.wav" in caplog.text
    moved = corpus.rename(tmp_path / "moved")
    assert solomix.curate(moved, run, threshold=0.0, workers=1).newly_scored == 1
    assert read_sources(run).height == 3
    for file in moved.rglob("*.wav"):
        save(file, tone(100, 1))
    with pytest.raises(SolomixError, match="3 of the run's 3 usable clips has changed"):
        read_sources(run)


def test_stamps_of_the_first_release_hold_while_their_files_are_unchanged(corpus, tmp_path):
    run = tmp_path / "run"
    clips = solomix.curate(corpus, run, threshold=0.0, workers=1).clips
    old = {
        name: f"{os.path.getsize(path)}|{os.stat(path).st_mtime_ns}-{zlib.crc32(path.encode())}|||{name}"
        for name, path in clips.select("clip_id", "path").rows()
    }
    drop_fingerprints(run)
    scores = SCORES.format.read(run / SCORES.file)
    SCORES.format.write(run / SCORES.file, scores.with_columns(stamp=fingerprints.CLIP_OF_STAMP.replace(old)))
    os.utime(save(corpus / "beep" / "500.wav", tone(900, 2)), (0, 0))
    assert read_sources(run)["clip_id"].to_list() == ["beep/300.wav", "beep/700.wav"]
    assert solomix.curate(corpus, run, threshold=0.0, workers=1).newly_scored == 1
    assert not SCORES.format.read(run / SCORES.file).filter(pl.col("stamp").is_in(list(old.values()))).height


def test_a_file_that_the_first_decoder_read_in_part_is_not_solo(corpus, tmp_path):
    solomix.curate(corpus, run := tmp_path / "run", threshold=0.0, workers=1)
    duration_s = pl.when(pl.col("stamp").str.ends_with("500.wav")).then(1.0).otherwise("duration_s")
    drop_fingerprints(run)
    scores = SCORES.format.read(run / SCORES.file).with_columns(
        scorer=pl.lit("digest.1"), duration_s=duration_s
    )
    SCORES.format.write(run / SCORES.file, scores)
    assert read_sources(run)["clip_id"].to_list() == ["beep/300.wav", "beep/700.wav"]


@pytest.mark.parametrize("name", ["splits.csv", "splits.parquet"])
def test_audio_that_is_replaced_after_a_run_was_split_leaves_the_manifest(corpus, tmp_path, caplog, name):
    run = solomix.curate(corpus, tmp_path / "run", threshold=0.0, drop="none", workers=1)
    uncurated = save(tmp_path / "more" / "1.wav", tone(1100, 2))
    solomix.split([run, uncurated], tmp_path / name, fractions={"train": 1, "test": 1}, workers=1)
    for file in (corpus / "beep" / "500.wav", uncurated):
        replace_keeping_size_and_time(file, 900)
    names = {os.path.basename(path) for path in read_sources(tmp_path / name)["path"]}
    assert names == {"300.wav", "700.wav", "1.wav"} and "500.wav" in caplog.text
