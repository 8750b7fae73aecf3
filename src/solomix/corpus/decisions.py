"""A run's review file: every decision that a person made, in order, and the audio that it was about."""

import json
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from solomix.io.clip_files import clip_digest
from solomix.tables.database import Database, DatabaseFormat

REVIEW_FILE = "review.sqlite"
REVIEW = DatabaseFormat(
    "review",
    2,
    [
        """CREATE TABLE decisions (
            number INTEGER PRIMARY KEY, clip_id TEXT NOT NULL, path TEXT NOT NULL, start_s REAL, end_s REAL,
            file_stamp TEXT NOT NULL, digest TEXT, verdict TEXT, segments TEXT, sample TEXT,
            decided_at TEXT NOT NULL, keep INTEGER, label TEXT
        )"""
    ],
    {1: ["ALTER TABLE decisions ADD COLUMN keep INTEGER", "ALTER TABLE decisions ADD COLUMN label TEXT"]},
)

Answer = Literal["single", "multi", "unsure"]


class Stretch(NamedTuple):
    start_s: float
    end_s: float
    label: str | None = None
    model_labelled: bool = False  # the person kept the segment, but neither typed nor confirmed its label


@dataclass(frozen=True)
class Decision:
    clip_id: str
    path: str
    start_s: float | None
    end_s: float | None
    file_stamp: str  # the file's fingerprint. While it is the same, `digest` need not be checked
    digest: str | None  # of the file's bytes; None if it could not be read
    verdict: Answer | None  # None hands the clip back to the detector
    segments: tuple[Stretch, ...] | None = None  # in the file's time; a multi clip always has them
    sample: str | None = None  # the random sample that brought the clip up, if one did
    number: int | None = None  # rises with time
    keep: bool | None = None  # overrides the clip's flags
    label: str | None = None  # replaces the clip's labels

    @property
    def says_anything(self) -> bool:
        """If not, it clears the earlier ones."""
        return (self.verdict, self.keep, self.label) != (None, None, None)


class DecisionLog(Database):
    def __init__(self, run: Path, name: str | None = None) -> None:
        super().__init__(run / REVIEW_FILE, REVIEW, name)

    def read(self) -> list[Decision]:
        rows = self.rows("SELECT * FROM decisions ORDER BY number")
        for row in rows:
            del row["decided_at"]
            row["keep"] = None if row.get("keep") is None else bool(row["keep"])
            if row["segments"] is not None:
                row["segments"] = tuple(Stretch(*each) for each in json.loads(row["segments"]))
        return [Decision(**row) for row in rows]

    def add(self, decision: Decision) -> Decision:
        row = asdict(decision) | {
            "number": None,
            "segments": None if decision.segments is None else json.dumps(decision.segments),
            "decided_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        query = f"INSERT INTO decisions ({', '.join(row)}) VALUES (:{', :'.join(row)})"
        with self.transaction() as sql:
            return replace(decision, number=sql.execute(query, row).lastrowid)

    def remove(self, decision: Decision) -> None:
        with self.transaction() as sql:
            sql.execute("DELETE FROM decisions WHERE number = ?", (decision.number,))

    def relocate(self, decisions: list[Decision]) -> None:
        """Note where these decisions' clips are now."""
        query = "UPDATE decisions SET clip_id = ?, path = ?, file_stamp = ? WHERE number = ?"
        with self.transaction() as sql:
            sql.executemany(query, [(at.clip_id, at.path, at.file_stamp, at.number) for at in decisions])


@lru_cache(maxsize=4096)
def file_digest(path: str, fingerprint: str) -> str | None:
    """`fingerprint` is only the cache's key: a long recording may hold many clips, and is read once."""
    try:
        return clip_digest(path).hex()[:32]
    except (OSError, ValueError):
        return None
