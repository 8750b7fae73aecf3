"""From two systems to the sounds that voters hear."""

import shutil
import sqlite3

import numpy as np
import pyloudnorm
import pytest
import soundfile
from sounds import RATE, awkward_sound, save, silence, tone

import solomix
from solomix.listening import sounds as study_sounds
from solomix.listening.items import Item
from solomix.listening.picking import Picker
from solomix.listening.serving import opened_study
from solomix.listening.systems import OutputFolder


def prepare(trial, **changes):
    with opened_study(
        **{name: getattr(trial, name) for name in ("a", "b", "items", "out")} | changes
    ) as study:
        return study.settings()


def heard(trial, item, sound):
    return soundfile.read(trial.out / "sounds" / f"{item:05d}-{sound}.wav")[0]


def loudest_hz(audio):
    return round(np.abs(np.fft.rfft(audio)).argmax() * RATE / len(audio))


@pytest.mark.parametrize("seed", range(8))
def test_sounds_are_equally_loud_and_never_clip(seed):
    rng = np.random.default_rng(seed)
    sounds = [np.resize(awkward_sound(rng), 12 * RATE) * gain for gain in (1, 0.1, 30)]
    made = [sound / 32768 for sound in study_sounds.matched([*sounds, silence(12)], RATE)]
    assert np.ptp([pyloudnorm.Meter(RATE).integrated_loudness(sound) for sound in made[:3]]) < 0.1
    assert np.abs(made).max() < 0.9 and not made[3].any()
    assert all(np.corrcoef(before, after)[0, 1] > 0.9999 for before, after in zip(sounds, made, strict=False))


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (["rain.flac", "rain 2.wav"], ["rain.flac"]),
        (["deep/rain_est.wav"], ["deep/rain_est.wav"]),
        (["rain/a-dog-barks.wav", "rain/wind.wav"], ["rain/a-dog-barks.wav"]),
        (["rain/1.wav", "rain/2.wav"], ["rain/1.wav", "rain/2.wav"]),
        (["rain/estimate_0.wav"], ["rain/estimate_0.wav"]),
        (["audio/rain.wav", "other/rain.wav"], ["audio/rain.wav"]),
        (["rain 2.wav"], "has no output for 1 of 1 item:"),
        (["town/rain.wav"], "has no output for 1 of 1 item:"),
        (["rain_target.wav", "rain_residual.wav"], ["rain_target.wav"]),
        (["rain/Target.wav", "rain/noise.wav"], ["rain/Target.wav"]),
        (["rain_mynet.wav", "rain_mynet_residual.wav"], ["rain_mynet.wav"]),
        (["rain_speaker1.wav", "rain_speaker2.wav"], ["rain_speaker1.wav", "rain_speaker2.wav"]),
        (["rain/wind.wav"], "no output of rain for 'A dog barks.'"),
        (["rain_residual.wav"], "no output of rain for"),
        (["rain_vocals.wav", "rain_drums.wav"], "no output of rain for"),
        (["x/rain.wav", "y/rain.wav"], "unclear"),
        (["rain.wav", "rain.flac"], "unclear"),
        (["rain.wav", "rain-old.wav"], "unclear"),
    ],
)
def test_outputs_are_found_by_name_and_never_guessed(tmp_path, files, wanted):
    for name in ("audio/rain.wav", "audio/rain 2.wav", "town/rain.wav", *(f"out/{file}" for file in files)):
        save(tmp_path / name, tone(300, 0.1))
    item = Item(str(tmp_path / "audio/rain.wav"), "A dog barks in the rain", "A dog barks.", "x")
    if isinstance(wanted, str):
        with pytest.raises(solomix.SolomixError, match=wanted):
            OutputFolder(tmp_path / "out", [item])
    else:
        assert OutputFolder(tmp_path / "out", [item]).files[item] == [
            tmp_path / "out" / name for name in wanted
        ]


def test_one_output_cannot_answer_two_targets(tmp_path):
    dog = Item(str(save(tmp_path / "a.wav", tone(300, 0.1))), "both", "dog", "x")
    cat = dog._replace(target="cat")
    files = [save(tmp_path / "out" / name, tone(300, 0.1)) for name in ("a.wav", "second.wav")]
    with pytest.raises(solomix.SolomixError, match="both for 'dog'"):
        OutputFolder(tmp_path / "out", [dog, cat])
    found = OutputFolder(tmp_path / "out", [dog, cat._replace(output="second.wav")])
    assert list(found.files.values()) == [files[:1], files[1:]]


def test_an_output_may_hold_the_stretch_or_the_whole_recording(tmp_path):
    whole = np.concatenate([tone(200, 1), tone(500, 1), tone(900, 1)])
    item = Item(str(save(tmp_path / "whole.wav", whole)), "c", "t", "x", 1.0, 2.0)
    for path in (item.audio, save(tmp_path / "part.wav", tone(500, 1)[:-1])):
        audio = item.read_beside(path, RATE, RATE)
        assert RATE - 1 <= len(audio) <= RATE and loudest_hz(audio) == 500
    with pytest.raises(solomix.SolomixError, match=r"shorter than the 1\.00 s"):
        item.read_beside(save(tmp_path / "cut.wav", tone(500, 0.5)), RATE, RATE)
    with pytest.raises(solomix.SolomixError, match="longer than"):
        item._replace(start_s=None, end_s=None).read_beside(item.audio, RATE, RATE)


def test_one_stretchs_output_cannot_answer_another_stretch(tmp_path):
    whole = np.concatenate([tone(200, 1), tone(500, 1)])
    first = Item(str(save(tmp_path / "a.wav", whole)), "c", "t", "x", 0.0, 1.0)
    second = first._replace(start_s=1.0, end_s=2.0)

    def output_for_second(audio):
        save(tmp_path / "out" / "a.wav", audio)
        return OutputFolder(tmp_path / "out", [first, second]).outputs(second, whole[RATE:], RATE)[0]

    assert loudest_hz(output_for_second(whole)) == 500
    with pytest.raises(solomix.SolomixError, match="output column"):
        output_for_second(whole[:RATE])
    with pytest.raises(solomix.SolomixError, match="ends before its start_s of 30"):
        first._replace(start_s=30.0, end_s=40.0).read(RATE)


def test_the_reference_picks_an_output_and_an_unused_one_is_never_heard():
    wanted, loud = tone(500, 1), tone(200, 1)
    outputs = np.stack([wanted * 1e-3, loud, wanted / 4 + loud / 20, silence(1)])
    assert Picker("loudest").pick(outputs, RATE, "t", wanted) == 2
    assert Picker("loudest").pick(outputs, RATE, "t", None) == 1
    assert Picker("clap").pick(outputs * 0, RATE, "t", None) == 0
    with pytest.raises(solomix.SolomixError, match="--pick takes"):
        Picker("best")


def test_votes_fix_the_test_but_its_files_may_move(trial, tmp_path):
    first = prepare(trial)
    assert loudest_hz(heard(trial, 1, "a")) == 400
    swapped = prepare(trial, a=trial.b, b=trial.a)  # nobody has voted yet
    assert loudest_hz(heard(trial, 1, "b")) == 400 and swapped["id"] != first["id"]
    settings = prepare(trial)
    with opened_study(None, None, None, trial.out) as study:
        study.join("A" * 12, "Robot", True)
        study.vote("A" * 12, 1, "tie", None)
        with pytest.raises(solomix.SolomixError, match="Another solomix command"):
            prepare(trial)

    assert prepare(trial, a=shutil.copytree(trial.a, tmp_path / "moved")) == settings
    (trial.out / "sounds" / "00002-a.wav").unlink()
    with pytest.raises(solomix.SolomixError, match="is missing"):
        prepare(trial, a=None, b=None, items=None)
    prepare(trial)
    save(trial.a / "private1.wav", tone(900, 2))
    with pytest.raises(solomix.SolomixError, match=r"has votes.*: A changed"):
        prepare(trial)
    assert loudest_hz(heard(trial, 2, "a")) == 400 and solomix.votes(trial.out)["votes"][0] == 1


def test_preparation_resumes(trial, monkeypatch):
    matched, calls = study_sounds.matched, []

    def interrupted_once(*given):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return matched(*given)

    monkeypatch.setattr(study_sounds, "matched", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        prepare(trial)
    prepare(trial)
    assert len(calls) == 6 + 1 and len(list((trial.out / "sounds").iterdir())) == 18


def test_other_files_and_later_formats_are_left_alone(trial, tmp_path):
    kept = save(tmp_path / "mine" / "sounds" / "a.wav", tone(300, 0.1))
    with pytest.raises(solomix.SolomixError, match="not from this command"):
        prepare(trial, out=tmp_path / "mine")
    with pytest.raises(solomix.SolomixError, match="holds no listening test"):
        solomix.votes(tmp_path / "mine")
    assert list((tmp_path / "mine").rglob("*")) == [kept.parent, kept]
    prepare(trial)
    assert solomix.votes(trial.out).is_empty()
    sqlite3.connect(trial.out / "study.sqlite").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(solomix.SolomixError, match="Upgrade solomix"):
        solomix.votes(trial.out)
