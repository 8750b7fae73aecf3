"""The config of a comparison: its arms, its seeds and its test mixtures. docs/evaluating.md has the keys."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from solomix.errors import SolomixError
from solomix.evaluation.comparison import TEST_LEVELS
from solomix.mixing.options import MixOptions, checked_number
from solomix.store.folders import full_path
from solomix.train.config_file import config_keys
from solomix.train.separator_config import LIMITS, MIXER_KEYS, check_source_keys

# Steps and seeds are the same for every arm. The others would hide an arm's settings from this config.
NOT_FOR_ARMS = ("steps", "seed", "seeds", "config", "out")
TEST_MIX_KEYS = ("seed", "judge", *(key for key in MIXER_KEYS if key not in ("strategy", "absent_share")))
LEVEL_KEYS = ("judge", "gamma_db")  # the test takes these from [train], unless it has its own
PATH_KEYS = ("judge", "text_encoder", "impulse_responses")  # the first two may be names instead


@dataclass(frozen=True)
class Arm:
    name: str
    sources: tuple[Path, ...]
    curate: bool
    options: dict[str, Any]  # for `train_separator`


@dataclass(frozen=True)
class TestSet:
    sources: tuple[Path, ...]
    split: str | None
    count: int
    levels: list[str]
    mix_options: dict[str, Any]


@dataclass(frozen=True)
class ComparisonConfig:
    steps: int
    seeds: list[int]
    arms: list[Arm]
    pairs: list[tuple[str, str]]  # an arm, and the one that it is set against
    test: TestSet


def read_comparison_config(
    path: Path, sources: Sequence[Path], test_sources: Sequence[Path], steps: int | None
) -> ComparisonConfig:
    """`sources`, `test_sources` and `steps` replace the config's own. Its paths start from its folder."""
    with config_keys(path, "docs/evaluating.md") as keys:
        try:
            _check_keys(keys, ("steps", "seeds", "sources", "train", "arms", "test"), "the top level")
            shared = tuple(sources) or _paths(keys, "sources", path.parent)
            steps = checked_number("steps", keys.get("steps") if steps is None else steps, *LIMITS["steps"])
            seeds = [
                checked_number("a seed", seed, *LIMITS["seed"]) for seed in _listed(keys, "seeds", [0, 1, 2])
            ]
            tables = {name: _table(keys["arms"], name) for name in _table(keys, "arms")}
            arms = [
                _arm(name, _table(keys, "train") | own, shared, path.parent) for name, own in tables.items()
            ]
            if len(arms) < 2 or len({name.lower() for name in tables}) < len(arms):
                raise ValueError("it needs two or more [arms.NAME] tables, with different names")
            levels = {key: value for key, value in _table(keys, "train").items() if key in LEVEL_KEYS}
            test = _test_set(
                levels | _table(keys, "test"), tuple(test_sources), shared or arms[0].sources, path.parent
            )
            return ComparisonConfig(steps, seeds, arms, _pairs(tables, _table(keys, "train")), test)
        except SolomixError as error:
            raise ValueError(str(error).removesuffix(".")) from None


def _arm(name: str, keys: dict[str, Any], shared: tuple[Path, ...], folder: Path) -> Arm:
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
        raise ValueError(f"the arm {name!r} needs a short name of letters, digits, - and _")
    if fixed := [key for key in NOT_FOR_ARMS if key in keys]:
        raise ValueError(
            f"{name} cannot have its own {fixed[0]!r}; steps and seeds go at the top, for all arms"
        )
    if not (sources := _paths(keys, "sources", folder) or shared):
        raise ValueError(f"{name} has nothing to train on; give a SOURCE after the config, or set `sources`")
    if not isinstance(curate := keys.get("curate", False), bool):
        raise ValueError(f"{name}: curate must be true or false")
    options = {key: value for key, value in keys.items() if key not in ("sources", "curate", "against")}
    check_source_keys(options)
    if "background" in keys:
        options["background"] = list(map(str, _paths(keys, "background", folder)))
    return Arm(name, sources, curate, _with_full_paths(options, folder))


def _pairs(arms: dict[str, dict[str, Any]], train: dict[str, Any]) -> list[tuple[str, str]]:
    first, *others = arms
    pairs = [
        (name, other)
        for name, keys in arms.items()
        if "against" in train | keys
        for other in _listed(train | keys, "against", [])
        if other != name
    ]
    if unknown := [other for _, other in pairs if other not in arms]:
        raise ValueError(f"`against` names {unknown[0]!r}, but the arms are {', '.join(arms)}")
    return pairs or [(name, first) for name in others]


def _test_set(
    keys: dict[str, Any], given: tuple[Path, ...], shared: tuple[Path, ...], folder: Path
) -> TestSet:
    _check_keys(keys, ("sources", "split", "count", "levels", *TEST_MIX_KEYS), "[test]")
    levels = _listed(keys, "levels", list(TEST_LEVELS))
    _check_keys(levels, TEST_LEVELS, "the test's levels")
    options = _with_full_paths({key: keys[key] for key in TEST_MIX_KEYS if key in keys}, folder)
    if MixOptions(**{key: value for key, value in options.items() if key != "judge"}).source_range[0] < 2:
        raise ValueError("test mixtures need two or more sources")
    count = checked_number("count", keys.get("count", 500), int, 2, 1_000_000)
    split = str(keys["split"]) if "split" in keys else None
    return TestSet(given or _paths(keys, "sources", folder) or shared, split, count, levels, options)


def _check_keys(keys: Collection[str], known: Collection[str], place: str) -> None:
    if unknown := [key for key in keys if key not in known]:
        raise ValueError(f"{unknown[0]!r} does not belong in {place}, which takes: {', '.join(known)}")


def _table(keys: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := keys.get(name, {}), dict):
        raise ValueError(f"{name} must be a table, not {table!r}")
    return table


def _listed(keys: dict[str, Any], name: str, default: list[Any]) -> list[Any]:
    """One piece of text stands for a list of just that. One number does not: `seeds = 3` could mean three."""
    if name not in keys:
        return default
    values = [keys[name]] if isinstance(keys[name], str) else keys[name]
    if not isinstance(values, list) or not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must be a list with no repeats, not {keys[name]!r}")
    return values


def _paths(keys: dict[str, Any], name: str, folder: Path) -> tuple[Path, ...]:
    return tuple(_from(folder, path) for path in _listed(keys, name, []))


def _with_full_paths(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = {key: _from(folder, options[key]) for key in PATH_KEYS if key in options}
    return options | {key: str(path) for key, path in paths.items() if path.exists()}


def _from(folder: Path, path: str) -> Path:
    return full_path(folder / Path(path).expanduser())
