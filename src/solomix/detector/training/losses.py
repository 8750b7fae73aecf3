"""What the detectors are asked to get right."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from solomix.detector.training.examples import NO_SOURCE
from solomix.detector.training.network import Outputs, Views

TYPICAL_PC = 2.5
YAMNET_WEIGHT, AUDIOBOX_WEIGHT = 2.0, 0.3
IDENTITY_SHARPNESS, IDENTITY_EVEN_ODDS = 8.0, 0.5  # from the cosine of two frames to a logit of one source


class Batch(NamedTuple):
    """Rows alternate: a target alone, then with other sources. The last four have a row for each pair."""

    valid: Tensor
    level: Tensor
    log_mel: Tensor
    is_solo: Tensor
    shared: Tensor
    source: Tensor
    audiobox: Tensor
    p_clean: Tensor
    pc: Tensor
    sources: Tensor
    cause: Tensor


def total_loss(views: Views, batch: Batch) -> Tensor:
    """`views` may have more rows than `batch`: its first rows again, as if saved at 8 kHz."""
    count = len(batch.valid)
    small, weights = Outputs(*(output[:count] for output in views.small)), views.weights[:count]
    drift = sum(
        functional.smooth_l1_loss(scores[count:], scores[: len(scores) - count], beta=0.5)
        for scores in (views.small.single, views.small.pc)
    )
    was_asked = weights * batch.audiobox.any(2)
    loss = _label_loss(small, batch) + drift / 12
    loss = loss + AUDIOBOX_WEIGHT * _feature_loss(views.as_audiobox[:count], batch.audiobox, was_asked)
    if views.large is None or views.yamnet is None:
        return loss
    verdicts = cross_entropy(small.single, views.large.single.detach().sigmoid())
    frames = cross_entropy(small.solo, views.large.solo.detach().sigmoid(), reduction="none")
    loss = loss + verdicts / 2 + _over_frames(frames, batch.valid) / 3
    loss = loss + YAMNET_WEIGHT * _feature_loss(views.as_yamnet[:count], views.yamnet, weights)
    return loss + _label_loss(views.large, batch)


def _label_loss(outputs: Outputs, batch: Batch) -> Tensor:
    alone, mixed = outputs.single[0::2], outputs.single[1::2]
    verdict = cross_entropy(alone, batch.p_clean) + cross_entropy(mixed, torch.zeros_like(mixed))
    # Whatever a recording already holds, adding a source can only make it more complex.
    order = functional.softplus(mixed - alone).mean()
    pc = batch.pc - TYPICAL_PC
    teacher = functional.smooth_l1_loss(outputs.pc[0::2], pc, beta=0.5)
    teacher = teacher + (pc + 0.5 - outputs.pc[1::2]).relu().mean() / 2

    # The other labels hold only if the target was alone to begin with.
    counting = cross_entropy(outputs.three[1::2], (batch.sources > 2).float(), reduction="none")
    counting = counting + functional.cross_entropy(outputs.cause[1::2], batch.cause.long(), reduction="none")
    p_clean = batch.p_clean.repeat_interleave(2)[:, None]
    overlap = cross_entropy(outputs.solo, batch.is_solo, reduction="none")
    overlap = overlap + 2 * functional.smooth_l1_loss(
        outputs.shared, 5 * batch.shared, reduction="none"
    ).mean(2)
    frames = _over_frames(overlap * p_clean, batch.valid) + _identity_loss(outputs, batch, p_clean) / 3
    return verdict / 2 + order / 4 + teacher / 2 + (counting * batch.p_clean).mean() / 8 + frames


def _identity_loss(outputs: Outputs, batch: Batch, p_clean: Tensor) -> Tensor:
    """Two frames of a clip should have like identities if, and only if, one source dominates both."""
    logits = (outputs.identity @ outputs.identity.mT).float().sub(IDENTITY_EVEN_ODDS) * IDENTITY_SHARPNESS
    is_same = (batch.source[:, :, None] == batch.source[:, None]).float()
    is_known = (batch.source != NO_SOURCE).float()
    shares = is_known / is_known.sum(1, keepdim=True).clamp(min=1)
    # Most pairs are of one source, so the others count for more.
    weights = (shares * p_clean)[:, :, None] * shares[:, None] * (4 - 3 * is_same)
    return cross_entropy(logits, is_same, weights, reduction="sum") / len(logits)


def _feature_loss(estimates: Tensor, features: Tensor, weights: Tensor) -> Tensor:
    errors = (estimates.float() - features.float()).square().mean(2)
    return (errors * weights).sum() / weights.sum().clamp(min=100)


def _over_frames(losses: Tensor, valid: Tensor) -> Tensor:
    return ((losses * valid).sum(1) / valid.sum(1)).mean()
