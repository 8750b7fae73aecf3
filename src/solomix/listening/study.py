"""A listening test on disk: its settings, items, voters and votes in SQLite, beside its sounds."""

import json
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl

from solomix.errors import SolomixError
from solomix.messages import log
from solomix.tables.database import Database, DatabaseFormat

STUDY_FILE = "study.sqlite"
SOUNDS_FOLDER = "sounds"
SOUNDS = ("original", "a", "b")
MAX_VOTERS = 1_000
STUDY = DatabaseFormat(
    "listening test",
    1,
    (
        "CREATE TABLE settings (name TEXT PRIMARY KEY, json TEXT NOT NULL)",
        """CREATE TABLE items (
            item INTEGER PRIMARY KEY, audio TEXT NOT NULL, caption TEXT NOT NULL, target TEXT NOT NULL,
            benchmark TEXT NOT NULL, start_s REAL, end_s REAL)""",
        """CREATE TABLE voters (
            code TEXT PRIMARY KEY, voter TEXT NOT NULL, folded_name TEXT NOT NULL UNIQUE,
            is_simulated INTEGER NOT NULL)""",
        # A vote fills in its trial's row, so one that is sent twice cannot count twice.
        """CREATE TABLE trials (
            code TEXT NOT NULL REFERENCES voters, position INTEGER NOT NULL,
            item INTEGER NOT NULL REFERENCES items, option_1 TEXT NOT NULL CHECK (option_1 IN ('a', 'b')),
            choice TEXT CHECK (choice IN ('1', '2', 'tie')), seconds REAL, voted_at TEXT,
            PRIMARY KEY (code, position), UNIQUE (code, item))""",
    ),
)
VOTE_SCHEMA = pl.Schema(
    {
        "voter": pl.String(),
        "is_simulated": pl.Boolean(),
        "item": pl.Int64(),
        "benchmark": pl.String(),
        "audio": pl.String(),
        "start_s": pl.Float64(),
        "end_s": pl.Float64(),
        "caption": pl.String(),
        "target": pl.String(),
        "position": pl.Int64(),
        "option_1": pl.String(),
        "choice": pl.String(),
        "points_a": pl.Float64(),
        "seconds": pl.Float64(),
        "voted_at": pl.String(),
    }
)


class Refusal(SolomixError):
    """Its message is for the voter, and says nothing of the systems."""


def folded_name(name: str) -> str:
    """Names that differ only in case or spacing are one voter's."""
    return " ".join(name.split()).casefold()


def code_text(code: str) -> str:
    return "-".join(code[at : at + 4] for at in range(0, len(code), 4))


def sound_name(item: int, sound: str) -> str:
    return f"{item:05d}-{sound}.wav"


class Study(Database):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / STUDY_FILE, STUDY)
        self.folder = folder

    @classmethod
    def open(cls, folder: Path) -> "Study":
        if (folder / STUDY_FILE).is_file():
            if (study := cls(folder)).settings():
                return study
            study.close()
        raise SolomixError(
            f"{folder} holds no listening test. Check the path, or start one with: "
            f"solomix listen A B --items ITEMS --out {folder}"
        )

    def settings(self) -> dict[str, Any]:
        return {row["name"]: json.loads(row["json"]) for row in self.rows("SELECT * FROM settings")}

    def num_items(self) -> int:
        return self.rows("SELECT count(*) AS n FROM items")[0]["n"]

    def items(self) -> pl.DataFrame:
        names = ("item", "benchmark", "audio", "start_s", "end_s", "caption", "target")
        return pl.DataFrame(self.rows("SELECT * FROM items"), {name: VOTE_SCHEMA[name] for name in names})

    def has_votes(self) -> bool:
        return bool(self.rows("SELECT 1 FROM trials WHERE choice IS NOT NULL LIMIT 1"))

    def check_sounds(self) -> None:
        names = (sound_name(item, sound) for item in range(1, self.num_items() + 1) for sound in SOUNDS)
        if missing := next(
            (name for name in names if not (self.folder / SOUNDS_FOLDER / name).exists()), None
        ):
            raise SolomixError(
                f"{self.folder / SOUNDS_FOLDER / missing} is missing. To make it, run `solomix listen` again "
                "with A, B and --items."
            )

    def begin(self, settings: Mapping[str, Any], items: Sequence[Mapping[str, Any]]) -> None:
        """Start afresh, with items numbered from 1. The caller has checked that nobody has voted."""
        with self.transaction() as sql:
            for table in ("trials", "voters", "items", "settings"):
                sql.execute(f"DELETE FROM {table}")
            rows = [(name, json.dumps(value)) for name, value in settings.items()]
            sql.executemany("INSERT INTO settings VALUES (?, ?)", rows)
            sql.executemany(
                "INSERT INTO items VALUES (NULL, :audio, :caption, :target, :benchmark, :start_s, :end_s)",
                items,
            )

    def join(self, code: str, name: str | None, is_simulated: bool) -> dict[str, Any]:
        """The voter who holds `code`, who is made if there is none. So joining can safely be repeated."""
        with self.transaction() as sql:
            if not self.rows("SELECT 1 FROM voters WHERE code = ?", code):
                name = self._free_name(name)
                sql.execute(
                    "INSERT INTO voters VALUES (?, ?, ?, ?)", (code, name, folded_name(name), is_simulated)
                )
                log.info(f"{name} joined, with the code {code_text(code)}.")
                trials = _deal(self.rows("SELECT item, benchmark FROM items"))
                sql.executemany(
                    "INSERT INTO trials (code, position, item, option_1) VALUES (?, ?, ?, ?)",
                    [(code, position, *trial) for position, trial in enumerate(trials, 1)],
                )
        [voter] = self.rows("SELECT voter, is_simulated FROM voters WHERE code = ?", code)
        if voter["is_simulated"] != is_simulated:
            raise Refusal("A person and a simulated voter cannot share a code. Join under another name.")
        return voter

    def ballot(self, code: str) -> list[dict[str, Any]]:
        """All that a voter may know, in that voter's order."""
        query = "SELECT caption, target, choice FROM trials JOIN items USING (item) WHERE code = ?"
        return self.rows(f"{query} ORDER BY position", code)

    def sound_files(self, code: str, position: int) -> tuple[Path, ...] | None:
        """The original, option 1 and option 2."""
        for trial in self.rows("SELECT * FROM trials WHERE code = ? AND position = ?", code, position):
            sounds = ("original", "a", "b") if trial["option_1"] == "a" else ("original", "b", "a")
            return tuple(self.folder / SOUNDS_FOLDER / sound_name(trial["item"], sound) for sound in sounds)
        return None

    def vote(
        self, code: str, position: int, choice: str, seconds: float | None, replaces: str | None = None
    ) -> bool:
        """Whether there is such a trial. On return the vote is on disk. Sent again, it changes nothing.

        `replaces` is the earlier vote as the voter saw it. A vote that they did not see is never overwritten.
        """
        trial, now = "WHERE code = ? AND position = ?", datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction() as sql:
            if not (found := self.rows(f"SELECT choice FROM trials {trial}", code, position)):
                return False
            if found[0]["choice"] not in (choice, replaces):
                raise Refusal(
                    f"You have voted on item {position} in another tab or device. That vote stands."
                )
            if found[0]["choice"] != choice:
                change = f"UPDATE trials SET choice = ?, seconds = ?, voted_at = ? {trial}"
                sql.execute(change, (choice, seconds, now, code, position))
        return True

    def votes(self) -> pl.DataFrame:
        rows = self.rows(
            """SELECT *,
                CASE choice WHEN 'tie' THEN 0.5 ELSE (choice = '1') = (option_1 = 'a') END AS points_a
            FROM trials JOIN items USING (item) JOIN voters USING (code)
            WHERE choice IS NOT NULL ORDER BY folded_name, position"""
        )
        columns = {name: [row[name] for row in rows] for name in VOTE_SCHEMA}
        return pl.DataFrame(columns, VOTE_SCHEMA, strict=False)

    def voters(self) -> list[dict[str, Any]]:
        return self.rows(
            """SELECT voter, code, is_simulated, count(choice) AS votes FROM voters JOIN trials USING (code)
            GROUP BY code ORDER BY is_simulated, folded_name"""
        )

    def _free_name(self, name: str | None) -> str:
        if name is None:
            raise Refusal("Nobody in this test has that code. Check it, or give your name to start.")
        if not (name := " ".join(name.split())) or not name.replace("\u200c", "").isprintable():
            raise Refusal("Give a name of ordinary letters.")
        if self.rows("SELECT 1 FROM voters WHERE folded_name = ?", folded_name(name)):
            raise Refusal(f"{name} has already joined. If that is you, give your code; or take another name.")
        if self.rows("SELECT count(*) AS n FROM voters")[0]["n"] >= MAX_VOTERS:
            raise Refusal(f"This test is full: it takes {MAX_VOTERS:,} voters.")
        return name


def _deal(items: Sequence[Mapping[str, Any]]) -> list[tuple[int, str]]:
    """(item, option 1's system) in random order. In each benchmark A comes first in a random half."""
    rng, benchmarks, trials = random.SystemRandom(), defaultdict(list), []
    for item in rng.sample(items, len(items)):
        benchmarks[item["benchmark"]].append(item["item"])
    for numbers in benchmarks.values():
        sides = rng.choice(("ab", "ba"))
        trials += [(number, sides[at % 2]) for at, number in enumerate(numbers)]
    rng.shuffle(trials)
    return trials
