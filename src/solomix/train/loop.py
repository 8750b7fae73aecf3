"""The one training loop: devices, mixed precision, a weight average, checkpoints and exact resume."""

import copy
import json
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from solomix.engine.progress import log, progress_bar
from solomix.errors import SolomixError
from solomix.store.atomic import atomic_path

CHECKPOINT_VERSION = 1
SAVE_EVERY_S = 120


@dataclass(frozen=True)
class Schedule:
    steps: int
    seed: int = 0
    warm_up_share: float = 0.03
    validate_every: int = 1_000
    average_decay: float = 0.998
    bfloat16: bool = False

    def rate_factor(self, step: int) -> float:
        done = (step + 1) / self.steps
        return min(done / self.warm_up_share, 0.51 + 0.49 * math.cos(math.pi * done))


class Task(Protocol):
    model: nn.Module
    optimisers: list[torch.optim.Optimizer]

    def batch(self, index: int) -> Any:
        """A pure function of `index`, so that a resumed run sees the same data."""

    def loss(self, model: nn.Module, batch: Any) -> Tensor: ...

    def validate(self, model: nn.Module) -> dict[str, float]:
        """Figures for the log. The weights with the highest "score" are kept."""


def fit(task: Task, schedule: Schedule, checkpoint: Path, settings: dict[str, Any]) -> nn.Module:
    """Train, or go on from a `checkpoint` of the same `settings`. Returns the best weights, on the CPU."""
    accelerator = Accelerator()
    task.model.to(accelerator.device)
    models = {
        "model": task.model,
        "average": copy.deepcopy(task.model).eval(),
        "best": copy.deepcopy(task.model).eval(),
    }
    peak_rates = [(group, group["lr"]) for optimiser in task.optimisers for group in optimiser.param_groups]
    state = {"version": CHECKPOINT_VERSION, "settings": settings, "step": 0, "history": []}
    state = _resume(checkpoint, state, models, task.optimisers) if checkpoint.exists() else state
    first_step, history = state["step"], state["history"]
    assert isinstance(first_step, int) and isinstance(history, list)
    groups = [group for optimiser in task.optimisers for group in optimiser.param_groups]
    model = accelerator.prepare(task.model).train()
    losses, saved_at_s = [], time.monotonic()

    with progress_bar("Training", schedule.steps - first_step) as advance:
        for step in range(first_step, schedule.steps):
            index = step * accelerator.num_processes + accelerator.process_index
            torch.manual_seed(schedule.seed << 32 | index)
            for group, (_, peak_rate) in zip(groups, peak_rates, strict=True):
                group["lr"] = peak_rate * schedule.rate_factor(step)
            batch = send_to_device(task.batch(index), accelerator.device)
            with torch.autocast(accelerator.device.type, torch.bfloat16, enabled=schedule.bfloat16):
                loss = task.loss(model, batch)
            accelerator.backward(loss)
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            for optimiser in task.optimisers:
                optimiser.step()
                optimiser.zero_grad()
            _follow(models["average"], task.model, min(schedule.average_decay, step / (step + 10)))
            losses.append(loss.item())
            advance(1)

            is_due = (step + 1) % schedule.validate_every == 0 or step + 1 == schedule.steps
            if is_due:
                with torch.inference_mode():
                    figures = task.validate(models["average"])
                if all(figures["score"] >= past["score"] for past in history):
                    models["best"].load_state_dict(models["average"].state_dict())
                history.append({"step": step + 1, "loss": sum(losses) / len(losses)} | figures)
                log.info("  ".join(f"{name} {value:.5g}" for name, value in history[-1].items()))
                losses = []
            if accelerator.is_main_process and (is_due or time.monotonic() - saved_at_s > SAVE_EVERY_S):
                _save(checkpoint, state | {"step": step + 1}, models, task.optimisers)
                saved_at_s = time.monotonic()
    return models["best"].cpu()


@torch.no_grad()
def _follow(average: nn.Module, model: nn.Module, decay: float) -> None:
    for slow, fast in zip(average.parameters(), model.parameters(), strict=True):
        slow.lerp_(fast, 1 - decay)
    for held, current in zip(average.buffers(), model.buffers(), strict=True):
        held.copy_(current)


def _save(
    path: Path, state: dict[str, Any], models: dict[str, nn.Module], optimisers: list[torch.optim.Optimizer]
) -> None:
    tensors = {
        f"{name}/{key}": value for name, model in models.items() for key, value in model.state_dict().items()
    }
    for number, optimiser in enumerate(optimisers):
        for parameter, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{parameter}/{key}": value for key, value in moments.items()}
    with atomic_path(path) as draft:
        contiguous = {key: value.contiguous() for key, value in tensors.items()}
        draft.write_bytes(save(contiguous, {"solomix": json.dumps(state)}))


def _resume(
    path: Path, fresh: dict[str, Any], models: dict[str, nn.Module], optimisers: list[torch.optim.Optimizer]
) -> dict[str, Any]:
    with safe_open(path, "pt") as file:
        state = json.loads(file.metadata()["solomix"])
    if state["version"] > CHECKPOINT_VERSION:
        raise SolomixError(f"{path} was written by a newer solomix. Upgrade solomix.")
    if state["settings"] != json.loads(json.dumps(fresh["settings"])):
        raise SolomixError(
            f"{path} was trained with other settings or clips. Restore them, or choose another --out."
        )
    parts: dict[str, dict[str, Tensor]] = {}
    for key, value in load_file(path).items():
        owner, _, name = key.rpartition("/")
        parts.setdefault(owner, {})[name] = value
    for name, model in models.items():
        model.load_state_dict(parts[name])
    for number, optimiser in enumerate(optimisers):
        moments = {
            int(owner.split("/")[1]): part for owner, part in parts.items() if owner.startswith(f"{number}/")
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    log.info(f"Resuming from step {state['step']:,}.")
    return state
