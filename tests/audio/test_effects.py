import numpy as np
import pytest
import scipy.signal
from sounds import RATE, band_db, frame_powers, save, silence, tone

from solomix.audio import synthesis
from solomix.audio.codec import Codec
from solomix.audio.effects import BandLimit, Fade, Loop, Speed, convolved, filtered
from solomix.audio.rooms import Air, MeasuredRoom, Room, absorption_db_per_m
from solomix.audio.shift import Shift
from solomix.audio.spectrogram import band_edges_hz, mel_power

CLICK = np.ones(1, np.float32)


def noise(seconds):
    return np.random.default_rng(0).standard_normal(round(seconds * RATE)).astype(np.float32)


def direct_to_reverberant_db(response, direct_samples):
    return 10 * np.log10(np.sum(response[:direct_samples] ** 2) / np.sum(response[direct_samples:] ** 2))


def test_convolution_matches_the_definition():
    np.testing.assert_allclose(
        convolved(noise(0.1), noise(0.01)), np.convolve(noise(0.1), noise(0.01)), atol=1e-4
    )


def test_air_absorption_matches_the_iso_table():
    # ISO 9613-1 at 20 °C and 50% humidity, in dB/km, at the exact centres of the 500 Hz to 8 kHz octaves.
    centres_hz = 1000 * 10 ** (0.3 * np.arange(-1, 4))
    np.testing.assert_allclose(
        1000 * absorption_db_per_m(centres_hz), [2.73, 4.66, 9.86, 29.4, 104], rtol=0.01
    )
    far = Air(100).apply(noise(2), RATE)
    assert band_db(far, 3_950, 4_010) - band_db(noise(2), 3_950, 4_010) == pytest.approx(-2.94, abs=0.1)


@pytest.mark.parametrize(("rt60_s", "ratio_db"), [(0.4, 10), (1.2, -5)])
def test_a_room_has_its_decay_and_its_ratio(rt60_s, ratio_db):
    response = Room(rt60_s, ratio_db, seed=1).apply(CLICK, RATE)
    assert direct_to_reverberant_db(response, 40) == pytest.approx(ratio_db, abs=0.01)
    remaining_db = 10 * np.log10(np.cumsum(response[:40:-1].astype(float) ** 2)[::-1])
    fall_s = np.diff(np.searchsorted(remaining_db[0] - remaining_db, [5, 35]))[0] / RATE
    assert 2 * fall_s == pytest.approx(rt60_s, rel=0.2)


def test_a_measured_room_loses_its_delay_and_moves_its_ratio(tmp_path):
    tail = noise(0.3) * np.geomspace(0.03, 1e-4, 4_800)
    response = np.concatenate([silence(0.05), [0.9], silence(0.004), tail])
    rendered = MeasuredRoom(str(save(tmp_path / "hall.wav", response, subtype="FLOAT")), -9).apply(
        CLICK, RATE
    )
    assert np.abs(rendered).argmax() == 40
    assert direct_to_reverberant_db(rendered, 80) == pytest.approx(
        direct_to_reverberant_db(response, 840) - 9, abs=0.01
    )


def test_a_loop_has_no_clicks_and_no_dips():
    assert np.abs(np.diff(Loop(10 * RATE).apply(tone(101.3, 3.003), RATE))).max() < 0.03
    level_db = 10 * np.log10(frame_powers(Loop(10 * RATE).apply(noise(3), RATE)))
    assert len(level_db) == 500 and np.abs(level_db).max() < 1.5


@pytest.mark.parametrize("num_samples", [1, 2, 3, 80])
def test_effects_cope_with_a_tiny_clip(num_samples):
    audio = np.ones(num_samples, np.float32)
    assert Fade(160).apply(audio, RATE).max() > 0.7
    assert len(Loop(1_000).apply(audio, RATE)) == 1_000


def test_speed_moves_pitch_and_length_together():
    faster = Speed(1.25).apply(tone(400, 1.25), RATE)
    assert len(faster) == RATE and np.abs(np.fft.rfft(faster)).argmax() == 500


def test_a_tone_lands_in_its_mel_band_and_a_click_in_its_frame():
    assert mel_power(tone(band_edges_hz(64)[41], 1), 64).sum(axis=0).argmax() == 40
    click = silence(1)
    click[17 * 320 + 160] = 1
    assert mel_power(click, 64).sum(axis=1).argmax() == 17


@pytest.mark.parametrize("label", synthesis.VOICES)
def test_synthesis_is_seeded_and_in_range(label):
    first, again, other = (synthesis.synthesise(label, np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert np.abs(first).max() == pytest.approx(0.5) and RATE <= len(first) <= 10.1 * RATE


def test_several_channels_convolve_as_one_does():
    responses = noise(0.06).reshape(3, -1)
    for audio in (noise(1.1), CLICK):
        expected = [np.convolve(audio, response) for response in responses]
        np.testing.assert_allclose(convolved(audio, responses), expected, atol=1e-3)


@pytest.mark.parametrize("rate", [8_000, RATE, 44_100])
def test_pitch_and_tempo_move_apart(rate):
    for hz, semitones, stretch in np.random.default_rng(rate).uniform([55, -12, 0.5], [900, 12, 2], (6, 3)):
        for shift in (Shift(semitones, stretch), Shift(0, stretch), Shift(semitones)):
            shifted = shift.apply(tone(hz, 1, rate), rate)
            assert len(shifted) == round(rate * shift.stretch)
            found_hz = np.abs(np.fft.rfft(shifted * np.hanning(len(shifted)), 1 << 17))
            near = slice(found_hz.argmax() - 1, found_hz.argmax() + 2)
            before, top, after = np.log(found_hz[near])
            found_hz = (
                (near.start + 1 + (before - after) / (2 * (before - 2 * top + after))) * rate / (1 << 17)
            )
            assert 1_200 * np.log2(found_hz / hz) == pytest.approx(100 * shift.semitones, abs=5)
            assert np.ptp(np.abs(scipy.signal.hilbert(shifted))[rate // 8 : -rate // 8]) < 0.05


@pytest.mark.parametrize("stretch", [0.5, 0.8, 1.25, 2])
def test_a_stretch_plays_each_attack_once_and_on_time(stretch):
    clicks, at = silence(3), np.arange(3_000, 45_000, 4_111)
    clicks[at] = 1
    stretched = Shift(0, stretch).apply(clicks, RATE)
    np.testing.assert_allclose(np.flatnonzero(stretched), at * stretch, atol=0.06 * RATE)
    assert stretched[stretched > 0].min() > 0.99
    assert Shift(0, stretch).apply(np.append(silence(0.5), CLICK), RATE).any()


def test_a_band_limit_is_3_db_down_at_its_edges():
    limit, response = BandLimit(300, 3_400), np.append(CLICK, silence(1)[1:])
    gains_db = 20 * np.log10(
        np.abs(np.fft.rfft(limit.apply(response, RATE)))[[300, 1_000, 3_400, 150, 6_000]]
    )
    np.testing.assert_allclose(gains_db[:3], [-3, 0, -3], atol=0.05)
    assert gains_db[3:].max() < -45


@pytest.mark.parametrize("name", ["mp3", "opus", "aac"])
@pytest.mark.parametrize("rate", [RATE, 44_100])
def test_a_codec_keeps_the_timing_and_harms_more_at_a_lower_bit_rate(name, rate):
    audio = 1_000 * filtered(noise(0.5), rate, np.array([2_000, 3_000]), np.array([0, -60]))
    poor, good = (Codec(name, kbps).apply(audio, rate) for kbps in (12, 96))
    assert len(poor) == len(good) == len(audio) == scipy.signal.correlate(good, audio).argmax() + 1
    assert np.std(good - audio) < min(0.25 * audio.std(), 0.7 * np.std(poor - audio))
