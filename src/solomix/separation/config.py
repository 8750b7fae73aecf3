"""The settings of a separator's training: a preset, then a config's keys, then the caller's."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from solomix.errors import SolomixError
from solomix.judges.judge import Judge
from solomix.messages import did_you_mean
from solomix.mixing.options import MixOptions
from solomix.tables.config_file import (
    Flag,
    Listed,
    Number,
    SettingError,
    Settings,
    Text,
    Whole,
    checked,
    setting,
)

MODELS = ("melmask", "resunet", "tdcn")
LOSSES = {"melmask": ("snr",), "resunet": ("snr", "l1"), "tdcn": ("mixit", "efficient_mixit")}
MAX_EXHAUSTIVE_OUTPUTS = 16
MAX_STEPS, MAX_SEED = 10**9, 2**31 - 1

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
    ("melmask", "small"): {"loss": "snr", "seconds": 2.0, "speed_change": 0.25, "batch_size": 16}
    | {"steps": 5_000, "validate_every": 1_000},
    ("resunet", "small"): {"loss": "snr", "seconds": 2.0, "speed_change": 0.25},
    ("tdcn", "small"): {"loss": "mixit", "seconds": 2.0, "batch_size": 16},
    ("resunet", "paper"): PAPER
    | {"loss": "l1", "seconds": 10.0, "optimiser": "amsgrad", "learning_rate": 1e-3, "schedule": "audiosep"}
    | {"text_encoder": "clap"},
    ("tdcn", "paper"): PAPER
    | {"loss": "mixit", "seconds": 5.0, "optimiser": "adam", "learning_rate": 1e-4, "schedule": "halving"},
}
SMALL_OWN_MODULE: dict[str, Any] = {"optimiser": "adam", "learning_rate": 1e-3}


def _text_encoder(value: Any) -> Any:
    if not value or not (isinstance(value, Path) or hasattr(value, "encode")):  # text has `encode` too
        raise ValueError
    return value


Size = Literal["small", "paper"]
Loss = Literal["snr", "l1", "mixit", "efficient_mixit"]
Name = Annotated[Text, "a name in quotes"]
NamedJudge = Annotated[Text | Path | Judge, "a name or a path"]
NamedEncoder = Annotated[Any, AfterValidator(_text_encoder), "a name or a path"]
Paths = Annotated[Listed[Text | Path] | Path, "a path or a URL, or a list of them"]


class Network(Settings):
    """The sizes of a built-in network. Each takes only some, and a model's separator.json lists them."""

    outputs: Whole | None = setting(None, "How many sounds `tdcn` gives.", 2, 64)
    widths: list[Annotated[Whole, Field(ge=1, le=2_048)]] | None = setting(
        None, "The channels at each level of `resunet`.", min_length=2, max_length=9
    )
    bands: Whole | None = setting(None, "The mel bands of a `small` model.", 2, 1_024)
    window_s: Number | None = setting(None, "The STFT window of a `small` model.", 0.001, 1)
    film_width: Whole | None = setting(None, "The width of the query's code in a `small` model.", 1, 4_096)
    query_dropout: Number | None = setting(None, "Dropout on the query of a `small` model.", 0, 0.99)
    filters: Whole | None = setting(None, "The size of the learned basis of a `paper` `tdcn`.", 1, 4_096)
    width: Whole | None = setting(None, "The channels between the blocks of `melmask` or `tdcn`.", 1, 4_096)
    hidden: Whole | None = setting(None, "The channels inside a block of `melmask` or `tdcn`.", 1, 4_096)
    repeats: Whole | None = setting(None, "How many stacks of blocks `tdcn` has.", 1, 16)
    dilations: Whole | None = setting(
        None, "The blocks in each stack of `tdcn`, or those of `melmask` before the query.", 1, 16
    )
    query_blocks: Whole | None = setting(None, "The blocks of `melmask` that see the query.", 1, 16)

    @property
    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


class SeparatorConfig(MixOptions):
    """These, and the options of the mixer except `seed`. A preset replaces some of the defaults."""

    steps: Whole = setting(1_500, "The number of training steps.", 1, MAX_STEPS)
    batch_size: Whole = setting(24, "The mixtures in a step, for each process.", 1, 4_096)
    loss: Loss = setting(
        "snr", "`efficient_mixit` assigns outputs by least squares, and so allows more than 16."
    )
    sparsity_weight: Number = setting(
        0.0, "MixIT's penalty on spreading a sound over outputs. A published weight is 23.", 0, 1_000
    )
    sparsity_from_step: Whole = setting(0, "The step at which that penalty begins.", 0, MAX_STEPS)
    optimiser: Literal["muon", "adam", "amsgrad"] = setting(
        "muon", "Muon needs a model with a `hidden_matrices()` method."
    )
    learning_rate: Number = setting(5e-3, "The peak learning rate.", 1e-9, 1)
    weight_decay: Number = setting(0.05, "Decoupled weight decay, as in AdamW.", 0, 10)
    schedule: Literal["cosine", "audiosep", "halving"] = setting(
        "cosine", "How the learning rate changes. `audiosep` reaches the peak only after 30,000 steps."
    )
    average_decay: Number = setting(0.99, "The decay of the weights' moving average. 0 is off.", 0, 0.99999)
    max_gradient_norm: Number = setting(2.0, "Gradients are clipped to this norm. 0 is off.", 0, math.inf)
    speed_change: Number = setting(
        0.0,
        "The most that a batch's speed changes, as a share. `melmask` shifts each sound's pitch.",
        0,
        1,
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "`auto` is bfloat16 on a GPU that supports it, and for `melmask` on a CPU with AVX-512 BF16."
    )
    validate_every: Whole = setting(250, "The steps between validations.", 1, MAX_STEPS)
    validation_mixtures: Whole = setting(256, "The mixtures in each validation.", 1, 100_000)
    text_encoder: NamedEncoder | None = setting(
        "minilm", "What reads a queried model's text: `minilm`, `clap`, or a CLAP model's hub id or folder."
    )
    example_clips: Whole = setting(
        500, "The clips from which `separate --like` is learned. 0 is off.", 0, 10**6
    )
    all_splits: Flag = setting(False, "Whether to train on held-out splits too, as the paper does.")
    keep_multi: Flag = setting(True, "As for the mixer, but on by default.")
    judge: NamedJudge = setting("default", "The judge of distances.")
    background: Paths = setting([], "Clips to use as backgrounds.")
    split: Name | None = setting(None, "The one split to train on.")
    workers: Whole | None = setting(None, "The processes that decode the audio.", 1, 1_024)
    network: Network = setting({}, "The network's sizes.")

    @model_validator(mode="after")
    def _has_few_enough_outputs(self) -> Self:
        if self.network.outputs and self.loss in LOSSES["tdcn"]:
            check_outputs(self.network.outputs, self.loss)
        return self

    @property
    def mix_options(self) -> dict[str, Any]:
        return self.model_dump(include=set(MixOptions.model_fields))

    def for_card(self) -> dict[str, Any]:
        """As a model's card and checkpoint record it, with only the plain settings that shape the weights."""
        apart = {*MixOptions.model_fields, "text_encoder", "judge", "background", "split", "workers"}
        own = self.model_dump(exclude={*apart, "example_clips"})
        mixing = {name: value for name, value in self.mix_options.items() if name != "keep_multi"}
        return own | {"seed": self.seed, "mixing": mixing, "network": self.network.given}


def check_outputs(count: int, loss: str) -> None:
    if count < 2:
        raise SolomixError("MixIT needs a model with two outputs or more: (batch, outputs, samples).")
    if count > MAX_EXHAUSTIVE_OUTPUTS and loss == "mixit":
        fault = f"{count} outputs have too many assignments to try. Set loss = 'efficient_mixit'."
        raise SettingError(fault, "network")


def default_model(size: Any, keys: Mapping[str, Any]) -> str:
    """`melmask`, unless the size or a setting is one that only `resunet` has."""
    has_widths = isinstance(network := keys.get("network"), Mapping) and "widths" in network
    return "resunet" if size == "paper" or has_widths or keys.get("loss") == "l1" else "melmask"


def separator_config(
    model: Any, size: str, seed: int, keys: Mapping[str, Any], takes_query: bool | None = None
) -> SeparatorConfig:
    """`takes_query` is for a user's module. Until that is built, it is guessed from the loss."""
    for name in {"model", "size", "seed"}.intersection(keys):
        raise SettingError(f"There is no setting {name!r}. It is an option of the command.", name)
    if isinstance(model, str) and model not in MODELS and ":" not in model:
        raise SolomixError(
            f"There is no model {model!r}.{did_you_mean(model, MODELS)} "
            f"Use {', '.join(MODELS)} or package.module:factory."
        )
    size, seed = checked("size", size, Size), checked("seed", seed, Whole, 0, MAX_SEED)
    if model in MODELS:
        if (model, size) not in PRESETS:
            raise SolomixError(f"{model} has no size {size!r}. Leave out --size, or use --model resunet.")
        kind, preset = model, PRESETS[model, size]
    else:
        takes_query = keys.get("loss") not in LOSSES["tdcn"] if takes_query is None else takes_query
        kind = "resunet" if takes_query else "tdcn"
        preset = PRESETS[kind, size] | (SMALL_OWN_MODULE if size == "small" else {})
    unqueried = {"text_encoder": None} if kind == "tdcn" else {}
    config = SeparatorConfig.of(**{**preset, **keys, **unqueried, "seed": seed})
    if config.loss not in LOSSES[kind]:
        raise SettingError(f"loss must be one of {', '.join(LOSSES[kind])}, not {config.loss!r}.", "loss")
    return config
