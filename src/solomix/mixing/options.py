"""The choices that shape a mixer's mixtures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from solomix.errors import SolomixError
from solomix.mixing.recipe import Measure

Strategy = Literal["distance", "random", "shuffled"]
LIMITS = {
    "seconds": (0.1, 600),
    "seed": (0, 2**32 - 1),
    "rate_hz": (4_000, 192_000),
    "num_sources": (1, 32),
    "gamma_db": (0, 60),
    "base_dbfs": (-60, 0),
    "background_db": (-60, 60),
    "absent_share": (0, 1),
}


@dataclass(frozen=True)
class MixOptions:
    """docs/mixing.md explains each."""

    seconds: float = 10.0
    seed: int = 0
    rate_hz: int = 16_000
    num_sources: int | tuple[int, int] = 2  # a pair is the least and the most
    strategy: Strategy = "distance"
    gamma_db: float = 15.0
    measure: Measure = "active"
    base_dbfs: float = -26.0
    background_db: tuple[float, float] = (-25.0, -10.0)
    absent_share: float = 0.0
    allow_same_label: bool = False
    same_setting: bool = False
    physical: bool = False
    impulse_responses: str | Path | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            value = getattr(self, name)
            values = list(value) if isinstance(value, tuple | list) else [value]
            if not all(low <= each <= high for each in values) or values != sorted(values):
                order = ", the lower first" if len(values) > 1 else ""
                raise SolomixError(f"{name} must be from {low:,} to {high:,}{order}, not {value}.")
        for name, kind in (("strategy", Strategy), ("measure", Measure)):
            if getattr(self, name) not in get_args(kind):
                raise SolomixError(
                    f"{name} must be one of {', '.join(get_args(kind))}, not {getattr(self, name)!r}."
                )

    @property
    def source_range(self) -> tuple[int, int]:
        counts = self.num_sources if isinstance(self.num_sources, tuple | list) else [self.num_sources]
        return int(counts[0]), int(counts[-1])

    @property
    def num_samples(self) -> int:
        return round(self.seconds * self.rate_hz)
