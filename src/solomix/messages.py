"""The logger, and the wording that messages share."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any

# Whatever is left out, missing or assumed is said here. Python shows warnings with no set-up.
log = logging.getLogger("solomix")


@contextmanager
def noted_warnings() -> Iterator[list[str]]:
    """A list of what is warned of within the block, so that a report can say it too."""
    warnings: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return True

    log.addFilter(note)
    try:
        yield warnings
    finally:
        log.removeFilter(note)


def counted(count: int, one: str, many: str | None = None) -> str:
    """Such as "1 clip" and "2,000 clips". `many` is for other plurals, as in "clip has" and "clips have"."""
    return f"{count:,} {noun(count, one, many)}"


def noun(count: int, one: str, many: str | None = None) -> str:
    return one if count == 1 else many or f"{one}s"


def tally(count_by_noun: Mapping[str, int]) -> str:
    """Such as "323 clips and 1 segment". A kind that has none is not named."""
    return " and ".join(counted(count, name) for name, count in count_by_noun.items() if count)


def clips_and_segments(total: int, segments: int) -> str:
    return tally({"clip": total - segments, "segment": segments})


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.1f} min" if seconds >= 60 else f"{seconds:.1f} s"


def some_of(paths: Sequence[str]) -> str:
    """For a message: the first few, and how many more there are."""
    shown = ", ".join(f"'{path}'" for path in paths[:3])
    return shown if len(paths) <= 3 else f"{shown} and {len(paths) - 3:,} more"


def did_you_mean(word: Any, known: Collection[str]) -> str:
    """A sentence to add to a message, or nothing if no known word is near."""
    nearest = get_close_matches(str(word).strip().lower(), known, n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
