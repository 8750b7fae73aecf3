"""Read the mixtures to score: a solomix set, FUSS, or AudioSep's ESC-50 test set."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from solomix.audio.decode import file_rate_hz, read_audio
from solomix.corpus.readers.corpora import FUSS
from solomix.corpus.readers.folder import layout_at
from solomix.corpus.sources import read_sources
from solomix.corpus.table import MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.messages import some_of
from solomix.mixing.writer import MixtureSet
from solomix.tables.user_tables import read_user_table

AUDIOSEP_LIST = "esc50_eval.csv"
ACTIVE_RMS = 1e-8  # FUSS's bound for a stem that sounds


class Case(NamedTuple):
    mixture: str  # paths are from the benchmark's folder
    stems: list[str]  # the base first
    recordings: list[str]
    label: str | None = None
    query: str | None = None
    query_is_absent: bool = False
    level_db: float | None = None  # of the loudest other sound, as it was mixed


@dataclass(frozen=True)
class Benchmark:
    folder: Path
    cases: list[Case]
    rate_hz: int
    lists_only_the_base: bool = False

    def audio(self, case: Case) -> tuple[np.ndarray, np.ndarray]:
        """The mixture, and the stems that sound."""
        mixture, *stems = (
            read_audio(self.folder / name, self.rate_hz) for name in (case.mixture, *case.stems)
        )
        if any(len(stem) != len(mixture) for stem in stems):
            raise SolomixError(
                f"{self.folder / case.mixture} and its stems differ in length. Make the set again."
            )
        if self.lists_only_the_base:
            stems.append(mixture - stems[0])
        sounds = [stem @ stem > ACTIVE_RMS**2 * len(mixture) for stem in stems]
        if not sounds[0]:
            raise SolomixError(
                f"{self.folder / case.stems[0]} is silent, so nothing can be scored against it. "
                "Restore it, or take its mixture out of the set."
            )
        return mixture, np.stack(list(compress(stems, sounds)))


def open_benchmark(folder: Path, split: str | None = None) -> Benchmark:
    if not folder.is_dir():
        raise SolomixError(f"{folder} is not a folder. Give --mixtures the folder that `solomix mix` wrote.")
    if layout_at(folder) is FUSS:
        return _checked(folder, _fuss_cases(folder, split or "eval"))
    if split:
        raise SolomixError(f"{folder} is not FUSS, so it has no splits. Leave out --split.")
    if (folder / MIXTURES_FILE).exists():
        return _checked(folder, _solomix_cases(folder))
    if (folder / AUDIOSEP_LIST).exists():
        return _checked(folder, _audiosep_cases(folder), lists_only_the_base=True)
    raise SolomixError(
        f"{folder} holds no {MIXTURES_FILE} or {AUDIOSEP_LIST}, and is not FUSS or ESC-50. "
        "Make mixtures with `solomix mix`."
    )


def _checked(folder: Path, cases: list[Case], lists_only_the_base: bool = False) -> Benchmark:
    if not cases:
        raise SolomixError(f"{folder} lists no mixtures. Finish making it, or give another folder.")
    names = (name for case in cases for name in (case.mixture, *case.stems))
    if missing := [name for name in names if not os.path.isfile(folder / name)]:
        raise SolomixError(f"{folder} lacks {some_of(missing)}. Make or unpack the set again.")
    if bare := [case.mixture for case in cases if not case.stems]:
        raise SolomixError(f"{folder} lists no stems for {some_of(bare)}. Make or unpack the set again.")
    return Benchmark(folder, cases, file_rate_hz(folder / cases[0].mixture), lists_only_the_base)


def _solomix_cases(folder: Path) -> list[Case]:
    return [
        Case(
            row["mixture"],
            row["stems"],
            row["recordings"],
            row["labels"][0],
            row["query"],
            row["query_is_absent"],
            max(row["level_db"][1:], default=None),
        )
        for row in MixtureSet.open(folder).table.drop("recipe", "activity_s").iter_rows(named=True)
    ]


def _fuss_cases(folder: Path, split: str) -> list[Case]:
    """The base is the background, which every example has and which sorts first."""
    mixtures, stems, recordings = [], defaultdict(list), defaultdict(list)
    clips = read_sources(folder, split, keep_absent=True)
    for name, role, recording in clips.select("clip_id", "role", "recording").iter_rows():
        if role == "mixture":
            mixtures.append(name)
        else:
            mixture = name.rpartition("_sources/")[0] + ".wav"
            stems[mixture].append(name)
            recordings[mixture].append(recording)
    return [Case(name, stems[name], recordings[name]) for name in mixtures]


def _audiosep_cases(folder: Path) -> list[Case]:
    columns = ("idx", "caption", "src_wav", "noise_wav")
    rows = read_user_table(folder / AUDIOSEP_LIST, dict.fromkeys(columns, ()), columns).select(columns)
    rows = rows.select(pl.all().str.strip_chars())
    if rows.drop_nulls().height < rows.height or rows["idx"].is_duplicated().any():
        raise SolomixError(
            f"{folder / AUDIOSEP_LIST} has an empty cell or a repeated idx. Download it again."
        )
    return [
        Case(f"mixture-{index}.wav", [f"segment-{index}.wav"], list(map(_recording, files)), caption, caption)
        for index, caption, *files in rows.iter_rows()
    ]


def _recording(file: str) -> str:
    """ESC-50 names a clip FOLD-FREESOUND_ID-TAKE-CLASS."""
    found = re.search(r"\d-(\d+)-[A-Z]-\d+", file)
    return f"freesound:{found[1]}" if found else file
