"""The one error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager

extras_loading: list[str] = []  # those whose imports are under way, which a stop must not interrupt


class SolomixError(Exception):
    """A fault in the input or the set-up. The message names the file, the cause and the fix."""


def check_not_newer(path: object, version: int, newest_known: int) -> None:
    if version > newest_known:
        raise SolomixError(f"{path} was written by a newer solomix. Upgrade solomix.")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional feature, so that a missing package gives the install command."""
    extras_loading.append(extra)
    try:
        yield
    except ModuleNotFoundError as error:
        raise SolomixError(
            f"{purpose} needs the '{error.name}' package. "
            f'In the solomix folder, run: pip install ".[{extra}]"'
        ) from error
    finally:
        extras_loading.remove(extra)
