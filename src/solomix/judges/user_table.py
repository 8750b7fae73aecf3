"""A user's own table as the judge: answers for pairs, or a level for each sound."""

import hashlib
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from solomix.errors import SolomixError
from solomix.judges.judge import ANSWER_WORDS, CHANCE_COLUMNS, Chances, Judge, Pair
from solomix.judges.levels import LevelJudge
from solomix.judges.pairs import PairAnswers
from solomix.messages import log
from solomix.tables.user_tables import read_user_table, to_numbers

Key = TypeVar("Key")
Value = TypeVar("Value")

PAIR_COLUMNS = {"base": ("base_caption", "base_label"), "candidate": ("candidate_caption", "candidate_label")}
COLUMNS = {
    **PAIR_COLUMNS,
    "answer": ("distance", "expected"),
    **{column: (word,) for column, word in zip(CHANCE_COLUMNS, ANSWER_WORDS, strict=True)},
    "sound": ("label", "description", "caption", "class", "name"),
    "level_db": ("level", "db"),
    "spread_db": ("spread",),
}
DEFAULT_SPREAD_DB = 5.0
QUOTES = dict.fromkeys(map(ord, '"\u201c\u201d\u201e'), None) | dict.fromkeys(map(ord, "\u2018\u2019"), "'")
SUM_TOLERANCE = 0.02  # three times 0.33 will do


class LevelTableJudge(LevelJudge):
    def __init__(self, name: str, rows: dict[str, tuple[float, float]]) -> None:
        self.name, self.fingerprint = name, _fingerprint(rows)
        self._rows = rows

    def levels(self, descriptions: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        rows = [self._rows.get(_key(description), (np.nan, np.nan)) for description in descriptions]
        level_db, spread_db = np.array(rows).reshape(-1, 2).T
        return level_db.copy(), spread_db.copy()


class PairTableJudge(Judge):
    def __init__(self, name: str, rows: dict[Pair, Chances]) -> None:
        self.name, self.fingerprint = name, _fingerprint(rows)
        # A pair that is given in one order only implies the other.
        self._rows = {pair[::-1]: chances[::-1] for pair, chances in rows.items()} | rows

    def ask(self, pairs: Sequence[Pair]) -> np.ndarray:
        rows = [self._rows.get((_key(base), _key(candidate)), (np.nan,) * 3) for base, candidate in pairs]
        return np.array(rows).reshape(-1, 3)

    def prepare(self, descriptions: Sequence[str], seed: int) -> PairAnswers:
        indexes: dict[str, list[int]] = {}
        for index, description in enumerate(descriptions):
            indexes.setdefault(_key(description), []).append(index)
        rows = [
            (base, candidate, *chances)
            for (base_key, candidate_key), chances in self._rows.items()
            for base in indexes.get(base_key, ())
            for candidate in indexes.get(candidate_key, ())
        ]
        table = np.array(rows).reshape(-1, 5)
        pairs = table[:, :2].astype(np.int64)
        return PairAnswers.of(np.isin(np.arange(len(descriptions)), pairs), pairs, table[:, 2:])


def read_table_judge(path: Path) -> Judge:
    table = read_user_table(path, COLUMNS, required=())
    has = set(table.columns).issuperset
    name = str(path.resolve())
    if has(PAIR_COLUMNS) and (has(CHANCE_COLUMNS) or has(["answer"])):
        pairs = [(_key(base), _key(candidate)) for base, candidate in pairs_in(table, path)]
        return PairTableJudge(name, _by_key(path, pairs, _chances(table, path)))
    if has(["sound", "level_db"]):
        sounds = [_key(sound) for sound in _texts(table["sound"], path)]
        return LevelTableJudge(name, _by_key(path, sounds, _levels(table, path)))
    raise SolomixError(
        f"{path} is not a judge's table; its header is {table.columns}. It needs base, candidate and answer; "
        "or base, candidate, p_far, p_same and p_close; or sound and level_db."
    )


def pairs_in(table: pl.DataFrame, path: Path) -> list[Pair]:
    return list(zip(_texts(table["base"], path), _texts(table["candidate"], path), strict=True))


def _texts(cells: pl.Series, path: Path) -> list[str]:
    texts = ["" if cell is None else str(cell) for cell in cells]
    for row, text in enumerate(texts, 1):
        if not text.strip():
            raise SolomixError(
                f"{path}, data row {row}: {cells.name} is empty. Fill it in or delete the row."
            )
    return texts


def _chances(table: pl.DataFrame, path: Path) -> list[Chances | None]:
    """Each row's three numbers, else its answer word, else None."""
    blank = [None] * len(table)
    columns = [to_numbers(table[name], path) if name in table else blank for name in CHANCE_COLUMNS]
    rows: list[Chances | None] = []
    cells = zip(table.get_column("answer", default=blank), *columns, strict=True)
    for row, (answer, *numbers) in enumerate(cells, 1):
        word = str(answer or "").strip().casefold()
        if numbers == [None] * 3:
            if word and word not in ANSWER_WORDS:
                raise SolomixError(
                    f"{path}, data row {row}: the answer is {answer!r}. Use far, same or close."
                )
            numbers = [float(word == each) for each in ANSWER_WORDS]
        elif None in numbers or min(numbers) < 0 or abs(sum(numbers) - 1) > SUM_TOLERANCE:
            raise SolomixError(
                f"{path}, data row {row}: p_far, p_same and p_close are {numbers}. "
                "Give three numbers from 0 to 1 that add up to 1."
            )
        far, same, close = numbers
        total = far + same + close
        rows.append((far / total, same / total, close / total) if total else None)
    return rows


def _levels(table: pl.DataFrame, path: Path) -> list[tuple[float, float] | None]:
    given = table.get_column("spread_db", default=pl.Series([None] * len(table)))
    spreads_db = to_numbers(given, path).fill_null(DEFAULT_SPREAD_DB)
    if (spreads_db <= 0).any():
        row = (spreads_db <= 0).arg_true()[0]
        raise SolomixError(f"{path}, data row {row + 1}: spread_db is {spreads_db[row]}. It must be above 0.")
    rows = zip(to_numbers(table["level_db"], path), spreads_db, strict=True)
    return [None if level_db is None else (level_db, spread_db) for level_db, spread_db in rows]


def _by_key(path: Path, keys: Sequence[Key], values: Sequence[Value | None]) -> dict[Key, Value]:
    found: dict[Key, tuple[int, Value]] = {}
    for row, (key, value) in enumerate(zip(keys, values, strict=True), 1):
        if value is not None:
            first_row, first_value = found.setdefault(key, (row, value))
            if value != first_value:
                raise SolomixError(f"{path}: data rows {first_row} and {row} disagree on {key!r}. Keep one.")
    if not found:
        raise SolomixError(f"{path} has no row with an answer or a level. Fill some in.")
    if count := values.count(None):
        log.warning(f"{path}: {count:,} of {len(values):,} rows have no answer or level, and are left out.")
    return {key: value for key, (_, value) in found.items()}


def _fingerprint(rows: dict[Key, Value]) -> str:
    return hashlib.sha256(repr(sorted(map(repr, rows.items()))).encode()).hexdigest()[:16]


def _key(description: str) -> str:
    """Letter case, spacing, underscores and the style of quotes do not tell sounds apart. Digits do."""
    plain = unicodedata.normalize("NFKC", description).translate(QUOTES)
    return " ".join(plain.casefold().replace("_", " ").split())
