"""The meter, against BS.1770's own figures and against pyloudnorm."""

import numpy as np
import pyloudnorm
import pytest
from scipy.signal import lfilter
from sounds import RATE, awkward_sound, silence, tone

from solomix.audio.loudness import loudness_lufs, weighted_powers

# Tables 1 and 2 of the standard, for 48 kHz.
SHELF = [1.53512485958697, -2.69169618940638, 1.19839281085285], [1, -1.69065929318241, 0.73248077421585]
HIGH_PASS = [1, -2, 1], [1, -1.99004745483398, 0.99007225036621]


@pytest.mark.parametrize(
    ("rate", "within_db"), [(8_000, 0.25), (16_000, 0.05), (44_100, 0.01), (96_000, 0.01)]
)
def test_a_full_scale_tone_reads_as_the_standard_says(rate, within_db):
    assert loudness_lufs(tone(997, 5, rate, peak=1), rate) == pytest.approx(-3.01, abs=within_db)


@pytest.mark.parametrize("seed", range(4))
def test_blocks_are_weighted_by_the_standards_filters(seed):
    audio = np.resize(awkward_sound(np.random.default_rng(seed)), 96_000) + 0.1 * tone(30, 2, 48_000)
    weighted = lfilter(*HIGH_PASS, lfilter(*SHELF, audio))
    expected = [np.mean(weighted[start : start + 19_200] ** 2) for start in range(0, 76_801, 4_800)]
    np.testing.assert_allclose(weighted_powers(audio, 48_000), expected, rtol=1e-3)


@pytest.mark.parametrize("seed", range(12))
def test_the_gates_agree_with_pyloudnorm(seed):
    rng = np.random.default_rng(seed)
    audio = np.resize(awkward_sound(rng), 12 * 48_000) * rng.choice([0.1, 1])
    expected = pyloudnorm.Meter(48_000, "DeMan").integrated_loudness(audio)
    assert loudness_lufs(audio, 48_000) == pytest.approx(expected, abs=0.01)


def test_a_sound_is_heard_to_its_end_however_short_and_silence_has_no_loudness():
    click = tone(1000, 0.01)
    alone_lufs = loudness_lufs(click, RATE)
    assert alone_lufs == pytest.approx(
        loudness_lufs(tone(1000, 5), RATE) + 10 * np.log10(0.01 / 0.4), abs=0.1
    )
    assert loudness_lufs(np.concatenate([silence(1), click]), RATE) == pytest.approx(alone_lufs, abs=0.01)
    assert loudness_lufs(silence(1), RATE) == loudness_lufs(tone(1000, 1, peak=1e-4), RATE) == -np.inf
