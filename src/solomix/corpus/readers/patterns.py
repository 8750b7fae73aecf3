"""Brace patterns, which name many packs at once: shard-{000..009}.tar."""

import os
import re
from itertools import islice

from braceexpand import braceexpand

from solomix.corpus.readers.files import check_not_refused, is_pack_name, real_paths
from solomix.errors import SolomixError
from solomix.io.locations import Location, locate
from solomix.messages import some_of

MAX_PACKS = 1_000_000
BRACES = re.compile(r"\{[^{}]*(\.\.|,)[^{}]*\}")


def is_pattern(source: Location) -> bool:
    return bool(is_pack_name(source.name) and BRACES.search(str(source)) and not os.path.exists(str(source)))


def expanded(pattern: Location) -> tuple[Location, list[str]]:
    """The folder before the first brace, and the packs. All must be there, or a typo would lose clips."""
    try:
        packs = list(islice(braceexpand(pattern.as_posix(), escape=False), MAX_PACKS + 1))
    except ValueError:
        raise SolomixError(
            f"{pattern} has a brace with no partner. Write it like a-{{00..09}}.tar."
        ) from None
    if len(packs) > MAX_PACKS:
        raise SolomixError(f"{pattern} names over {MAX_PACKS:,} files. Check its numbers.")
    if missing := [pack for pack, real in zip(packs, real_paths(packs), strict=True) if real is None]:
        check_not_refused(missing[0])
        raise SolomixError(f"{pattern} names files that do not exist: {some_of(missing)}. Check its numbers.")
    return locate(pattern.as_posix().partition("{")[0] + "_").parent, list(dict.fromkeys(packs))
