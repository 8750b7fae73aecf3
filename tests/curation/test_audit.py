"""The audit of a whole run. The detector is scripted, so that no test depends on its weights."""

import shutil

import numpy as np
import polars as pl
import pytest
import soxr
from scipy import signal
from sounds import RATE, save, tone
from typer.testing import CliRunner

import solomix
from solomix.cli.main import app
from solomix.corpus.sources import read_sources
from solomix.curation import run as run_module
from solomix.curation import verdicts
from solomix.detector.score import Score, Sound
from solomix.detector.segments import Segment

PITCHES_HZ = {"dog": 500, "bell": 1500, "bird": 2800}
MULTI_FROM_S = 3.5


def sound(label, seed, seconds=2.0):
    """Swells of noise with one resonance. No two seeds share a waveform."""
    rng, size = np.random.default_rng([seed, PITCHES_HZ[label]]), round(seconds * RATE)
    noise = rng.normal(size=size) * np.interp(
        range(size), np.linspace(0, size, 12), rng.random(12) ** 2 + 0.02
    )
    audio = signal.lfilter(*signal.iirpeak(PITCHES_HZ[label], 4, RATE), noise) + 0.05 * noise
    return audio / np.abs(audio).max() / 2


def embedded(audio):
    levels = np.sqrt(signal.welch(audio, nperseg=64)[1])
    return Sound(levels / np.linalg.norm(levels), None)


def scripted_score(pieces, detector):
    """A long clip is multi, and its halves are segments."""
    audio = np.concatenate(list(pieces))
    seconds, p_frames = len(audio) / RATE, np.ones(len(audio) // 1280, np.float32)
    if seconds < MULTI_FROM_S:
        return Score(seconds, 0.9, p_frames=p_frames, sound=embedded(audio))
    halves = Segment(0, seconds / 2, 0.9), Segment(seconds / 2, seconds, 0.9)
    sounds = tuple(map(embedded, np.array_split(audio, 2)))
    return Score(seconds, 0.1, halves, None, p_frames, sound=embedded(audio), candidate_sounds=sounds)


@pytest.fixture(autouse=True)
def scripted(monkeypatch):
    for module in (verdicts, run_module):
        monkeypatch.setattr(module, "score_stream", scripted_score)


def curated(folder, clips, **options):
    for name, (audio, _) in clips.items():
        save(folder / "audio" / f"{name}.wav", audio)
    rows = [f"{name}.wav,{labels}" for name, (_, labels) in clips.items()]
    (folder / "audio" / "clips.csv").write_text("\n".join(["path,labels", *rows]))
    return solomix.curate(folder / "audio" / "clips.csv", folder / "run", workers=1, **options)


def by_name(table, column):
    return {clip_id.replace(".wav", ""): cell for clip_id, cell in table.select("clip_id", column).rows()}


def telephone(audio):
    return soxr.resample(soxr.resample(audio, RATE, 8_000), 8_000, RATE)


@pytest.fixture
def run(tmp_path):
    clips = {f"{label}{seed}": (sound(label, seed), label) for label in PITCHES_HZ for seed in range(8)}
    gappy, burst = sound("bell", 22), np.pad(sound("dog", 23, 0.5), 12_000)
    gappy[np.abs(gappy).argmax() :][:400] = 0
    return curated(
        tmp_path,
        clips
        | {
            "a_quieter": (sound("dog", 0) / 4, "dog"),
            "a_cut": (sound("dog", 1)[5_000:25_000], "dog"),
            "a_dull": (telephone(sound("bell", 0)), "bell"),
            "a_crushed": ((6 * sound("bell", 1)).clip(-1, 1), "bell"),
            "clipped": ((8 * sound("dog", 20)).clip(-1, 1) / 5, "dog"),
            "narrow": (telephone(sound("dog", 21)), "dog"),
            "gappy": (gappy, "bell"),
            "hissy": (burst + np.random.default_rng(0).normal(0, 0.015, len(burst)), "dog"),
            "wrong": (sound("bird", 24), "dog"),
            "unnamed": (sound("bell", 25), ""),
            "both": (np.r_[sound("dog", 26), sound("bird", 27)], "bird;dog"),
        },
    )


def test_each_defect_is_flagged_with_a_reason_and_copies_point_at_the_best(run):
    assert {name: flags for name, flags in by_name(run.clips, "flags").items() if flags} == {
        "a_quieter": ["duplicate"],
        "a_cut": ["duplicate"],
        "a_dull": ["duplicate", "narrowband"],
        "a_crushed": ["duplicate", "clipped"],
        "clipped": ["clipped"],
        "narrow": ["narrowband"],
        "gappy": ["dropouts"],
        "hissy": ["noisy"],
        "wrong": ["wrong_label"],
    }
    originals = {
        "a_quieter": "dog0.wav",
        "a_cut": "dog1.wav",
        "a_dull": "bell0.wav",
        "a_crushed": "bell1.wav",
    }
    assert by_name(run.clips.drop_nulls("duplicate_of"), "duplicate_of") == originals
    assert by_name(run.clips, "flag_reasons")["wrong"] == ["sounds more like bird than like dog"]
    suggested = by_name(run.clips.drop_nulls("suggested_label"), "suggested_label")
    assert suggested == {"unnamed": "bell", "wrong": "bird"}
    assert [by_name(run.clips, "label")[name] for name in suggested] == [None, "dog"]
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    copies = page.split('id="flag-duplicate"')[1].split("</section>")[0]
    assert copies.count("<audio") == 4 and copies.index("bell1.wav") < copies.index("a_crushed.wav")
    assert page.count('<section id="flag-') == 6


def test_as_a_source_a_run_is_clean_and_drop_changes_that_with_no_rescoring(run, tmp_path):
    source = read_sources(run)
    left_out = set(by_name(run.clips, "label")) - set(by_name(source, "label"))
    assert left_out == {"a_quieter", "a_cut", "a_dull", "a_crushed", "clipped", "both"}
    assert source.filter(clip_id="wrong.wav").select("label", "labels", "may_be").row(0) == (
        None,
        [],
        "dog;bird",
    )
    assert source.filter("model_labelled")["label"].to_list() == ["dog", "bird", "bell"]
    assert "flags" not in source.columns

    def again(*options):
        command = [
            "curate",
            str(tmp_path / "audio" / "clips.csv"),
            "--out",
            str(run.folder),
            "--workers",
            "1",
        ]
        said = CliRunner().invoke(app, [*command, *options]).output
        assert "(0 scored just now)" in said and "4 duplicate, 2 clipped" in said
        return by_name(read_sources(run), "label")

    assert set(by_name(source, "label")) - set(again("--drop", "Wrong-label, narrowband")) == {
        "narrow",
        "wrong",
    }
    assert "clipped" in (kept := again()) and "narrow" not in kept
    assert len(everything := again("--drop", "none")) == run.clips.height + 1 and everything["wrong"] == "dog"
    with pytest.raises(solomix.SolomixError, match=r"no flag 'duplicates'.*Did you mean 'duplicate'"):
        solomix.curate(tmp_path / "audio", run.folder, drop=["duplicates"])


def test_like_sounds_are_found_from_a_clip_or_a_file(run, tmp_path):
    found = run.similar("bird0.wav", 8)
    assert set(by_name(found, "similarity")) == {"wrong", *(f"bird{seed}" for seed in range(1, 8))}
    assert found["similarity"].is_sorted(descending=True)
    assert run.similar(save(tmp_path / "new.wav", sound("dog", 99)), 5)["label"].to_list() == ["dog"] * 5
    with pytest.raises(solomix.SolomixError, match="no clip with the id 'bird99'"):
        run.similar("bird99")
    new = np.array([embedded(sound("bell", 99)).embedding] * 2)
    doubts = run.label_check().doubts(new, [("bell",), ("dog",)])["label_doubt"]
    assert doubts[0] < 0.1 < 0.8 < doubts[1]


def test_no_sound_is_lost_to_a_clip_that_is_not_used_or_holds_only_part_of_it(tmp_path):
    long, street = sound("dog", 0, 7.0), np.r_[sound("bell", 1), sound("bird", 2, 3.0)]
    clips = {f"slice{at}": (long[at * 28_000 :][:52_000], "dog") for at in range(3)}
    clips |= {
        "street": (street, "bell"),
        "solo": (street[:30_000], "bell"),
        "solo2": (street[:30_000] / 2, ""),
    }
    run = curated(tmp_path, clips)
    assert by_name(run.clips.drop_nulls("duplicate_of"), "dropped") == {"solo": False, "solo2": True}
    slices = run.clips.filter(pl.col("clip_id").str.starts_with("slice"))
    assert sorted(slices["flags"].to_list()) == [[], ["overlapping"], ["overlapping"]]


def test_sounds_over_one_background_are_not_copies_but_a_copy_under_another_label_is(tmp_path):
    clips = {name: (tone(PITCHES_HZ[name], 2, peak=0.3) + sound("bell", 1), name) for name in ("dog", "bird")}
    run = curated(tmp_path, clips | {"misfiled": (clips["dog"][0] / 2, "bell")})
    assert run.clips["copy_group"].n_unique() == 1
    assert by_name(run.clips.filter("dropped"), "duplicate_of") == {"misfiled": "dog.wav"}


@pytest.mark.parametrize("labels", [("dog", "bird"), ("", "")])
def test_the_sources_of_a_mixture_are_not_dropped_as_copies_of_it_or_of_each_other(tmp_path, labels):
    dog, bird = sound("dog", 0, 3.4), sound("bird", 1, 3.4)
    both = np.pad(dog + bird, (0, RATE // 5)) / 2  # long enough to be scored as multi
    run = curated(tmp_path, {"dog": (dog, labels[0]), "bird": (bird, labels[1]), "both": (both, labels[1])})
    assert run.clips["copy_group"].n_unique() == 1
    assert by_name(run.clips.filter(verdict="single"), "dropped") == {"dog": False, "bird": False}


def test_a_class_that_always_hisses_is_not_noisy(tmp_path):
    def hissing(seed):
        return np.pad(sound("dog", seed, 0.5), 12_000) + np.random.default_rng(seed).normal(0, 0.015, 32_000)

    run = curated(tmp_path, {f"{seed}": (hissing(seed), "rain" if seed else "dog") for seed in range(4)})
    assert run.clips["flags"].to_list() == [["noisy"], [], [], []]


def test_renamed_and_copied_files_are_not_scored_again(tmp_path, monkeypatch):
    folder = tmp_path / "audio"
    for seed in range(2):
        save(folder / f"{seed}.wav", sound("dog", seed, 1 + seed))
    before = solomix.curate(folder, tmp_path / "run", workers=1).embeddings()
    monkeypatch.delattr(verdicts, "score_stream")
    (folder / "0.wav").rename(folder / "2.wav")
    shutil.copy(folder / "1.wav", folder / "0.wav")
    run = solomix.curate(folder, tmp_path / "run", workers=1)
    assert run.newly_scored == 0 and run.clips["duration_s"].to_list() == [2, 2, 1]
    assert np.array_equal(run.embeddings(), before[[1, 1, 0]])
    assert read_sources(run)["clip_id"].to_list() == ["0.wav", "2.wav"]
