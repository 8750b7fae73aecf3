"""The quick ways of working give what the plain ones do."""

import numpy as np
import pytest

from solomix.audio import effects
from solomix.evaluation import metrics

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


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("error_db", [35, 0, -19.5, -40, -79])
def test_scores_of_float32_audio_keep_their_precision(error_db, offset, scale):
    reference = noise(metrics.QUICK_FROM_SAMPLES + 5) + offset
    error = np.hypot(1, offset) * 10 ** (error_db / 20) * noise(len(reference), 1)
    estimate, reference = np.float32([reference + error, reference]) * np.float32(scale)
    wide, truth = estimate.astype(float), reference.astype(float)
    for metric, target in ((metrics.sdr, truth), (metrics.si_sdr, truth * (wide @ truth) / (truth @ truth))):
        expected = 10 * np.log10(np.sum(target**2) / np.sum((wide - target) ** 2))
        assert metric(estimate, reference) == pytest.approx(expected, abs=1e-4)
