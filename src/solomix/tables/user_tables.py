"""Tables that people write and open themselves: CSV, TSV, JSON Lines and Parquet."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from solomix.errors import SolomixError
from solomix.io.atomic import atomic_path
from solomix.io.urls import without_query

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *JSON_SUFFIXES)
DELIMITERS = ",\t;|"
HEADER_SEARCH_LINES = 30
WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # a zip archive, and Excel's older container
GZIP_START = b"\x1f\x8b"
TOTALS_WORDS = ("total", "totals", "grandtotal", "sum", "average", "mean")
# Text that a spreadsheet would compute. Apostrophes count, so that escaping can always be undone.
FORMULA_START = r"'*\s*[=+\-@]"


def read_user_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str], encoding: str = "utf-8-sig"
) -> pl.DataFrame:
    """The table in the file at `path`, as `parse_user_table` gives it."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise SolomixError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    return parse_user_table(content, path, columns, required, encoding)


def parse_user_table(
    content: bytes,
    name: str | Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    encoding: str = "utf-8-sig",
) -> pl.DataFrame:
    """Parse a table, renaming each header found among the spellings in `columns` to its key there.

    `name` is a path or a URL. Its suffix gives the format, and messages quote it.
    Other columns are kept, and optional ones may be absent. Delimited cells stay text, null when empty.
    """
    content, suffix = unzipped(content, name), table_suffix(name)
    if content.startswith(WORKBOOK_STARTS):
        raise SolomixError(
            f"{name} is a spreadsheet's workbook or an archive. Save the sheet as 'CSV UTF-8'."
        )
    header: list[str] = []
    try:
        if suffix == ".parquet":
            table = pl.read_parquet(content)
        elif not (text := decoded(content, name, encoding)).strip():
            needs = f"the columns {', '.join(required)}" if required else "a header and rows"
            raise SolomixError(f"{name} is empty. It needs {needs}.")
        elif suffix in JSON_SUFFIXES:
            read = pl.read_json if text.lstrip().startswith("[") else pl.read_ndjson
            table = read(text.encode(), infer_schema_length=None)
        else:
            header, table = _read_delimited(name, text, _key_by_spelling(columns))
    except pl.exceptions.PolarsError as error:
        raise SolomixError(
            f"{name} is not a valid {suffix} table: {str(error).splitlines()[0]}. "
            "Save it as CSV, as Parquet, or as JSON Lines with one object a line."
        ) from None
    return with_known_names(table, name, columns, required, header)


def table_suffix(name: str | Path) -> str:
    """Such as ".jsonl", for cuts.JSONL.gz."""
    return Path(without_query(str(name)).lower().removesuffix(".gz")).suffix


def unzipped(content: bytes, name: str | Path) -> bytes:
    try:
        return gzip.decompress(content) if content.startswith(GZIP_START) else content
    except (OSError, EOFError, zlib.error) as error:
        raise SolomixError(f"{name} is damaged: {error}. Download it again.") from None


def decoded(content: bytes, name: str | Path, encoding: str = "utf-8-sig") -> str:
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SolomixError(
            f"{name} is not UTF-8 text (line {line}). Save it again as UTF-8: 'CSV UTF-8' in a spreadsheet."
        ) from None


def with_known_names(
    table: pl.DataFrame,
    name: str | Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    header: Sequence[str] = (),
) -> pl.DataFrame:
    """Rename each column that has one of the spellings in `columns`. A `header` replaces the table's own."""
    header = header or table.columns
    names = _column_names(name, header, _key_by_spelling(columns))
    table = table.rename(dict(zip(table.columns, names, strict=True)))
    for key in required:
        if key not in table.columns:
            spellings = ", ".join(dict.fromkeys((key, *columns[key])))
            raise SolomixError(
                f"{name} has no '{key}' column; its header is {header}. Name one column any of: {spellings}."
            )
    return table


def to_numbers(cells: pl.Series, path: str | Path) -> pl.Series:
    """A column of the table at `path` as floats. Blank cells become null; a decimal comma is understood."""
    if cells.dtype.is_nested():
        raise SolomixError(f"{path}: '{cells.name}' holds lists or objects. Give one number a row.")
    text = cells.cast(pl.String).str.strip_chars().replace("", None)
    numbers = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    is_bad = text.is_not_null() & ~numbers.is_finite().fill_null(False)
    # "1,234" may be a thousand and more, unless another cell shows that the comma is the decimal mark.
    may_be_thousands = text.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$").fill_null(False)
    if not (text.str.contains(",") & ~may_be_thousands).any():
        is_bad |= may_be_thousands
    if is_bad.any():
        row = is_bad.arg_true()[0]
        raise SolomixError(
            f"{path}, data row {row + 1}: {cells.name} is '{text[row]}', which is not clearly a number. "
            "Write it like 1234.5, with no unit and no thousands separator."
        )
    return numbers


def write_user_csv(path: Path, table: pl.DataFrame, separator: str = ",") -> None:
    """Write a CSV. Text that a spreadsheet would run gets an apostrophe, which `read_user_table` removes."""
    text = pl.col(pl.String)
    is_number = text.str.contains(r"^[+-]\d+(\.\d+)?$")
    escaped = pl.when(is_number).then(text).otherwise(text.str.replace(f"^({FORMULA_START})", "'$1"))
    table = table.with_columns(escaped).rename(lambda name: re.sub(f"^(?={FORMULA_START})", "'", name))
    with atomic_path(path) as draft:
        table.write_csv(draft, separator=separator)


def _read_delimited(path: str | Path, text: str, keys: Mapping[str, str]) -> tuple[list[str], pl.DataFrame]:
    lines = io.StringIO(text, newline="")
    rows: list[list[str]] = []
    first_line_by_width: dict[int, int] = {}
    last_line = 0
    try:
        last_line, delimiter, header = _find_header(islice(lines, HEADER_SEARCH_LINES), keys)
        header_line, width = last_line, len(header)
        lines.seek(0)
        # After "a, b", a quote opens a cell though a space comes before it. Elsewhere, spaces are kept.
        is_spaced = width > 1 and all(cell.startswith(" ") for cell in header[1:])
        reader = csv.reader(
            islice(lines, header_line, None), delimiter=delimiter, skipinitialspace=is_spaced, strict=True
        )
        for row in reader:
            if "".join(row[width:]).strip():
                raise csv.Error(f"{len(row)} cells under a header of {width}")
            if "".join(row).strip():
                first_line_by_width.setdefault(len(row), last_line + 1)
                rows.append(row if len(row) == width else (row + [""] * width)[:width])
            last_line = header_line + reader.line_num
        # Spare empty cells are harmless in every row. In a few, a stray delimiter may have moved the others.
        if width > 1 and width in first_line_by_width and (widest := max(first_line_by_width)) > width:
            last_line = first_line_by_width[widest] - 1
            raise csv.Error(f"{widest} cells under a header of {width}")
    except csv.Error as error:
        raise SolomixError(
            f"{path}, line {last_line + 1}: {error}. Put double quotes around a cell that holds the "
            "delimiter or a quote, and write each quote inside it twice. Curly quotes do not count."
        ) from None
    if len(rows) > 1 and _plain(word := next(filter(str.strip, rows[-1]))) in TOTALS_WORDS:
        raise SolomixError(
            f"{path} ends with what looks like a row of totals: '{word.strip()}'. "
            "Delete that row, or move it up if it is data."
        )

    table = pl.DataFrame(rows, schema={str(index): pl.String for index in range(width)}, orient="row")
    table = table.select(pl.all().str.replace(f"^'({FORMULA_START})", "$1").replace("", None))
    # Spreadsheets save columns that have neither a name nor a value.
    used = [index for index, name in enumerate(header) if name.strip() or table[:, index].count()]
    return [re.sub(f"^'(?={FORMULA_START})", "", header[index]) for index in used], table[:, used]


def _find_header(lines: Iterable[str], keys: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The line number, delimiter and cells of the first line that names the most known columns."""
    candidates = [
        (number, delimiter, next(csv.reader([line], delimiter=delimiter)))
        for number, line in enumerate(lines, 1)
        for delimiter in DELIMITERS
    ]

    def fit(candidate: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
        number, _, cells = candidate
        known = {keys.get(_plain(cell)) for cell in cells} - {None}
        return len(known), any(cells), -number, len(cells)

    return max(candidates, key=fit)


def _column_names(path: str | Path, header: Sequence[str], keys: Mapping[str, str]) -> list[str]:
    # A column with the key's own name wins, and other spellings of it then stay as they are.
    present = {_plain(cell) for cell in header}
    cell_by_name: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = keys.get(_plain(cell))
        if name is None or (_plain(name) in present and _plain(name) != _plain(cell)):
            # Polars would take "*" and "^...$" for patterns.
            name = f"column_{number}" if re.fullmatch(r"\*?|\^.*\$", cell.strip()) else cell.strip()
        if name in cell_by_name:
            raise SolomixError(
                f"{path} has two columns that could be '{name}': '{cell_by_name[name]}' and '{cell}'. "
                f"Name the right one '{name}', and the other something else."
            )
        cell_by_name[name] = cell
    return list(cell_by_name)


def _key_by_spelling(columns: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {_plain(spelling): key for key in columns for spelling in (key, *columns[key])}


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.casefold())
