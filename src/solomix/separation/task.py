"""A separator's batches, loss, optimiser and validation."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from solomix.engine.devices import best_device, is_cuda
from solomix.errors import SolomixError
from solomix.models.separator.melmask import MelMask
from solomix.models.separator.user_modules import outputs_of
from solomix.separation import losses
from solomix.separation.config import SeparatorConfig, check_outputs
from solomix.separation.data import Batch, SeparatorData
from solomix.training.loop import Schedule, on_device
from solomix.training.muon import Muon

AUDIOSEP_STAIR_STEPS = 10_000
HALVING_STEPS = 2_000_000


@dataclass(frozen=True)
class SeparatorSchedule(Schedule):
    shape: str = "cosine"

    def rate_factor(self, step: int) -> float:
        if self.shape == "audiosep":
            return 10.0 ** min(0, step // AUDIOSEP_STAIR_STEPS - 3)
        return 0.5 ** (step // HALVING_STEPS) if self.shape == "halving" else super().rate_factor(step)


class SeparatorTask:
    def __init__(
        self, network: nn.Module, data: SeparatorData, config: SeparatorConfig, processes: int
    ) -> None:
        self.model, self.data, self.config, self.processes = network, data, config, processes
        is_all_matrices = isinstance(network, MelMask)
        self.is_bfloat16 = config.precision == "bfloat16" or (
            config.precision == "auto" and _gains_from_bfloat16(is_all_matrices)
        )
        self.optimisers = _optimisers(network, config, is_all_matrices and self.is_bfloat16)
        self.schedule = SeparatorSchedule(
            config.steps,
            config.seed,
            validate_every=config.validate_every,
            average_decay=config.average_decay,
            bfloat16=self.is_bfloat16,
            shape=config.schedule,
        )

    def batch(self, index: int) -> Batch:
        size = self.config.batch_size
        return self.data.batch(
            self.data.training, range(index * size, (index + 1) * size), index // self.processes
        )

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        config = self.config
        if config.speed_change:
            batch = _at_speed(batch, (1 + config.speed_change) ** (2 * torch.rand(()).item() - 1))
        outputs = outputs_of(model, batch.mixture, batch.query)
        if config.loss == "l1":
            return (outputs[:, 0] - batch.target).abs().mean()
        if config.loss == "snr":
            # SNR alone rewards silence for a hard target, and SI-SDR alone ignores the level.
            shape = losses.si_sdr_db(batch.target, outputs[:, 0], losses.MAX_SNR_DB)
            return (losses.snr_loss(batch.target, outputs[:, 0], batch.mixture) - shape).mean() / 2
        loss = losses.mixit_loss(_references(batch), outputs, self._is_efficient(outputs))
        if config.sparsity_weight and batch.step >= config.sparsity_from_step:
            loss = loss + config.sparsity_weight * losses.sparsity_loss(outputs)
        return loss.mean()

    def separated(self, model: nn.Module, indexes: range) -> tuple[Batch, Tensor]:
        """Validation mixtures, and the model's estimates of their bases."""
        batch = self.data.batch(self.data.validation, indexes)
        batch = on_device(batch, next(model.parameters()).device)
        outputs = outputs_of(model, batch.mixture, batch.query)
        if batch.query is None:
            outputs = losses.remixed(_references(batch), outputs, self._is_efficient(outputs))
        return batch, outputs[:, 0]

    def validate(self, model: nn.Module) -> dict[str, float]:
        """The score is the mean SI-SDR improvement in dB."""
        indexes, size, gains = range(self.config.validation_mixtures), self.config.batch_size, []
        for start in indexes[::size]:
            batch, estimates = self.separated(model, indexes[start : start + size])
            gains.append(
                losses.si_sdr_db(batch.base, estimates) - losses.si_sdr_db(batch.base, batch.mixture)
            )
        return {"score": torch.cat(gains).mean().item()}

    def _is_efficient(self, outputs: Tensor) -> bool:
        check_outputs(outputs.shape[1], self.config.loss)  # a user's module shows its number only now
        return self.config.loss == "efficient_mixit"


def _gains_from_bfloat16(is_all_matrices: bool) -> bool:
    if is_cuda(device := best_device()):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # The public way to ask, torch.cpu.get_capabilities, is missing from the oldest PyTorch that is supported.
    return is_all_matrices and device == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _at_speed(batch: Batch, speed: float) -> Batch:
    """Play a whole batch faster or slower, so that a small corpus is not learned by heart."""
    audio = torch.stack([batch.mixture, batch.target, batch.base])
    mixture, target, base = nn.functional.interpolate(audio, round(audio.shape[2] / speed), mode="linear")
    return batch._replace(mixture=mixture, target=target, base=base)


def _references(batch: Batch) -> Tensor:
    """MixIT's two mixtures: the base, and everything else."""
    return torch.stack([batch.base, batch.mixture - batch.base], 1)


def _optimisers(network: nn.Module, config: SeparatorConfig, is_quick: bool) -> list[torch.optim.Optimizer]:
    """`is_quick` chooses faster steps that round differently."""
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    rate, decay = config.learning_rate, config.weight_decay
    if not weights:
        raise SolomixError("The model has no weights to train. Give one that has.")
    if config.optimiser != "muon":
        return [torch.optim.AdamW(weights, rate, weight_decay=decay, amsgrad=config.optimiser == "amsgrad")]
    if not callable(hidden_matrices := getattr(network, "hidden_matrices", None)):
        raise SolomixError("Muon needs a model with a hidden_matrices() method. Set optimiser = 'adam'.")
    matrices = hidden_matrices()
    rest = [weight for weight in weights if all(weight is not matrix for matrix in matrices)]
    adam = torch.optim.AdamW([{"params": rest}], rate, weight_decay=0, fused=is_quick or None)
    return [Muon(matrices, rate, decay, bfloat16=is_quick), adam]
