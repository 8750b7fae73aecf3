"""In a folder of outputs, those for NAME.wav are NAME.wav, NAME-anything.wav or NAME/anything.wav."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from solomix.models.separator.folder import is_unfinished

MAX_QUERY_CHARACTERS = 60


def is_output_folder(location: Path) -> bool:
    """Anything else that is given as a system is a model."""
    return location.is_dir() and not (any(location.glob("*.safetensors")) or is_unfinished(location))


def possible_names(path: PurePath) -> list[str]:
    """Its folder's name, then its own, cut shorter and shorter at the marks that part words."""
    marks = [mark.start() for mark in re.finditer(r"[-_. ]", path.stem)]
    return [path.parent.name, path.stem, *(path.stem[:end] for end in reversed(marks))]


def query_name(query: str) -> str:
    """What `solomix separate` calls the file for a query. It is empty if the query has no words."""
    return "-".join(re.findall(r"[^\W_]+", query.lower()))[:MAX_QUERY_CHARACTERS].rstrip("-")


def is_named_after(query: str, ending: str) -> bool:
    """`ending` is what a file's name adds to NAME. `solomix separate` numbers queries that would clash."""
    return query_name(re.sub(r"^\d+\.", "", ending)) == query_name(query)


def are_one_systems(name: str, paths: Sequence[PurePath]) -> bool:
    """Whether these are one answer for `name` or its parts, and not several answers to choose between."""
    stems = {path.stem for path in paths}
    is_one_folder = len({path.parent for path in paths}) == 1
    return len(paths) == 1 or (is_one_folder and len(stems - {name}) == len(paths))
