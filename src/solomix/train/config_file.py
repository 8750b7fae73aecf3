"""Read a training config, which is a TOML file."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from solomix.errors import SolomixError


@contextmanager
def config_keys(path: Path, docs: str) -> Iterator[dict[str, Any]]:
    """Yield the file's keys. A ValueError or a TypeError in the block is blamed on the file."""
    try:
        yield tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise SolomixError(f"The config {path} does not exist. Check the path.") from None
    except (ValueError, TypeError) as error:
        raise SolomixError(f"{path} is not a valid config ({error}). {docs} lists its keys.") from error
