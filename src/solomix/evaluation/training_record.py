"""A separator's record of the recordings that it trained on, which tells when it is scored on them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from solomix.corpus.readers.files import real_paths
from solomix.corpus.readers.rows import OWN_RECORDING
from solomix.corpus.splits import HAS_NO_ORIGIN
from solomix.corpus.table import MIXTURES_FILE
from solomix.errors import SolomixError
from solomix.evaluation.test_sets import Benchmark
from solomix.messages import log
from solomix.mixing.mixer import read_clips
from solomix.mixing.writer import MixtureSet
from solomix.models.separator.folder import HEARD_FILE
from solomix.tables.versioned import TableFormat

HEARD = TableFormat("heard recordings", 1)


def write_heard(model: Path, clips: pl.DataFrame) -> None:
    """As in `shared_clips`, a clip is known by its recording and by its file. Digests keep paths private."""
    origins = {*clips.filter(~HAS_NO_ORIGIN)["recording"], *_files(clips)}
    HEARD.write(model / HEARD_FILE, pl.DataFrame({"digest": sorted(_digests(origins))}, {"digest": pl.Int64}))


def count_heard_mixtures(model: Path, benchmark: Benchmark) -> int | None:
    """How many hold a recording that the model has heard. None for a model with no record."""
    if not (model / HEARD_FILE).is_file():
        return None
    heard = set(HEARD.read(model / HEARD_FILE)["digest"])
    origins = [list(case.recordings) for case in benchmark.cases]
    # A name like file:dog/1.wav means nothing outside its corpus, so those go by their paths.
    is_unnamed = any(name.startswith(OWN_RECORDING) for names in origins for name in names)
    if is_unnamed and (benchmark.folder / MIXTURES_FILE).exists():
        for names, files in zip(origins, _files_of_mixtures(MixtureSet.open(benchmark.folder)), strict=False):
            names += files
    return sum(not heard.isdisjoint(_digests(names)) for names in origins)


def _files_of_mixtures(mixtures: MixtureSet) -> list[list[str]]:
    settings = mixtures.settings
    try:
        clips = read_clips(settings["sources"], settings.get("background") or [], settings.get("split"))
    except SolomixError as error:
        log.info(f"It is not known whether the model trained on the clips of {mixtures.folder}: {error}")
        return []
    file_by_id = dict(zip(clips["clip_id"], _files(clips), strict=True))
    return [
        [file_by_id[clip_id] for clip_id in clip_ids if clip_id in file_by_id]
        for clip_ids in mixtures.table["clip_ids"].to_list()
    ]


def _files(clips: pl.DataFrame) -> list[str]:
    paths = clips["path"].to_list()
    return [real or path for real, path in zip(real_paths(paths), paths, strict=True)]


def _digests(origins: Iterable[str]) -> set[int]:
    hashes = (hashlib.blake2b(origin.encode(), digest_size=8) for origin in origins)
    return {int.from_bytes(each.digest(), signed=True) for each in hashes}
