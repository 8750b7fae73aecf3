"""The detector's batches and validation."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score
from torch import Tensor, nn

from solomix.corpus.bank import Bank
from solomix.corpus.sources import read_sources
from solomix.detector.training.clips import for_training, for_validation, with_soft_labels
from solomix.detector.training.config import DetectorConfig
from solomix.detector.training.examples import BAND_CENTRES_HZ, Pair, Recorder, Renderer, stacked
from solomix.detector.training.losses import Batch, total_loss
from solomix.detector.training.network import DetectorNetwork, Views, blended
from solomix.detector.training.sampler import INSTRUMENT, SYNTHESISED, TALKER, SoloSampler, Variety
from solomix.detector.training.teachers import ask_audiobox
from solomix.engine.local import in_batches
from solomix.errors import SolomixError
from solomix.models.pretrained.yamnet import load_yamnet
from solomix.models.pretrained.yamnet_network import Maps, YamnetNetwork
from solomix.models.seeding import seeded
from solomix.training.muon import Muon

BATCHES_PER_POOL = 32  # examples are drawn a pool at a time, and batched with others of their length
NARROW_ROWS = 2
NARROW_BANDS = torch.from_numpy(BAND_CENTRES_HZ < 3_800).float()
TRAINING_VARIETY = Variety(augment=True, scene_chance=0.16, turns_chance=0.2, pair_chance=0.65)
MIXTURES = "mixtures"
# The smaller validation sets: their targets, and what those meet.
CHECKS = {
    "talkers": (pl.col("family") == TALKER, Variety(pair_chance=1, turns_chance=0.3)),
    "instruments": (pl.col("family") == INSTRUMENT, Variety(pair_chance=1, turns_chance=0.3)),
    "synthesised": (pl.col("family") == SYNTHESISED, Variety(pair_chance=1, turns_chance=0.3)),
    "turns": (None, Variety(turns_chance=1)),
    "unfamiliar": (pl.col("is_unfamiliar"), Variety()),
}
CHECK_SHARE = 0.2  # the size of each, beside the mixtures


class DetectorTask:
    def __init__(self, bank: Bank, clips: pl.DataFrame, config: DetectorConfig) -> None:
        self.config, data, seed = config, config.data, config.schedule.seed
        yamnet = load_yamnet() if config.teacher.yamnet else None
        features: dict[int, np.ndarray] = {}
        if config.teacher.audiobox:
            clips, features = ask_audiobox(bank, clips, config.schedule.bfloat16)
        self.clips = clips = with_soft_labels(clips, config.teacher)
        self.labels = clips.select("p_clean", "pc").to_numpy()
        self.render = Renderer(bank, yamnet, features)
        variety = TRAINING_VARIETY._replace(
            first_scene=data.scenes_from_step * config.optimiser.pairs_per_batch,
            first_pair=data.synthetic_pairs_from_step * config.optimiser.pairs_per_batch,
            drill_chance=data.drill_share,
            first_drill=data.drills_from_step * config.optimiser.pairs_per_batch,
            rooms=tuple(read_sources([Path(data.rooms)])["path"]) if data.rooms else (),
        )
        self.sampler = SoloSampler(bank, for_training(clips, data), seed, variety)
        self.pool: tuple[int, list[Batch]] = (-1, [])
        self.validation = {
            MIXTURES: self._batches(
                SoloSampler(bank, for_validation(clips), seed), range(data.validation_pairs)
            )
        }
        for name, (is_target, variety) in CHECKS.items():
            with suppress(SolomixError):  # the corpus has too few such clips
                sampler = SoloSampler(bank, for_validation(clips, is_target), seed + 1, variety)
                self.validation[name] = self._batches(
                    sampler, range(1 + int(CHECK_SHARE * data.validation_pairs))
                )

        sizes = config.network.model_dump()
        if yamnet is None:
            del sizes["large_blocks"]
        with seeded(seed):
            network = DetectorNetwork(**sizes)
            # YAMNet is no part of the model, so that no checkpoint holds its weights.
            self.yamnet = YamnetNetwork(yamnet) if yamnet else None
        self.model: nn.Module = network
        if self.yamnet and network.large:
            self.yamnet.to(torch.bfloat16 if config.schedule.bfloat16 else torch.float32)
            self.yamnet.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            network.large.components.fit(self._yamnet_features(range(BATCHES_PER_POOL)))
        matrices = network.hidden_matrices()
        rest = [weight for weight in network.parameters() if all(weight is not other for other in matrices)]
        rate, decay = config.optimiser.learning_rate, config.optimiser.weight_decay
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.Muon(matrices, rate, decay, adjust_lr_fn="match_rms_adamw")
            if config.schedule.bfloat16
            else Muon(matrices, rate, decay),
            torch.optim.AdamW(rest, rate, weight_decay=0, fused=True),
        ]

    def batch(self, index: int) -> Batch:
        pool, position = divmod(index, BATCHES_PER_POOL)
        if pool != self.pool[0]:
            size = BATCHES_PER_POOL * self.config.optimiser.pairs_per_batch
            batches = self._batches(self.sampler, range(pool * size, (pool + 1) * size))
            self.pool = pool, [batches[i] for i in np.random.default_rng(pool).permutation(len(batches))]
        return self.pool[1][position]

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        level = batch.level.flatten(1, 2)
        level = torch.cat([level, level[:NARROW_ROWS] * NARROW_BANDS.to(level.device)])
        valid = torch.cat([batch.valid, batch.valid[:NARROW_ROWS]])
        return total_loss(model(level, valid, self._maps(batch.log_mel)), batch)

    def views(self, model: nn.Module, batch: Batch) -> Views:
        device = next(model.parameters()).device
        with torch.autocast(device.type, torch.bfloat16, enabled=self.config.schedule.bfloat16):
            level, valid = batch.level.flatten(1, 2).to(device), batch.valid.to(device)
            return model(level, valid, self._maps(batch.log_mel.to(device)))

    def scores(self, model: nn.Module, batches: Sequence[Batch]) -> np.ndarray:
        """(detectors, pairs, 2): the small and any large detector's uncalibrated score, alone and mixed."""
        scores = []
        for views in (self.views(model, batch) for batch in batches):
            outputs = [views.small, views.combined()] if views.large else [views.small]
            scores.append(torch.stack([blended(each, self.config.teacher.weight) for each in outputs]))
        return torch.cat(scores, 1).unflatten(1, (-1, 2)).cpu().numpy()

    def validate(self, model: nn.Module) -> dict[str, float]:
        """The ROC AUC of each set. In the score, the mixtures count as much as the other sets together."""
        scores = {name: self.scores(model, batches) for name, batches in self.validation.items()}
        pc = torch.cat([batch.pc for batch in self.validation[MIXTURES]]).numpy()
        figures, totals = dict[str, float](), []
        for number, prefix in enumerate(("", "large_")[: len(scores[MIXTURES])]):
            aucs = {name: _auc(each[number]) for name, each in scores.items()}
            auc, alone = aucs.pop(MIXTURES), scores[MIXTURES][number, :, 0]
            agreement = float(spearmanr(alone, -pc).statistic) if np.ptp(pc) else 0.0
            own = {"auc": auc, "teacher_agreement": agreement} | aucs
            figures |= {prefix + name: value for name, value in own.items()}
            totals.append((auc + np.mean([*aucs.values()] or auc)) / 2 + agreement / 10)
        return figures | {"score": float(np.mean(totals))}

    def _batches(self, sampler: SoloSampler, indexes: range) -> list[Batch]:
        pairs: list[Pair] = []
        for index in indexes:
            recorder = Recorder.drawn(np.random.default_rng(index)) if sampler.variety.augment else Recorder()
            pairs.append(self.render(sampler(index), recorder))
        pairs.sort(key=lambda pair: max(len(pair.alone.level), len(pair.mixed.level)))
        return [
            Batch(
                *stacked([view for pair in group for view in pair[:2]]),
                *torch.tensor([(*self.labels[row], *labels) for _, _, row, *labels in group]).float().T,
            )
            for group in in_batches(pairs, self.config.optimiser.pairs_per_batch)
        ]

    def _maps(self, log_mel: Tensor) -> Maps | None:
        if self.yamnet is None:
            return None
        weight = next(self.yamnet.to(log_mel.device).parameters())
        return self.yamnet(log_mel.flatten(1, 2).to(weight.dtype))

    def _yamnet_features(self, indexes: range) -> Tensor:
        features = []
        for batch in map(self.batch, indexes):
            maps = self._maps(batch.log_mel)
            assert maps is not None
            features.append(torch.cat([maps.middle, maps.late], 3).mean(2)[batch.valid[:, ::2] > 0])
        return torch.cat(features).float()


def _auc(scores: np.ndarray) -> float:
    return float(roc_auc_score(np.tile([1, 0], len(scores)), scores.ravel()))
