"""What the commands say: counts, paths and next steps."""

import re
import shlex

import fsspec
import numpy as np
import pytest
from sounds import save
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.cli.train import _separator_text
from solomix.messages import counted, tally


def said(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def suggested(text):
    return [shlex.split(line) for line in re.findall(r"  solomix (.*)", text.partition("Next:")[2])]


def test_plurals():
    assert [counted(count, "clip") for count in (0, 1, 2_000)] == ["0 clips", "1 clip", "2,000 clips"]
    assert [counted(count, "class", "classes") for count in (1, 2)] == ["1 class", "2 classes"]
    assert tally({"clip": 323, "mixture": 0, "segment": 1}) == "323 clips and 1 segment"


def test_next_steps_can_be_pasted_and_paths_are_absolute(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = str(tmp_path / "my run")
    review, mix, export = suggested(
        said("curate", corpus, "--out", "my run", "--threshold", 0, "--workers", 1)
    )
    assert review == ["review", run]
    assert said(*export, "--workers", 1).startswith(f"12 clips exported to {tmp_path / 'DIR'},")

    mixed = said(*mix, "--out", "set", "--count", 1, "--seconds", 1, "--workers", 1)
    assert mixed.startswith("1 mixture with")
    assert said(*suggested(mixed)[1], "--out", "shards", "--workers", 1).startswith("1 mixture exported")
    drawn = said("items", "set", "--out", "items.csv")
    assert " 1 item\n" in drawn and f"Items: {tmp_path / 'items.csv'}" in drawn
    divided = said("split", run, "--out", "a.csv", "--fractions", "2:1", "--workers", 1)
    assert f"Manifest: {tmp_path / 'a.csv'}" in divided
    assert sum(map(int, re.findall(r"%  (\d+) clips?\n", divided))) == 12

    monkeypatch.setattr("solomix.pages.server.serve", lambda *_: None)
    stopped = said(*review)
    assert "Nothing is marked" in stopped and suggested(stopped) == [mix, export]


def test_segments_are_told_from_clips(corpus, tmp_path, caplog):
    rows = [f"{corpus}/{label}/0.wav,{label},," for label in ("dog", "bell")] + [
        f"{corpus}/bird/0.wav,,0,0.8"
    ]
    (manifest := tmp_path / "clips.csv").write_text("\n".join(["path,label,start_s,end_s", *rows]))
    solomix.Mixer(manifest, seconds=1, workers=1)
    assert "1 segment has no label. Such sounds are mixed in" in caplog.text
    exported = said("export", manifest, "--format", "webdataset", "--out", tmp_path / "out", "--workers", 1)
    assert exported.startswith("2 clips and 1 segment exported")


@pytest.mark.parametrize(
    ("gain_db", "verdict"),
    [
        (-0.2, "-0.2 dB.* no better"),
        (-0.01, r"\+0.0 dB.* no better"),
        (0.3, "hardly better"),
        (2, "improves by 2.0"),
    ],
)
def test_a_model_that_has_learnt_nothing_is_no_success(tmp_path, gain_db, verdict):
    card = {"takes_query": True, "module": None, "config": {"steps": 5}, "validation": {"si_sdr_i": gain_db}}
    text = _separator_text(card | {"example_query": "crying baby"}, tmp_path)
    assert re.search(verdict, text) and text.endswith("--query 'crying baby'")
    assert ("Train for more than 5 steps" in text) == ("Use it with" not in text) == (gain_db < 1)
    assert _separator_text(card, tmp_path).endswith("--query TEXT")  # a card from before there were examples
    for clips in (7, 300):
        assert ("only 7 clips" in _separator_text(card | {"validation_clips": clips}, tmp_path)) == (
            clips == 7
        )
    assert "may be far off" not in text


def test_impulse_responses_may_be_a_url(corpus, tmp_path):
    response = np.random.default_rng(0).normal(size=2_000) * np.exp(-np.arange(2_000) / 200) / 4
    save(tmp_path / "rooms" / "hall.wav", response)
    fsspec.filesystem("memory").pipe(
        "/wording/rooms/hall.wav", (tmp_path / "rooms" / "hall.wav").read_bytes()
    )
    options = ["--count", 1, "--seconds", 1, "--workers", 1, "--impulse-responses"]
    for name, rooms in {"local": tmp_path / "rooms", "remote": "memory://wording/rooms"}.items():
        said("mix", corpus, "--out", tmp_path / name, *options, rooms)
    local, remote = (tmp_path / name / "audio/000/000000.wav" for name in ("local", "remote"))
    assert local.read_bytes() == remote.read_bytes()
    assert (
        "memory://wording/rooms/hall.wav" in solomix.MixtureSet.open(tmp_path / "remote").table["recipe"][0]
    )
