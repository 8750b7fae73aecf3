"""In a folder of outputs, those for NAME.wav are NAME.wav, NAME-anything.wav or NAME/anything.wav."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath


def is_output_folder(location: Path) -> bool:
    """Anything else that is given as a system is a model."""
    return location.is_dir() and not any(location.glob("*.safetensors"))


def possible_names(path: PurePath) -> list[str]:
    """Its folder's name, then its own, cut shorter and shorter at the marks that part words."""
    marks = [mark.start() for mark in re.finditer(r"[-_. ]", path.stem)]
    return [path.parent.name, path.stem, *(path.stem[:end] for end in reversed(marks))]


def are_one_systems(name: str, paths: Sequence[PurePath]) -> bool:
    """Whether these are one answer for `name` or its parts, and not several answers to choose between."""
    stems = {path.stem for path in paths}
    is_one_folder = len({path.parent for path in paths}) == 1
    return len(paths) == 1 or (is_one_folder and len(stems - {name}) == len(paths))
