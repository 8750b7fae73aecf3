"""Settings as pydantic models, read from TOML files or keywords, with one clear error for a wrong one."""

import math
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, TypeVar, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
)
from pydantic.fields import FieldInfo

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


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _number(value: Any) -> Any:
    """pydantic alone would take "5" and true as numbers."""
    if not isinstance(value := _plain(value), Real) or isinstance(value, bool):
        raise ValueError
    return value


def _flag(value: Any) -> Any:
    if (value := _plain(value)) not in (False, True):
        raise ValueError
    return value


def _pair(value: Any) -> Any:
    return value if isinstance(value := _plain(value), list | tuple) else (value, value)


def _ascending(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError
    return pair


# The types of fields. A piece of text inside `Annotated` replaces the words that `allowed` would give.
T = TypeVar("T")
Whole = Annotated[int, BeforeValidator(_number)]
Number = Annotated[float, BeforeValidator(_number)]
Flag = Annotated[bool, BeforeValidator(_flag)]
Text = Annotated[str, Field(pattern=r"\S", strict=True)]
Span = Annotated[tuple[T, T], BeforeValidator(_pair), AfterValidator(_ascending)]  # 3 stands for (3, 3)
Listed = Annotated[list[T], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
WORDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path"}


def setting(
    default: Any, meaning: str, low: float | None = None, high: float | None = None, **more: Any
) -> Any:
    """A field of `Settings`. A `default` of `...` makes it required. `more` goes to `pydantic.Field`."""
    return Field(default, description=meaning, ge=low, le=high, **more)


class SettingError(SolomixError):
    """A wrong setting. `key` is the top-level key that holds it, or "" if the fault lies between keys."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


class Settings(BaseModel):
    """The base of every config. A field whose type is another `Settings` is a [table].

    A check between fields is a `model_validator(mode="after")` that raises ValueError with a whole sentence.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def of(cls, /, **keys: Any) -> Self:
        """Like the constructor, but a wrong setting raises a `SettingError`."""
        try:
            return cls(**keys)
        except ValidationError as error:
            # A mistyped key comes first, since it often causes another to be missing.
            fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
            raise SettingError(_explained(cls, keys, fault), str((*fault["loc"], "")[0])) from None

    @classmethod
    def read(cls, path: Path) -> Self:
        with config_keys(path) as keys:
            return cls.of(**keys)


def checked(name: str, value: Any, kind: Any, low: float | None = None, high: float | None = None) -> Any:
    """One argument of a function, such as `checked("workers", workers, Whole, 1, 1_024)`."""
    field: dict[str, Any] = {name: (kind, setting(..., "", low, high))}
    return getattr(create_model("Argument", __base__=Settings, **field).of(**{name: value}), name)


def allowed(kind: Any, rules: Sequence[Any] = ()) -> str:
    """Words for what a field or a type takes, such as "a whole number from 1 to 32"."""
    if isinstance(kind, FieldInfo):
        return allowed(kind.annotation, kind.metadata)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        inner = [rule for part in parts[1:] for rule in getattr(part, "metadata", [part])]
        return allowed(parts[0], [*inner, *rules])
    if own_words := [rule for rule in rules if isinstance(rule, str)]:
        return own_words[-1]
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(allowed(part, rules) for part in parts if part is not NoneType))
    if origin is Literal:
        return f"one of {', '.join(map(str, parts))}"
    if any(getattr(rule, "func", None) is _pair for rule in rules):
        return f"{allowed(parts[0])}, or two such with the lower first"
    if origin is dict:
        return f"a table, with each value {allowed(parts[1])}"
    if origin in (list, tuple):
        is_fixed = origin is tuple and ... not in parts
        count = (
            f" {len(parts)}" if is_fixed else _bounds(rules, "min_length", "max_length").removeprefix(" from")
        )
        return f"a list{count and f' of{count}'}, with each entry {allowed(parts[0])}"
    return "a table" if table_of(kind) else WORDS.get(kind, "a value") + _bounds(rules, "ge", "le")


def table_of(kind: Any) -> type[Settings] | None:
    """The `Settings` that a field's type is or holds, as in `Network | None` or `dict[str, Arm]`."""
    if isinstance(kind, type) and issubclass(kind, Settings):
        return kind
    return next(filter(None, map(table_of, get_args(kind))), None)


def _bounds(rules: Sequence[Any], *names: str) -> str:
    low, high = (next((getattr(rule, name) for rule in rules if hasattr(rule, name)), None) for name in names)
    if low is None:
        return "" if high is None else f" up to {high:,}"
    return f" from {low:,} up" if high in (None, math.inf) else f" from {low:,} to {high:,}"


def _explained(root: type[Settings], keys: Mapping[str, Any], fault: Mapping[str, Any]) -> str:
    """Follow the fault's location down to the field that holds it, and say what that field takes."""
    model, value, field, names = root, keys, None, list[str]()
    for part in fault["loc"]:
        if isinstance(value, list) and isinstance(part, int) and field and table_of(field.annotation):
            value = value[part]
            names[-1] += f"[{part + 1}]"
        elif isinstance(value, Mapping) and (field is None or table_of(field.annotation)):
            is_named_table = field is not None and get_origin(field.annotation) is dict
            model = (field and table_of(field.annotation)) or model
            if not is_named_table and part not in model.model_fields:
                return _unknown_key(part, ".".join(names), model, root)
            field = FieldInfo.from_annotation(model) if is_named_table else model.model_fields[part]
            value = value.get(part, field.default)
            names.append(part)
    key = ".".join(names)
    is_table = field is None or (table_of(field.annotation) and isinstance(value, Mapping))
    if is_table and (cause := str(fault.get("ctx", {}).get("error", ""))):
        return f"In [{key}]: {cause}" if key else cause
    assert field is not None
    if fault["type"] == "missing" and field.is_required():
        return f"{key} is missing. Set it to {allowed(field)}."
    wanted, fix = allowed(field), ""
    if isinstance(value, str) and get_origin(field.annotation) is Literal:
        fix = did_you_mean(value, list(map(str, get_args(field.annotation))))
    elif isinstance(value, str) and re.match("a (whole )?number|true", wanted):
        fix = " Write it with no quotes and no unit."
    return f"{key} must be {wanted}, not {value!r:.60}.{fix}"


def _unknown_key(key: str, table: str, model: type[Settings], root: type[Settings]) -> str:
    homes = {name: table_of(field.annotation) for name, field in root.model_fields.items()}
    if home := next((name for name, kind in homes.items() if kind and key in kind.model_fields), None):
        fix = f" It belongs under [{home}]."
    elif key in root.model_fields:
        fix = " It belongs at the top, above every [table]."
    else:
        fix = did_you_mean(key, model.model_fields) or f" There are: {', '.join(model.model_fields)}."
    return f"There is no setting {key!r}{table and f' in [{table}]'}.{fix}"


@contextmanager
def config_keys(path: Path, docs: str = "docs/settings.md") -> Iterator[dict[str, Any]]:
    """Yield the file's keys. A SolomixError, ValueError or TypeError in the block is blamed on the file."""
    text = _read_text(path)
    try:
        keys = tomllib.loads(text)
        _check_no_escapes("the file", keys)
        yield keys
    except tomllib.TOMLDecodeError as error:
        raise SolomixError(f"{path} is not valid TOML: {error}. {_syntax_fix(text, error)}") from None
    except (SolomixError, ValueError, TypeError, RecursionError) as error:
        raise invalid_config(path, error, docs) from error


def invalid_config(path: Path, error: Exception, docs: str = "docs/settings.md") -> SolomixError:
    cause = str(error) if str(error).endswith((".", "?")) else f"{error}."
    return SolomixError(f"{path} is not a valid config: {cause} {docs} lists its keys.")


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
