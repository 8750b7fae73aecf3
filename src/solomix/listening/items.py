"""The table of items that a listening test is made from."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from solomix.audio import levels
from solomix.audio.decode import decoding, read_audio
from solomix.corpus.readers import manifest
from solomix.corpus.readers.files import real_paths
from solomix.corpus.readers.rows import as_prefix
from solomix.errors import SolomixError
from solomix.io.clip_files import clip_digest
from solomix.messages import some_of
from solomix.tables.user_tables import read_user_table, write_user_csv

MAX_ITEMS = 10_000
MAX_ITEM_S = 120
LENGTH_SLACK_S = 0.25  # codecs and STFTs add or drop a frame
SPELLINGS = {
    "audio": ("path", "mixture", *manifest.SPELLINGS["path"]),
    "caption": ("captions", "description"),
    "target": ("target_caption", "query"),
    "benchmark": ("benchmark_name",),
    "start_s": manifest.SPELLINGS["start_s"],
    "end_s": manifest.SPELLINGS["end_s"],
    "reference": (),
    "output": (),
}
TEXT_COLUMNS = ("caption", "target", "benchmark")


class Item(NamedTuple):
    audio: str
    caption: str
    target: str
    benchmark: str
    start_s: float | None = None
    end_s: float | None = None
    reference: str | None = None  # the target alone, where it is known
    output: str | None = None  # its file's name in a folder of outputs, if that is not the audio's

    def read(self, rate_hz: int) -> np.ndarray:
        latest_s = (self.start_s or 0) + MAX_ITEM_S + 1
        audio = read_audio(self.audio, rate_hz, self.start_s, min(self.end_s or latest_s, latest_s))
        if len(audio) > MAX_ITEM_S * rate_hz:
            raise SolomixError(
                f"{self.audio} is longer than an item's limit of {MAX_ITEM_S} s. "
                "Give its row a start_s and an end_s."
            )
        if self.start_s and not len(audio):
            raise SolomixError(
                f"{self.audio} ends before its start_s of {self.start_s:g}. Count from that file's start."
            )
        if levels.is_silent(audio):
            raise SolomixError(f"{self.audio} is silent. Correct its row of the items, or remove it.")
        return audio

    def read_beside(
        self, path: str | Path, num_samples: int, rate_hz: int, is_whole: bool = False
    ) -> np.ndarray:
        """An output or a reference, from a file of the stretch or of the whole. It may be a frame short."""
        seconds, slack = num_samples / rate_hz, min(LENGTH_SLACK_S * rate_hz, num_samples / 2)
        audio = read_audio(path, rate_hz, 0, seconds + 2 * LENGTH_SLACK_S)
        if self.end_s and (is_whole or len(audio) > num_samples + slack):
            audio = read_audio(path, rate_hz, self.start_s, self.end_s)
        if abs(len(audio) - num_samples) > slack:
            raise SolomixError(
                f"{path} is {'longer' if len(audio) > num_samples else 'shorter'} than the {seconds:.2f} s "
                f"of {self.audio}. Check that it was made from that recording. If each stretch has a file "
                "of its own, name that in the items' output column."
            )
        return audio[:num_samples]


def cut_alike(sounds: Sequence[np.ndarray]) -> np.ndarray:
    """Stacked at the shortest one's length. Padding would mark a system by the silence at its end."""
    num_samples = min(map(len, sounds))
    return np.stack([sound[:num_samples] for sound in sounds])


def read_items(path: Path) -> list[Item]:
    rows = read_user_table(path, SPELLINGS, required=["audio", "caption", "target"])
    if not 0 < len(rows) <= MAX_ITEMS:
        raise SolomixError(f"{path} has {len(rows):,} items. Give between 1 and {MAX_ITEMS:,}, one a row.")
    if nested := [name for name in SPELLINGS if name in rows.columns and rows[name].dtype.is_nested()]:
        raise SolomixError(f"{path}: '{nested[0]}' holds lists or objects. Give one value a row.")
    absent = {"benchmark": path.stem, "reference": None, "output": None}
    rows = rows.with_columns(pl.lit(absent[name]).alias(name) for name in absent if name not in rows.columns)
    rows = rows.with_columns(
        manifest.absolute_paths(rows["audio"].cast(pl.String), path).alias("audio"),
        *manifest.stretches(rows, path),
        manifest.tidy(pl.col(TEXT_COLUMNS)).str.replace_all(r"\s+", " "),
        manifest.tidy(pl.col("reference", "output")),
    )
    for name in TEXT_COLUMNS:
        if rows[name].has_nulls():
            row = rows[name].is_null().arg_true()[0] + 1
            raise SolomixError(f"{path}, data row {row} has no {name}. Fill it in, or remove the row.")
    if (is_repeat := ~rows.select(pl.struct(Item._fields).is_first_distinct()).to_series()).any():
        row = is_repeat.arg_true()[0] + 1
        raise SolomixError(f"{path}, data row {row} repeats an earlier item. Remove it.")

    written = rows["reference"].drop_nulls().unique(maintain_order=True)
    benchmark = pl.col("benchmark")
    rows = rows.with_columns(
        pl.col("reference").replace(written, manifest.absolute_paths(written, path)),
        benchmark=benchmark.first().over(benchmark.str.to_lowercase()),  # "Music" and "music" are one
    )
    files = [*rows["audio"], *rows["reference"].drop_nulls()]
    if missing := [file for file, real in zip(files, real_paths(files), strict=True) if real is None]:
        raise SolomixError(
            f"{path} names files that do not exist: {some_of(missing)}. "
            "Relative paths start from the table's own folder."
        )
    return [Item(*row) for row in rows.select(Item._fields).iter_rows()]


def items_table(items: list[Item]) -> pl.DataFrame:
    """Without the columns that no item uses."""
    schema = {name: pl.Float64 if name.endswith("_s") else pl.String for name in Item._fields}
    table = pl.DataFrame(items, schema, orient="row")
    return table.select(column for column in table if column.count())


def write_items(path: Path, table: pl.DataFrame) -> None:
    """Files below the table's folder get relative paths, so that the two can move together."""
    files = pl.col("^(audio|reference)$")
    write_user_csv(path, table.with_columns(files.str.strip_prefix(as_prefix(path.parent))))


def digest_of_files(paths: Iterable[str | Path]) -> str:
    """Of their contents and order, so that a study still opens once its files are copied elsewhere."""
    digests: dict[str | Path, bytes] = {}
    whole = hashlib.sha256()
    for path in paths:
        if path not in digests:
            with decoding(path):
                digests[path] = clip_digest(str(path))
        whole.update(digests[path])
    return whole.hexdigest()[:16]
