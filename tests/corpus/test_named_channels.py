"""A clip that is some of a file's channels has only those, in every command."""

import json

import fsspec
import numpy as np
import polars as pl
import pytest
import soundfile
from empty_files import rows
from sounds import RATE, save, tone

import solomix
from solomix.audio.decode import DecodeError, read_audio
from solomix.corpus.fingerprints import file_fingerprints
from solomix.corpus.sources import read_sources

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tSpecies\n"


@pytest.fixture
def channels(tmp_path):
    save(tmp_path / "in/a.wav", np.stack([tone(hz, 2) for hz in (300, 700, 1500)], axis=1))
    return soundfile.read(tmp_path / "in/a.wav", dtype="float32")[0].T


@pytest.mark.parametrize("channel", [4, 9, [4, 9], [4, 7, 9]])
def test_a_lhotse_cut_sounds_as_lhotse_loads_it(tmp_path, channels, channel):
    lhotse = pytest.importorskip("lhotse")
    source = lhotse.AudioSource("file", [4, 7, 9], str(tmp_path / "in/a.wav"))
    recording = lhotse.Recording("a", [source], RATE, 2 * RATE, 2.0)
    kind = lhotse.MonoCut if isinstance(channel, int) else lhotse.MultiCut
    cut = kind("c", 0.5, 1.0, channel, recording=recording)
    (tmp_path / "cuts.jsonl").write_text(json.dumps(cut.to_dict()))
    [(path, *stretch)] = rows(tmp_path / "cuts.jsonl", "path", "start_s", "end_s")
    assert np.array_equal(read_audio(path, RATE, *stretch, keep_channels=True), cut.load_audio())
    np.testing.assert_allclose(read_audio(path, RATE, *stretch), cut.load_audio().mean(axis=0), atol=1e-6)


def test_ravens_channels_reach_a_run_a_manifest_a_mixer_and_an_export(tmp_path, channels):
    marks = "1\tS\t1\t0\t2\tdog\n2\tS\t3\t0\t2\train\n" + "".join(f"3\tS\t{at}\t0\t1\tall\n" for at in "123")
    (tmp_path / "in/a.Table.1.selections.txt").write_text(RAVEN + marks)
    clips = read_sources(tmp_path / "in")
    ids = ["a.wav::channel=1@0.0-2.0", "a.wav::channel=3@0.0-2.0", "a.wav@0.0-1.0"]
    assert clips["clip_id"].to_list() == ids and set(clips["recording"]) == {"file:a.wav"}
    assert read_sources(tmp_path / "in/a.Table.1.selections.txt").equals(clips)
    run = solomix.curate(tmp_path / "in", tmp_path / "run", workers=1)
    assert run.clips["file_channels"].to_list() == [1, 1, 3] and run.clips["fingerprint"].n_unique() == 3

    solomix.split(tmp_path / "in", tmp_path / "in/clips.csv", workers=1)
    assert rows(tmp_path / "in", "clip_id") == [(each,) for each in ids]
    bank = solomix.Mixer(tmp_path / "in", 1, scene={"events": [{}]}, workers=1).bank
    np.testing.assert_allclose([bank.audio(0), bank.audio(1)], channels[::2], atol=1e-4)
    solomix.export(tmp_path / "in", tmp_path / "out", format="audiofolder", workers=1)
    exported = read_sources(tmp_path / "out").filter(pl.col("label") == "rain")["path"].item()
    assert np.array_equal(read_audio(exported, RATE), channels[2])


def test_a_mono_file_and_birdnets_mixdown_stay_whole(tmp_path, channels):
    save(tmp_path / "in/b.wav", channels[0])
    (tmp_path / "in/b.selections.txt").write_text(RAVEN + "1\tS\t1\t0\t1\twren\n")
    (tmp_path / "in/a.selections.txt").write_text(RAVEN[:-1] + "\tSpecies Code\n1\tS\t1\t0\t1\twren\tw\n")
    assert rows(tmp_path / "in", "clip_id") == [("a.wav@0.0-1.0",), ("b.wav@0.0-1.0",)]


def test_a_manifest_names_the_channels_of_a_remote_file(tmp_path, channels):
    fsspec.filesystem("memory").put(str(tmp_path / "in/a.wav"), "/channels/a.wav")
    paths = [f"memory://channels/a.wav::channel={number}" for number in (1, 2)]
    assert read_sources(pl.DataFrame({"path": paths}))["path"].to_list() == paths
    assert file_fingerprints(paths).n_unique() == 2
    assert np.array_equal(read_audio(paths[1], RATE), channels[1])
    with pytest.raises(DecodeError, match="has no channel 4; name one from 1 to 3"):
        read_audio("memory://channels/a.wav::channel=4", RATE)
