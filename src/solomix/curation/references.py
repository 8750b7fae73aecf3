"""What a user holds a run against: their own verdicts, or a list of clips."""

import unicodedata
from collections import defaultdict
from pathlib import Path

import polars as pl

from solomix.corpus.readers.manifest import SPELLINGS
from solomix.errors import SolomixError
from solomix.messages import log, some_of
from solomix.tables.user_tables import read_user_table

COLUMNS = {
    "clip_id": ("id", "clip", "name", "path", *SPELLINGS["path"]),
    "single": ("is_single", "single_source", "is_single_source", "truth", "verdict"),
}
ANSWERS = dict.fromkeys(("1", "1.0", "true", "yes", "single", "ss"), True) | dict.fromkeys(
    ("0", "0.0", "false", "no", "multi", "ms"), False
)
NO_ANSWERS = ("", "skipped", "error")  # so that another run's clips.parquet will do


def read_truth(path: Path, clips: pl.DataFrame) -> pl.Series:
    """For each clip, whether the table at `path` calls it single-source. Null where it does not say."""
    return _answers(path, read_user_table(path, COLUMNS, list(COLUMNS)), clips)


def read_list(path: Path, clips: pl.DataFrame) -> pl.Series:
    """For each clip, whether it is in the list. Of a table with a `single` column, the singles count."""
    try:
        table = read_user_table(path, COLUMNS, ["clip_id"])
    except SolomixError:
        # With no header, each line is a name, commas and all. A spreadsheet puts quotes around such a line.
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
        names = [line.strip('"') for line in text.splitlines() if line.strip()]
        rows_by_name = _rows_by_name(clips)
        if not any(_rows_named(name, rows_by_name) for name in names):
            raise
        table = pl.DataFrame({"clip_id": names})
    if "single" not in table.columns:
        table = table.with_columns(single=True)
    return _answers(path, table, clips).fill_null(False)


def _answers(path: Path, table: pl.DataFrame, clips: pl.DataFrame) -> pl.Series:
    if any(table[name].dtype.is_nested() for name in COLUMNS):
        raise SolomixError(f"{path} holds lists or objects. Give one clip and one answer a row.")
    rows_by_name, unknown = _rows_by_name(clips), []
    answers: list[bool | None] = [None] * clips.height
    cells = table.select(pl.col(*COLUMNS).cast(pl.String).fill_null(""))
    for number, (name, cell) in enumerate(cells.iter_rows(), 1):
        where, word = f"{path}, data row {number}", cell.strip().lower()
        if word in NO_ANSWERS:
            continue
        if word not in ANSWERS:
            raise SolomixError(f"{where}: '{cell}' is no verdict. Write single or multi, or 1 or 0.")
        rows = _rows_named(name, rows_by_name)
        if len(rows) > 1:
            found = some_of(clips["clip_id"].gather(rows).to_list())
            raise SolomixError(f"{where}: '{name}' could be {found}. Name it by its clip_id.")
        if not rows:
            unknown.append(name)
        elif answers[rows[0]] not in (None, ANSWERS[word]):
            raise SolomixError(f"{where}: '{name}' is called both single and multi. Keep one of its rows.")
        else:
            answers[rows[0]] = ANSWERS[word]
    if all(answer is None for answer in answers):
        raise SolomixError(
            f"{path} has no answer for any clip of this corpus. Name each by its clip_id, such as "
            f"'{clips['clip_id'][0]}', by its path or by its file's name."
        )
    if unknown:
        log.warning(f"{path}: {len(unknown):,} of its clips are not in this run: {some_of(unknown)}.")
    return pl.Series(answers, dtype=pl.Boolean)


def _rows_named(name: str, rows_by_name: dict[str, list[int]]) -> list[int]:
    """The exact name comes first. macOS and Windows store an accented letter in different forms."""
    tidied = name.strip().replace("\\", "/")
    forms = (name, tidied, unicodedata.normalize("NFC", tidied), unicodedata.normalize("NFD", tidied))
    return next((rows_by_name[form] for form in forms if form in rows_by_name), [])


def _rows_by_name(clips: pl.DataFrame) -> dict[str, list[int]]:
    """A clip answers to its id, to any tail of its path, and to its file's name without the suffix."""
    found = defaultdict(list)
    for row, path in enumerate(clips["path"]):
        parts = path.split("/")
        for name in {parts[-1].rpartition(".")[0], *("/".join(parts[at:]) for at in range(len(parts)))}:
            found[name].append(row)
    return found | {clip_id: [row] for row, clip_id in enumerate(clips["clip_id"])}
