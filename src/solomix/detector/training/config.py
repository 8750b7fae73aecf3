"""The TOML file that says how a detector is trained. docs/detector.md lists its keys."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from solomix.mixing.options import checked_flag, checked_number
from solomix.tables.config_file import check_keys, config_keys, table_in
from solomix.training.loop import Schedule

ATTENTION_HEADS = 4
# The type, the least and the most. Of a list or a table, they hold for each entry.
LIMITS: dict[str, tuple[type, float, float]] = {
    "steps": (int, 1, 10**9),
    "seed": (int, 0, 2**31 - 1),
    "warm_up_share": (float, 1e-9, 1),
    "validate_every": (int, 1, 10**9),
    "average_decay": (float, 0, 0.99999),
    "interferer_weights": (float, 0, 1_000),
    "scenes_from_step": (int, 0, 10**9),
    "synthetic_pairs_from_step": (int, 0, 10**9),
    "validation_share": (float, 0.001, 0.9),
    "validation_pairs": (int, 1, 100_000),
    "synthesised_per_voice": (int, 1, 10_000),
    "synthesised_share": (float, 0, 1),
    "phrases_per_instrument": (int, 1, 10_000),
    "instrument_share": (float, 0, 1),
    "even_odds_pc": (float, 0, 10),
    "pc_per_logit": (float, 0.001, 100),
    "clean_pc": (float, 0, 10),
    "weight": (float, 0, 100),
    "channels": (int, 1, 2_048),
    "width": (int, ATTENTION_HEADS, 4_096),
    "blocks": (int, 0, 64),
    "dropout": (float, 0, 0.99),
    "pairs_per_batch": (int, 1, 4_096),
    "learning_rate": (float, 1e-9, 1),
    "weight_decay": (float, 0, 10),
}


@dataclass(frozen=True)
class Data:
    where: dict[str, Any] = field(default_factory=dict)  # keep the clips whose columns have these values
    interferer_weights: dict[str, float] = field(default_factory=dict)  # by label; 1 for the rest
    scenes_from_step: int = 0  # scenes are long and cost more, so they can be kept for later
    synthetic_pairs_from_step: int = 0
    validation_share: float = 0.12
    validation_pairs: int = 600
    synthesised_per_voice: int = 120
    synthesised_share: float = 0.15
    soundfont: str | None = None
    phrases_per_instrument: int = 80
    instrument_share: float = 0.12


@dataclass(frozen=True)
class Teacher:
    """How a clip's `pc`, Audiobox Aesthetics' complexity, becomes the chance that it holds one source."""

    even_odds_pc: float = 3.0
    pc_per_logit: float = 0.35
    clean_pc: float = 1.8  # for clips that have none
    weight: float = 1.0  # of the predicted `pc` in the final score, in logits for each point


@dataclass(frozen=True)
class Network:
    channels: list[int] = field(default_factory=lambda: [32, 64, 96])
    width: int = 128
    blocks: int = 2
    dropout: float = 0.1


@dataclass(frozen=True)
class Optimiser:
    pairs_per_batch: int = 16
    learning_rate: float = 1e-3
    weight_decay: float = 0.1


@dataclass(frozen=True)
class DetectorConfig:
    schedule: Schedule
    data: Data
    teacher: Teacher
    network: Network
    optimiser: Optimiser


def read_config(path: Path, steps: int | None = None) -> DetectorConfig:
    with config_keys(path, "docs/detector.md") as tables:
        sections = DetectorConfig.__annotations__
        keys_by_section = {name: [each.name for each in fields(kind)] for name, kind in sections.items()}
        _check_places(tables, keys_by_section)
        if steps is not None:
            tables["schedule"] = table_in(tables, "schedule") | {"steps": steps}
        if "steps" not in table_in(tables, "schedule"):
            raise ValueError("it has no steps. Set them under [schedule], or give --steps")
        config = DetectorConfig(**{name: kind(**_section(tables, name)) for name, kind in sections.items()})
        if config.network.width % ATTENTION_HEADS:
            raise ValueError(f"network.width must be a multiple of {ATTENTION_HEADS}")
        if config.data.synthesised_share + config.data.instrument_share * bool(config.data.soundfont) > 1:
            raise ValueError("synthesised_share and instrument_share add up to more than 1")
    return config


def _check_places(tables: dict[str, Any], keys_by_section: dict[str, list[str]]) -> None:
    section_by_key = {key: name for name, keys in keys_by_section.items() for key in keys}
    places = [("the top level", tables, [*keys_by_section, "preset"])]
    places += [(f"[{name}]", table_in(tables, name), keys) for name, keys in keys_by_section.items()]
    for place, keys, known in places:
        if misplaced := [key for key in keys if key in section_by_key and key not in known]:
            raise ValueError(f"{misplaced[0]!r} belongs under [{section_by_key[misplaced[0]]}]")
        check_keys(keys, known, place)


def _section(tables: dict[str, Any], name: str) -> dict[str, Any]:
    keys = table_in(tables, name)
    return {key: _checked(f"{name}.{key}", key, keys) for key in keys}


def _checked(name: str, key: str, keys: dict[str, Any]) -> Any:
    value = keys[key]
    match key:
        case "bfloat16":
            return checked_flag(name, value)
        case "soundfont":
            if not isinstance(value, str):
                raise ValueError(f"{name} must be a path in quotes, not {value!r}")
            return value
        case "where":
            if any(isinstance(each, list | dict) for each in table_in(keys, key).values()):
                raise ValueError(f"{name} takes one value for each column, not {value!r}")
            return value
        case "interferer_weights":
            weights = table_in(keys, key).items()
            return {label: checked_number(f"{name}.{label}", each, *LIMITS[key]) for label, each in weights}
        case "channels":
            if not (isinstance(value, list) and len(value) == 3):
                raise ValueError(f"{name} must be a list of three numbers, not {value!r}")
            return [checked_number(f"each of {name}", each, *LIMITS[key]) for each in value]
    return checked_number(name, value, *LIMITS[key])
