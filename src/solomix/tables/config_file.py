"""Read a training config, which is a TOML file."""

import re
import tomllib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from solomix.errors import SolomixError
from solomix.messages import did_you_mean

MAX_CONFIG_BYTES = 1_000_000
BACKSLASH_FIX = "Write a Windows path with forward slashes, or in single quotes."
# What a line that TOML refuses may hold, and the fix. The first that fits is given.
SYNTAX_FIXES = {
    "[\u2018-\u201f«»]": 'Replace its curly quotes with straight ones: ".',
    "[\u2010-\u2015\u2212]": "Replace its dash with a plain minus sign: -.",
    r"[^\S \t]|[\u200b\ufeff]": "It holds an invisible character, such as a no-break space. Type it again.",
    r'".*\\': BACKSLASH_FIX,
    r"^\s*(;|//)": "A comment starts with #.",
    r"^\s*[\w-]+\s*:": "Put = between a key and its value.",
    r"(?i)=\s*(?!(?-i:true|false)\b)(true|false|yes|no|on|off)\b": "Write true or false, in lower case.",
    r"=\s*[+-]?(\d+[, ]\d|\.\d|\d+\.?\s*[%a-df-z])": "Write a number like 1500 or 0.5, with no unit.",
    r"=[\s\[]*(?!true\b|false\b)[A-Za-z/~.]": "Put text in quotes.",
}


@contextmanager
def config_keys(path: Path, docs: str) -> Iterator[dict[str, Any]]:
    """Yield the file's keys. A SolomixError, ValueError or TypeError in the block is blamed on the file."""
    text = _read_text(path)
    with blamed_on(path, docs, ValueError, RecursionError):
        try:
            keys = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise SolomixError(f"{path} is not valid TOML: {error}. {_syntax_fix(text, error)}") from None
    with blamed_on(path, docs, SolomixError, ValueError, TypeError, RecursionError):
        _check_no_escapes("the file", keys)
        yield keys


@contextmanager
def blamed_on(path: Path, docs: str, *kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        cause = str(error) if str(error).endswith((".", "?")) else f"{error}."
        raise SolomixError(f"{path} is not a valid config: {cause} {docs} lists its keys.") from error


def check_keys(keys: Iterable[str], known: Collection[str], place: str) -> None:
    if unknown := [key for key in keys if key not in known]:
        raise SolomixError(
            f"{unknown[0]!r} does not belong in {place}, which takes: {', '.join(known)}."
            + did_you_mean(unknown[0], known)
        )


def table_in(keys: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(table := keys.get(name, {}), dict):
        raise SolomixError(f"{name} must be a table, not {table!r}.")
    return table


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise SolomixError(f"{path} is over {MAX_CONFIG_BYTES:,} bytes, so no config. Give a TOML file.")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise SolomixError(f"The config {path} does not exist. Check the path.") from None
    except OSError as error:
        raise SolomixError(f"The config {path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise SolomixError(f"The config {path} is not UTF-8 text. Save it as plain text in UTF-8.") from None


def _syntax_fix(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line itself is not quoted, since an endpoint's address may hold a secret."""
    number = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(number[1]) - 1 if number else -1].partition(" #")[0]
    fixes = (fix for sign, fix in SYNTAX_FIXES.items() if re.search(sign, line))
    return next(fixes, "Each line is a [table] or a key = value, and each key stands once.")


def _check_no_escapes(name: str, value: Any) -> None:
    r"""TOML reads the path "data\train\new" without complaint, with a tab and a line break in it."""
    if isinstance(value, dict):
        for key, part in value.items():
            _check_no_escapes(key, part)
    elif isinstance(value, list):
        for part in value:
            _check_no_escapes(name, part)
    elif isinstance(value, str) and (escape := re.search(r"[\x00-\x1f]", value)):
        raise SolomixError(f"{name} holds the control character {escape[0]!r}. {BACKSLASH_FIX}")
