import shutil

import numpy as np
import pytest
import soxr
from sounds import RATE, band_db, silence, tone

import solomix
from solomix import SolomixError
from solomix.audio.speech import speak
from solomix.audio.synthesis import synthesise
from solomix.detector.judgement import Judgement
from solomix.detector.score import decide, score_stream
from solomix.detector.whole import MOST_HELD, UnlikeExcerpts
from solomix.detector.windows import windows

LABELS = ("alarm", "animal", "bell", "bird", "engine", "knock", "siren")


def sound(label, seed, seconds=None):
    audio = synthesise(label, np.random.default_rng([99, seed]))
    audio = np.resize(audio, round(seconds * RATE)) if seconds else audio
    return 0.05 * audio / audio.std()


def two_sounds(seed):
    return sound(LABELS[seed % 7], seed, 4) + sound(LABELS[(seed + 3) % 7], seed + 50, 4)


class PitchCounter:
    """A stand-in whose answers are known: each of two pitches is a source."""

    def __call__(self, audio, power):
        frames = power.reshape(-1, 4, 64).sum(axis=1)
        sounding = (
            np.stack([frames[:, :32].sum(axis=1), frames[:, 32:].sum(axis=1)])
            > frames.sum(axis=1).max() / 100
        )
        return Judgement(
            0.1 if sounding.any(axis=1).all() else 0.9, 1.0 - sounding.all(axis=0), sounding.mean(axis=1)
        )


def placed(seconds, *tones):
    audio = silence(seconds)
    for hz, start_s, end_s in tones:
        part = tone(hz, end_s - start_s, peak=0.3)
        audio[round(start_s * RATE) :][: len(part)] += part * np.minimum(
            1, 60 * np.sin(np.linspace(0, np.pi, len(part)))
        )
    return audio


def spans(audio, threshold=0.5):
    return [segment[:2] for segment in decide(score_stream([audio], PitchCounter()), threshold).segments]


def test_the_bundled_detector_tells_one_sound_from_two():
    alone = [solomix.detect(sound(LABELS[seed % 7], seed), RATE).verdict for seed in range(28)]
    mixed = [solomix.detect(two_sounds(seed), RATE).verdict for seed in range(28)]
    assert alone.count("single") >= 26 and mixed.count("multi") >= 26


def test_the_bundled_detector_finds_when_two_sounds_overlap():
    audio = silence(9)
    audio[: 6 * RATE] += sound("siren", 1, 6)
    audio[3 * RATE :] += sound("engine", 2, 6)
    found = solomix.detect(audio, RATE)
    overlapping = (found.frame_times_s > 3) & (found.frame_times_s < 6)
    assert np.nanmean(found.p_frames[overlapping]) < 0.3 and np.nanmean(found.p_frames[~overlapping]) > 0.7
    np.testing.assert_allclose([segment[:2] for segment in found.segments], [(0, 3), (6, 9)], atol=0.5)


@pytest.mark.parametrize("seed", range(6))
def test_how_a_sound_was_saved_hardly_moves_its_score(seed):
    audio = two_sounds(seed) if seed % 2 else sound(LABELS[seed], seed)
    expected = solomix.detect(audio, RATE).p_single
    same = [
        audio / 50,
        audio + 0.2,
        np.stack([audio, -audio]),
        np.concatenate([silence(41.3), audio, silence(70)]),
    ]
    assert [solomix.detect(each, RATE).p_single for each in same] == pytest.approx([expected] * 4, abs=0.02)
    assert solomix.detect(soxr.resample(audio, RATE, 44_100), 44_100).p_single == pytest.approx(
        expected, abs=0.05
    )


def test_segments_are_the_stretches_where_one_source_sounds():
    audio = placed(12, (300, 1, 5), (4_000, 3.5, 9), (300, 8.5, 9.6))
    np.testing.assert_allclose(spans(audio), [(1, 3.5), (5, 8.5)], atol=0.17)
    assert spans(audio, threshold=0.95) == spans(audio, threshold=0.05) == []


def test_one_source_after_another_is_two_segments():
    np.testing.assert_allclose(spans(placed(7, (300, 0, 2), (4_000, 2, 7))), [(0, 2), (2, 7)], atol=0.17)


def test_a_long_recording_gives_its_solo_time_once():
    found = np.array(spans(placed(130, (300, 10, 70), (4_000, 60, 125))))
    assert (found[1:, 0] >= found[:-1, 1] - 0.09).all()
    assert not ((found[:, 1] > 60.2) & (found[:, 0] < 69.8)).any()
    assert np.diff(found).sum() == pytest.approx(50 + 55, abs=1.5)


@pytest.mark.parametrize("second_s", [61, 95.5, 400])
def test_sources_that_share_no_window_are_multi_with_a_segment_each(second_s):
    audio = placed(second_s + 4, (300, 1, 4), (4_000, second_s, second_s + 3))
    np.testing.assert_allclose(spans(audio), [(1, 4), (second_s, second_s + 3)], atol=0.17)
    again = placed(second_s + 4, (300, 1, 4), (300, second_s, second_s + 3))
    assert score_stream([again], PitchCounter()).p_single == 0.9


def test_one_odd_window_among_many_is_found_and_few_are_held():
    unlike, rng = UnlikeExcerpts(), np.random.default_rng(0)
    for number in range(100):
        angle = np.pi / 2 if number == 17 else rng.normal(0, 0.05)
        unlike.add(tone(4_000 if number == 17 else 300, 1), np.array([np.cos(angle), np.sin(angle)]))
    assert len(unlike.held) == MOST_HELD
    assert band_db(unlike.joined(), 3_900, 4_100) > band_db(unlike.joined(), 200, 400) - 4


def test_a_noise_floor_in_another_window_is_no_second_source():
    audio = placed(100, (300, 1, 4)) + placed(100, (4_000, 70, 99)) / 60
    assert score_stream([audio], PitchCounter()).p_single == 0.9


def test_the_bundled_detector_counts_sources_and_says_how_they_meet():
    siren, bell, knock = sound("siren", 1, 4), sound("bell", 2, 4), sound("knock", 3, 4)
    sounds = siren, siren + bell, bell + sound("rain", 4, 4) / 2, np.concatenate([bell, silence(60), knock])
    found = [solomix.detect(audio, RATE) for audio in sounds]
    assert [each.n_sources for each in found] == [1, 2, 2, 2]
    assert [each.reason for each in found[1:]] == ["overlap", "background", "one after another"]


def test_embeddings_of_clips_and_segments_follow_the_kind_of_sound():
    audio = np.concatenate([sound("siren", 1, 3), silence(0.5), sound("knock", 2, 3)])
    segments = np.array([each.embedding for each in solomix.detect(audio, RATE).segment_sounds])
    others = np.array([solomix.detect(sound(label, 9), RATE).sound.embedding for label in ("siren", "knock")])
    np.testing.assert_allclose(np.linalg.norm([*segments, *others], axis=1), 1, atol=1e-5)
    assert (segments @ others.T).argmax(axis=1).tolist() == [0, 1]


@pytest.mark.skipif(not shutil.which("flite"), reason="the flite program is not installed")
def test_the_bundled_detector_tells_two_talkers_from_one_talkers_sentences():
    rng = np.random.default_rng(5)
    man, again, woman = (speak(voice, rng)[: 3 * RATE] for voice in ("rms", "rms", "slt"))
    sounds = (
        np.concatenate([man, silence(0.5), again]),
        man + woman,
        np.concatenate([man, silence(0.5), woman]),
    )
    assert [solomix.detect(audio, RATE).verdict for audio in sounds] == ["single", "multi", "multi"]


@pytest.mark.parametrize("seed", range(8))
def test_windows_tile_a_stream_however_it_arrives(seed):
    rng = np.random.default_rng(seed)
    audio = np.concatenate([silence(rng.uniform(0, 40)), rng.uniform(0.1, 1, rng.integers(RATE, 120 * RATE))])
    found = list(windows(np.split(audio, np.sort(rng.integers(len(audio), size=5)))))
    assert [each[1:] for each in found] == [each[1:] for each in windows([audio])]
    assert [0] + [each.own_end_sample for each in found] == [each.own_start_sample for each in found] + [
        len(audio)
    ]
    assert all(np.array_equal(each.audio, audio[each.start_sample :][: len(each.audio)]) for each in found)


@pytest.mark.parametrize(
    ("audio", "reason"),
    [
        (tone(440, 0.499), "0.499 s"),
        (silence(0), "0 s"),
        (silence(3), "silent"),
        (silence(3) + 0.3, "silent"),
    ],
)
def test_short_and_silent_sounds_are_skipped(audio, reason):
    found = solomix.detect(audio, RATE)
    assert (found.verdict, found.p_single) == ("skipped", None) and reason in found.reason


def test_a_lone_click_in_half_a_second_is_scored():
    assert solomix.detect(np.eye(1, RATE // 2, 4_000)[0], RATE).verdict == "single"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((tone(440, 1),), "sample rate"),
        ((tone(440, 1), 16), "16 Hz"),
        ((np.zeros((2, 2, 9_000)), RATE), "two axes"),
        ((np.full(9_000, np.inf), RATE), "infinite"),
        (("nowhere.wav",), "nowhere.wav"),
    ],
)
def test_bad_input_says_why(arguments, message):
    with pytest.raises(SolomixError, match=message):
        solomix.detect(*arguments)
