"""Where a source or a clip is: a path on this machine, or a URL."""

import re
from pathlib import Path

from solomix.store.folders import full_path


def is_url(location: str | Path) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", str(location)))


def full_location(source: str | Path) -> str:
    """A source as a user wrote it, made independent of the working folder."""
    return str(source) if is_url(source) else str(full_path(source))
