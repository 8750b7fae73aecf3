"""Versioned SQLite files, for what people decide and would hate to do twice."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from solomix.errors import SolomixError, check_not_newer

WAIT_FOR_OTHER_PROCESS_S = 20


@dataclass(frozen=True)
class DatabaseFormat:
    """`statements` make the tables of a new file. `name` is for messages, and tells formats apart."""

    name: str
    version: int
    statements: Sequence[str]
    # By version, the statements that lead to the next. They run at a file's first write, so reading it
    # changes nothing, and readers must accept every version.
    migrations: Mapping[int, Sequence[str]] = field(default_factory=dict)

    @property
    def application_id(self) -> int:
        return zlib.crc32(f"solomix {self.name}".encode()) >> 1


class Database:
    """One connection that any thread may use. A missing file is made, and a newer version is refused.

    A failure of the disk or the file is a SolomixError. A broken constraint stays a sqlite3.IntegrityError.
    """

    def __init__(self, path: Path, database_format: DatabaseFormat, name: str | None = None) -> None:
        self.name = name or str(path)  # for messages, where `path` is only a copy
        self.path, self.format, self._lock = path, database_format, threading.RLock()
        with self._guarded():
            self._connection = sqlite3.connect(
                path, timeout=WAIT_FOR_OTHER_PROCESS_S, isolation_level=None, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def rows(self, query: str, *values: Any) -> list[dict[str, Any]]:
        with self._guarded():
            return [dict(row) for row in self._connection.execute(query, values)]

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block's writes are on disk when it ends, or none if it raises. Others wait for it."""
        with self._guarded(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            while (version := self._pragma("user_version")) in self.format.migrations:
                for statement in (*self.format.migrations[version], f"PRAGMA user_version = {version + 1}"):
                    self._connection.execute(statement)
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(self) -> None:
        # The plain journal, unlike WAL, works on network disks and leaves one file that is safe to copy.
        self.rows("PRAGMA synchronous = EXTRA")
        self.rows("PRAGMA fullfsync = ON")  # macOS
        self.rows("PRAGMA foreign_keys = ON")
        if self._is_blank():
            with self.transaction() as sql:
                if self._is_blank():  # another process may have come first
                    for statement in self.format.statements:
                        sql.execute(statement)
                    sql.execute(f"PRAGMA application_id = {self.format.application_id}")
                    sql.execute(f"PRAGMA user_version = {self.format.version}")
        if self._pragma("application_id") != self.format.application_id:
            raise self._not_ours()
        check_not_newer(self.name, self._pragma("user_version"), self.format.version)

    def _is_blank(self) -> bool:
        return not self.rows("SELECT 1 FROM sqlite_master LIMIT 1")

    def _pragma(self, name: str) -> int:
        return self.rows(f"PRAGMA {name}")[0][name]

    def _not_ours(self) -> SolomixError:
        return SolomixError(
            f"{self.name} is damaged or is not a solomix {self.format.name} file. "
            "Restore it from a copy, or move it away to start afresh."
        )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.OperationalError as error:
                raise SolomixError(
                    f"{self.name} cannot be read or written: {error}. "
                    "Check its permissions and the free space, then try again."
                ) from error
            except sqlite3.DatabaseError as error:
                if type(error) is sqlite3.DatabaseError:  # its subclasses are faults in a query
                    raise self._not_ours() from error
                raise
