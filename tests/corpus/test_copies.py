import io
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import soundfile
import soxr
from scipy import signal
from sounds import save, tone

import solomix
from solomix.corpus.copies import find_copies, linked_groups
from solomix.corpus.shared_sound import sound_groups
from solomix.corpus.signatures import signature
from solomix.corpus.sources import read_sources

RATE_HZ = 16_000


def rumble(seed, seconds=2):
    noise = np.random.default_rng(seed).normal(0, 0.02, round(seconds * RATE_HZ))
    return signal.lfilter([1], [1, -0.95], noise).astype(np.float32)


def as_mp3(audio):
    file = io.BytesIO()
    soundfile.write(file, soxr.resample(np.pad(audio / 4, 1234), RATE_HZ, 8000), 8000, format="MP3")
    file.seek(0)
    return soxr.resample(soundfile.read(file, dtype="float32")[0], 8000, RATE_HZ)


ALTERATIONS = {
    "mp3": as_mp3,
    "clipped": lambda audio: np.clip(10 * audio / np.abs(audio).max(), -1, 1),
    "low-passed": lambda audio: signal.sosfilt(signal.butter(8, 1500, fs=RATE_HZ, output="sos"), audio),
    # A single stroke keeps its onset, where nearly all its landmarks are.
    "excerpt": lambda audio: audio[3333 * (len(audio) > RATE_HZ) : len(audio) // 2],
}


def groups_of(sounds):
    return linked_groups(len(sounds), find_copies([signature([audio]) for audio in sounds]))


@pytest.mark.parametrize("altered", ALTERATIONS.values(), ids=ALTERATIONS)
def test_copies_join_and_other_takes_do_not(altered):
    decay = np.exp(-20 * np.arange(RATE_HZ // 2) / RATE_HZ)
    takes = [rumble(seed) for seed in range(5)] + [rumble(seed, 0.5) * decay for seed in range(5, 10)]
    groups = groups_of(takes + [altered(audio) for audio in takes]).reshape(2, -1)
    assert np.array_equal(*groups) and len(set(groups[0])) == len(takes)


def test_beeps_of_different_pitch_and_silent_clips_join_nothing():
    sounds = [tone(hz, 1) for hz in range(200, 2200, 50)] + [np.zeros(count) for count in (0, 1, 5000, 5000)]
    assert len(set(groups_of(sounds))) == len(sounds)
    assert find_copies([]).is_empty() and find_copies([None, b""]).is_empty()


def test_an_overlap_has_its_offset_and_shares():
    audio = rumble(0, 12)
    pairs = find_copies([signature([audio[: 8 * RATE_HZ]]), signature([audio[round(6.01 * RATE_HZ) :]])])
    assert pairs.row(0)[:3] == pytest.approx((0, 1, 6.01), abs=0.005)
    assert pairs.row(0)[3:] == pytest.approx((2 / 8, 2 / 6), abs=0.04)


def test_many_copies_form_one_group_from_few_pairs():
    audio = rumble(0, 1)
    sounds = [np.pad(audio, (shift, 0)) for shift in range(40)] + [audio] * 40 + [as_mp3(audio)] * 20
    pairs = find_copies([signature([each]) for each in sounds])
    assert not linked_groups(100, pairs).any() and pairs.height < 600


def test_the_pieces_of_a_stream_do_not_matter():
    audio = rumble(0, 20)
    cuts = [0, *sorted(np.random.default_rng(0).integers(len(audio), size=30)), len(audio)]
    assert signature(audio[start:end] for start, end in pairwise(cuts)) == signature([audio])


def test_stretches_join_if_they_overlap_however_little(tmp_path):
    save(tmp_path / "long.wav", rumble(0, 10))
    times = {"start_s": [0.0, 1, 3.99, 6, 8], "end_s": [4.0, 2, 6, 7, 9]}
    pl.DataFrame({"path": "long.wav", "recording": list("abcde"), **times}).write_csv(tmp_path / "a.csv")
    groups = sound_groups(read_sources(tmp_path / "a.csv").sort("start_s"), workers=1)
    assert groups["group"].to_list() == [0, 0, 0, 1, 2]


def test_split_and_overlap_see_slices_and_altered_copies_in_separate_files(tmp_path):
    for seed in range(8):
        audio = rumble(seed, 3.5)
        save(tmp_path / "one" / f"{seed}-first.wav", audio[: 2 * RATE_HZ])
        save(tmp_path / "two" / f"{seed}-last.wav", audio[-2 * RATE_HZ :])
        save(tmp_path / "one" / f"{seed}-clipped.wav", ALTERATIONS["clipped"](audio[: 2 * RATE_HZ]))
    save(tmp_path / "two" / "9-other.wav", rumble(9))
    folders = [tmp_path / "one", tmp_path / "two"]
    clips = solomix.split(folders, tmp_path / "out.csv", fractions={"train": 1, "test": 1}, workers=1)
    splits = clips.group_by(pl.col("path").str.extract(r"(\d)-\w+\.wav")).agg(pl.col("split").n_unique())
    assert splits["split"].to_list() == [1] * 9
    assert solomix.overlap(*folders, workers=1)["clip_id"].to_list() == [f"{n}-last.wav" for n in range(8)]
    assert solomix.overlap(*folders, metadata_only=True).is_empty()


def test_real_clips(real_data):
    clips = read_sources([real_data / "sounds"], "train").unique("recording", maintain_order=True)
    sounds = [
        soundfile.read(path, 5 * RATE_HZ, dtype="float32")[0] for path in clips["path"].sample(80, seed=1)
    ]
    copies = [altered(audio) for audio, altered in zip(sounds, [*ALTERATIONS.values()] * 20, strict=True)]
    groups = groups_of(sounds + copies).reshape(2, -1)
    assert np.mean(groups[0] == groups[1]) >= 0.95 and len(set(groups[0])) >= 79
