"""A run's settings. Each lasts from one `curate` to the next, until it is given again or reset."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

from solomix.corpus.flags import DEFAULT_DROP
from solomix.corpus.table import RUN_CLIPS, RUN_CLIPS_FILE
from solomix.detector.score import DEFAULT_THRESHOLD
from solomix.errors import SolomixError
from solomix.messages import did_you_mean, log


@dataclass(frozen=True)
class RunSettings:
    """Stored with the run's tables."""

    threshold: float = DEFAULT_THRESHOLD
    max_duration_s: float | None = None
    drop: str = DEFAULT_DROP
    split: str | None = None
    detector_path: str | None = None
    audiobox: bool = False
    clap: str | None = None  # the model
    truth: str | None = None
    clip_list: str | None = None


DEFAULTS = asdict(RunSettings())
OPTION_NAMES = {each.name: each.name.replace("_", "-") for each in fields(RunSettings)} | {
    "max_duration_s": "max-duration",
    "detector_path": "detector",
}


def stored_settings(run: Path) -> dict[str, Any]:
    """Those that differ from the defaults. A new run has none."""
    return _not_default(RUN_CLIPS.settings(run / RUN_CLIPS_FILE)) if (run / RUN_CLIPS_FILE).exists() else {}


def settings_for(run: Path, given: Mapping[str, Any], reset: Collection[str]) -> RunSettings:
    """A setting that is `given` as None stays as the run had it, unless it is named in `reset`."""
    changed = {name: value for name, value in given.items() if value is not None}
    forgotten = {_setting_named(word) for word in reset}
    kept = {name: value for name, value in stored_settings(run).items() if name not in {*changed, *forgotten}}
    if kept:
        names = ",".join(OPTION_NAMES[name] for name in kept)
        log.warning(f"{run} keeps {as_options(kept)}. To go back to the default, give --reset {names}.")
    return RunSettings(**kept, **changed)


def as_options(settings: Mapping[str, Any]) -> str:
    """As they would be typed, such as "--threshold 0.8 --audiobox". Defaults are left out."""
    options = {OPTION_NAMES[name]: value for name, value in _not_default(settings).items()}
    if "clap" in options:
        options["clap-model"] = options.pop("clap")
    return " ".join(f"--{name}" if value is True else f"--{name} {value}" for name, value in options.items())


def _not_default(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in DEFAULTS if settings.get(name, DEFAULTS[name]) != DEFAULTS[name]}


def _setting_named(word: str) -> str:
    """`word` is the option's name, or the keyword of `curate`."""
    for name, option in OPTION_NAMES.items():
        if word.strip().lstrip("-").lower() in (name, option):
            return name
    known = list(OPTION_NAMES.values())
    raise SolomixError(
        f"A run has no setting {word!r} to reset. It has {', '.join(known)}.{did_you_mean(word, known)}"
    )
