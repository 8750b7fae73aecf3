"""The TOML file that says how a detector is trained. docs/detector.md lists its keys."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from solomix.train.config_file import config_keys
from solomix.train.loop import Schedule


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
        if steps is not None:
            tables["schedule"] = tables.get("schedule", {}) | {"steps": steps}
        sections = DetectorConfig.__annotations__
        config = DetectorConfig(
            **tables | {name: kind(**tables.get(name, {})) for name, kind in sections.items()}
        )
        if config.schedule.steps < 1:
            raise ValueError("steps must be 1 or more")
    return config
