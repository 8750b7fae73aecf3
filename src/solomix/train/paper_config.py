"""The settings of FSD50K-Solo's classifier. The defaults are the preset `paper`."""

import math
from dataclasses import dataclass, fields
from pathlib import Path

from solomix.train.config_file import config_keys

# The lowest and highest value of each number. The others are counts, from 1.
RANGES = {
    "lstm_width": (0, math.inf),
    "dropout": (0, 0.99),
    "pairs": (10, math.inf),
    "repeat_chance": (0, 1),
    "learning_rate": (1e-9, 1),
    "weight_decay": (0, math.inf),
    "seed": (0, 2**31 - 1),
}


@dataclass(frozen=True)
class PaperConfig:
    encoder: str = "BEATs_iter3_plus_AS2M.pt"
    pool_frames: int = 1
    bfloat16: bool = False
    lstm_width: int = 512
    mlp_width: int = 512
    dropout: float = 0.3
    pairs: int = 7_020  # the paper's test part, a tenth, has 702 examples of each label
    repeat_chance: float = 0.5
    redraw_repeats: bool = True
    epochs: int = 20
    batch_size: int = 32
    learning_rate: float = 1e-4
    weight_decay: float = 0.01
    seed: int = 0

    def __post_init__(self) -> None:
        for field in fields(self):
            value, kind = getattr(self, field.name), type(field.default)
            if type(value) is not kind and (type(value), kind) != (int, float):
                raise TypeError(f"{field.name} must be of type {kind.__name__}, unlike {value!r}")
            lowest, highest = RANGES.get(field.name, (1, math.inf))
            if kind in (int, float) and not lowest <= value <= highest:
                raise ValueError(f"{field.name} must be from {lowest} to {highest}, not {value}")


def read_paper_config(path: Path) -> PaperConfig:
    with config_keys(path, "docs/paper-classifier.md") as keys:
        keys.pop("preset", None)
        return PaperConfig(**keys)
