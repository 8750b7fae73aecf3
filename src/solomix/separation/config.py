"""The settings of a separator's training: a preset, then a config's keys, then the caller's."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from solomix.errors import SolomixError
from solomix.judges.judge import Judge
from solomix.messages import did_you_mean
from solomix.mixing.options import MixOptions, check_choice, checked_flag, checked_number

MODELS, SIZES = ("resunet", "tdcn"), ("small", "paper")
MIXER_KEYS = [name for name in MixOptions.model_fields if name != "seed"]
SOURCE_KEYS = ["judge", "background", "split", "workers"]

QUERIED = {"loss": "snr", "seconds": 2.0, "speed_change": 0.25}
UNQUERIED = {"loss": "mixit", "seconds": 2.0, "batch_size": 16}
PAPER = {
    "steps": 200_000,
    "batch_size": 18,
    "weight_decay": 0.0,
    "average_decay": 0.0,
    "max_gradient_norm": 0.0,
    "validate_every": 2_000,
    "measure": "window",
}
PRESETS: dict[tuple[str, str], dict[str, Any]] = {
    ("resunet", "small"): QUERIED,
    ("tdcn", "small"): UNQUERIED,
    ("resunet", "paper"): PAPER
    | {"loss": "l1", "seconds": 10.0, "optimiser": "amsgrad", "learning_rate": 1e-3, "schedule": "audiosep"}
    | {"text_encoder": "clap"},
    ("tdcn", "paper"): PAPER
    | {"loss": "mixit", "seconds": 5.0, "optimiser": "adam", "learning_rate": 1e-4, "schedule": "halving"},
}
SMALL_OWN_MODULE: dict[str, Any] = {"optimiser": "adam", "learning_rate": 1e-3}

# The type, the least and the most.
LIMITS: dict[str, tuple[type, float, float]] = {
    "steps": (int, 1, 10**9),
    "seed": (int, 0, 2**31 - 1),
    "batch_size": (int, 1, 4_096),
    "learning_rate": (float, 1e-9, 1),
    "weight_decay": (float, 0, 10),
    "average_decay": (float, 0, 0.99999),
    "max_gradient_norm": (float, 0, math.inf),
    "speed_change": (float, 0, 1),
    "sparsity_weight": (float, 0, 1_000),
    "sparsity_from_step": (int, 0, 10**9),
    "validate_every": (int, 1, 10**9),
    "validation_mixtures": (int, 1, 100_000),
}
CHOICES = {
    "optimiser": ("muon", "adam", "amsgrad"),
    "schedule": ("cosine", "audiosep", "halving"),
    "precision": ("auto", "float32", "bfloat16"),
}
# The same, for the arguments of all the built-in networks. That of `widths` holds for each entry.
NETWORK_LIMITS: dict[str, tuple[type, float, float]] = {
    "outputs": (int, 2, 64),
    "widths": (int, 1, 2_048),
    "bands": (int, 2, 1_024),
    "window_s": (float, 0.001, 1),
    "film_width": (int, 1, 4_096),
    "query_dropout": (float, 0, 0.99),
    "filters": (int, 1, 4_096),
    "width": (int, 1, 4_096),
    "hidden": (int, 1, 4_096),
    "repeats": (int, 1, 16),
    "dilations": (int, 1, 16),
}
UNET_LEVELS = range(2, 10)  # each level halves the bins
MAX_EXHAUSTIVE_OUTPUTS = 16
LOSSES = {"resunet": ("snr", "l1"), "tdcn": ("mixit", "efficient_mixit")}


@dataclass(frozen=True)
class SeparatorConfig:
    """docs/separators.md explains each."""

    model: str
    size: str
    seed: int
    loss: str
    mixing: MixOptions
    steps: int = 1_500
    batch_size: int = 24
    optimiser: str = "muon"
    learning_rate: float = 5e-3
    weight_decay: float = 0.05
    schedule: str = "cosine"
    average_decay: float = 0.99
    max_gradient_norm: float = 2.0
    speed_change: float = 0.0
    sparsity_weight: float = 0.0
    sparsity_from_step: int = 0
    precision: str = "auto"
    validate_every: int = 250
    validation_mixtures: int = 256
    text_encoder: str | None = "minilm"
    all_splits: bool = False
    network: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update({name: checked_number(name, getattr(self, name), *LIMITS[name]) for name in LIMITS})
        for name, choices in CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        vars(self).update(
            all_splits=checked_flag("all_splits", self.all_splits), network=_checked_network(self.network)
        )
        if self.loss in LOSSES["tdcn"] and "outputs" in self.network:
            check_outputs(self.network["outputs"], self.loss)


OWN_KEYS = [
    each.name for each in fields(SeparatorConfig) if each.name not in ("model", "size", "seed", "mixing")
]
TRAINING_KEYS = [*OWN_KEYS, *MIXER_KEYS, *SOURCE_KEYS]


class NetworkError(SolomixError):
    """A fault in `network` that shows only when the network is built."""


def check_outputs(count: int, loss: str) -> None:
    if count < 2:
        raise SolomixError("MixIT needs a model with two outputs or more: (batch, outputs, samples).")
    if count > MAX_EXHAUSTIVE_OUTPUTS and loss == "mixit":
        raise SolomixError(f"{count} outputs have too many assignments to try. Set loss = 'efficient_mixit'.")


def _checked_network(sizes: Any) -> dict[str, Any]:
    if not isinstance(sizes, Mapping):
        raise SolomixError(f"network must be a table, such as {{outputs = 8}}, not {sizes!r}.")
    checked = {}
    for name, value in sizes.items():
        if name not in NETWORK_LIMITS:
            raise SolomixError(
                f"network has no setting {name!r}.{did_you_mean(name, NETWORK_LIMITS)} "
                f"The networks have: {', '.join(NETWORK_LIMITS)}. In a config, other keys go above [network]."
            )
        if name != "widths":
            checked[name] = checked_number(f"network.{name}", value, *NETWORK_LIMITS[name])
        elif isinstance(value, list | tuple) and len(value) in UNET_LEVELS:
            checked[name] = [
                checked_number("each of network.widths", each, *NETWORK_LIMITS[name]) for each in value
            ]
        else:
            raise SolomixError(
                f"network.widths must be a list of {UNET_LEVELS[0]} to {UNET_LEVELS[-1]} numbers, "
                f"not {value!r}."
            )
    return checked


def separator_config(model: str, kind: str, size: str, seed: int, keys: Mapping[str, Any]) -> SeparatorConfig:
    """`kind` is `model`, or for a user's module the built-in model that is called in the same way."""
    if unknown := [name for name in keys if name not in TRAINING_KEYS]:
        hint = did_you_mean(unknown[0], TRAINING_KEYS)
        if unknown[0].lower() in ("model", "size", "seed"):
            hint = " The model, its size and the seed are options of the command."
        elif unknown[0] in NETWORK_LIMITS:
            hint = " It belongs under [network]."
        raise SolomixError(
            f"Training has no setting {unknown[0]!r}.{hint} The settings are: {', '.join(TRAINING_KEYS)}."
        )
    check_source_keys(keys)
    keys = PRESETS[kind, size] | (SMALL_OWN_MODULE if model != kind and size == "small" else {}) | dict(keys)
    check_choice("loss", keys["loss"], LOSSES[kind])
    if kind == "tdcn":
        keys["text_encoder"] = None
    mixing = MixOptions.of(seed=seed, **{name: keys[name] for name in MIXER_KEYS if name in keys})
    return SeparatorConfig(
        model, size, seed, mixing=mixing, **{name: keys[name] for name in OWN_KEYS if name in keys}
    )


def early_config(model: Any, size: str, keys: Mapping[str, Any]) -> SeparatorConfig:
    """To check `keys` without PyTorch. How a user's module is called is a guess until it is built."""
    check_choice("size", size, SIZES)
    if model in MODELS:
        return separator_config(model, model, size, 0, keys)
    return separator_config("own", "tdcn" if keys.get("loss") in LOSSES["tdcn"] else "resunet", size, 0, keys)


def check_source_keys(keys: Mapping[str, Any]) -> None:
    """These go on to readers that take their types on trust."""
    kinds: dict[str, tuple[Any, str]] = {
        "split": (str, "a name in quotes"),
        "judge": (str | PathLike | Judge, "a name or a path"),
        "impulse_responses": (str | PathLike, "a path"),
        "background": (str | PathLike | Iterable, "a path, or a list of paths"),
    }
    for name, (kind, wanted) in kinds.items():
        value = keys.get(name)
        parts = value if isinstance(value, list) else []
        is_right = isinstance(value, kind) and all(isinstance(part, str | PathLike) for part in parts)
        if not (value is None or is_right) or isinstance(value, Mapping):
            raise SolomixError(f"{name} must be {wanted}, not {value!r}.")
    encoder = keys.get("text_encoder")
    if not (encoder is None or isinstance(encoder, PathLike) or hasattr(encoder, "encode")) or encoder == "":
        raise SolomixError(f"text_encoder must be a name or a path, not {encoder!r}.")
    if keys.get("workers") is not None:
        checked_number("workers", keys["workers"], int, 1, 1_024)
