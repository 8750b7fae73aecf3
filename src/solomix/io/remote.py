"""Files behind a URL, through fsspec. A missing or forbidden one gives an OSError, as it would on disk."""

import errno
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from solomix.errors import SolomixError, needs_extra

REQUESTS_AT_ONCE = 10
MIN_FILES_TO_LIST = 4  # fewer are asked for by name, since their folder may hold millions
MIN_FOLDERS_TO_WALK = 16  # so many side by side are listed in one go, from their parent
S3_SCHEMES = ("s3", "s3a")
S3FS_ATTEMPTS = 2  # in two nested loops around botocore's own, so its default of 5 can wait for many minutes
WEB_SCHEMES = ("http", "https")
# What fsspec's file systems call the thing that changes with a file's content, the surest first.
VERSION_KEYS = (
    *("ETag", "etag", "md5Hash", "blob_id"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "updated", "created"),
)
# S3's refusals that are about one file. The others, such as a wrong key or clock, would hold for all.
FILE_REFUSAL_CODES = (None, "AccessDenied", "403", "InvalidObjectState")
SECRET = re.compile(r"(?i)^\w+://[^/@]*:[^/@]*@|^https?://.*[?&][\w-]*(signature|sig|token|key)=")


class StorageError(SolomixError):
    """The storage failed. That says nothing about any clip, so it stops the work instead of judging one."""


class FileState(NamedTuple):
    size_bytes: int
    version: str


class Listings:
    """What the storage has said since `forget`, so that one listing serves for finding and for stamping."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._files: dict[str, FileState | None] = {}
        self._folders: set[str] = set()  # known to exist
        self._listed: set[str] = set()  # whose own files are all known
        self._walked: set[str] = set()  # whose files at any depth are all known

    def walk(self, folder: str) -> list[str]:
        """The files at any depth under `folder`, in order."""
        if _scheme(folder) in WEB_SCHEMES:
            raise OSError(errno.ENOTSUP, "no such file, and a web server cannot list a folder", folder)
        self._walk(folder)
        return sorted(url for url, state in self._files.items() if state and url.startswith(folder + "/"))

    def _walk(self, folder: str) -> None:
        if not self._is_in_walked(folder):
            with _using(folder) as system:
                files = self._note(system, folder, _files_in(system, folder, at_any_depth=True))
            self._walked.add(folder)
            for parent in {_parent(url) for url in files}:
                while len(parent) >= len(folder) and parent not in self._folders:
                    self._folders.add(parent)
                    parent = _parent(parent)

    def state(self, url: str) -> FileState | None:
        """None for a folder, and for a file that is missing or forbidden."""
        if not self._is_known(url):
            state = None
            with suppress(OSError), _using(url) as system:
                if (info := system.info(url))["type"] == "directory":
                    self._folders.add(url)
                else:
                    state = _state(url, info)
            self._files[url] = state
        return self._files.get(url)

    def is_folder(self, url: str) -> bool:
        if url not in self._folders and not self._is_in_walked(url):
            self.state(url)
        return url in self._folders

    def look_up(self, urls: Iterable[str], may_list: bool = True) -> None:
        """Learn the states of many files with few requests."""
        unknown = [url for url in set(urls) if not self._is_known(url)]
        counts = Counter(_parent(url) for url in unknown if may_list and _scheme(url) not in WEB_SCHEMES)
        for parent, count in Counter(_parent(folder) for folder in counts if folder != _root(folder)).items():
            if count >= MIN_FOLDERS_TO_WALK:
                with suppress(OSError):
                    self._walk(parent)
        crowded = [folder for folder, count in counts.items() if count >= MIN_FILES_TO_LIST]
        if unknown:  # or each thread would make its own
            _file_system(_root(unknown[0]), os.getpid())
        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
        try:
            list(pool.map(self._list, crowded))
            list(pool.map(self.state, [url for url in unknown if not self._is_known(url)]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _list(self, folder: str) -> None:
        # A bucket may give its files and refuse to list them. They are then asked for by name.
        if not self._is_in_walked(folder):
            with suppress(OSError), _using(folder) as system:
                with suppress(FileNotFoundError):
                    self._note(system, folder, _files_in(system, folder, at_any_depth=False))
                self._listed.add(folder)

    def _note(self, system: Any, folder: str, infos: Iterable[Mapping[str, Any]]) -> list[str]:
        prefix = system._strip_protocol(folder).rstrip("/")
        files = {
            (url := folder + info["name"].removeprefix(prefix)): _state(url, info)
            for info in infos
            if info["type"] == "file" and not info["name"].endswith("/")  # S3 consoles mark folders so
        }
        self._files.update(files)
        return list(files)

    def _is_known(self, url: str) -> bool:
        return url in self._files or _parent(url) in self._listed or self._is_in_walked(url)

    def _is_in_walked(self, url: str) -> bool:
        while url and url not in self._walked:
            url = _parent(url)
        return bool(url)


listings = Listings()


def current_state(url: str) -> FileState:
    try:
        with _using(url) as system:
            if (info := system.info(url))["type"] == "directory":
                raise FileNotFoundError("it is a folder")
            return _state(url, info)
    except PermissionError:
        fetch(url, 0, 1)  # only the answer to a read says whether the credentials themselves are bad
        raise


def fetch(url: str, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end`, or to the end of the file, in one request."""
    try:
        with _using(url) as system:
            content = system.cat_file(url, start=start, end=end)
    except StorageError as error:
        # A range that starts past the end is an error in HTTP, even for an empty file.
        cause = error.__cause__
        may_be_past_end = getattr(cause, "errno", None) == errno.EINVAL or getattr(cause, "status", 0) == 416
        if may_be_past_end and current_state(url).size_bytes <= start:
            return b""
        raise
    if len(content) > end - start:
        raise StorageError(f"The server of {url} cannot send part of a file. Download it, and give its path.")
    return content


def read_whole(url: str) -> bytes:
    with _using(url) as system:
        return system.cat_file(url)


def check_no_secret(url: str) -> None:
    """A clip's URL is stored and shown, so it must not be what lets a reader in."""
    if SECRET.search(url):
        raise SolomixError(
            f"A {_scheme(url)} URL holds a password or a token, which would be saved with its clips. "
            "Take it out, and put the credentials in the environment or in fsspec's configuration."
        )


@contextmanager
def _using(url: str) -> Iterator[Any]:
    check_no_secret(url)
    system = _file_system(_root(url), os.getpid())  # a forked process cannot share its parent's connections
    try:
        yield system
    except SolomixError:
        raise
    except Exception as error:  # each backend has its own, with no common base
        response = getattr(error.__cause__, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        # fsspec's web backend calls a file missing when its server cannot be reached.
        if isinstance(error, FileNotFoundError) and _scheme(url) in WEB_SCHEMES and error.__cause__:
            is_missing = getattr(error.__cause__, "status", None) in (404, 410)
            cause = str(error.__cause__) or type(error.__cause__).__name__
        else:
            is_missing = isinstance(error, FileNotFoundError)
        if is_missing:
            said = cause if code == "NoSuchBucket" else os.strerror(errno.ENOENT)
            raise FileNotFoundError(errno.ENOENT, said, url) from error
        if isinstance(error, PermissionError) and code in FILE_REFUSAL_CODES:
            raise PermissionError(errno.EACCES, "the credentials are refused access", url) from error
        _file_system.cache_clear()  # the next attempt reads the credentials anew
        settings = "the network and the credentials"
        if _scheme(url) in S3_SCHEMES:
            settings += " (AWS_ENDPOINT_URL, AWS_PROFILE, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
        raise StorageError(
            f"{url} cannot be reached: {cause}. Check {settings}, and run the command again."
        ) from error


@cache
def _file_system(root: str, process_id: int) -> Any:
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if _scheme(root) in S3_SCHEMES:
        with needs_extra("s3", f"Reading {root}"):
            import s3fs  # noqa: F401
        # botocore's standard mode gives up on a dead endpoint in seconds, and its legacy mode does not.
        own = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {"retries": {"mode": "standard"}} | own
    try:
        system = fsspec.url_to_fs(root, **options)[0]
    except Exception as error:
        raise StorageError(
            f"{root} cannot be opened: {str(error).rstrip('.')}. Check the URL, and that the fsspec package "
            "for its scheme is installed."
        ) from error
    if _scheme(root) in S3_SCHEMES:
        system.retries = S3FS_ATTEMPTS
    return system


def _files_in(system: Any, folder: str, at_any_depth: bool) -> Iterator[Mapping[str, Any]]:
    """S3 is read a page at a time, since s3fs would hold all that it says of every object."""
    if _scheme(folder) not in S3_SCHEMES:
        yield from (
            system.find(folder, detail=True).values() if at_any_depth else system.ls(folder, detail=True)
        )
        return
    bucket, _, prefix = f"{folder}/".split("/", 2)[2].partition("/")
    query = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "" if at_any_depth else "/", **system.req_kw}
    while True:
        page = system.call_s3("list_objects_v2", **query)
        for each in page.get("Contents", ()):
            yield each | {"name": f"{bucket}/{each['Key']}", "size": each["Size"], "type": "file"}
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def _state(url: str, info: Mapping[str, Any]) -> FileState:
    if info["size"] is None:
        raise StorageError(f"The server of {url} does not tell its size. Download it, and give its path.")
    version = next((str(info[key]) for key in VERSION_KEYS if info.get(key)), "")
    return FileState(info["size"], re.sub(r"[^\w.:-]", "", version))


def _scheme(url: str) -> str:
    return url.partition("://")[0]


def _root(url: str) -> str:
    """Such as "s3://bucket"."""
    return "/".join(url.split("/", 3)[:3])


def _parent(url: str) -> str:
    return url.rpartition("/")[0]
