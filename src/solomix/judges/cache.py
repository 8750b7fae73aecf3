"""Slow results, kept on disk between runs."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from typing import Any

from solomix.engine.local import in_batches
from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError
from solomix.io.folders import cache_folder

FORMAT_VERSION = 1
LOCK_WAIT_S = 120


def cached_map(
    compute: Callable[[Sequence[str]], Sequence[Any]],
    keys: Sequence[str],
    identity: str,
    batch_size: int,
    title: str | None = None,
) -> list[Any]:
    """One value (text, bytes or a number) a key. Each batch is saved as it ends, so a stopped run resumes.

    `identity` holds everything besides the key that a value depends on. A `title` shows progress.
    """
    digest = hashlib.sha256(identity.encode()).hexdigest()[:24]
    path = cache_folder("judges") / f"v{FORMAT_VERSION}-{digest}.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_WAIT_S)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value)")
            query = "SELECT key, value FROM results WHERE key IN (SELECT value FROM json_each(?))"
            found = dict(database.execute(query, [json.dumps(list(keys))]))
            if missing := [key for key in dict.fromkeys(keys) if key not in found]:
                bar = progress_bar(title, len(missing)) if title else nullcontext(lambda count: None)
                with bar as advance:
                    for batch in in_batches(missing, batch_size):
                        results = list(zip(batch, compute(batch), strict=True))
                        with database:
                            database.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", results)
                        found.update(results)
                        advance(len(batch))
    except sqlite3.Error as error:
        raise SolomixError(
            f"The cache {path} cannot be used: {error}. Delete it, or set SOLOMIX_CACHE to another folder."
        ) from None
    return [found[key] for key in keys]
