"""The two systems of a listening test: each a model, or a folder of outputs."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from solomix.corpus.readers.files import is_audio_name
from solomix.errors import SolomixError
from solomix.evaluation.output_files import Wanted, find_outputs, is_output_folder
from solomix.io.clip_files import is_local_file
from solomix.listening.items import Item, cut_alike, digest_of_files

if TYPE_CHECKING:
    from solomix.models.separator.runner import Separator


class System(Protocol):
    location: Path
    digest: str  # changes with what it gives, and not with where it is

    def outputs(self, item: Item, original: np.ndarray, rate_hz: int) -> np.ndarray:
        """(outputs, samples), at the original's rate and, to within a frame, its length."""


def open_system(location: Path, items: Sequence[Item], device: str | None = None) -> System:
    if not location.exists():
        raise SolomixError(f"{location} does not exist. Give a model, or a folder of outputs.")
    return OutputFolder(location, items) if is_output_folder(location) else Model(location, device)


class Model:
    def __init__(self, location: Path, device: str | None) -> None:
        from solomix.models.separator.runner import load_separator

        self.location, self.separator = location, load_separator(location, device)
        self.digest = _lasting_digest(self.separator)

    def outputs(self, item: Item, original: np.ndarray, rate_hz: int) -> np.ndarray:
        return self.separator(original, rate_hz, item.target if self.separator.takes_query else None)


def _lasting_digest(separator: "Separator") -> str:
    """Of the weights and settings. Studies store it, so unlike `Separator.digest` its form never changes."""
    from solomix.models.separator.files import weights_as_bytes

    encoder = separator.card.get("text_probe") or (separator.text_encoder and separator.text_encoder.identity)
    settings = (2, separator.rate_hz, separator.chunk_s, separator.level_dbfs, encoder)
    kind = type(separator.network)
    name = f"solomix.models.{kind.__module__.rpartition('.')[2]}:{kind.__qualname__}"
    stated = repr((settings, name)).encode()
    return hashlib.sha256(stated + weights_as_bytes(separator.network)).hexdigest()[:16]


class OutputFolder:
    def __init__(self, location: Path, items: Sequence[Item]) -> None:
        found = find_outputs(location, list(map(_wanted, items)), _neighbours(items), "item")
        self.location, self.files = location, dict(zip(items, found.files, strict=True))
        self._check_none_is_shared()
        self._stretches: dict[Path, set[tuple[float | None, ...]]] = defaultdict(set)
        for item, files in self.files.items():
            self._stretches[files[0]].add((item.start_s, item.end_s))
        self.digest = digest_of_files(file for item in items for file in self.files[item])

    def outputs(self, item: Item, original: np.ndarray, rate_hz: int) -> np.ndarray:
        files = self.files[item]
        is_whole = len(self._stretches[files[0]]) > 1  # a file of one stretch cannot serve another
        return cut_alike([item.read_beside(file, len(original), rate_hz, is_whole) for file in files])

    def _check_none_is_shared(self) -> None:
        """Only the several outputs of a system that takes no query can serve two targets."""
        first_users: dict[Path, Item] = {}
        for item, files in self.files.items():
            other = first_users.setdefault(files[0], item)
            if other.audio != item.audio or (len(files) == 1 and other.target != item.target):
                raise SolomixError(
                    f"{files[0]} would be the output both for '{other.target}' in {other.audio} and for "
                    f"'{item.target}' in {item.audio}. Give each its own file, and name that in the items' "
                    "output column."
                )


def _wanted(item: Item) -> Wanted:
    if not item.output:
        return Wanted(Path(item.audio).stem, Path(item.audio), item.target)
    output = Path(item.output)
    name = output.stem if is_audio_name(item.output) else output.name
    return Wanted(name, output if "/" in item.output else Path(item.audio), item.target)


def _neighbours(items: Sequence[Item]) -> set[str]:
    """The names of the recordings in the items' folders, which may have been separated too."""
    folders = {Path(item.audio).parent for item in items if is_local_file(item.audio)}
    return {Path(name).stem for folder in folders for name in os.listdir(folder) if is_audio_name(name)}
