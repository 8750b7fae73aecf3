import numpy as np
import pytest
from sounds import RATE, band_db, frame_powers, save, silence, tone

from solomix.audio import synthesis
from solomix.audio.effects import Fade, Loop, Speed, convolved
from solomix.audio.rooms import Air, MeasuredRoom, Room, absorption_db_per_m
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
    heard = MeasuredRoom(str(save(tmp_path / "hall.wav", response, subtype="FLOAT")), -9).apply(CLICK, RATE)
    assert np.abs(heard).argmax() == 40
    assert direct_to_reverberant_db(heard, 80) == pytest.approx(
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
