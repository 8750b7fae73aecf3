"""Where a source or a clip is: a path on this machine, or a URL."""

import io
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from solomix.io import remote
from solomix.io.folders import full_path

URL_START = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


@dataclass(frozen=True, order=True)
class Url:
    """The part of `Path` that readers use, so that each is written once. It answers from the listings."""

    text: str  # with no slash at its end

    def __str__(self) -> str:
        return self.text

    def __truediv__(self, relative: str) -> "Url":
        scheme, _, host, *key = f"{self.text}/{relative}".split("/")
        return Url(f"{scheme}//{host}{posixpath.normpath('/' + '/'.join(key).lstrip('/'))}".rstrip("/"))

    def as_posix(self) -> str:
        return self.text

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> "Url":
        return Url(self.text.rpartition("/")[0]) if self.text.count("/") > 2 else self

    @property
    def parents(self) -> list["Url"]:
        return [] if self.parent == self else [self.parent, *self.parent.parents]

    def resolve(self) -> "Url":
        return self

    def is_file(self) -> bool:
        return remote.listings.state(self.text) is not None

    def is_dir(self) -> bool:
        return remote.listings.is_folder(self.text)

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def read_bytes(self) -> bytes:
        return remote.read_whole(self.text)

    def open(self, mode: str) -> BinaryIO:
        return io.BytesIO(self.read_bytes())


Location = Path | Url


def is_url(location: str | Location) -> bool:
    return bool(URL_START.match(str(location)))


def locate(source: str | Location) -> Location:
    """A source as a user wrote it, made independent of the working folder."""
    if not (start := URL_START.match(text := str(source))):
        return full_path(text)
    remote.check_no_secret(text)
    scheme, rest = start[0].lower(), text[start.end() :]
    return full_path(rest) if scheme == "file://" else Url(scheme + rest.rstrip("/"))


def full_location(source: str | Location) -> str:
    return str(locate(source))


def as_table_path(location: Location) -> Path:
    """For `TableFormat`, which reads through `is_file` and `open` alone."""
    return cast(Path, location)
