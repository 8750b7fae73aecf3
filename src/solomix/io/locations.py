"""Where a source or a clip is: a path on this machine, or a URL."""

import io
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from solomix.io import remote
from solomix.io.folders import full_path
from solomix.io.urls import URL_START, check_no_secret, root_of, without_query


@dataclass(frozen=True, order=True)
class Url:
    """A remote file or folder. What it is, and whether it exists, comes from the cached listings.

    It is not a universal-pathlib `UPath`, because clip tables store its text, and the text of a `UPath`
    leaves out the host of an sftp://, ftp://, hdfs:// or abfs:// address.
    """

    text: str  # with no slash at its end

    def __str__(self) -> str:
        return self.text

    as_posix = __str__

    def __truediv__(self, relative: str) -> "Url":
        root = root_of(self.text)
        key = f"{without_query(self.text).removeprefix(root)}/{relative}".lstrip("/")
        return Url((root + posixpath.normpath("/" + key)).rstrip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(without_query(self.text))

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> "Url":
        return self if self.text == root_of(self.text) else Url(without_query(self.text).rpartition("/")[0])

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
    check_no_secret(text)
    scheme, rest = start[0].lower(), text[start.end() :]
    return full_path(rest) if scheme == "file://" else Url(scheme + rest.rstrip("/"))


def full_location(source: str | Location) -> str:
    return str(locate(source))
