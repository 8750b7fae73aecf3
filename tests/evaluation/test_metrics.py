import itertools

import numpy as np
import pytest
import torch
from torchmetrics.functional import audio as reference

from solomix.evaluation import assignment, metrics


def sdr(estimate, reference):
    return metrics.sdr_of_products(*metrics.products(estimate, reference))


def noisy_pair(seed):
    random = np.random.default_rng(seed)
    target = random.normal(random.uniform(-1, 1), size=(3, random.integers(50, 4000)))
    noise = random.normal(size=target.shape) * 10 ** random.uniform(-3, 1.5)
    return (random.uniform(0.5, 1.5) * target + noise).astype(np.float32), target.astype(np.float32)


@pytest.mark.parametrize("seed", range(20))
def test_metrics_agree_with_torchmetrics(seed):
    pair = noisy_pair(seed)
    tensors = [torch.from_numpy(audio).double() for audio in pair]
    expected = reference.scale_invariant_signal_distortion_ratio(*tensors).numpy()
    assert metrics.si_sdr(*pair) == pytest.approx(expected, abs=1e-5)
    assert sdr(*pair) == pytest.approx(reference.signal_noise_ratio(*tensors).numpy(), abs=1e-5)


@pytest.mark.parametrize("length", [0, 1, metrics.SAMPLES_AT_ONCE, 2 * metrics.SAMPLES_AT_ONCE + 1])
def test_products_count_every_sample_once(length):
    stems = np.random.default_rng(0).integers(-30_000, 30_000, (3, length))
    found = metrics.products(stems[0].astype(np.float32), stems[1:].astype(np.int16))
    expected = stems[1:] @ stems[0], stems[0] @ stems[0], (stems[1:] ** 2).sum(1)
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize("metric", [metrics.si_sdr, sdr])
def test_a_quiet_pair_scores_as_a_loud_one(metric):
    estimate, target = noisy_pair(0)
    assert metric(estimate * 1e-9, target * 1e-9) == pytest.approx(metric(estimate, target), abs=1e-3)


@pytest.mark.parametrize("metric", [metrics.si_sdr, sdr])
def test_silence_scores_under_noise_and_perfection_is_finite(metric):
    target, noise = np.random.default_rng(0).normal(size=(2, 16_000))
    assert metric(0 * target, target) == metric(1e-4 * target, target) == -80 < metric(noise, target) < 0
    assert metric(target, target) == 80


def smeared(seed, stems, outputs):
    random = np.random.default_rng(seed)
    sources = random.normal(size=(stems, 300)) * random.uniform(0.2, 2, (stems, 1))
    return random.dirichlet([0.4] * stems, outputs) @ sources + 0.3 * random.normal(
        size=(outputs, 300)
    ), sources


def mean_score(outputs, stems, owners):
    sums = np.stack([outputs[np.array(owners) == stem].sum(axis=0) for stem in range(len(stems))])
    return metrics.si_sdr(sums, stems).mean()


@pytest.mark.parametrize(("stems", "outputs"), [(2, 1), (2, 8), (3, 2), (3, 5), (4, 4)])
def test_the_grouping_is_the_best_of_all_remixes(stems, outputs):
    for seed in range(3):
        pair = smeared(seed, stems, outputs)
        best = max(mean_score(*pair, owners) for owners in itertools.product(range(stems), repeat=outputs))
        assert mean_score(*pair, assignment.best_grouping(*pair)) == pytest.approx(best)


def test_too_many_assignments_to_try_still_finds_a_planted_one():
    random = np.random.default_rng(0)
    outputs, owners = random.normal(size=(16, 400)), random.permutation(16) % 4
    stems = np.stack([outputs[owners == stem].sum(axis=0) for stem in range(4)])
    assert assignment.best_grouping(outputs, stems).tolist() == owners.tolist()


@pytest.mark.parametrize("seed", range(5))
def test_the_matching_agrees_with_torchmetrics(seed):
    outputs, stems = smeared(seed, 3, 3)
    best, _ = reference.permutation_invariant_training(
        torch.from_numpy(outputs)[None],
        torch.from_numpy(stems)[None],
        reference.scale_invariant_signal_distortion_ratio,
    )
    assert assignment.best_matching(outputs, stems).si_sdr.mean() == pytest.approx(best.item())


def test_fuss_counts_an_output_above_a_hundredth_of_the_quietest_stem():
    stems = np.eye(3) * [[1], [0.1], [1]]
    matching = assignment.best_matching(np.eye(3)[:2] * [[0.011], [0.009]], stems)
    assert matching.is_active.tolist() == [True, False, False]
    assert matching.si_sdr.tolist() == [80, 80, -80]
    assert matching.active_outputs == 1


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("error_db", [35, 0, -19.5, -40, -79])
def test_scores_of_float32_audio_keep_their_precision(error_db, offset, scale):
    reference = np.random.default_rng(0).normal(offset, 1, 32_000)
    error = np.hypot(1, offset) * 10 ** (error_db / 20) * np.random.default_rng(1).normal(size=len(reference))
    estimate, reference = np.float32([reference + error, reference]) * np.float32(scale)
    wide, truth = estimate.astype(float), reference.astype(float)
    for metric, target in ((sdr, truth), (metrics.si_sdr, truth * (wide @ truth) / (truth @ truth))):
        expected = 10 * np.log10(np.sum(target**2) / np.sum((wide - target) ** 2))
        assert metric(estimate, reference) == pytest.approx(expected, abs=1e-4)
