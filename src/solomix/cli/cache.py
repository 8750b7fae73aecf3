from typing import Annotated

import typer

from solomix.cli.summary import Summary
from solomix.errors import SolomixError
from solomix.io.cache import KINDS, Entry, cache_entries, cache_root, prune_cache


def cache(
    kinds: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND]...", help="Only these kinds, such as banks.")
    ] = None,
    prune: Annotated[
        bool,
        typer.Option(
            "--prune", help="Delete what no command is using. judges and tables go only if they are named."
        ),
    ] = False,
    older_than: Annotated[
        float | None, typer.Option(metavar="DAYS", help="Prune only what has not been used for this long.")
    ] = None,
) -> Summary:
    """List what the cache holds, or prune it."""
    if older_than is not None and not (prune and older_than >= 0):
        raise SolomixError(
            "--older-than takes 0 or more days and needs --prune, as in --prune --older-than 30."
        )
    removed, spared = prune_cache(kinds or (), older_than or 0) if prune else ([], [])
    entries = cache_entries(kinds or KINDS)
    lines, sizes = [f"Cache: {cache_root()}, {_size(entries)}"], {}
    for name, kind in KINDS.items():
        if own := [entry for entry in entries if entry.kind == name]:
            sizes[name], days = _bytes(own), min(entry.unused_days for entry in own)
            lines.append(f"  {name:<13}{_size(own):>10}  {kind.meaning}; used {days:.1f} days ago")
    if prune:
        lines.append(f"Freed {_size(removed)}.")
    if spared:
        lines.append(f"Kept {_size(spared)} that a running command is using.")
    facts = {"folder": cache_root(), "bytes": sizes, "freed_bytes": _bytes(removed)}
    return Summary(facts | {"in_use_bytes": _bytes(spared)}, "\n".join(lines))


def _bytes(entries: list[Entry]) -> int:
    return sum(entry.size_bytes for entry in entries)


def _size(entries: list[Entry]) -> str:
    from rich.filesize import decimal

    return decimal(_bytes(entries))
