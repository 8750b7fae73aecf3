"""FSD50K-Solo's classifier as a task for the training loop: batches, loss, schedule and figures."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn import metrics
from torch import Tensor, nn
from torch.nn import functional

from solomix.detector.classifier_network import ClassifierNetwork
from solomix.detector.training.paper.config import PaperConfig
from solomix.detector.training.paper.examples import Examples, draw_copies
from solomix.detector.training.paper.feature_cache import cached_features, read_features
from solomix.engine.local import in_batches
from solomix.engine.progress import progress_bar
from solomix.models.pretrained.encoders import Encoder
from solomix.models.seeding import seeded
from solomix.training.loop import Schedule

WARM_UP_SHARE = 0.1
EXAMPLES_TO_STANDARDISE = 256


class PaperSchedule(Schedule):
    def rate_factor(self, step: int) -> float:
        """A linear rise, then half a cosine down to zero."""
        done, rise = step / self.steps, self.warm_up_share
        return done / rise if done < rise else (1 + math.cos(math.pi * (done - rise) / (1 - rise))) / 2


class Encoded(NamedTuple):
    features: Path
    num_samples: int


class Batch(NamedTuple):
    features: list[Tensor]
    is_single: Tensor


class PaperTask:
    def __init__(self, parts: dict[str, Examples], encoder: Encoder, config: PaperConfig) -> None:
        self.parts, self.config, count = parts, config, len(parts["train"])
        self.steps_per_epoch = -(-count // config.batch_size)
        self.schedule = PaperSchedule(
            steps=config.epochs * self.steps_per_epoch,
            seed=config.seed,
            warm_up_share=WARM_UP_SHARE,
            validate_every=self.steps_per_epoch,
            average_decay=0,
            bfloat16=config.bfloat16,
        )
        # For each part, (draws, examples): how many times over each example is played.
        self.copies = {name: np.ones((1, len(examples)), int) for name, examples in parts.items()}
        draws = range(config.epochs if config.redraw_repeats else 1)
        self.copies["train"] = np.stack(
            [draw_copies(count, config.repeat_chance, config.seed, draw) for draw in draws]
        )
        self.encoded = self._encoded(encoder)
        self.order: tuple[int, list[Sequence[int]]] = (-1, [])

        sample = torch.cat(self._features("train", range(min(count, EXAMPLES_TO_STANDARDISE)))).float()
        with seeded(config.seed):
            network = ClassifierNetwork(sample.shape[1], config.lstm_width, config.mlp_width, config.dropout)
        network.feature_mean, network.feature_std = sample.mean(0), sample.std(0).clamp(min=1e-3)
        self.model: nn.Module = network
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(
                network.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
            )
        ]

    def _encoded(self, encoder: Encoder) -> dict[tuple[str, int, int], Encoded]:
        wanted = [
            (part, index, copies)
            for part, draws in self.copies.items()
            for index, drawn in enumerate(draws.T.tolist())
            for copies in set(drawn)
        ]
        encoded = {}
        with progress_bar("Encoding", len(wanted)) as advance:
            for part, index, copies in wanted:
                audio = self.parts[part].audio(index, copies)
                encoded[part, index, copies] = Encoded(cached_features(encoder, audio), len(audio))
                advance(1)
        return encoded

    def _played(self, part: str, indexes: Iterable[int], epoch: int) -> list[Encoded]:
        copies = self.copies[part][epoch % len(self.copies[part])]
        return [self.encoded[part, index, copies[index]] for index in indexes]

    def _features(self, part: str, indexes: Iterable[int], epoch: int = 0) -> list[Tensor]:
        return [read_features(example.features) for example in self._played(part, indexes, epoch)]

    def batch(self, index: int) -> Batch:
        epoch, position = divmod(index, self.steps_per_epoch)
        if epoch != self.order[0]:
            self.order = epoch, self._batches(epoch)
        chosen = self.order[1][position]
        is_single = torch.tensor(self.parts["train"].is_single[chosen])
        return Batch(self._features("train", chosen, epoch), is_single.float())

    def _batches(self, epoch: int) -> list[Sequence[int]]:
        """Shuffled, but with similar lengths together: the LSTM's cost follows a batch's longest clip."""
        rng, count = np.random.default_rng([self.config.seed, epoch, 1]), len(self.parts["train"])
        lengths = [example.num_samples for example in self._played("train", range(count), epoch)]
        order = np.argsort(lengths * rng.lognormal(0, 0.1, count)).tolist()
        batches = in_batches(order, self.config.batch_size)
        return [batches[position] for position in rng.permutation(len(batches))]

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return functional.binary_cross_entropy_with_logits(model(batch.features), batch.is_single)

    def validate(self, model: nn.Module) -> dict[str, float]:
        figures = self.figures(model, "validation")
        return {"auc": figures["auc"], "score": figures["accuracy"]}

    @torch.inference_mode()
    def figures(self, model: nn.Module, part: str) -> dict[str, float]:
        """The paper's Table I, where single-source is the positive class, and ROC AUC."""
        truth = self.parts[part].is_single
        batches = in_batches(range(len(truth)), self.config.batch_size)
        logits = torch.cat([model(self._features(part, indexes)) for indexes in batches]).cpu().numpy()
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth, logits >= 0, average="binary", zero_division=0
        )
        return {
            "examples": len(truth),
            "precision": float(precision),
            "recall": float(recall),
            "f1": float(f1),
            "accuracy": float(metrics.accuracy_score(truth, logits >= 0)),
            "auc": float(metrics.roc_auc_score(truth, logits)),
        }
