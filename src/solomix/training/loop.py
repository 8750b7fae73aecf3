"""The one training loop: devices, mixed precision, a weight average, checkpoints and exact resume."""

import atexit
import copy
import json
import math
import os
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save
from torch import Tensor, distributed, nn
from torch.utils._pytree import tree_map_only

from solomix.engine.devices import best_device
from solomix.engine.progress import progress_bar
from solomix.engine.signals import stop_held_back
from solomix.errors import SolomixError, check_not_newer
from solomix.io.atomic import atomic_path
from solomix.messages import log
from solomix.models.seeding import seeded
from solomix.models.separator.files import plain_tensors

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


@dataclass(frozen=True)
class Processes:
    """This process among those that torchrun started, or the only one."""

    device: torch.device
    index: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        return self.index == 0

    def wait_for_all(self) -> None:
        if self.count > 1:
            distributed.barrier()


def processes() -> Processes:
    device = torch.device(best_device())
    if "LOCAL_RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return Processes(device)
    if device.index is not None:
        raise SolomixError(f"torchrun gives each process its GPU, so give --device cuda, not {device}.")
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return Processes(device, distributed.get_rank(), distributed.get_world_size())


def on_device(batch: Any, device: torch.device) -> Any:
    """A tensor, or a tuple, list or dict that holds tensors."""
    return tree_map_only(Tensor, lambda tensor: tensor.to(device), batch)


def fit(
    task: Task,
    schedule: Schedule,
    checkpoint: Path,
    settings: dict[str, Any],
    *,
    max_gradient_norm: float = 2.0,
    works_ahead: bool = False,
    watch: Callable[[int, dict[str, float], nn.Module], None] | None = None,
) -> nn.Module:
    """Train, or go on from a `checkpoint` of the same `settings`. Returns the best weights, on the CPU.

    A `max_gradient_norm` of 0 clips nothing. `works_ahead` makes each batch in a thread during the step
    before. `watch` gets the step, the figures and the averaged model after each validation.
    """
    world = processes()
    device = world.device
    task.model.to(device)
    models = {
        "model": task.model,
        "average": copy.deepcopy(task.model).eval(),
        "best": copy.deepcopy(task.model).eval(),
    }
    peak_rates = [group["lr"] for optimiser in task.optimisers for group in optimiser.param_groups]
    state: dict[str, Any] = {"version": CHECKPOINT_VERSION, "settings": settings, "step": 0}
    state |= {"history": [], "losses": []}
    state = _resume(checkpoint, state, models, task.optimisers) if checkpoint.exists() else state
    history, losses = state["history"], state["losses"]
    groups = [group for optimiser in task.optimisers for group in optimiser.param_groups]
    model = task.model.train()
    if world.count > 1:
        # These are torchrun's own processes. Channels-last kernels differ in stride on axes of length 1.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
        model = nn.parallel.DistributedDataParallel(model, [device] if device.type == "cuda" else None)
    steps = range(state["step"], schedule.steps)
    indexes = range(steps.start * world.count + world.index, steps.stop * world.count, world.count)
    batches = _batches(task, indexes, works_ahead)
    saved_at_s, pace = time.monotonic(), _Pace()

    bar = progress_bar("Training", len(steps)) if world.is_first else nullcontext(lambda _: None)
    with bar as advance, closing(batches):
        for step, index in zip(steps, indexes, strict=True):
            is_due = (step + 1) % schedule.validate_every == 0 or step + 1 == schedule.steps
            with stop_held_back() as stop, seeded(schedule.seed << 32 | index, device):
                for group, peak_rate in zip(groups, peak_rates, strict=True):
                    group["lr"] = peak_rate * schedule.rate_factor(step)
                with pace.waiting():
                    batch = on_device(next(batches), device)
                with torch.autocast(device.type, torch.bfloat16, enabled=schedule.bfloat16):
                    loss = task.loss(model, batch)
                loss.backward()
                norm = nn.utils.clip_grad_norm_(model.parameters(), max_gradient_norm or math.inf)
                if not norm.isfinite():
                    raise SolomixError(
                        f"Training diverged at step {step + 1:,}. Lower the learning rate, in a new --out."
                    )
                for optimiser in task.optimisers:
                    optimiser.step()
                    optimiser.zero_grad()
                _update_average(
                    models["average"], task.model, min(schedule.average_decay, step / (step + 10))
                )
                losses.append(loss.item())
                # A stop before a validation saves nothing, so that the resumed run still validates.
                if stop and not is_due and world.is_first:
                    _save(checkpoint, state | {"step": step + 1}, models, task.optimisers)
            advance(1)

            if is_due:
                speeds = pace.figures() | {"learning_rate": groups[0]["lr"]}
                with torch.inference_mode(), seeded(schedule.seed, device):
                    figures = {"loss": sum(losses) / len(losses)} | task.validate(models["average"])
                    if watch:
                        watch(step + 1, figures | speeds, models["average"])
                if all(figures["score"] >= past["score"] for past in history):
                    models["best"].load_state_dict(models["average"].state_dict())
                history.append({"step": step + 1} | figures)
                if world.is_first:
                    log.info("  ".join(f"{name} {value:.6g}" for name, value in history[-1].items()))
                losses.clear()
                pace = _Pace()
            if world.is_first and (is_due or time.monotonic() - saved_at_s > SAVE_EVERY_S):
                _save(checkpoint, state | {"step": step + 1}, models, task.optimisers)
                saved_at_s = time.monotonic()
    return models["best"].cpu()


def _batches(task: Task, indexes: range, works_ahead: bool) -> Generator[Any, None, None]:
    if not works_ahead:
        yield from map(task.batch, indexes)
        return
    with ThreadPoolExecutor(1, "solomix-batches") as pool:
        started = (pool.submit(task.batch, index) for index in indexes)
        for current, _ in pairwise(chain(started, [None])):
            assert current is not None
            yield current.result()


class _Pace:
    """How fast steps go, and how much of that is spent waiting for data."""

    def __init__(self) -> None:
        self.started_s, self.waited_s, self.steps = time.perf_counter(), 0.0, 0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        since_s = time.perf_counter()
        yield
        self.waited_s += time.perf_counter() - since_s
        self.steps += 1

    def figures(self) -> dict[str, float]:
        elapsed_s = time.perf_counter() - self.started_s
        return {"steps_per_s": self.steps / elapsed_s, "data_wait_share": self.waited_s / elapsed_s}


@torch.no_grad()
def _update_average(average: nn.Module, model: nn.Module, decay: float) -> None:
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
        draft.write_bytes(save(plain_tensors(tensors), {"solomix": json.dumps(state)}))


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> str | None:
    """Words for how the `stored` settings differ, if they do."""

    def flat(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for name, value in settings.items():
            yield from (
                flat(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
            )

    old, new = dict(flat(stored)), dict(flat(json.loads(json.dumps(wanted))))
    changes = [
        f"{name.rpartition('.')[2]} was {old.get(name)}, not {new.get(name)}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    return f"other settings or clips ({'; '.join(changes[:3])})" if changes else None


def _resume(
    path: Path, fresh: dict[str, Any], models: dict[str, nn.Module], optimisers: list[torch.optim.Optimizer]
) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            state = json.loads(file.metadata()["solomix"])
    except (SafetensorError, TypeError, LookupError, ValueError) as error:
        raise SolomixError(
            f"{path} is damaged or is not from solomix. Move it, or choose another --out."
        ) from error
    check_not_newer(path, state["version"], CHECKPOINT_VERSION)
    if changed := differences(state["settings"], fresh["settings"]):
        raise SolomixError(f"{path} was trained with {changed}. Restore them, or choose another --out.")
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
