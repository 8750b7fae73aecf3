"""The quick ways of working give what the plain ones do."""

import numpy as np
import pytest

from solomix.audio import effects

LENGTHS = [1, 2, 3, 7, 127, 128, 1_000, 7_001, 50_000]


def noise(length, seed=0):
    return np.random.default_rng(seed).standard_normal(length, np.float32)


@pytest.mark.parametrize("length", LENGTHS)
def test_ffts_on_a_grid_convolve_and_filter_as_one_long_fft_does(length):
    audio, response = noise(length), noise(1 + length % 300, 1)
    np.testing.assert_allclose(effects.convolved(audio, response), np.convolve(audio, response), atol=1e-4)

    size, points_hz = effects._fft_size(length + 800), np.array([100, 3_000, 7_000])
    gains = np.interp(np.fft.rfftfreq(size, 1 / 16_000), points_hz, [1, 0.1, 10])
    expected = np.fft.irfft(np.fft.rfft(audio.astype(float), size) * gains, size)[:length]
    found = effects.filtered(audio, 16_000, points_hz, np.array([0, -20, 20]))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=2e-5)
