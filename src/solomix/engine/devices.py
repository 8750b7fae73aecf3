"""Where models run. A command chooses once, and the engines carry its choice to their workers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from solomix.errors import SolomixError

_chosen: ContextVar[str | None] = ContextVar("device", default=None)


def checked_device(device: object) -> str | None:
    """A device's name, from text or from a `torch.device`."""
    name = None if device is None else str(device).strip().lower()
    if name is not None and not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise SolomixError(f"There is no device {device!r}. Give cpu, cuda, one GPU as in cuda:1, or mps.")
    return name


@contextmanager
def using_device(device: object) -> Iterator[None]:
    """Models that are loaded inside run on `device`. None keeps the choice that is in force."""
    token = _chosen.set(checked_device(device) or _chosen.get())
    try:
        yield
    finally:
        _chosen.reset(token)


def chosen_device() -> str | None:
    return _chosen.get()


def is_cuda(device: str | None) -> bool:
    return device is not None and device.startswith("cuda")


def best_device() -> str:
    """For PyTorch: the device that was chosen, or else a GPU if there is one."""
    import torch

    if (device := _chosen.get()) is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise SolomixError(
            f"PyTorch {torch.__version__} cannot use the device {device!r} here, where it finds "
            f"{torch.cuda.device_count()} CUDA GPUs. Install a build for your GPU, or give --device cpu."
        ) from error
    return device
