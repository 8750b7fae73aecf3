"""Read the mixtures to score: a solomix set or its export, a manifest, or a published test set."""

import os
import re
from collections import defaultdict
from pathlib import Path

import polars as pl

from solomix.audio.decode import file_format
from solomix.corpus.readers.corpora import FUSS
from solomix.corpus.readers.folder import layout_at
from solomix.corpus.readers.rows import OWN_RECORDING
from solomix.corpus.sources import read_sources
from solomix.corpus.table import MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.evaluation.benchmark import Benchmark, Case
from solomix.messages import some_of
from solomix.mixing.recipe import BACKGROUND
from solomix.mixing.sets import MixtureSet
from solomix.tables.user_tables import read_user_table

AUDIOSEP_LIST = "esc50_eval.csv"
EXPORT_LIST = "clips.csv"
MIXTURE_FOLDERS = ("mix_clean", "mix_both", "mix_single", "mix")  # LibriMix's, WHAM!'s and WSJ0-2mix's
MAX_REFERENCES = 32
MANIFEST_COLUMNS = {
    "mixture": ("mix", "mixture_path", "mix_path", "noisy", "noisy_path"),
    "query": ("caption", "text", "prompt"),
    "label": ("class", "category"),
    **{
        f"reference_{number}": (f"source_{number}", f"source_{number}_path", f"s{number}")
        for number in range(1, MAX_REFERENCES + 1)
    },
}
MANIFEST_COLUMNS["reference_1"] += ("reference", "reference_path", "target", "target_path", "source", "clean")


def open_benchmark(place: Path, split: str | None = None) -> Benchmark:
    if not place.exists():
        raise SolomixError(f"{place} does not exist. Give --mixtures the folder that `solomix mix` wrote.")
    if place.is_dir() and layout_at(place) is FUSS:
        return _checked(place, _fuss_cases(place, split or "eval"))
    if (place / EXPORT_LIST).is_file() and (cases := _exported_cases(place, split)):
        return _checked(place, cases)
    if split:
        raise SolomixError(f"{place} is not FUSS or an export, so it has no splits. Leave out --split.")
    if (place / MIXTURES_FILE).exists():
        return _checked(place, _solomix_cases(place))
    if place.is_file():
        return _checked(place.parent, _manifest_cases(place), lists_every_stem=False)
    if (place / AUDIOSEP_LIST).exists():
        return _checked(place, _audiosep_cases(place), lists_every_stem=False)
    if mixtures := _librimix_mixtures(place):
        return _checked(mixtures.parent, _librimix_cases(mixtures), lists_every_stem=False)
    raise SolomixError(
        f"{place} is not a mixture set, an export of one, FUSS, ESC-50 or a split of LibriMix. Make mixtures "
        "with `solomix mix`, or give a table with the columns mixture, reference and query."
    )


def _checked(folder: Path, cases: list[Case], lists_every_stem: bool = True) -> Benchmark:
    if not cases:
        raise SolomixError(f"{folder} lists no mixtures. Finish making it, or give another folder.")
    names = (name for case in cases for name in (case.mixture, *case.stems))
    if missing := [name for name in names if not os.path.isfile(folder / name)]:
        raise SolomixError(f"{folder} lacks {some_of(missing)}. Make or unpack the set again.")
    if bare := [case.mixture for case in cases if not case.stems]:
        raise SolomixError(f"{folder} lists no stems for {some_of(bare)}. Make or unpack the set again.")
    rate_hz, channels = file_format(folder / cases[0].mixture)
    has_mono_references = file_format(folder / cases[0].stems[0])[1] == 1
    return Benchmark(folder, cases, rate_hz, 1 if has_mono_references else channels, lists_every_stem)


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
            row["distances"][-1] == BACKGROUND,
        )
        for row in MixtureSet.open(folder).table.drop("recipe", "activity_s").iter_rows(named=True)
    ]


def _exported_cases(folder: Path, split: str | None) -> list[Case]:
    """An export lists each mixture and then its stems. An export of clips has no mixtures."""
    rows = read_user_table(folder / EXPORT_LIST, {}, [])
    if not {"role", "split"} <= set(rows.columns):
        return []
    splits = rows["split"].unique(maintain_order=True).to_list()
    if split not in splits and (split or len(splits) > 1):
        raise SolomixError(f"{folder} has the splits {some_of(splits)}. Choose one of them with --split.")
    cases = []
    for _, part in rows.filter(split=split or splits[0]).group_by(
        (pl.col("role") == "mixture").cum_sum().alias("number"), maintain_order=True
    ):
        mixture, *stems = part.to_dicts()
        if mixture["role"] == "mixture" and stems:
            cases.append(
                Case(
                    mixture["path"],
                    [stem["path"] for stem in stems],
                    [stem["recording"] for stem in stems],
                    stems[0].get("label"),
                    mixture.get("query", stems[0].get("caption_1")),
                    mixture.get("query_is_absent") == "true",
                    has_background=stems[-1].get("distance") == BACKGROUND,
                )
            )
    return cases


def _manifest_cases(path: Path) -> list[Case]:
    """A row has a mixture, its references with the one that the query asks for first, and that query."""
    rows = read_user_table(path, MANIFEST_COLUMNS, ["mixture", "reference_1"])
    rows = rows.select(
        pl.col(name).cast(pl.String).str.strip_chars() for name in MANIFEST_COLUMNS if name in rows
    )
    references = [name for name in rows.columns if name.startswith("reference_")]
    cases = []
    for number, row in enumerate(rows.iter_rows(named=True), 1):
        if not (row["mixture"] and row["reference_1"]):
            raise SolomixError(
                f"{path}, data row {number}: the mixture or its reference is empty. Fill it in."
            )
        mixture, *stems = (row[name].replace("\\", "/") for name in ("mixture", *references) if row[name])
        recordings = [OWN_RECORDING + stem for stem in stems]
        cases.append(Case(mixture, stems, recordings, row.get("label") or row.get("query"), row.get("query")))
    return cases


def _librimix_mixtures(folder: Path) -> Path | None:
    """The folder of mixtures, given that or the split that holds it beside s1."""
    if folder.name in MIXTURE_FOLDERS and (folder.parent / "s1").is_dir():
        return folder
    kinds = [
        folder / name for name in MIXTURE_FOLDERS if (folder / name).is_dir() and (folder / "s1").is_dir()
    ]
    if len(kinds) > 1:
        raise SolomixError(
            f"{folder} has several kinds of mixture. Give one of {some_of(list(map(str, kinds)))}."
        )
    return kinds[0] if kinds else None


def _librimix_cases(mixtures: Path) -> list[Case]:
    """A mixture is named after its utterances, joined by "_". mix_single has the first talker alone."""
    talkers = [
        f"s{number}" for number in range(1, MAX_REFERENCES + 1) if (mixtures.parent / f"s{number}").is_dir()
    ]
    mixed = talkers[:1] if mixtures.name == "mix_single" else talkers
    cases = []
    for file in sorted(mixtures.glob("[!.]*.wav")):
        stems = [f"{talker}/{file.name}" for talker in mixed]
        utterances = file.stem.split("_")
        recordings = (
            utterances if len(utterances) == len(talkers) else [OWN_RECORDING + stem for stem in stems]
        )
        cases.append(Case(f"{mixtures.name}/{file.name}", stems, recordings[: len(stems)]))
    return cases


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
