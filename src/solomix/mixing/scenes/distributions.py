"""A scene's values: each is a constant or a distribution, written much as in Scaper."""

import math
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from solomix.mixing.pool import Rng
from solomix.mixing.recipe import as_tuples

NUMBERS_BY_KIND = {"uniform": 2, "log_uniform": 2, "normal": 2, "truncnorm": 4}
KINDS = (*NUMBERS_BY_KIND, "const", "choose")
NORMAL = '["normal", mean, sd]'
FORMS = (
    '[low, high], ["log_uniform", low, high], ["normal", mean, sd], ["truncnorm", mean, sd, low, high] '
    'or ["choose", a, b, ...]'
)


class Distribution(NamedTuple):
    kind: str  # a constant is a "choose" of one value
    values: tuple[Any, ...]
    low: float = -math.inf  # no draw lies outside these
    high: float = math.inf

    def draw(self, rng: Rng) -> Any:
        """Takes one number from `rng`, whatever the kind."""
        share, low, high = rng(), self.low, self.high
        if self.kind == "choose":
            return self.values[int(share * len(self.values))]
        if self.kind == "uniform":
            return low + share * (high - low)
        if self.kind == "log_uniform":
            return low * (high / low) ** share
        normal = NormalDist(*self.values[:2])
        share = normal.cdf(low) + share * (normal.cdf(high) - normal.cdf(low))
        return min(high, max(low, normal.inv_cdf(min(1 - 1e-12, max(1e-12, share)))))

    def draw_whole(self, rng: Rng) -> int:
        if self.kind == "uniform":
            return int(self.low + rng() * (self.high - self.low + 1))
        return round(self.draw(rng))

    def written(self) -> Any:
        return ["choose", self.values] if self.kind == "choose" else [self.kind, *self.values]


def constant(value: Any) -> Distribution:
    return Distribution("choose", (value,), *([value] * 2 if _is_number(value) else []))


def parsed(value: Any, low: float = -math.inf, high: float = math.inf) -> Distribution:
    """Raises ValueError if it is malformed. A normal distribution is cut off at `low` and `high`."""
    value = as_tuples(value.tolist() if hasattr(value, "tolist") else value)
    if not isinstance(value, tuple):
        return constant(value)
    if len(value) == 2 and all(map(_is_number, value)):
        value = ("uniform", *value)
    if not value or value[0] not in KINDS:
        return constant(value)
    kind, values = value[0], value[1:]
    if kind == "const" and len(values) == 1:
        return constant(values[0])
    if kind == "choose" and values:
        values = values[0] if len(values) == 1 and isinstance(values[0], tuple) else values
        ends = [min(values), max(values)] if all(map(_is_number, values)) else []
        return Distribution(kind, values, *ends)
    if len(values) != NUMBERS_BY_KIND.get(kind) or not all(map(_is_number, values)):
        raise ValueError
    values = tuple(map(float, values))
    ends = [low, high] if kind == "normal" else list(values[-2:])
    if ends[0] > ends[1] or (kind == "log_uniform" and ends[0] <= 0):
        raise ValueError
    if "norm" in kind and not (values[1] > 0 and low <= values[0] <= high):
        raise ValueError
    return Distribution(kind, values, *ends)


def drawn(low: float, high: float, *words: str, is_whole: bool = False) -> tuple[Any, ...]:
    """What makes `Annotated[Distribution, ...]` a setting from `low` to `high`, or one of `words`."""

    def checked(value: Any) -> Distribution | str:
        if isinstance(value, str) and value in words:
            return value
        found = value if isinstance(value, Distribution) else parsed(value, low, high)
        if not low <= found.low <= found.high <= high:
            raise ValueError
        if is_whole and any(each % 1 for each in (found.values if found.kind == "choose" else found[2:])):
            raise ValueError
        return found

    choices = "".join(f'"{word}", ' for word in words)
    number = f"a {'whole ' * is_whole}number from {low:,} to {high:,}"
    return (
        PlainValidator(checked),
        PlainSerializer(lambda value: value if isinstance(value, str) else value.written()),
        f"{choices}{number}, or a distribution such as [low, high] or {NORMAL}",
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and -1e300 < value < 1e300  # type: ignore[operator]
