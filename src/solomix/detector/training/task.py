"""The detector's batches, loss and validation."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn
from torch.nn import functional

from solomix.corpus.bank import Bank
from solomix.detector.training.clips import for_training, for_validation
from solomix.detector.training.config import DetectorConfig
from solomix.detector.training.examples import BAND_CENTRES_HZ, alone_and_mixed, recorder_response, stacked
from solomix.detector.training.network import CLASSES, FRAME_OUTPUTS, DetectorNetwork
from solomix.detector.training.sampler import SoloSampler
from solomix.engine.local import in_batches
from solomix.training.muon import Muon

BATCHES_PER_POOL = 16  # examples are drawn a pool at a time, and batched with others of their length
MEAN_PC = 2.5
MIN_CLIPS_PER_CLASS = 5
NARROW_ROWS = 2
NARROW_BANDS = torch.from_numpy(BAND_CENTRES_HZ < 3_800).float()


class Batch(NamedTuple):
    """Rows alternate: a target alone, then the same target with interference."""

    level: Tensor
    valid: Tensor
    frame_targets: Tensor
    p_clean: Tensor
    pc: Tensor


class DetectorTask:
    def __init__(self, bank: Bank, clips: pl.DataFrame, config: DetectorConfig) -> None:
        self.bank, self.config, seed = bank, config, config.schedule.seed
        starts = config.data.scenes_from_step, config.data.synthetic_pairs_from_step
        firsts = [step * config.optimiser.pairs_per_batch for step in starts]
        self.sampler = SoloSampler(bank, for_training(clips, config.data), seed, True, *firsts)
        self.labels = clips.select("p_clean", "pc").to_numpy().astype(np.float32)
        self.classes = _one_hot_classes(clips)
        self.pool: tuple[int, list[Batch]] = (-1, [])
        held_out = SoloSampler(bank, for_validation(clips), seed, augment=False)
        self.validation = self._batches(held_out, range(config.data.validation_pairs))

        torch.manual_seed(seed)
        network = DetectorNetwork(**vars(config.network))
        self.model: nn.Module = network
        matrices = network.hidden_matrices()
        rest = [weight for weight in network.parameters() if all(weight is not other for other in matrices)]
        rate, decay = config.optimiser.learning_rate, config.optimiser.weight_decay
        self.optimisers: list[torch.optim.Optimizer] = [
            Muon(matrices, rate, decay),
            torch.optim.AdamW(rest, rate, weight_decay=0),
        ]

    def batch(self, index: int) -> Batch:
        pool, position = divmod(index, BATCHES_PER_POOL)
        if pool != self.pool[0]:
            size = BATCHES_PER_POOL * self.config.optimiser.pairs_per_batch
            batches = self._batches(self.sampler, range(pool * size, (pool + 1) * size))
            self.pool = pool, [batches[i] for i in np.random.default_rng(pool).permutation(len(batches))]
        return self.pool[1][position]

    def _batches(self, sampler: SoloSampler, indexes: range) -> list[Batch]:
        pairs = []
        for index in indexes:
            example = sampler(index)
            response = recorder_response(np.random.default_rng(index)) if sampler.augment else 1.0
            pairs.append(
                (alone_and_mixed(example, self.bank, self.classes, response), example.source_rows[0])
            )
        pairs.sort(key=lambda pair: max(len(view.level) for view in pair[0]))
        return [
            Batch(
                *stacked([view for views, _ in group for view in views]),
                *torch.from_numpy(self.labels[[row for _, row in group]]).T,
            )
            for group in in_batches(pairs, self.config.optimiser.pairs_per_batch)
        ]

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        # A few rows come again as if saved at 8 kHz, and should get the same answer.
        narrow = batch.level[:NARROW_ROWS] * NARROW_BANDS.to(batch.level.device)
        outputs = model(torch.cat([batch.level, narrow]), torch.cat([batch.valid, batch.valid[:NARROW_ROWS]]))
        clip, frames = (output[: len(batch.level)].float() for output in outputs[:2])
        drift = functional.smooth_l1_loss(
            outputs[0][len(batch.level) :].float(), clip[:NARROW_ROWS], beta=0.5
        )
        (alone, alone_pc), (mixed, mixed_pc) = clip[0::2].T, clip[1::2].T
        cross_entropy = functional.binary_cross_entropy_with_logits
        verdict = cross_entropy(alone, batch.p_clean) + cross_entropy(mixed, torch.zeros_like(mixed))
        # Whatever a recording already holds, adding a source can only make it more complex.
        order = functional.softplus(mixed - alone).mean()
        pc = batch.pc - MEAN_PC
        teacher = functional.smooth_l1_loss(alone_pc, pc, beta=0.5) + (pc + 0.5 - mixed_pc).relu().mean() / 2
        return verdict / 2 + order / 4 + teacher / 2 + drift / 6 + _frame_loss(frames, batch)

    def validation_scores(self, model: nn.Module) -> np.ndarray:
        """(pairs, 2): the uncalibrated score of each held-out target, alone and mixed."""
        device = next(model.parameters()).device
        outputs = torch.cat(
            [model(batch.level.to(device), batch.valid.to(device))[0] for batch in self.validation]
        )
        return blended(outputs, self.config.teacher.weight).reshape(-1, 2).cpu().numpy()

    def validate(self, model: nn.Module) -> dict[str, float]:
        scores = self.validation_scores(model)
        auc = float(roc_auc_score(np.tile([1, 0], len(scores)), scores.ravel()))
        pc = torch.cat([batch.pc for batch in self.validation]).numpy()
        agreement = float(spearmanr(scores[:, 0], -pc).statistic) if np.ptp(pc) else 0.0
        return {"auc": auc, "teacher_agreement": agreement, "score": auc + agreement / 10}


def _frame_loss(frames: Tensor, batch: Batch) -> Tensor:
    solo, shared, classes = frames.split(FRAME_OUTPUTS, 2)
    is_solo, true_shared, true_classes = batch.frame_targets.split(FRAME_OUTPUTS, 2)
    overlap = functional.binary_cross_entropy_with_logits(solo, is_solo, reduction="none").mean(2)
    overlap = overlap + 2 * functional.smooth_l1_loss(shared, 5 * true_shared, reduction="none").mean(2)
    naming = -(true_classes * classes.log_softmax(2)).sum(2)
    # Labels of overlap hold only if the target was alone to begin with.
    losses = overlap * batch.p_clean.repeat_interleave(2)[:, None] + naming / 5
    return ((losses * batch.valid).sum(1) / batch.valid.sum(1)).mean()


def _one_hot_classes(clips: pl.DataFrame) -> np.ndarray:
    counts = clips.filter(~pl.col("held_out"))["label"].drop_nulls().value_counts()
    common = counts.filter(pl.col("count") >= MIN_CLIPS_PER_CLASS).sort("count", "label", descending=True)
    numbers = {label: number for number, label in enumerate(common["label"].head(CLASSES))}
    return np.eye(CLASSES + 1, CLASSES, dtype=np.float32)[
        [numbers.get(label, CLASSES) for label in clips["label"]]
    ]


def blended(clip_outputs: Tensor, teacher_weight: float) -> Tensor:
    return clip_outputs[:, 0] - teacher_weight * clip_outputs[:, 1]
