"""Users' own separation networks, and the calling convention that every network follows."""

import copy
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from solomix.errors import SolomixError
from solomix.tables.config_file import Whole, checked

UserModule = nn.Module | Callable[[], nn.Module] | str
CONVENTION = (
    "A separator is forward(mixture) -> (batch, outputs, samples), "
    "or forward(mixture, query_embedding) -> (batch, samples)."
)


def build_module(module: UserModule) -> nn.Module:
    """A copy of a module, or what a factory returns."""
    if isinstance(factory := resolved(module), nn.Module):
        return copy.deepcopy(factory)
    if not (callable(factory) and _required_arguments(factory) == 0):
        raise SolomixError(f"{name_of(module)} must be a function or a class that takes no arguments.")
    if not isinstance(network := factory(), nn.Module):
        raise SolomixError(f"{name_of(module)} must return a torch.nn.Module, not {type(network).__name__}.")
    return network


def resolved(module: UserModule) -> Any:
    """Import what "package.module:factory" names."""
    try:
        return pkgutil.resolve_name(module) if isinstance(module, str) else module
    except (ImportError, AttributeError, ValueError) as error:
        raise SolomixError(
            f"{module} cannot be imported ({error}). Write package.module:factory, "
            "and put the package's folder on PYTHONPATH."
        ) from error


def name_of(module: UserModule) -> str:
    """For people to read. It is never imported."""
    if isinstance(module, str):
        return module
    named = module if hasattr(module, "__qualname__") else type(module)
    return f"{named.__module__}:{named.__qualname__}"


def takes_query(network: nn.Module) -> bool:
    try:
        return _required_arguments(network.forward) > 1
    except ValueError as error:
        raise SolomixError(
            f"The arguments of {name_of(network)} cannot be read, as with TorchScript. "
            f"Wrap it in a torch.nn.Module of your own. {CONVENTION}"
        ) from error


def declared_rate_hz(network: nn.Module) -> int | None:
    """The sample rate that a module says it works at. Asteroid's models call it `sample_rate`."""
    for name in ("rate_hz", "sample_rate"):
        if (rate_hz := getattr(network, name, None)) is not None:
            return checked(f"{name} of {name_of(network)}", rate_hz, Whole, 4_000, 192_000)
    return None


def outputs_of(network: nn.Module, mixture: Tensor, query: Tensor | None) -> Tensor:
    """(batch, outputs, samples) in single precision, whichever kind the network is."""
    outputs = network(mixture) if query is None else network(mixture, query)
    shape = tuple(outputs.shape) if isinstance(outputs, Tensor) else ()
    if len(shape) not in (2, 3) or (shape[0], shape[-1]) != mixture.shape or 0 in shape:
        got = f"the shape {shape}" if shape else f"a {type(outputs).__name__}"
        raise SolomixError(
            f"For mixtures of shape {tuple(mixture.shape)}, the model gave {got}. {CONVENTION}"
        )
    outputs = outputs.float().reshape(shape[0], -1, shape[-1])
    if query is not None and outputs.shape[1] > 1:
        raise SolomixError(f"The model gave {outputs.shape[1]} outputs for one query. {CONVENTION}")
    return outputs


def _required_arguments(function: Callable[..., object]) -> int:
    return sum(
        each.default is each.empty and each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        for each in inspect.signature(function).parameters.values()
    )
