"""The choices that shape a mixer's mixtures."""

from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from solomix.errors import SolomixError
from solomix.mixing.recipe import Measure
from solomix.store.folders import full_path

Strategy = Literal["distance", "random", "shuffled"]
# The type, the least and the most.
LIMITS: dict[str, tuple[type, float, float]] = {
    "seconds": (float, 0.1, 600),
    "seed": (int, 0, 2**32 - 1),
    "rate_hz": (int, 4_000, 192_000),
    "num_sources": (int, 1, 32),
    "gamma_db": (float, 0, 60),
    "base_dbfs": (float, -60, 0),
    "background_db": (float, -60, 60),
    "absent_share": (float, 0, 1),
}
RANGES = ("num_sources", "background_db")  # one number stands for a range of just that


def checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    if not (isinstance(value, Real) and low <= float(value) <= high and kind(value) == value):
        whole = "whole " if kind is int else ""
        raise SolomixError(f"{name} must be a {whole}number from {low:,} to {high:,}, not {value!r}.")
    return kind(value)


def _checked(name: str, value: Any) -> Any:
    if name not in RANGES:
        return checked_number(name, value, *LIMITS[name])
    ends = [checked_number(name, end, *LIMITS[name]) for end in (value if np.ndim(value) else [value] * 2)]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise SolomixError(f"{name} must be a number, or two with the lower first, not {value!r}.")
    return tuple(ends)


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

    @classmethod
    def of(cls, **options: Any) -> "MixOptions":
        names = [field.name for field in fields(cls)]
        if unknown := [name for name in options if name not in names]:
            raise SolomixError(
                f"There is no option {unknown[0]!r}. Besides Mixer's own, there are: {', '.join(names)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        # Recipes and tables are JSON, which takes no NumPy numbers or paths.
        plain: dict[str, Any] = {name: _checked(name, getattr(self, name)) for name in LIMITS}
        plain |= {
            name: bool(getattr(self, name)) for name in ("allow_same_label", "same_setting", "physical")
        }
        plain["impulse_responses"] = self.impulse_responses and str(full_path(self.impulse_responses))
        vars(self).update(plain)
        for name, kind in (("strategy", Strategy), ("measure", Measure)):
            if getattr(self, name) not in get_args(kind):
                raise SolomixError(
                    f"{name} must be one of {', '.join(get_args(kind))}, not {getattr(self, name)!r}."
                )

    @property
    def source_range(self) -> tuple[int, int]:
        return cast("tuple[int, int]", self.num_sources)

    @property
    def num_samples(self) -> int:
        return round(self.seconds * self.rate_hz)
