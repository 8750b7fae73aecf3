"""The settings of FSD50K-Solo's classifier. The defaults are the preset `paper`."""

from dataclasses import dataclass, fields
from pathlib import Path

from solomix.mixing.options import check_choice
from solomix.tables.config_file import check_keys, config_keys

# The lowest and highest value of each number.
RANGES = {
    "pool_frames": (1, 10_000),
    "lstm_width": (0, 8_192),
    "mlp_width": (1, 65_536),
    "dropout": (0, 0.99),
    "pairs": (10, 10_000_000),
    "repeat_chance": (0, 1),
    "epochs": (1, 10_000),
    "batch_size": (1, 65_536),
    "learning_rate": (1e-9, 1),
    "weight_decay": (0, 10),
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
                fix = ". Leave out the quotes" if isinstance(value, str) else ""
                raise TypeError(f"{field.name} must be of type {kind.__name__}, unlike {value!r}{fix}")
        for name, (lowest, highest) in RANGES.items():
            if not lowest <= (value := getattr(self, name)) <= highest:
                raise ValueError(f"{name} must be from {lowest:,} to {highest:,}, not {value}")
        if not self.encoder.strip():
            raise ValueError("encoder must be a name or a path, not empty")


def read_paper_config(path: Path) -> PaperConfig:
    with config_keys(path, "docs/paper-classifier.md") as keys:
        check_keys(keys, ["preset", *(field.name for field in fields(PaperConfig))], "the preset's config")
        check_choice("preset", keys.pop("preset", "paper"), ("paper",))
        return PaperConfig(**keys)
