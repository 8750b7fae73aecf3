"""Find another system's outputs in a folder, by one rule for scoring and for listening tests.

The outputs for NAME.wav are NAME.wav, NAME-anything.wav or NAME/anything.wav, at any depth.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePath
from typing import NamedTuple

from solomix.corpus.readers.files import list_audio
from solomix.errors import SolomixError
from solomix.judges.words import has_meaning, words_of
from solomix.messages import counted, some_of
from solomix.models.separator.folder import is_unfinished

MAX_QUERY_CHARACTERS = 60
# What systems call the sound that was asked for, and what they call the remainder.
ANSWER_WORDS = frozenset(
    "target est estimate estimated pred predicted prediction sep separated extracted enhanced result".split()  # noqa: SIM905
)
REMAINDER_WORDS = frozenset({"residual", "residue", "remainder", "rest", "nontarget"})


class Wanted(NamedTuple):
    """A recording whose outputs are looked for."""

    name: str  # NAME
    recording: Path  # its folders tell dog/1.wav from rain/1.wav
    query: str | None = None


class Found(NamedTuple):
    files: list[list[Path]]  # for each wanted recording: its answer, or a system's numbered outputs
    strays: list[Path]  # the outputs of no wanted recording


class _Output(NamedTuple):
    file: Path
    home: Path  # the folder that holds NAME.wav or NAME/
    ending: str  # what the file's name adds to NAME


def is_output_folder(location: Path) -> bool:
    """Anything else that is given as a system is a model."""
    return location.is_dir() and not (any(location.glob("*.safetensors")) or is_unfinished(location))


def query_name(query: str) -> str:
    """What `solomix separate` calls the file for a query. It is empty if the query has no words."""
    return "-".join(re.findall(r"[^\W_]+", query.lower()))[:MAX_QUERY_CHARACTERS].rstrip("-")


def find_outputs(folder: Path, wanted: Sequence[Wanted], other_names: Collection[str], noun: str) -> Found:
    """Raise an error rather than guess. `noun` is what its message calls a wanted recording.

    `other_names` are recordings that may have been separated too. With "rain 2" among them, "rain 2.wav" is
    not taken for an output of "rain".
    """
    names = {each.name for each in wanted}
    by_name = _outputs_by_name(folder, names.union(other_names))
    candidates = [_nearest(each.recording, by_name[each.name], folder) for each in wanted]
    if missing := [each.name for each, outputs in zip(wanted, candidates, strict=True) if not outputs]:
        raise SolomixError(
            f"{folder} is not a finished model, and has no output for {len(missing):,} of "
            f"{counted(len(wanted), noun)}: {some_of(missing)}. Name an output '{missing[0]}.wav', or put "
            f"several in a folder '{missing[0]}/'."
        )
    pairs = list(zip(wanted, candidates, strict=True))
    uses_query_names = any(_named_after(each.query, outputs) for each, outputs in pairs)
    return Found(
        [_answer(each, outputs, uses_query_names) for each, outputs in pairs],
        [output.file for name, outputs in by_name.items() if name not in names for output in outputs],
    )


def _outputs_by_name(folder: Path, names: set[str]) -> dict[str, list[_Output]]:
    """Files that fit no name are listed under the empty one."""
    by_name = defaultdict(list)
    for file in sorted(map(Path, list_audio(folder, (), keep_separated=True).audio_files)):
        name = next((name for name in _possible_names(file.relative_to(folder)) if name in names), "")
        if name == file.parent.name and file.parent != folder:
            by_name[name].append(_Output(file, file.parent.parent, file.stem))
        else:
            by_name[name].append(_Output(file, file.parent, file.stem.removeprefix(name)))
    return by_name


def _possible_names(path: PurePath) -> list[str]:
    """Its folder's name, then its own, cut shorter and shorter at the marks that part words."""
    marks = [mark.start() for mark in re.finditer(r"[-_. ]", path.stem)]
    return [path.parent.name, path.stem, *(path.stem[:end] for end in reversed(marks))]


def _nearest(recording: Path, outputs: list[_Output], folder: Path) -> list[_Output]:
    """Of dog/1.wav and rain/1.wav, the one whose folders end like the recording's."""

    def is_for_a_namesake(output: _Output) -> bool:
        namesake = recording.parent.parent / output.home.name / recording.name
        return output.home != folder and namesake not in (recording, output.file) and namesake.exists()

    outputs = [output for output in outputs if not is_for_a_namesake(output)]
    own = recording.parent.parts[::-1]
    shared = [sum(takewhile(bool, map(eq, own, output.home.parts[::-1]))) for output in outputs]
    return [output for output, count in zip(outputs, shared, strict=True) if count == max(shared)]


def _answer(wanted: Wanted, outputs: list[_Output], uses_query_names: bool) -> list[Path]:
    """The one file that answers the query, or all of them if their names do not single one out.

    Among several, the caller picks the nearest to the reference, which would flatter a queried system.
    """
    named = _named_after(wanted.query, outputs)
    files = [output.file for output in named or outputs]
    stems = {file.stem for file in files} - {wanted.name}
    are_parts = not named and len({file.parent for file in files}) == 1 and len(stems) == len(files)
    if len(files) > 1 and not are_parts:
        raise SolomixError(
            f"It is unclear which of these are one system's outputs for {wanted.name}: "
            f"{some_of(list(map(str, files)))}. Keep one {wanted.name}.wav, or number its outputs in one "
            f"folder {wanted.name}/."
        )
    if named or not wanted.query:
        return files

    words = {output: frozenset(words_of(output.ending)) for output in outputs}
    kept = [output for output in outputs if not words[output] & REMAINDER_WORDS]
    marked = [output for output in kept if words[output] and words[output] <= ANSWER_WORDS]
    if len(marked) == 1:
        return [marked[0].file]
    is_numbered = len(kept) > 1 and len({words[output] for output in kept}) == 1
    may_be_a_query = uses_query_names or len(kept) > 1 or outputs[0].file.parent != outputs[0].home
    names_a_sound = any(has_meaning(" ".join(words[output] - ANSWER_WORDS)) for output in kept)
    if not kept or (may_be_a_query and names_a_sound and not is_numbered):
        raise SolomixError(
            f"{files[0].parent} has no output of {wanted.name} for '{wanted.query}', only "
            f"{some_of([file.name for file in files])}. Separate it with that query, or name the answer "
            f"{wanted.name}.wav. Number the outputs of a system that takes no query: 1.wav, 2.wav."
        )
    return [kept[0].file] if len(kept) == 1 else files


def _named_after(query: str | None, outputs: list[_Output]) -> list[_Output]:
    """`solomix separate` puts "2." before a name that would clash. 1.wav is a number, never a query."""
    name = query_name(query or "")
    if not any(map(str.isalpha, name)):
        return []
    return [output for output in outputs if query_name(re.sub(r"^\d+\.", "", output.ending)) == name]
