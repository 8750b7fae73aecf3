"""The physics of space, against formulas and against pyroomacoustics."""

import numpy as np
import pyroomacoustics
import pytest
import scipy.signal
from pyroomacoustics.experimental import measure_rt60
from sounds import RATE, band_db, tone

from solomix.audio.space.layouts import MONO, Ambisonics, Array, Head, Sofa, Stereo, diffuse_noise
from solomix.audio.space.position import Position
from solomix.audio.space.propagation import Space
from solomix.audio.space.shoebox import Shoebox

CLICK = np.ones(1, np.float32)
ROOM = Shoebox((7.0, 5.5, 3.1), (3.2, 2.6, 1.4), 0.5, seed=1)
TETRAHEDRON = Array(((0.1, 0.1, 0.1), (0.1, -0.1, -0.1), (-0.1, 0.1, -0.1), (-0.4, -0.1, 0.1)))


def noise(seconds):
    return np.random.default_rng(0).standard_normal(round(seconds * RATE)).astype(np.float32)


def positions(count, distances_m=(0.8, 1.3)):
    drawn = np.random.default_rng(0).uniform(
        [-180, -80, distances_m[0]], [180, 80, distances_m[1]], (count, 3)
    )
    return [Position(*row) for row in drawn]


def unit_vector(azimuth_deg, elevation_deg):
    azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
    return np.array(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )


def intensity_error_deg(audio, azimuth_deg, elevation_deg):
    w, y, z, x = audio.astype(float)
    intensity = np.array([w @ x, w @ y, w @ z])
    cosine = intensity @ unit_vector(azimuth_deg, elevation_deg) / np.linalg.norm(intensity)
    return np.degrees(np.arccos(min(1, cosine)))


def peak_sample(response):
    return np.abs(scipy.signal.resample(response, 32 * len(response))).argmax() / 32


def test_ambisonic_intensity_points_at_the_source():
    for at in positions(20):
        free = Space(Ambisonics(), None, RATE).placed(noise(0.1), at, 0)
        assert intensity_error_deg(free, *at[:2]) < 0.1
        assert np.sum(free[1:] ** 2) == pytest.approx(np.sum(free[0] ** 2), rel=1e-4)  # SN3D
    hall = Shoebox((12.0, 10.0, 7.0), (6.3, 4.6, 3.4), 0.5)
    for at in positions(10):
        assert intensity_error_deg(Space(Ambisonics(), hall, RATE).placed(noise(1), at, 0), *at[:2]) < 5


def reference_responses(at, max_order):
    room = pyroomacoustics.ShoeBox(ROOM.size_m, RATE, max_order=max_order)
    room.add_microphone_array(np.add(ROOM.listener_m, TETRAHEDRON.microphones_m).T)
    room.add_source(ROOM.listener_m + at.distance_m * unit_vector(*at[:2]))
    room.compute_rir()
    return room


def test_delays_and_gains_between_microphones_agree_with_pyroomacoustics():
    for at in positions(12):
        theirs = [responses[0] for responses in reference_responses(at, 0).rir]
        ours = Space(TETRAHEDRON, ROOM, RATE).placed(CLICK, at, 0, until_s=0)
        np.testing.assert_allclose(
            *(np.diff([peak_sample(each) for each in one]) for one in (ours, theirs)), atol=0.1
        )
        gains_db = [
            [band_db(np.pad(each, (0, 2_000 - len(each))), 500, 4_000) for each in one]
            for one in (ours, theirs)
        ]
        np.testing.assert_allclose(*np.diff(gains_db), atol=0.2)


def test_early_echoes_come_from_the_images_that_pyroomacoustics_finds():
    [at] = positions(1)
    theirs = reference_responses(at, 2).sources[0].images.T - ROOM.listener_m
    ours = ROOM.images_m(at.points_m(np.zeros(1)))[0]
    assert (
        len(ours) == len(theirs) and np.linalg.norm(ours[:, None] - theirs, axis=2).min(axis=0).max() < 1e-4
    )
    response, paths_m = (
        Space(MONO, ROOM, RATE).placed(CLICK, at, 0)[0],
        np.sort(np.linalg.norm(theirs, axis=1)),
    )
    first_echo = round((paths_m[1] - paths_m[0]) / 343 * RATE)
    assert np.flatnonzero(np.abs(response) > 1e-4)[:2].tolist() == [0, first_echo]


def test_a_room_decays_at_its_rt60_and_is_as_loud_as_sabine_says():
    rng, errors_db = np.random.default_rng(0), []
    for at in positions(25):
        size_m, rt60_s = rng.uniform([4, 4, 3], [15, 15, 6]), rng.uniform(0.2, 1.5)
        room = Shoebox(tuple(size_m), tuple(size_m / 2 + 0.1), rt60_s, int(rng.integers(1e9)))
        [response] = Space(MONO, room, RATE).placed(CLICK, at, 0)
        assert measure_rt60(response, RATE, decay_db=30) == pytest.approx(rt60_s, rel=0.1)
        critical_m = 0.057 * np.sqrt(size_m.prod() / rt60_s)
        ratio = response[0] ** 2 / np.sum(response[1:] ** 2)
        errors_db.append(10 * np.log10(ratio) - 20 * np.log10(critical_m / at.distance_m))
    assert abs(np.mean(errors_db)) < 1


def test_the_tail_is_diffuse_across_channels():
    pair = diffuse_noise(Array(((0.05, 0, 0), (-0.05, 0, 0))), RATE)
    hz, cross = scipy.signal.csd(*pair, RATE, nperseg=64)
    coherence = cross.real / scipy.signal.welch(pair[0], RATE, nperseg=64)[1]
    np.testing.assert_allclose(coherence[1:28], np.sinc(2 * hz * 0.1 / 343)[1:28], atol=0.07)
    tail = Space(Ambisonics(), Shoebox(ROOM.size_m, ROOM.listener_m, 3), RATE).placed(
        CLICK, Position(0, 0, 1), 0
    )
    covariance = np.cov(tail[:, RATE // 10 :])
    np.testing.assert_allclose(covariance / covariance[0, 0], np.diag([1, 1 / 3, 1 / 3, 1 / 3]), atol=0.04)


@pytest.mark.parametrize("room", [None, ROOM], ids=["free", "room"])
@pytest.mark.parametrize("layout", [Stereo(), Ambisonics(), Head(), TETRAHEDRON], ids=lambda each: each.name)
def test_a_moving_source_does_not_click(layout, room):
    smooth = tone(500, 1) * np.hanning(RATE).astype(np.float32)
    for channel in Space(layout, room, RATE).placed(smooth, Position(-60, 10, 1, 120, -20, 1), 0):
        assert band_db(channel, 1_500, 8_000) - band_db(channel, 0, 1_500) < -70


def test_a_moving_source_is_where_its_position_says_and_keeps_its_sound():
    audio = noise(2)
    moved = Space(Ambisonics(), None, RATE).placed(audio, Position(150, -20, 1, 45, 20, 0.5), 0)
    for time_s in (0.1, 0.8, 1.9):
        moment = slice(round(time_s * RATE) - 160, round(time_s * RATE) + 160)
        assert intensity_error_deg(moved[:, moment], 150 + 45 * time_s, -20 + 20 * time_s) < 1
    np.testing.assert_allclose(
        moved[0, : len(audio)], audio / (1 + np.arange(len(audio)) / RATE / 2), atol=0.02
    )


def assert_left_is_first_and_louder(layout):
    left, right = Space(layout, None, RATE).placed(np.pad(CLICK, (0, 200)), Position(90, 0, 2), 0)
    lows = scipy.signal.sosfilt(scipy.signal.butter(4, 1_500, output="sos", fs=RATE), [right, left])
    lag = scipy.signal.correlate(*lows).argmax() - len(left) + 1
    assert 0.55 < 1_000 * lag / RATE < 0.85  # Woodworth gives 0.66 ms
    assert band_db(left, 3_000, 6_000) - band_db(right, 3_000, 6_000) > 6
    assert abs(peak_sample(left) - layout.lead_samples(RATE)) < 0.001 * RATE


def test_a_sound_at_the_left_reaches_that_ear_first_and_louder():
    assert_left_is_first_and_louder(Head())
    left, right = Space(Stereo(), None, RATE).placed(CLICK, Position(90, 0, 1), 0)
    assert left[0] > 1 and abs(right[0]) < 1e-6


def test_a_measured_head_does_too(real_data):
    assert_left_is_first_and_louder(Sofa(str(real_data / "kemar.sofa"), ""))
