"""The path of a clip that is only some of a file's channels, counted from 1.

call.wav::channel=2
array.wav::channel=1+3
"""

import re
from collections.abc import Iterable

import polars as pl

CHANNELS = r"::channel=([1-9]\d*(?:\+[1-9]\d*)*)$"


def with_channels(path: str, numbers: Iterable[int], count: int) -> str:
    """For a file of `count` channels. The path stays plain if `numbers` are none or all of them."""
    if (chosen := sorted(set(numbers))) in ([], list(range(1, count + 1))):
        return path
    return f"{path}::channel={'+'.join(map(str, chosen))}"


def split_channels(path: str) -> tuple[str, list[int]]:
    """The path of the whole recording, and the channels. An empty list means all."""
    if "::" not in path or not (found := re.search(CHANNELS, path)):
        return path, []
    return path[: found.start()], list(map(int, found[1].split("+")))


def without_channels(path: pl.Expr) -> pl.Expr:
    return path.str.replace(CHANNELS, "")
