"""What a command has to say when it is done."""

import json
import math
import os
import shlex
from typing import Any, NamedTuple

Facts = dict[str, Any]


class Summary(NamedTuple):
    facts: Facts  # for --json
    text: str


def command_line(*words: object) -> str:
    """A solomix command that can be pasted into a shell."""
    return shlex.join(["solomix", *map(str, words)])


def next_steps(command_by_purpose: dict[str, str]) -> str:
    width = max(map(len, command_by_purpose))
    lines = (f"  {purpose:<{width}}  {command}" for purpose, command in command_by_purpose.items())
    return "\n".join(["Next:", *lines])


def as_json(facts: Facts) -> str:
    """One line of strict JSON, which has no NaN or infinity: those become null."""
    return json.dumps(_finite(facts), allow_nan=False, default=os.fspath)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
