"""Manifests: a user's own table, with a row for each file or stretch of a file."""

import os
import re
from functools import cache

import polars as pl

from solomix.corpus.readers.files import real_paths
from solomix.corpus.readers.rows import RUN_COLUMNS, as_prefix
from solomix.corpus.table import CLIP_SCHEMA
from solomix.errors import SolomixError
from solomix.io.locations import Location, full_location, is_url, locate
from solomix.messages import log
from solomix.tables.user_tables import parse_user_table, to_numbers

FOLDER_MANIFEST = "clips.csv"
SPELLINGS = {
    "path": ("file", "file_name", "file_path", "fname", "audio", "audio_path", "audio_filepath", "wav"),
    "start_s": ("start", "start_time", "start_seconds", "onset"),
    "end_s": ("end", "end_time", "end_seconds"),
    "label": ("class", "category", "event_label"),
    "labels": (),
    "captions": ("caption",),
    "split": ("subset",),
    "recording": ("group",),
    "licence": ("license",),
    "credit": ("attribution",),
    "corpus": (),
}
TEXT_COLUMNS = ("label", "split", "recording", "licence", "credit", "corpus")


def read_manifest(path: Location) -> pl.DataFrame:
    """The manifest's rows, with absolute paths. Its other columns are kept."""
    rows = parse_user_table(path.read_bytes(), str(path), SPELLINGS, required=["path"])
    return manifest_rows(rows, path, path.parent)


def manifest_rows(rows: pl.DataFrame, path: str | Location, folder: Location) -> pl.DataFrame:
    """Tidy the rows of the manifest that messages call `path`. Relative paths start from `folder`."""
    for name in ("path", *TEXT_COLUMNS):
        if name in rows.columns and rows[name].dtype.is_nested():
            raise SolomixError(f"{path}: '{name}' holds lists or objects. Give one piece of text a row.")
    rows = rename_reserved(rows, "manifest_").with_columns(
        absolute_paths(rows["path"].cast(pl.String), path, folder)
    )
    rows = rows.with_columns(
        *stretches(rows, path),
        *(tidy(pl.col(name)) for name in TEXT_COLUMNS if name in rows.columns),
        labels=_text_lists(rows, "labels", path, separator=";"),
        captions=_text_lists(rows, "captions", path),
    )
    if "split" in rows.columns:
        rows = rows.with_columns(pl.col("split").str.to_lowercase())
    return _merge_repeats(rows, path)


def rename_reserved(rows: pl.DataFrame, prefix: str) -> pl.DataFrame:
    for name in {*CLIP_SCHEMA, *RUN_COLUMNS}.difference(SPELLINGS).intersection(rows.columns):
        free_name = name
        while free_name in rows.columns:
            free_name = prefix + free_name
        rows = rows.rename({name: free_name})
    return rows


def absolute_paths(cells: pl.Series, manifest: str | Location, root: Location | None = None) -> pl.Series:
    is_blank = cells.str.strip_chars().fill_null("") == ""
    if is_blank.any():
        row = is_blank.arg_true()[0] + 1
        raise SolomixError(f"{manifest}, data row {row} names no file. Fill in its path, or remove the row.")

    @cache
    def absolute_folder(folder: str) -> str:
        stands_alone = os.path.isabs(folder := os.path.expanduser(folder))
        return as_prefix(locate(folder if stands_alone else (root or locate(manifest).parent) / folder))

    def absolute(cell: str) -> str:
        if ":" in cell and is_url(cell):
            return full_location(cell)
        folder, slash, name = cell.rpartition("/")
        return absolute_folder(folder + slash) + name

    paths = list(map(absolute, cells))
    # The exact name comes first, since real names may begin with a space or hold a backslash.
    tidied = cells.str.strip_chars().str.replace_all("\\", "/", literal=True)
    untidy_rows = (tidied != cells).arg_true()
    for row, real_path in zip(untidy_rows, real_paths(paths[row] for row in untidy_rows), strict=True):
        if real_path is None:
            paths[row] = absolute(tidied[row])
    return pl.Series("path", paths, pl.String)


def stretches(rows: pl.DataFrame, manifest: str | Location) -> tuple[pl.Series, pl.Series]:
    start_s, end_s = (
        to_numbers(rows.get_column(name, default=pl.Series(name, [None] * len(rows))), str(manifest))
        for name in ("start_s", "end_s")
    )
    start_s = start_s.zip_with(start_s.is_not_null() | end_s.is_null(), pl.zeros(len(rows), eager=True))
    is_bad = start_s.is_not_null() & ~((start_s >= 0) & (end_s > start_s)).fill_null(False)
    if is_bad.any():
        row = is_bad.arg_true()[0]
        raise SolomixError(
            f"{manifest}, data row {row + 1}: start_s is {start_s[row]} and end_s is {end_s[row]}. "
            "Give seconds with 0 <= start_s < end_s, or leave both empty for the whole file."
        )
    return start_s, end_s


def tidy(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.String).str.normalize("NFC").str.strip_chars().replace("", None)


def _text_lists(
    rows: pl.DataFrame, name: str, manifest: str | Location, separator: str | None = None
) -> pl.Expr:
    """The column `name` and its numbered fellows, such as caption_1 and caption_2, as one list."""
    lists = [pl.lit([], pl.List(pl.String))]
    for column, dtype in rows.schema.items():
        if re.fullmatch(rf"{name}?[ _]?\d+|{name}", column, re.IGNORECASE):
            if (dtype.inner if isinstance(dtype, pl.List) else dtype).is_nested():
                raise SolomixError(f"{manifest}: '{column}' holds objects. Give text, or a list of texts.")
            if isinstance(dtype, pl.List):
                lists.append(pl.col(column).cast(pl.List(pl.String)).fill_null([]))
            else:
                text = pl.col(column).cast(pl.String).fill_null("")
                lists.append(text.str.split(separator) if separator else text)
    return pl.concat_list(lists).list.eval(tidy(pl.element())).list.drop_nulls()


def _merge_repeats(rows: pl.DataFrame, manifest: str | Location) -> pl.DataFrame:
    """Some manifests give a clip one row for each of its labels or captions."""
    clip = ("path", "start_s", "end_s")
    repeats = len(rows) - rows.n_unique(clip) if len(rows) else 0
    if not repeats:
        return rows
    log.warning(
        f"{manifest}: {repeats:,} of the rows repeat an earlier clip. Their labels and captions are added to "
        "it, and its other columns come from its first row."
    )
    if "label" in rows.columns:
        rows = rows.with_columns(labels=pl.concat_list("label", "labels"))
    lists = ("labels", "captions")
    return rows.group_by(clip, maintain_order=True).agg(
        pl.exclude(lists).first(), pl.col(lists).explode().drop_nulls().unique(maintain_order=True)
    )
