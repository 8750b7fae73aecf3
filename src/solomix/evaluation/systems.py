"""What is scored: a model that is run on each mixture, or a folder of another system's outputs."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from solomix.corpus.fingerprints import file_fingerprints
from solomix.errors import SolomixError
from solomix.evaluation.benchmark import Benchmark, Case
from solomix.evaluation.output_files import Wanted, find_outputs, is_output_folder
from solomix.messages import counted, log, some_of

LENGTH_SLACK_S = 0.1  # a system may lose or add a frame at the end


class System(Protocol):
    takes_query: bool  # if so, its first output is its answer; if not, its outputs are assigned to the stems

    def fingerprint(self, case: Case) -> str:
        """Changes whenever the outputs for this mixture may have."""

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        """(outputs, samples), at the mixture's rate and length, with channels interleaved as its own are."""


def open_system(model: Any, benchmark: Benchmark, **loading: Any) -> System:
    """`model` and `loading` are as for `load_separator`, unless `model` is a folder of outputs."""
    if isinstance(model, Path) and is_output_folder(model):
        return OutputFolder(model, benchmark)
    return Model(model, benchmark, loading)


class Model:
    def __init__(self, model: Any, benchmark: Benchmark, loading: dict[str, Any]) -> None:
        from solomix.models.separator.runner import load_separator

        self.separator = load_separator(model, **loading)
        self.benchmark, self.takes_query = benchmark, self.separator.takes_query
        if self.takes_query and (unnamed := [case.mixture for case in benchmark.cases if not case.query]):
            raise SolomixError(
                f"This model needs a text query, and {benchmark.folder} has none for {some_of(unnamed)}. "
                "Score it on mixtures of labelled clips."
            )

    def fingerprint(self, case: Case) -> str:
        return self.separator.digest

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        frames = mixture.reshape(-1, self.benchmark.channels)
        outputs = np.concatenate(list(self.separator.stream([frames], self.benchmark.rate_hz, case.query)), 1)
        return outputs.reshape(len(outputs), -1)


class OutputFolder:
    """The outputs for NAME.wav are NAME.wav, NAME-anything.wav or NAME/anything.wav, at any depth."""

    def __init__(self, folder: Path, benchmark: Benchmark) -> None:
        self.benchmark = benchmark
        self.files = _files_by_mixture(folder, benchmark)
        self.takes_query = all(len(files) == 1 for files in self.files.values())
        paths = [path for files in self.files.values() for path in files]
        self.fingerprints = dict(zip(paths, file_fingerprints(paths), strict=True))

    def fingerprint(self, case: Case) -> str:
        return repr([self.fingerprints[file] for file in self.files[_key(case)]])

    def outputs(self, case: Case, mixture: np.ndarray) -> np.ndarray:
        files = self.files[_key(case)]
        outputs = np.zeros((len(files), len(mixture)), np.float32)
        per_s = self.benchmark.rate_hz * self.benchmark.channels
        for output, file in zip(outputs, files, strict=True):
            audio = self.benchmark.read(file)
            if abs(len(audio) - len(mixture)) > LENGTH_SLACK_S * per_s:
                raise SolomixError(
                    f"{file} lasts {len(audio) / per_s:.2f} s, but its mixture lasts "
                    f"{len(mixture) / per_s:.2f} s. Separate the whole of {case.mixture} again."
                )
            output[: len(audio)] = audio[: len(mixture)]
        return outputs


def _key(case: Case) -> tuple[str, str | None]:
    """A manifest may ask several queries of one mixture."""
    return case.mixture, case.query


def _files_by_mixture(folder: Path, benchmark: Benchmark) -> dict[tuple[str, str | None], list[str]]:
    cases = benchmark.cases
    if (benchmark.folder / cases[0].stems[0]).resolve().is_relative_to(folder.resolve()):
        raise SolomixError(
            f"{folder} holds the mixtures and their stems. Give a folder with only the outputs."
        )
    wanted = [Wanted(Path(case.mixture).stem, benchmark.folder / case.mixture, case.query) for case in cases]
    # Separating a whole set separates its stems too, and those outputs would give the answer away.
    stem_names = {Path(stem).stem for case in cases for stem in case.stems}
    found = find_outputs(folder, wanted, stem_names, "mixture")
    if found.strays:
        log.warning(
            f"{counted(len(found.strays), 'file is', 'files are')} the output of no mixture, and left out: "
            f"{some_of(list(map(str, found.strays)))}."
        )
    return {_key(case): list(map(str, files)) for case, files in zip(cases, found.files, strict=True)}
