import itertools

import numpy as np
import pytest
import torch
from torchmetrics.functional.audio import scale_invariant_signal_distortion_ratio

from solomix.separation.losses import assignment, mask_loss, mixit_loss, si_sdr_db, snr_loss, sparsity_loss


def brute_force(references, outputs):
    references, outputs = references.double().numpy(), outputs.detach().double().numpy()
    totals = []
    for sides in itertools.product((0, 1), repeat=len(outputs)):
        errors = [np.sum((references[side] - outputs[np.equal(sides, side)].sum(0)) ** 2) for side in (0, 1)]
        totals.append(np.sum(10 * np.log10(errors / np.sum(references**2, axis=1) + 1e-3)))
    return min(totals)


def sources_and_outputs(seed, count, noise):
    """Sources up to 40 dB apart, in two groups, and those sources with some error."""
    torch.manual_seed(seed)
    sources = torch.randn(3, count, 2_000) * 10 ** (-2 * torch.rand(3, count, 1))
    cut = 1 + seed % (count - 1)
    references = torch.stack([sources[:, :cut].sum(1), sources[:, cut:].sum(1)], 1)
    outputs = sources + noise * sources.std(2, keepdim=True) * torch.randn_like(sources)
    return references, outputs[:, torch.randperm(count)]


@pytest.mark.parametrize("noise", [3, 0.3, 0.03, 1e-3, 0])
@pytest.mark.parametrize("count", [2, 5, 8])
def test_mixit_matches_brute_force_even_at_its_cap(count, noise):
    references, outputs = sources_and_outputs(count + 1, count, noise)
    expected = [brute_force(*pair) for pair in zip(references, outputs, strict=True)]
    np.testing.assert_allclose(mixit_loss(references, outputs), expected, atol=1e-3)
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_allclose(mixit_loss(references, outputs), expected, atol=1e-3)


def test_efficient_mixit_finds_clear_assignments_and_never_beats_the_best():
    clear, unclear = sources_and_outputs(0, 12, 1e-3), sources_and_outputs(1, 6, 3)
    assert torch.equal(assignment(*clear, efficient=True), assignment(*clear))
    assert (mixit_loss(*unclear, efficient=True) >= mixit_loss(*unclear) - 1e-4).all()


@pytest.mark.parametrize("efficient", [False, True])
def test_silent_and_repeated_signals_give_finite_gradients(efficient):
    references, outputs = sources_and_outputs(0, 4, 0.1)
    references[0, 1], references[1], outputs[2, :2], outputs[0, 1] = 0, 0, 0, outputs[0, 0]
    outputs.requires_grad_()
    (mixit_loss(references, outputs, efficient) + sparsity_loss(outputs)).sum().backward()
    assert outputs.grad.isfinite().all() and outputs.grad[0].abs().sum() > 0


def test_sparsity_runs_from_one_output_to_all():
    outputs = torch.ones(2, 4, 100)
    outputs[0, 1:] = 0
    np.testing.assert_allclose(sparsity_loss(outputs), [1 / 4, 1 / 2], atol=1e-6)


def test_an_absent_target_rewards_silence_down_to_20_db_under_the_mixture():
    mixture = torch.ones(3, 100)
    losses = snr_loss(0 * mixture, mixture * torch.tensor([[1], [0.1], [0]]), mixture)
    np.testing.assert_allclose(losses, 10 * np.log10([1.01, 0.02, 0.01]), atol=1e-4)


def test_si_sdr_agrees_with_torchmetrics_and_silence_scores_worst():
    torch.manual_seed(0)
    references = torch.randn(5, 4_000)
    estimates = 0.01 * (references + torch.logspace(-1, 0.7, 5)[:, None] * torch.randn(5, 4_000))
    expected = scale_invariant_signal_distortion_ratio(estimates, references)
    np.testing.assert_allclose(si_sdr_db(references, estimates), expected, atol=0.01)
    np.testing.assert_allclose(si_sdr_db(references, 0 * estimates), -60, atol=0.01)


def test_the_loss_on_powers_is_the_loss_on_the_samples_when_the_sounds_are_uncorrelated():
    torch.manual_seed(0)
    masks, target, other = torch.rand(3, 4, 5, 6)
    target[0] = 0
    # Each cell has two samples, one for each sound, so the sounds are exactly uncorrelated there.
    reference, mixture = (torch.stack([target, each], 3).sqrt() for each in (0 * other, other))
    reference, mixture, output = (
        each.flatten(1) for each in (reference, mixture, masks[..., None] * mixture)
    )
    expected = (snr_loss(reference, output, mixture) - si_sdr_db(reference, output, 30)) / 2
    np.testing.assert_allclose(mask_loss(masks, target, target + other), expected, atol=1e-4)
