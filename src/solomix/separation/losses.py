"""Losses for separators, in dB: for a known target, and MixIT's for outputs in no set order."""

import torch
from torch import Tensor

MAX_SNR_DB = 30.0
SILENCE_DB = 20.0  # how far under the mixture an output must be to count as silent
TINY = 1e-8


def snr_loss(references: Tensor, estimates: Tensor, mixture: Tensor) -> Tensor:
    """Negative SNR over the last axis, softly capped. For a silent reference, the mixture sets the scale."""
    error = (references - estimates).square().sum(-1)
    return _in_db(error, references.square().sum(-1), mixture.square().sum(-1))


def _in_db(error: Tensor, energy: Tensor, mixture_energy: Tensor) -> Tensor:
    is_silent = energy == 0
    energy = torch.where(is_silent, mixture_energy, energy) + TINY
    return 10 * torch.log10(error / energy + 10 ** (-torch.where(is_silent, SILENCE_DB, MAX_SNR_DB) / 10))


def si_sdr_db(references: Tensor, estimates: Tensor, limit_db: float = 60.0) -> Tensor:
    """Softly held within ±`limit_db`. Silence on either side gets the lowest score."""
    energies = references.square().sum(-1) * estimates.square().sum(-1)
    return _si_sdr_db((references * estimates).sum(-1), energies, limit_db)


def _si_sdr_db(inner_product: Tensor, product_of_energies: Tensor, limit_db: float) -> Tensor:
    explained = (inner_product.square() / (product_of_energies + TINY**2)).clamp(max=1)
    floor = 10 ** (-limit_db / 10)
    return 10 * torch.log10((explained + floor) / (1 - explained + floor))


def mask_loss(masks: Tensor, targets: Tensor, mixture: Tensor) -> Tensor:
    """The mean of `snr_loss` and negative SI-SDR for a masked mixture, from powers of (..., frames, bands).

    It takes the target and the rest of the mixture to be uncorrelated.
    """
    energy, kept, output, whole = (
        each.sum((-2, -1)) for each in (targets, masks * targets, masks.square() * mixture, mixture)
    )
    error = (output - 2 * kept + energy).clamp(min=0)
    return (_in_db(error, energy, whole) - _si_sdr_db(kept, energy * output, MAX_SNR_DB)) / 2


def mixit_loss(references: Tensor, outputs: Tensor, efficient: bool = False) -> Tensor:
    """(batch, 2, samples) and (batch, outputs, samples) to (batch,): both references' loss, summed."""
    return snr_loss(references, remixed(references, outputs, efficient), references.sum(1, keepdim=True)).sum(
        1
    )


def remixed(references: Tensor, outputs: Tensor, efficient: bool = False) -> Tensor:
    """Give each output to one of the two references, and add up each one's share."""
    with torch.autocast(outputs.device.type, enabled=False):
        return assignment(references, outputs, efficient).to(outputs.dtype).to(outputs.device) @ outputs


@torch.no_grad()
def assignment(references: Tensor, outputs: Tensor, efficient: bool = False) -> Tensor:
    """(batch, 2, outputs) of zeros and ones: the best of all, or, if `efficient`, by least squares.

    A remix's error follows from the signals' inner products, so no waveform is built for any candidate.
    Near the cap that error is a small difference of large sums, hence double precision.
    """
    device = "cpu" if outputs.device.type == "mps" else outputs.device  # MPS has no double precision
    signals = torch.cat([references, outputs], 1).to(device).double()
    products = signals @ signals.mT
    own, across, between = products[:, :2, :2], products[:, :2, 2:], products[:, 2:, 2:]
    if efficient:
        fit = across @ torch.linalg.pinv(between.nan_to_num(), rtol=1e-10, hermitian=True)
        to_second = (fit[:, 1] > fit[:, 0]).double()
        return torch.stack([1 - to_second, to_second], 1)
    places = torch.arange(outputs.shape[1], device=device)
    to_second = (torch.arange(2 ** len(places), device=device)[:, None] >> places & 1).double()
    choices = torch.stack([1 - to_second, to_second])  # (2, candidates, outputs)
    energy = own.diagonal(dim1=1, dim2=2)[:, :, None]
    errors = energy + ((choices @ between[:, None] - 2 * across[:, :, None]) * choices).sum(3)
    losses = _in_db(errors.clamp(min=0), energy, own.sum((1, 2), keepdim=True))
    return choices.transpose(0, 1)[losses.sum(1).argmin(1)]


def sparsity_loss(outputs: Tensor) -> Tensor:
    """From 1/M, when one of the M outputs sounds, to 1/√M, when all are equally loud."""
    rms = (outputs.square().mean(2) + TINY**2).sqrt()
    return rms.mean(1) / rms.norm(dim=1)
