"""The measures of one clip, against references that share no code with them."""

import numpy as np
import pyloudnorm
import pytest
import soxr
from scipy import signal
from sounds import RATE, tone

from solomix.curation.audit.quality import Meter


def measured(audio, rate=RATE, block=1 << 20):
    meter, frames = Meter(), (np.rint(audio * 32767) / 32768).astype(np.float32).reshape(len(audio), -1)
    for start in range(0, len(frames), block):
        meter.add(frames[start : start + block], rate)
    return meter.finish()


def noise(seconds, rate=RATE, rms=0.1):
    return np.random.default_rng(0).normal(0, rms, round(seconds * rate))


def low_passed(audio, hz, order, rate=RATE):
    return signal.sosfilt(signal.butter(order, hz, fs=rate, output="sos"), audio)


@pytest.mark.parametrize("rate", [11_025, 16_000, 44_100])
def test_loudness_is_that_of_the_standard_in_blocks_of_any_size(rate):
    mono = low_passed(noise(13, rate), 900, 1, rate) * np.linspace(0, 1, 13 * rate)
    stereo = np.c_[mono, -0.5 * mono]
    found = measured(stereo, rate)
    assert found[:2] == (rate, 2) and found == measured(stereo, rate, block=7_001)
    assert found.loudness_lufs == pytest.approx(pyloudnorm.Meter(rate).integrated_loudness(stereo), abs=0.2)


@pytest.mark.parametrize("gain", [1, 0.05])
@pytest.mark.parametrize("wave", [noise(3, rms=0.5), 2 * tone(440, 3, peak=1)], ids=["noise", "tone"])
def test_clipped_samples_are_counted_at_any_level_and_in_any_channel(wave, gain):
    stereo = np.c_[noise(3), gain * wave.clip(-1, 1)]
    assert measured(stereo).clipped_share == pytest.approx(np.mean(np.abs(wave) >= 1), rel=0.03)


@pytest.mark.parametrize("hz", [30, 100, 440, 1000, 2000, 4000])
def test_a_full_scale_tone_and_a_square_wave_are_not_clipped(hz):
    wave = tone(hz, 2, peak=1)
    assert measured(wave).clipped_share == measured(np.where(wave < 0, -0.5, 0.5)).clipped_share == 0


@pytest.mark.parametrize("own_rate", [4_000, 8_000, 22_050, 32_000])
def test_upsampled_sound_has_the_bandwidth_that_it_had(own_rate):
    audio = soxr.resample(noise(2, own_rate), own_rate, 48_000)
    assert measured(audio, 48_000).bandwidth_hz == pytest.approx(own_rate / 2, rel=0.06)


@pytest.mark.parametrize(("hz", "order"), [(80, 2), (150, 4), (250, 4), (200, 8)])
def test_a_rumble_and_a_tone_are_not_cut_off(hz, order):
    slope = 1 / np.hypot(
        1, (np.fft.rfftfreq(3 * RATE, 1 / RATE) / hz) ** order
    )  # 6 dB an octave for each order
    rumble = np.fft.irfft(np.fft.rfft(noise(3)) * slope)
    assert measured(rumble / np.abs(rumble).max()).bandwidth_hz == RATE / 2
    assert measured(tone(7.3 * hz, 3)).bandwidth_hz == RATE / 2


def test_the_floor_is_measured_between_events_and_without_padding():
    hiss = noise(4, rms=0.01)
    floor_db = pyloudnorm.Meter(RATE).integrated_loudness(hiss) + 0.691
    hiss[RATE : 2 * RATE] *= 10 ** (12 / 20)
    found = measured(np.pad(hiss, RATE))
    assert (found.noise_floor_db, found.snr_db) == pytest.approx((floor_db, 12), abs=0.8)
    assert measured(noise(4) * np.geomspace(1, 0.01, 4 * RATE)).snr_db is None  # a decay has no steady floor


def test_dropouts_are_gaps_in_a_sound_and_not_pauses_between_sounds():
    audio = np.pad(noise(3), RATE)
    assert measured(audio).dropouts == 0
    for start, size in ((20_000, 80), (30_000, 512), (50_000, 3_000)):
        audio[start : start + size] = 0
    assert measured(audio).dropouts == 3
    assert measured(tone(900, 3) * (np.arange(3 * RATE) // 2_000 % 2)).dropouts == 0


@pytest.mark.parametrize("rate", [100, 1_000, 1_500, 2_000, 192_000])
@pytest.mark.parametrize("size", [1, 50, 4_000])
def test_any_clip_can_be_measured(rate, size):
    assert measured(np.zeros(size), rate).loudness_lufs is None
    assert 0 < measured(noise(size / rate, rate), rate).bandwidth_hz <= rate / 2
