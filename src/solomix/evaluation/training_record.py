"""A separator's record of the recordings that it trained on, which tells when it is scored on them."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from solomix.corpus.fingerprints import FILE_PART, MISSING, file_fingerprints
from solomix.corpus.readers.files import real_paths
from solomix.corpus.readers.rows import OWN_RECORDING
from solomix.corpus.splits import HAS_NO_ORIGIN
from solomix.corpus.table import MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.evaluation.benchmark import Benchmark
from solomix.mixing.corpus import read_clips
from solomix.mixing.recipe import Recipe, Stem
from solomix.mixing.sets import MixtureSet
from solomix.models.separator.folder import TRAINING_RECORD_FILE
from solomix.tables.versioned import TableFormat

TRAINING_RECORD = TableFormat("heard recordings", 1)  # the name that is stored in the files


def write_training_record(model: Path, clips: pl.DataFrame) -> None:
    """A clip is known by its recording, and by its file's path and content. Digests keep paths private."""
    files = (name for names in _file_names(clips["path"].to_list()) for name in names)
    digests = sorted(_digests({*clips.filter(~HAS_NO_ORIGIN)["recording"], *files}))
    table = pl.DataFrame({"digest": digests}, {"digest": pl.Int64})
    TRAINING_RECORD.write(model / TRAINING_RECORD_FILE, table, {"has_fingerprints": True})


def count_leaks(model: Path, benchmark: Benchmark) -> dict[str, int]:
    """How many mixtures hold a recording that the model trained on, and for how many that is unknown."""
    if not (path := model / TRAINING_RECORD_FILE).is_file():
        return {}
    trained_on = set(TRAINING_RECORD.read(path)["digest"])
    # Only a set names the files that its stems were cut from, and only a fingerprint follows a moved file.
    is_set = (benchmark.folder / MIXTURES_FILE).exists()
    can_rule_out = is_set and TRAINING_RECORD.settings(path).get("has_fingerprints", False)
    leaked = unchecked = 0
    for case, files in zip(benchmark.cases, _files_of_stems(benchmark), strict=True):
        if not trained_on.isdisjoint(_digests(chain(case.recordings, *files))):
            leaked += 1
        elif any(name.startswith(OWN_RECORDING) for name in case.recordings):
            unchecked += not (can_rule_out and all(files))
    return {"leaked_mixtures": leaked, "unchecked_mixtures": unchecked}


def _files_of_stems(benchmark: Benchmark) -> list[list[list[str]]]:
    """For each stem of each mixture, the names of the file that it was cut from. A lost file has none."""
    if not (benchmark.folder / MIXTURES_FILE).exists():
        names = iter(
            _file_names([str(benchmark.folder / each) for case in benchmark.cases for each in case.stems])
        )
        return [[next(names) for _ in case.stems] for case in benchmark.cases]
    mixtures = MixtureSet.open(benchmark.folder)
    paths = _paths_by_clip(mixtures)
    by_clip = dict(zip(paths, _file_names(list(paths.values())), strict=True))
    return [
        [by_clip.get(stem.clip_id, []) + _own_fingerprint(stem) for stem in Recipe.from_json(recipe).stems]
        for recipe in mixtures.table["recipe"]
    ]


def _own_fingerprint(stem: Stem) -> list[str]:
    """Its file's, which is its clip's without the stretch. Recipes of version 1 have none."""
    return re.findall(FILE_PART, stem.fingerprint or "")


def _paths_by_clip(mixtures: MixtureSet) -> dict[str, str]:
    settings = mixtures.settings
    try:
        clips = read_clips(
            settings["sources"],
            settings.get("background") or [],
            settings.get("split"),
            settings.get("keep_multi", False),
        )
    except SolomixError:  # the sources have moved
        return {}
    used = clips.filter(pl.col("clip_id").is_in(mixtures.table["clip_ids"].explode().implode()))
    return dict(used.select("clip_id", "path").iter_rows())


def _file_names(paths: Sequence[str]) -> list[list[str]]:
    """Each file's real path and its fingerprint."""
    found = zip(paths, real_paths(list(paths)), file_fingerprints(paths), strict=True)
    return [[] if content == MISSING else [real or path, content] for path, real, content in found]


def _digests(origins: Iterable[str]) -> set[int]:
    hashes = (hashlib.blake2b(origin.encode(), digest_size=8) for origin in origins)
    return {int.from_bytes(each.digest(), signed=True) for each in hashes}
