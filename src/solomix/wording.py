"""Quantities as people say them."""

from collections.abc import Mapping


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
