"""The config of a comparison: its arms, its seeds and its test mixtures. docs/evaluating.md has the keys."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from solomix.comparison.results import TEST_LEVELS
from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.io.locations import full_location, is_url
from solomix.mixing.options import MixOptions, check_choice, checked_flag, checked_number
from solomix.separation.config import (
    LIMITS,
    MIXER_KEYS,
    MODELS,
    TRAINING_KEYS,
    check_source_keys,
    early_config,
)
from solomix.tables.config_file import check_keys, config_keys, table_in

# Steps and seeds are the same for every arm. The others would hide an arm's settings from this config.
NOT_FOR_ARMS = ("steps", "seed", "seeds", "config", "out")
ARM_KEYS = ("sources", "curate", "against", "model", "size")
TEST_MIX_KEYS = ("seed", "judge", *(key for key in MIXER_KEYS if key not in ("strategy", "absent_share")))
LEVEL_KEYS = ("judge", "gamma_db")  # the test takes these from [train], unless it has its own
PATH_KEYS = ("judge", "text_encoder", "impulse_responses")  # the first two may be names instead

Locations = tuple[str | Path, ...]  # a URL stays text, since Path would fold its two slashes


@dataclass(frozen=True)
class Arm:
    name: str
    sources: Locations
    curate: bool
    options: dict[str, Any]  # for `train_separator`


@dataclass(frozen=True)
class TestSet:
    sources: Locations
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
    path: Path, sources: Sequence[str | Path], test_sources: Sequence[str | Path], steps: int | None
) -> ComparisonConfig:
    """`sources`, `test_sources` and `steps` replace the config's own. Its paths start from its folder."""
    with config_keys(path, "docs/evaluating.md") as keys:
        check_keys(keys, ("steps", "seeds", "sources", "train", "arms", "test"), "the top level")
        shared = tuple(sources) or _locations(keys, "sources", path.parent)
        steps = checked_number("steps", keys.get("steps") if steps is None else steps, *LIMITS["steps"])
        seeds = [
            checked_number("each of seeds", seed, *LIMITS["seed"])
            for seed in _listed(keys, "seeds", [0, 1, 2])
        ]
        train = table_in(keys, "train")
        tables = {name: table_in(keys["arms"], name) for name in table_in(keys, "arms")}
        arms = [_arm(name, train | own, shared, path.parent) for name, own in tables.items()]
        if len(arms) < 2 or len({name.lower() for name in tables}) < len(arms):
            raise ValueError("it needs two or more [arms.NAME] tables, with different names")
        levels = {key: value for key, value in train.items() if key in LEVEL_KEYS}
        test = _test_set(
            levels | table_in(keys, "test"), tuple(test_sources), shared or arms[0].sources, path.parent
        )
        return ComparisonConfig(steps, seeds, arms, _pairs(tables, train), test)


def _arm(name: str, keys: dict[str, Any], shared: Locations, folder: Path) -> Arm:
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
        raise ValueError(f"the arm {name!r} needs a short name of letters, digits, - and _")
    if fixed := [key for key in NOT_FOR_ARMS if key in keys]:
        raise ValueError(
            f"{name} cannot have its own {fixed[0]!r}; steps and seeds go at the top, for all arms"
        )
    if not (sources := _locations(keys, "sources", folder) or shared):
        raise ValueError(f"{name} has nothing to train on; give a SOURCE after the config, or set `sources`")
    options = {key: value for key, value in keys.items() if key not in ("sources", "curate", "against")}
    try:
        curate = checked_flag("curate", keys.get("curate", False))
        _check_training(options)
    except SolomixError as error:
        raise SolomixError(f"Arm {name}: {error}") from None
    if "background" in keys:
        options["background"] = list(map(str, _locations(keys, "background", folder)))
    return Arm(name, sources, curate, _with_full_paths(options, folder))


def _check_training(options: dict[str, Any]) -> None:
    """Here, because an arm first trains only after the sources are curated and the test mixtures made."""
    check_keys(options, (*ARM_KEYS, *TRAINING_KEYS), "an arm or [train]")
    keys = dict(options)
    model, size = keys.pop("model", "resunet"), keys.pop("size", "small")
    if not (isinstance(model, str) and ":" in model):
        check_choice("model", model, (*MODELS, "package.module:factory"))
    early_config(model, size, keys)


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


def _test_set(keys: dict[str, Any], given: Locations, shared: Locations, folder: Path) -> TestSet:
    check_keys(keys, ("sources", "split", "count", "levels", *TEST_MIX_KEYS), "[test]")
    levels = _listed(keys, "levels", list(TEST_LEVELS))
    check_keys(levels, TEST_LEVELS, "the test's levels")
    check_source_keys(keys)
    options = _with_full_paths({key: keys[key] for key in TEST_MIX_KEYS if key in keys}, folder)
    if MixOptions.of(**{key: value for key, value in options.items() if key != "judge"}).num_sources[0] < 2:
        raise ValueError("test mixtures need two or more sources")
    count = checked_number("count", keys.get("count", 500), int, 2, 1_000_000)
    sources = given or _locations(keys, "sources", folder) or shared
    return TestSet(sources, keys.get("split"), count, levels, options)


def _listed(keys: dict[str, Any], name: str, default: list[Any]) -> list[Any]:
    """One piece of text stands for a list of just that. One number does not: `seeds = 3` could mean three."""
    if name not in keys:
        return default
    values = [keys[name]] if isinstance(keys[name], str) else keys[name]
    is_flat = isinstance(values, list) and not any(isinstance(value, list | dict) for value in values)
    if not is_flat or not values or len(set(values)) < len(values):
        raise ValueError(f"{name} must be a list with no repeats, not {keys[name]!r}")
    return values


def _locations(keys: dict[str, Any], name: str, folder: Path) -> Locations:
    written = _listed(keys, name, [])
    if wrong := [each for each in written if not (isinstance(each, str) and each.strip())]:
        raise ValueError(f"{name} must be paths or URLs in quotes, not {wrong[0]!r}")
    return tuple(_from(folder, each) for each in written)


def _with_full_paths(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = {key: _from(folder, options[key]) for key in PATH_KEYS if options.get(key)}
    return options | {key: str(path) for key, path in paths.items() if os.path.exists(path)}


def _from(folder: Path, location: str) -> str | Path:
    if is_url(location):
        return full_location(location)
    # The exact name comes first, since real names may begin with a space or hold a backslash.
    exact, tidied = (
        full_path(folder / os.path.expanduser(text))
        for text in (location, location.strip().replace("\\", "/"))
    )
    return tidied if os.path.exists(tidied) and not os.path.exists(exact) else exact
