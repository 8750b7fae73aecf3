"""Files behind a URL, through fsspec. A missing or forbidden one gives an OSError, as it would on disk."""

import errno
import os
import re
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from time import sleep, time
from typing import Any, NamedTuple, TypeVar

from solomix.errors import SolomixError, needs_extra
from solomix.io.urls import as_requested, check_no_secret, is_web, root_of, scheme_of
from solomix.messages import log

T = TypeVar("T")

MIN_WAIT_S = 0.5
ANNOUNCED_WAIT_S = 5
MAX_WAIT_S = 900  # in all, for one request to a server that limits them
REQUESTS_AT_ONCE = 10
MIN_FILES_TO_LIST = 4  # fewer are asked for by name, since their folder may hold millions
MIN_FOLDERS_TO_WALK = 16  # so many side by side are listed in one go, from their parent
S3_SCHEMES = ("s3", "s3a")
S3FS_ATTEMPTS = 2  # in two nested loops around botocore's own, so its default of 5 can wait for many minutes
# What fsspec's file systems call the thing that changes with a file's content, the surest first.
VERSION_KEYS = (
    *("ETag", "etag", "md5Hash", "blob_id"),
    *("LastModified", "Last-Modified", "last_modified", "mtime", "modify", "updated", "created"),
)
# S3's refusals that are about one file. The others, such as a wrong key or clock, would hold for all.
FILE_REFUSAL_CODES = (None, "AccessDenied", "403", "InvalidObjectState")

_open_systems: weakref.WeakSet[Any] = weakref.WeakSet()


class StorageError(SolomixError):
    """The storage failed. That says nothing about any clip, so it stops the work instead of judging one."""


class FileState(NamedTuple):
    size_bytes: int
    version: str


class Listings:
    """What the storage has said since `forget`, so that one listing serves to find and fingerprint files."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        for system in list(_open_systems):
            system.invalidate_cache()  # Hugging Face's keeps listings, whatever its options say
        self._files: dict[str, FileState | None] = {}
        self._folders: set[str] = set()  # known to exist
        self._listed: set[str] = set()  # whose own files are all known
        self._walked: set[str] = set()  # whose files at any depth are all known

    def walk(self, folder: str) -> list[str]:
        """The files at any depth under `folder`, in order."""
        if is_web(folder):
            with suppress(FileNotFoundError):
                _info(folder)  # raises if access is refused
            raise OSError(errno.ENOTSUP, "no such file, and a web server cannot list a folder", folder)
        self._walk(folder)
        return sorted(url for url, state in self._files.items() if state and url.startswith(folder + "/"))

    def _walk(self, folder: str) -> None:
        if not self._is_in_walked(folder):
            files = _ask(folder, lambda system, _: self._note(system, folder, at_any_depth=True))
            self._walked.add(folder)
            for parent in {_parent(url) for url in files}:
                while len(parent) >= len(folder) and parent not in self._folders:
                    self._folders.add(parent)
                    parent = _parent(parent)

    def state(self, url: str) -> FileState | None:
        """None for a folder, and for a file that is missing or forbidden."""
        if not self._is_known(url):
            state = None
            try:
                if (info := _info(url))["type"] == "directory":
                    self._folders.add(url)
                elif info["size"] is not None or info.get("mimetype") != "text/html":  # a folder's index page
                    state = _state(url, info)
            except OSError:
                pass
            except StorageError as error:
                if _http_answer(error)[0] not in (400, 401):  # some servers' answers for an unknown path
                    raise
            self._files[url] = state
        return self._files.get(url)

    def is_folder(self, url: str) -> bool:
        if url not in self._folders and not self._is_in_walked(url):
            self.state(url)
        return url in self._folders

    def look_up(self, urls: Iterable[str], may_list: bool = True) -> None:
        """Learn the states of many files with few requests."""
        unknown = [url for url in set(urls) if not self._is_known(url)]
        counts = Counter(_parent(url) for url in unknown if may_list and not is_web(url))
        for parent, count in Counter(
            _parent(folder) for folder in counts if folder != root_of(folder)
        ).items():
            if count >= MIN_FOLDERS_TO_WALK:
                with suppress(OSError):
                    self._walk(parent)
        crowded = [folder for folder, count in counts.items() if count >= MIN_FILES_TO_LIST]
        if unknown:  # connect once, before the threads would each do so
            _file_system(root_of(unknown[0]), os.getpid())
        pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
        try:
            list(pool.map(self._list, crowded))
            list(pool.map(self.state, [url for url in unknown if not self._is_known(url)]))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _list(self, folder: str) -> None:
        # A bucket may give its files and refuse to list them. They are then asked for by name.
        if not self._is_in_walked(folder):
            with suppress(OSError):
                with suppress(FileNotFoundError):
                    _ask(folder, lambda system, _: self._note(system, folder, at_any_depth=False))
                self._listed.add(folder)

    def _note(self, system: Any, folder: str, at_any_depth: bool) -> list[str]:
        prefix = system._strip_protocol(folder).rstrip("/")
        files = {
            (url := folder + info["name"].removeprefix(prefix)): _state(url, info)
            for info in _files_in(system, folder, at_any_depth)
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
        if (info := _info(url))["type"] == "directory":
            raise FileNotFoundError(errno.ENOENT, "it is a folder", url)
        return _state(url, info)
    except PermissionError:
        fetch(url, 0, 1)  # only the answer to a read says whether the credentials themselves are bad
        raise


def fetch(url: str, start: int, end: int) -> bytes:
    """The bytes from `start` up to `end`, or to the end of the file, in one request."""
    try:
        content = _ask(url, lambda system, path: system.cat_file(path, start=start, end=end))
    except StorageError as error:
        # A range that starts past the end is an error in HTTP, even for an empty file.
        may_be_past_end = (
            getattr(error.__cause__, "errno", 0) == errno.EINVAL or _http_answer(error)[0] == 416
        )
        if may_be_past_end and current_state(url).size_bytes <= start:
            return b""
        raise
    if len(content) > end - start:
        raise StorageError(f"The server of {url} cannot send part of a file. Download it, and give its path.")
    return content


def read_whole(url: str) -> bytes:
    return _ask(url, lambda system, path: system.cat_file(path))


def retry_after_s(headers: Mapping[str, str], default_s: float) -> float:
    """The wait that an HTTP answer asks for. Its Retry-After header holds seconds or a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value) if value.isdigit() else parsedate_to_datetime(value).timestamp() - time()
    return default_s


def _ask(url: str, request: Callable[[Any, str], T]) -> T:
    """`request(file_system, url)`, repeated for as long as the server says that it is busy."""
    check_no_secret(url)
    system = _file_system(root_of(url), os.getpid())  # a forked process cannot share its parent's connections
    backoff_s, waited_s = MIN_WAIT_S, 0.0
    while True:
        try:
            return request(system, as_requested(url))
        except SolomixError:
            raise
        except Exception as error:  # each backend has its own, with no common base
            status, headers = _http_answer(error)
            is_busy = status == 429 or (status == 503 and "retry-after" in headers)
            wait_s = max(retry_after_s(headers, backoff_s), MIN_WAIT_S)
            if not is_busy or waited_s + wait_s > MAX_WAIT_S:
                raise _translated(error, status, url) from error
        if wait_s >= ANNOUNCED_WAIT_S:
            log.info(f"{root_of(url)} is limiting requests. Waiting {wait_s:.0f} s.")
        sleep(wait_s)
        backoff_s, waited_s = min(2 * backoff_s, 60), waited_s + wait_s


def _http_answer(error: BaseException | None) -> tuple[int | None, Mapping[str, str]]:
    """The status and headers behind an error of aiohttp or huggingface_hub, which fsspec may have wrapped."""
    while error:
        answer = getattr(error, "response", error)
        if status := getattr(answer, "status", None) or getattr(answer, "status_code", None):
            return status, getattr(answer, "headers", None) or {}
        error = error.__cause__
    return None, {}


def _translated(error: Exception, status: int | None, url: str) -> Exception:
    """An OSError if the failure is about this file alone, and otherwise a StorageError."""
    response = getattr(error.__cause__, "response", None)
    s3_code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    is_missing = isinstance(error, FileNotFoundError)
    if is_missing and is_web(url) and isinstance(error.__cause__, Exception):
        error, is_missing = error.__cause__, False  # fsspec calls a web file missing after any failure
    cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    if is_missing or status in (404, 410):
        says_more = s3_code == "NoSuchBucket" or "not found)" in cause  # a Hugging Face repository
        return FileNotFoundError(errno.ENOENT, cause if says_more else os.strerror(errno.ENOENT), url)
    if status == 403 or (isinstance(error, PermissionError) and s3_code in FILE_REFUSAL_CODES):
        return PermissionError(errno.EACCES, "the credentials are refused access", url)
    _file_system.cache_clear()  # the next attempt reads the credentials anew
    if status == 429:
        return StorageError(f"{root_of(url)} keeps limiting requests. Run the command again later.")
    settings = "the network and the credentials"
    if scheme_of(url) in S3_SCHEMES:
        settings += " (AWS_ENDPOINT_URL, AWS_PROFILE, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY)"
    return StorageError(f"{url} cannot be reached: {cause}. Check {settings}, and run the command again.")


def _info(url: str) -> Mapping[str, Any]:
    return _ask(url, lambda system, path: system.info(path))


@cache
def _file_system(root: str, process_id: int) -> Any:
    import fsspec

    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if scheme_of(root) in S3_SCHEMES:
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
    if scheme_of(root) in S3_SCHEMES:
        system.retries = S3FS_ATTEMPTS
    _open_systems.add(system)
    return system


def _files_in(system: Any, folder: str, at_any_depth: bool) -> Iterator[Mapping[str, Any]]:
    """S3 is read a page at a time, since s3fs would hold all that it says of every object."""
    if scheme_of(folder) not in S3_SCHEMES:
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


def _parent(url: str) -> str:
    return url.rpartition("/")[0]
