"""The two systems of a listening test: each a model, or a folder of outputs."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from solomix.corpus.readers.files import is_audio_name, list_audio
from solomix.errors import SolomixError
from solomix.evaluation.output_files import (
    are_one_systems,
    is_named_after,
    is_output_folder,
    possible_names,
    query_name,
)
from solomix.io.clip_files import is_local_file
from solomix.judges.words import has_meaning
from solomix.listening.items import Item, cut_alike, digest_of_files
from solomix.messages import counted, some_of

NO_QUERY = re.compile(r"est(imated?)?|pred(icted|iction)?|sep(arated)?|enhanced|result", re.IGNORECASE)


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
        self.digest = self.separator.digest

    def outputs(self, item: Item, original: np.ndarray, rate_hz: int) -> np.ndarray:
        return self.separator(original, rate_hz, item.target if self.separator.takes_query else None)


class Output(NamedTuple):
    file: Path
    home: Path  # the folder that holds NAME.wav or NAME/
    tail: str  # what its name adds to NAME


class OutputFolder:
    def __init__(self, location: Path, items: Sequence[Item]) -> None:
        by_name = _outputs_by_name(location, items)
        found = {item: _nearest(item, by_name[_name(item)], location) for item in items}
        if missing := [_name(item) for item in items if not found[item]]:
            raise SolomixError(
                f"{location} is not a finished model, and has no output for {len(missing):,} of "
                f"{counted(len(items), 'item')}: {some_of(missing)}. Name an output '{missing[0]}.wav', or "
                f"put several in a folder '{missing[0]}/'."
            )
        self.location = location
        self.files = {item: _for_target(item, found[item]) for item in items}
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


def _name(item: Item) -> str:
    if item.output:
        return Path(item.output).stem if is_audio_name(item.output) else Path(item.output).name
    return Path(item.audio).stem


def _outputs_by_name(folder: Path, items: Sequence[Item]) -> dict[str, list[Output]]:
    # The items' neighbours count too, so that the output for "rain 2.wav" is not taken for "rain.wav".
    homes = {Path(item.audio).parent for item in items if is_local_file(item.audio)}
    neighbours = (name for home in homes for name in os.listdir(home))
    names = {*map(_name, items), *(Path(name).stem for name in neighbours if is_audio_name(name))}
    by_name = defaultdict(list)
    for file in sorted(map(Path, list_audio(folder, ()).audio_files)):
        name = next((name for name in possible_names(file.relative_to(folder)) if name in names), None)
        if name == file.parent.name and file.parent != folder:
            by_name[name].append(Output(file, file.parent.parent, file.stem))
        elif name:
            by_name[name].append(Output(file, file.parent, file.stem.removeprefix(name)))
    return by_name


def _nearest(item: Item, outputs: list[Output], folder: Path) -> list[Output]:
    """Of dog/1.wav and rain/1.wav, the one whose folders end like the item's."""
    outputs = [output for output in outputs if not _is_for_a_namesake(Path(item.audio), output, folder)]
    own = Path(item.output if item.output and "/" in item.output else item.audio).parent.parts[::-1]
    shared = [sum(takewhile(bool, map(eq, own, output.home.parts[::-1]))) for output in outputs]
    return [output for output, count in zip(outputs, shared, strict=True) if count == max(shared)]


def _is_for_a_namesake(audio: Path, output: Output, folder: Path) -> bool:
    namesake = audio.parent.parent / output.home.name / audio.name
    return output.home != folder and namesake not in (audio, output.file) and namesake.exists()


def _for_target(item: Item, outputs: list[Output]) -> list[Path]:
    """The file that is named after the target, or else all that are not named after another."""
    named = [output for output in outputs if is_named_after(item.target, output.tail)]
    outputs = named or outputs
    files = [output.file for output in outputs]
    is_other = [
        each.file.parent != each.home and has_meaning(NO_QUERY.sub("", each.tail)) for each in outputs
    ]
    if not named and any(is_other):
        raise SolomixError(
            f"{files[0].parent} has no output for the target '{item.target}', only "
            f"{some_of([file.name for file in files])}. Separate it with that query, or name the file "
            f"{query_name(item.target)}.wav. Number the outputs of a system with no query: 1.wav, 2.wav."
        )
    if len(named) > 1 or not are_one_systems(_name(item), files):
        raise SolomixError(
            f"It is unclear which of these is the output for {item.audio}: {some_of(list(map(str, files)))}. "
            "Keep one, or name it in the items' output column."
        )
    return files
