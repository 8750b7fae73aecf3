"""Manifests: a user's own table, with a row for each file or stretch of a file."""

import os
import re
from collections.abc import Callable
from functools import cache

import polars as pl

from solomix.audio.decode import file_duration_s
from solomix.corpus.readers.files import real_paths
from solomix.corpus.readers.labels import labels_in, labels_in_lone, listed_texts
from solomix.corpus.readers.rows import RUN_COLUMNS, as_prefix
from solomix.corpus.table import CLIP_SCHEMA
from solomix.errors import SolomixError
from solomix.io.locations import Location, full_location, is_url, locate
from solomix.messages import log
from solomix.tables.user_tables import parse_user_table, to_numbers, with_known_names

FOLDER_MANIFEST = "clips.csv"
SPELLINGS = {
    "path": (
        "file",
        "file_name",
        "file_path",
        "fname",
        "audio",
        "audio_path",
        "audio_filepath",
        "wav",
        "audio_filename",
    ),
    "start_s": ("start", "start_time", "start_seconds", "onset"),
    "end_s": ("end", "end_time", "end_seconds"),
    "label": ("class", "category", "event_label"),
    "labels": ("event_labels",),
    "captions": ("caption",),
    "split": ("subset",),
    "recording": ("group",),
    "licence": ("license",),
    "credit": ("attribution",),
    "corpus": (),
}
COLUMNS = SPELLINGS | dict.fromkeys(("offset", "duration"), ())
TEXT_COLUMNS = ("label", "split", "recording", "licence", "credit", "corpus")


def read_manifest(path: Location) -> pl.DataFrame:
    """The manifest's rows, with absolute paths. Its other columns are kept."""
    return manifest_rows(parse_manifest(path, path.read_bytes()), path, path.parent)


def parse_manifest(path: Location, content: bytes) -> pl.DataFrame:
    rows = parse_user_table(content, str(path), COLUMNS, required=[])
    # Hugging Face takes any column named like audio_file_name.
    others = [name for name in rows.columns if name.endswith("_file_name")]
    rows = rows if "path" in rows.columns else rows.rename(dict.fromkeys(others[:1], "path"))
    return with_known_names(rows, str(path), COLUMNS, required=["path"])


def manifest_rows(rows: pl.DataFrame, name: str | Location, folder: Location) -> pl.DataFrame:
    """Tidy the rows of the manifest that messages call `name`. Relative paths start from `folder`."""
    if isinstance(rows.schema.get("label"), pl.List) and "labels" not in rows.columns:
        rows = rows.rename({"label": "labels"})
    for column in ("path", *TEXT_COLUMNS):
        if column in rows.columns and rows[column].dtype.is_nested():
            raise SolomixError(f"{name}: '{column}' holds lists or objects. Give one piece of text a row.")
    paths = absolute_paths(rows["path"].cast(pl.String), name, folder)
    rows = _with_start_and_end(rows.with_columns(paths), name)
    rows = rename_reserved(rows, "manifest_").with_columns(
        *stretches(rows, name),
        *(tidy(pl.col(column)) for column in TEXT_COLUMNS if column in rows.columns),
        labels=_text_lists(rows, "labels", name),
        captions=_text_lists(rows, "captions", name),
    )
    if "label" in rows.columns:
        lone = set(rows["label"].drop_nulls())
        own = _split_cells(rows["label"], lambda cell: labels_in_lone(cell, lone))
        labels = pl.when(own.list.len() > 1).then(pl.concat_list(own, "labels")).otherwise("labels")
        rows = rows.with_columns(label=own.list.first(), labels=labels.list.unique(maintain_order=True))
    if "split" in rows.columns:
        rows = rows.with_columns(pl.col("split").str.to_lowercase())
    return _merge_repeats(rows, name)


def _with_start_and_end(rows: pl.DataFrame, name: str | Location) -> pl.DataFrame:
    """`offset` is an event's end in DCASE's lists, beside `onset`. In NeMo's it is a clip's start."""
    if "start_s" in rows.columns and "end_s" not in rows.columns and "offset" in rows.columns:
        return without_points(rows.rename({"offset": "end_s"}), name)
    start = "start_s" if "start_s" in rows.columns else "offset"
    duration = next((column for column in ("duration", "duration_s") if column in rows.columns), None)
    if "end_s" in rows.columns:
        return rows.rename({start: "start_s"}, strict=False)
    if start not in rows.columns or (start == "start_s" and not duration):
        return rows
    start_s = to_numbers(rows[start], str(name))
    duration_s = to_numbers(rows[duration] if duration else start_s.clear(len(rows)), str(name))
    # To NeMo, a duration that is null or 0 means the rest of the file.
    end_s = (start_s + duration_s.replace(0, None)).round(6)
    for row in (end_s.is_null() & (start_s > 0)).arg_true():
        end_s[row] = round(file_duration_s(rows["path"][row]), 6)
    start_s = start_s.set(end_s.is_null() & (start_s == 0), None)
    return rows.with_columns(start_s=start_s, end_s=end_s)


def without_points(rows: pl.DataFrame, name: str | Location) -> pl.DataFrame:
    """An annotation that starts where it ends marks a moment, and holds no audio."""
    is_point = (to_numbers(rows["start_s"], str(name)) == to_numbers(rows["end_s"], str(name))).fill_null(
        False
    )
    if count := is_point.sum():
        log.warning(f"{name}: {count:,} of its labels mark a point and not a stretch, and are left out.")
    return rows.filter(~is_point)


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


def _text_lists(rows: pl.DataFrame, name: str, manifest: str | Location) -> pl.Expr:
    """The column `name` and its numbered fellows, such as caption_1 and caption_2, as one list."""
    lists: list[pl.Expr | pl.Series] = [pl.lit([], pl.List(pl.String))]
    for column, dtype in rows.schema.items():
        if re.fullmatch(rf"{name}?[ _]?\d+|{name}", column, re.IGNORECASE):
            if (dtype.inner if isinstance(dtype, pl.List) else dtype).is_nested():
                raise SolomixError(f"{manifest}: '{column}' holds objects. Give text, or a list of texts.")
            cells = rows[column].cast(pl.List(pl.String) if isinstance(dtype, pl.List) else pl.String)
            if isinstance(dtype, pl.List):
                lists.append(cells.fill_null([]))
            elif column == "labels":
                lists.append(_split_cells(cells, labels_in))
            elif name == "labels":
                lists.append(cells.fill_null("").str.split(";"))
            else:
                lists.append(_split_cells(cells, lambda cell: listed_texts(cell) or [cell]))
    return pl.concat_list(lists).list.eval(tidy(pl.element())).list.drop_nulls()


def _split_cells(cells: pl.Series, split: Callable[[str], list[str]]) -> pl.Series:
    """Each cell as a list. `split` sees each different cell once, if it could be a list or AudioSet's id."""
    whole = cells.to_frame("cell").select(pl.concat_list("cell").list.drop_nulls()).to_series()
    if not (texts := cells.filter(cells.str.contains(r"[,;|\[(/]")).unique()).len():
        return whole
    parts = pl.Series([split(text.strip()) for text in texts], dtype=pl.List(pl.String))
    return parts.gather(cells.replace_strict(texts, range(len(texts)), default=None)).fill_null(whole)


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
