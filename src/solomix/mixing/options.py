"""The choices that shape a mixer's mixtures."""

from contextlib import suppress
from dataclasses import dataclass, fields
from numbers import Real
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from solomix.corpus.sources import as_source
from solomix.errors import SolomixError
from solomix.io.locations import full_location
from solomix.messages import did_you_mean
from solomix.mixing.recipe import Measure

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
FLAGS = ("allow_same_label", "same_setting", "physical")


def checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    with suppress(OverflowError):  # a whole number that no float can hold
        if is_number and low <= value <= high and kind(value) == value:
            return kind(value)
    whole = "whole " if kind is int else ""
    fix = " Write it with no quotes and no unit." if isinstance(value, str) else ""
    raise SolomixError(f"{name} must be a {whole}number from {low:,} to {high:,}, not {value!r:.60}.{fix}")


def checked_flag(name: str, value: Any) -> bool:
    """Python would take the text "false" as true."""
    if not (isinstance(value, Real | np.bool_) and value in (0, 1)):
        raise SolomixError(f"{name} must be true or false, with no quotes, not {value!r}.")
    return bool(value)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SolomixError(
            f"{name} must be one of {', '.join(choices)}, not {value!r}.{did_you_mean(value, choices)}"
        )


def _checked(name: str, value: Any) -> Any:
    if name not in RANGES:
        return checked_number(name, value, *LIMITS[name])
    given = value if isinstance(value, list | tuple) or np.ndim(value) else [value] * 2
    ends = [checked_number(name, end, *LIMITS[name]) for end in given]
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
                f"There is no option {unknown[0]!r}.{did_you_mean(unknown[0], names)} "
                f"Besides Mixer's own, there are: {', '.join(names)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        # Recipes and tables are JSON, which takes no NumPy numbers or paths.
        plain: dict[str, Any] = {name: _checked(name, getattr(self, name)) for name in LIMITS}
        plain |= {name: checked_flag(name, getattr(self, name)) for name in FLAGS}
        rooms = None if self.impulse_responses is None else as_source(self.impulse_responses)
        plain["impulse_responses"] = rooms and full_location(rooms)
        vars(self).update(plain)
        check_choice("strategy", self.strategy, get_args(Strategy))
        check_choice("measure", self.measure, get_args(Measure))

    @property
    def source_range(self) -> tuple[int, int]:
        return cast("tuple[int, int]", self.num_sources)

    @property
    def num_samples(self) -> int:
        return round(self.seconds * self.rate_hz)
