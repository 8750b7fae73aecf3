"""The config of a comparison: its arms, its seeds and its test mixtures."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, model_validator

from solomix.errors import SolomixError
from solomix.io.folders import full_path
from solomix.io.locations import full_location, is_url
from solomix.mixing.options import MixOptions
from solomix.separation.config import (
    MAX_SEED,
    MAX_STEPS,
    Name,
    NamedJudge,
    Size,
    default_model,
    separator_config,
)
from solomix.tables.config_file import Flag, Listed, Settings, Text, Whole, config_keys, setting

# Steps and seeds are the same for every arm. The others would hide an arm's settings from this config.
NOT_FOR_ARMS = ("steps", "seed", "seeds", "config", "out")
LEVEL_KEYS = ("judge", "gamma_db")  # the test takes these from [train], unless it has its own
PATH_KEYS = ("judge", "text_encoder", "impulse_responses")  # the first two may be names instead

Locations = tuple[str | Path, ...]  # a URL stays text, since Path would fold its two slashes
T = TypeVar("T")


def _distinct(values: list[T]) -> list[T]:
    if len(set(values)) < len(values):
        raise ValueError
    return values


Distinct = Annotated[Listed[T], AfterValidator(_distinct)]
Written = Annotated[Distinct[Text], "a path or a URL, or a list of them with no repeats"]
Seeds = Annotated[
    Distinct[Annotated[Whole, Field(ge=0, le=MAX_SEED)]],
    f"a list of whole numbers from 0 to {MAX_SEED:,}, with no repeats",
]
Levels = Annotated[
    Distinct[Literal["equal", "uniform", "judge"]], "some of equal, uniform and judge, with no repeats"
]


class ArmSettings(Settings, extra="allow"):
    """These, and the settings of a separator except `steps`. `[train]` holds for every arm."""

    sources: Written = setting([], "What the arm trains on, in place of the sources at the top.")
    curate: Flag = setting(False, "Whether to train on a run of the sources, made with the default settings.")
    against: Annotated[Distinct[Text], "an arm's name, or a list of names"] = setting(
        [], "The arms that it is set against. If no arm has this, each is set against the first."
    )
    model: Text | None = setting(None, "As `--model` of `train separator`, with the same default.")
    size: Size = setting("small", "The model's size.")


class TestSettings(MixOptions):
    """These, and the options of the mixer except `strategy` and `absent_share`."""

    sources: Written = setting([], "The test clips. The default is the sources at the top.")
    split: Name | None = setting(None, "The default is the test split, else the validation split, else all.")
    count: Whole = setting(500, "The number of mixtures at each of the levels.", 2, 1_000_000)
    levels: Levels = setting(
        ["equal", "uniform", "judge"], "How the test's levels are set. `equal` is 0 dB.", min_length=1
    )
    judge: NamedJudge = setting("default", "Like `gamma_db`, it is that of `[train]` unless it is set here.")

    @model_validator(mode="after")
    def _has_a_sound_to_remove(self) -> Self:
        for name in self.model_fields_set & {"strategy", "absent_share"}:
            raise ValueError(f"{name} cannot be set. Choose the test's mixtures with `levels`.")
        if self.num_sources[0] < 2:
            raise ValueError("test mixtures need two or more sources.")
        return self


class ComparisonSettings(Settings):
    """Paths start from the config's folder."""

    steps: Whole = setting(..., "The training steps of every arm.", 1, MAX_STEPS)
    seeds: Seeds = setting([0, 1, 2], "Each arm is trained once for each seed.", min_length=1)
    sources: Written = setting([], "What the arms train on. SOURCE on the command line replaces it.")
    train: ArmSettings = setting({}, "Settings for every arm.")
    arms: dict[str, ArmSettings] = setting({}, "Two or more `[arms.NAME]` tables.")
    test: TestSettings = setting({}, "The test mixtures.")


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
    """`sources`, `test_sources` and `steps` replace the config's own."""
    with config_keys(path) as keys:
        config, folder = (
            ComparisonSettings.of(**keys | ({} if steps is None else {"steps": steps})),
            path.parent,
        )
        shared, train = tuple(sources) or _locations(config.sources, folder), keys.get("train", {})
        tables = {name: ArmSettings.of(**train | keys["arms"][name]) for name in config.arms}
        arms = [_arm(name, table, shared, folder) for name, table in tables.items()]
        if len(arms) < 2 or len({name.lower() for name in tables}) < len(arms):
            raise ValueError("it needs two or more [arms.NAME] tables, with different names")
        test = config.test
        options = {key: train[key] for key in LEVEL_KEYS if key in train} | keys.get("test", {})
        options = {key: value for key, value in options.items() if key in (*MixOptions.model_fields, "judge")}
        held_out = tuple(test_sources) or _locations(test.sources, folder) or shared or arms[0].sources
        test_set = TestSet(
            held_out, test.split, test.count, [*test.levels], _with_full_paths(options, folder)
        )
        return ComparisonConfig(config.steps, config.seeds, arms, _pairs(tables), test_set)


def _arm(name: str, table: ArmSettings, shared: Locations, folder: Path) -> Arm:
    """Its settings are checked now, since it trains only after curation and the test mixtures are done."""
    training = table.model_extra or {}
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
        raise ValueError(f"the arm {name!r} needs a short name of letters, digits, - and _")
    if fixed := [key for key in NOT_FOR_ARMS if key in training]:
        raise ValueError(f"{name} cannot have its own {fixed[0]!r}; steps and seeds go at the top")
    if not (sources := _locations(table.sources, folder) or shared):
        raise ValueError(f"{name} has nothing to train on; give a SOURCE after the config, or set `sources`")
    try:
        model = table.model or default_model(table.size, training)
        background = separator_config(model, table.size, 0, training).background
    except SolomixError as error:
        raise SolomixError(f"Arm {name}: {error}") from None
    options = table.model_dump(exclude_unset=True, exclude={"sources", "curate", "against"})
    if isinstance(background, list) and background:
        options["background"] = list(map(str, _locations(list(map(str, background)), folder)))
    return Arm(name, sources, table.curate, _with_full_paths(options, folder))


def _pairs(arms: dict[str, ArmSettings]) -> list[tuple[str, str]]:
    first, *others = arms
    pairs = [(name, other) for name, arm in arms.items() for other in arm.against if other != name]
    if unknown := [other for _, other in pairs if other not in arms]:
        raise ValueError(f"`against` names {unknown[0]!r}, but the arms are {', '.join(arms)}")
    return pairs or [(name, first) for name in others]


def _locations(written: Sequence[str], folder: Path) -> Locations:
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
