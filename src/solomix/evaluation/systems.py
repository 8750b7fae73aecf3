"""What is scored: a model that is run on each mixture, or a folder of another system's outputs."""

import os
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

import numpy as np

from solomix.audio.decode import read_audio
from solomix.corpus.fingerprints import file_stamp
from solomix.corpus.readers.files import list_audio
from solomix.errors import SolomixError
from solomix.evaluation.output_files import (
    are_one_systems,
    is_named_after,
    is_output_folder,
    possible_names,
    query_name,
)
from solomix.evaluation.test_sets import Benchmark, Case
from solomix.messages import counted, log, some_of

LENGTH_SLACK_S = 0.1  # a system may lose or add a frame at the end


class System(Protocol):
    takes_query: bool  # if so, its first output is its answer; if not, its outputs are assigned to the stems

    def stamp(self, case: Case) -> str:
        """Changes whenever the outputs for this mixture may have."""

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        """(outputs, samples), at the mixture's rate and length."""


def open_system(model: Any, benchmark: Benchmark, **loading: Any) -> System:
    """`model` and `loading` are as for `load_separator`, unless `model` is a folder of outputs."""
    if isinstance(model, Path) and is_output_folder(model):
        return OutputFolder(model, benchmark)
    return Model(model, benchmark, loading)


class Model:
    def __init__(self, model: Any, benchmark: Benchmark, loading: dict[str, Any]) -> None:
        from solomix.models.separator.runner import load_separator

        self.separator = load_separator(model, **loading)
        self.rate_hz, self.takes_query = benchmark.rate_hz, self.separator.takes_query
        if self.takes_query and (unnamed := [case.mixture for case in benchmark.cases if not case.query]):
            raise SolomixError(
                f"This model needs a text query, and {benchmark.folder} has none for {some_of(unnamed)}. "
                "Score it on mixtures of labelled clips."
            )

    def stamp(self, case: Case) -> str:
        return self.separator.digest

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        return self.separator(mixture, self.rate_hz, case.query)


class OutputFolder:
    """The outputs for NAME.wav are NAME.wav, NAME-anything.wav or NAME/anything.wav, at any depth."""

    def __init__(self, folder: Path, benchmark: Benchmark) -> None:
        self.rate_hz = benchmark.rate_hz
        self.files = _for_the_queries(_files_by_mixture(folder, benchmark), folder, benchmark)
        self.takes_query = all(len(files) == 1 for files in self.files.values())

    def stamp(self, case: Case) -> str:
        return repr([file_stamp(file) for file in self.files[case.mixture]])

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        files = self.files[case.mixture]
        outputs = np.zeros((len(files), len(mixture)), np.float32)
        for output, file in zip(outputs, files, strict=True):
            audio = read_audio(file, self.rate_hz)
            if abs(len(audio) - len(mixture)) > LENGTH_SLACK_S * self.rate_hz:
                raise SolomixError(
                    f"{file} lasts {len(audio) / self.rate_hz:.2f} s, but its mixture lasts "
                    f"{len(mixture) / self.rate_hz:.2f} s. Separate the whole of {case.mixture} again."
                )
            output[: len(audio)] = audio[: len(mixture)]
        return outputs


def _files_by_mixture(folder: Path, benchmark: Benchmark) -> dict[str, list[str]]:
    mixtures = {PurePosixPath(case.mixture).stem: case.mixture for case in benchmark.cases}
    stem_names = {PurePosixPath(stem).stem for case in benchmark.cases for stem in case.stems}
    files, strays = defaultdict(list), []
    for file in sorted(list_audio(folder, ()).audio_files):
        path = PurePosixPath(os.path.relpath(file, folder))
        name = next((name for name in possible_names(path) if name in mixtures), None)
        # Separating a whole set separates its stems too, and those outputs would give the answer away.
        if name is None or _is_output_for_a_stem(path, name, stem_names):
            strays.append(file)
        else:
            files[mixtures[name]].append(file)
    _check_not_the_stems(folder, benchmark)
    if missing := [name for name, mixture in mixtures.items() if mixture not in files]:
        raise SolomixError(
            f"{folder} is not a finished model, and has no output for {len(missing):,} of the "
            f"{counted(len(mixtures), 'mixture')}: {some_of(missing)}. Name an output {missing[0]}.wav, or "
            f"put several in a folder {missing[0]}/."
        )
    for name, mixture in mixtures.items():
        _check_one_system(name, files[mixture])
    if strays:
        log.warning(
            f"{counted(len(strays), 'file is', 'files are')} the output of no mixture, and left out: "
            f"{some_of(strays)}."
        )
    return files


def _for_the_queries(files: dict[str, list[str]], folder: Path, benchmark: Benchmark) -> dict[str, list[str]]:
    """Of answers to several queries, each mixture's own. Assigning them would hide a wrong answer."""
    if all(len(outputs) == 1 for outputs in files.values()):
        return files
    named = {case.mixture: _named_after_query(case, files[case.mixture]) for case in benchmark.cases}
    if not any(named.values()):
        return files
    for case in benchmark.cases:
        if len(named[case.mixture]) != 1:
            raise SolomixError(
                f"Outputs in {folder} are named after queries, but {case.mixture} has "
                f"{len(named[case.mixture])} for its query, {case.query!r}, and needs one. Separate it with "
                "that query, or number the outputs of a system that takes none: 1.wav, 2.wav."
            )
    return named


def _named_after_query(case: Case, files: list[str]) -> list[str]:
    query, name = case.query or "", PurePosixPath(case.mixture).stem
    if not any(map(str.isalpha, query_name(query))):  # 1.wav is an output's number, even if a label is "1"
        return []
    return [file for file in files if is_named_after(query, PurePosixPath(file).stem.removeprefix(name))]


def _is_output_for_a_stem(path: PurePosixPath, mixture_name: str, stem_names: set[str]) -> bool:
    return path.parent.name != mixture_name and not stem_names.isdisjoint(possible_names(path))


def _check_not_the_stems(folder: Path, benchmark: Benchmark) -> None:
    first = benchmark.folder / benchmark.cases[0].stems[0]
    if first.resolve().is_relative_to(folder.resolve()):
        raise SolomixError(
            f"{folder} holds the mixtures and their stems. Give a folder with only the outputs."
        )


def _check_one_system(name: str, files: list[str]) -> None:
    """Taking two systems' answers as one system's outputs would let the assignment choose between them."""
    if not are_one_systems(name, list(map(PurePosixPath, files))):
        raise SolomixError(
            f"It is unclear which of these are one system's outputs for {name}: {some_of(files)}. "
            f"Keep one {name}.wav, or put all of its outputs, under different names, in one folder {name}/."
        )
