"""Find audio files and shards: in a folder, behind a URL, or by a pattern such as a-{00..09}.tar."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import polars as pl
import soundfile
from braceexpand import braceexpand

from solomix.corpus.readers.rows import as_prefix
from solomix.corpus.table import MIXTURES, MIXTURES_FILE, RUN_CLIPS, RUN_CLIPS_FILE
from solomix.errors import SolomixError
from solomix.io.clip_files import open_clip
from solomix.io.folders import LOCK_FILE
from solomix.io.locations import Location, Url, is_url, locate
from solomix.io.members import GZIPPED_SUFFIXES, SHARD_SUFFIXES, file_of
from solomix.io.ranges import file_state
from solomix.io.remote import listings
from solomix.messages import log, some_of

AUDIO_SUFFIXES = frozenset(
    """
    aac ac3 aif aifc aiff amr ape au bwf caf dts eac3 flac gsm m4a m4b mka mp2 mp3 mpc oga ogg opus rf64 shn
    snd sph spx tta voc w64 wav wave weba wma wv
    3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv
    """.split()  # noqa: SIM905
)
COMPRESSED_SUFFIXES = (".tar.bz2", ".tar.xz", ".tar.zst")  # only gzip is read
REAL_PATH = "solomix_real_path"  # a temporary column: each path with its links followed
MAX_SHARDS = 1_000_000
BRACES = re.compile(r"\{[^{}]*(\.\.|,)[^{}]*\}")
EXPORT_HEADER = b"key,split,file,clip_id,"
SEPARATED_TAG = "solomix separate"  # starts the comment in each of that command's results


def _is_attribution(path: Location) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(EXPORT_HEADER)) == EXPORT_HEADER


# The file that marks each kind of output that holds audio, and the check that it is solomix's own.
OWN_OUTPUTS: dict[str, Callable[[Location], bool]] = {
    RUN_CLIPS_FILE: RUN_CLIPS.matches,
    MIXTURES_FILE: MIXTURES.matches,
    "attribution.csv": _is_attribution,
    "study.sqlite": lambda path: (path.parent / "sounds/00001-original.wav").is_file(),
    "detector.onnx": lambda path: (path.parent / "checkpoint.safetensors").is_file(),
}


@dataclass
class Listing:
    audio_files: list[str] = field(default_factory=list)  # absolute, with forward slashes
    marked_folders: list[Location] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)  # a Parquet file among them may hold no audio
    compressed: list[str] = field(default_factory=list)
    text_files: list[str] = field(default_factory=list)  # some may be label files
    out_folders: list[str] = field(default_factory=list)  # below the root, where a command has written
    is_plain: bool = False  # every file is known to be there, and none is reached by a link below the root

    def add(self, path: str) -> None:
        if is_audio_name(path):
            self.audio_files.append(path)
        elif is_shard_name(path):
            self.shards.append(path)
        elif path.lower().endswith(COMPRESSED_SUFFIXES):
            self.compressed.append(path)
        elif path.lower().endswith(".txt") and _printable(path) == path:
            self.text_files.append(path)


def list_audio(root: Location, marker_names: Collection[str], *, keep_separated: bool = False) -> Listing:
    """The audio files at any depth under `root`, and the folders that hold one of `marker_names`."""
    listing = _list_remote(root, marker_names) if isinstance(root, Url) else _list_local(root, marker_names)
    for folder in () if keep_separated else listing.out_folders:
        # Each file is asked, since `separate` may write among the user's own.
        inside = (path for path in listing.audio_files if path.startswith(folder) and path.endswith(".wav"))
        if results := set(filter(separation_tag, inside)):
            listing.audio_files = [path for path in listing.audio_files if path not in results]
            log.warning(
                f"The results of `separate` in {folder} are left out. That folder can be a source itself."
            )
    # A gzipped tar beside other audio is most often its download, and would fill the cache for nothing.
    if listing.audio_files or any(shard.lower().endswith(".tar") for shard in listing.shards):
        listing.compressed += [shard for shard in listing.shards if shard.lower().endswith(GZIPPED_SUFFIXES)]
        listing.shards = [shard for shard in listing.shards if not shard.lower().endswith(GZIPPED_SUFFIXES)]
    if listing.compressed:
        log.warning(
            f"Compressed tar files are left out: {some_of(listing.compressed)}. Unless they are already "
            "unpacked here, decompress them, or give the gzipped ones as a source of their own."
        )
    return listing


def separation_tag(path: str) -> str | None:
    """What made a result of `separate`. None for any other file."""
    try:
        with open_clip(path, from_start=False) as file, soundfile.SoundFile(file) as sound:
            return sound.comment if sound.comment.startswith(SEPARATED_TAG) else None
    except (OSError, soundfile.SoundFileError, TypeError):
        return None


def check_exists(source: Location) -> None:
    """A remote folder is listed here, since only that tells a wrong bucket from refused credentials."""
    try:
        if isinstance(source, Url) and not source.is_file():
            listings.walk(source.text)
    except OSError as error:
        raise SolomixError(
            f"{source} cannot be read: {error.strerror}. Check the URL and the credentials."
        ) from None
    if not source.exists():
        raise SolomixError(f"{source} does not exist. Check the path.")


def check_not_refused(path: str) -> None:
    """`real_paths` takes a file that is forbidden for a missing one. This tells them apart."""
    try:
        file_state(file_of(path))
    except PermissionError as error:
        raise SolomixError(f"{path} cannot be read: {error.strerror}. Check who may read it.") from None
    except (OSError, ValueError):
        pass


def _list_remote(root: Url, marker_names: Collection[str]) -> Listing:
    everything = listings.walk(root.text)
    urls = [url for url in everything if "/." not in url[len(root.text) :]]
    tables = (Url(url) for url in urls if url.endswith(tuple(f"/{name}" for name in OWN_OUTPUTS)))
    outputs = tuple(
        f"{table.parent}/" for table in tables if table.parent != root and OWN_OUTPUTS[table.name](table)
    )
    for folder in outputs:
        _warn_of_output(folder.rstrip("/"))
    listing, marked = Listing(is_plain=True), set[str]()
    for url in urls:
        if not url.startswith(outputs):
            listing.add(url)
            parts = url[len(root.text) :].split("/")
            marked.update("/".join(parts[:at]) for at, part in enumerate(parts) if part in marker_names)
    locks = (url for url in everything if url.endswith(f"/{LOCK_FILE}") and Url(url).parent != root)
    listing.out_folders = [url.removesuffix(LOCK_FILE) for url in locks]
    listing.marked_folders = [Url(root.text + folder) for folder in marked]
    return listing


def _warn_of_output(folder: str) -> None:
    log.warning(f"{folder} is left out, because it is solomix's own output. It can be a source itself.")


def _list_local(root: Path, marker_names: Collection[str]) -> Listing:
    listing = Listing(is_plain=True)
    real_root = root.resolve()
    # A link to a folder above the root would bring in everything beside the corpus.
    visited = set(map(str, real_root.parents))
    queue = deque([(root.as_posix(), str(real_root))])
    while queue:
        folder, real_folder = queue.popleft()
        if real_folder in visited:
            continue
        visited.add(real_folder)
        try:
            with os.scandir(folder) as scan:
                entries = {
                    entry.name: entry for entry in scan if entry.name[0] != "." or entry.name == LOCK_FILE
                }
            is_output = any(
                name in entries and is_own(Path(folder, name)) for name, is_own in OWN_OUTPUTS.items()
            )
        except OSError as error:
            log.warning(f"{_printable(folder)} is left out, because it cannot be read: {error.strerror}.")
            continue
        if is_output and real_folder != str(real_root):
            _warn_of_output(folder)
            continue
        if any(name in entries for name in marker_names) and _printable(folder) == folder:
            listing.marked_folders.append(Path(folder))
        prefix = folder.rstrip("/") + "/"
        if entries.pop(LOCK_FILE, None) and real_folder != str(real_root):
            listing.out_folders.append(prefix)
        for name in sorted(entries):
            entry, path = entries[name], prefix + name
            if not entry.is_symlink():
                if entry.is_file():
                    listing.add(path)
                elif entry.is_dir():
                    queue.appendleft((path, os.path.join(real_folder, name)))
                continue
            listing.is_plain = False
            if os.path.isdir(path):
                # Links wait until the end, so that a folder is known by its own name.
                queue.append((path, os.path.realpath(path)))
            else:
                listing.add(path)

    if misnamed := [
        _printable(path) for path in listing.audio_files + listing.shards if _printable(path) != path
    ]:
        log.warning(
            f"Rename the files whose names are not UTF-8, as they cannot be read: {some_of(misnamed)}."
        )
        listing.audio_files = list(map(_printable, listing.audio_files))
        listing.shards, listing.is_plain = list(map(_printable, listing.shards)), False
    return listing


def is_audio_name(name: str) -> bool:
    _, dot, suffix = name.rpartition(".")
    return bool(dot) and suffix.lower() in AUDIO_SUFFIXES


def is_shard_name(name: str) -> bool:
    return name.lower().endswith(SHARD_SUFFIXES)


def real_paths(paths: Iterable[str]) -> list[str | None]:
    """Each file's path with links followed, or None if it is missing. It lists each folder once.

    A member of a shard counts as there if its shard is.
    """
    paths = list(paths)
    listings.look_up(file_of(path) for path in paths if "://" in path and is_url(path))

    @cache
    def plain_files(folder: str) -> tuple[str, set[str]]:
        try:
            with os.scandir(folder + "/") as scan:
                names = {entry.name for entry in scan if entry.is_file(follow_symlinks=False)}
            return _printable(Path(folder + "/").resolve().as_posix()), names
        except (OSError, ValueError):
            return folder, set()

    is_folder = cache(os.path.isdir)

    def real_path(path: str) -> str | None:
        if ":" in path:
            if (shard := file_of(path)) != path:
                return (real := real_shard(shard)) and real + path[len(shard) :]
            if is_url(path):
                return path if listings.state(path) else None
        folder, _, name = path.rpartition("/")
        real_folder, names = plain_files(folder)
        if name in names:
            return f"{real_folder}/{name}"
        is_there = is_folder(folder + "/") and os.path.isfile(path)
        return _printable(Path(path).resolve().as_posix()) if is_there else None

    real_shard = cache(real_path)
    return list(map(real_path, paths))


def real_paths_below(root: Location) -> pl.Expr:
    """What `real_paths` gives for files below `root` that no link leads to, without listing them again."""
    real_root = _printable(as_prefix(root.resolve()))
    return (real_root + pl.col("path").str.strip_prefix(as_prefix(root))).alias(REAL_PATH)


def _printable(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def is_pattern(source: Location) -> bool:
    return bool(is_shard_name(source.name) and BRACES.search(str(source)) and not os.path.exists(str(source)))


def expanded(pattern: Location) -> tuple[Location, list[str]]:
    """The folder before the first brace, and the shards. All must be there, or a typo would lose clips."""
    try:
        shards = list(islice(braceexpand(pattern.as_posix(), escape=False), MAX_SHARDS + 1))
    except ValueError:
        raise SolomixError(
            f"{pattern} has a brace with no partner. Write it like a-{{00..09}}.tar."
        ) from None
    if len(shards) > MAX_SHARDS:
        raise SolomixError(f"{pattern} names over {MAX_SHARDS:,} files. Check its numbers.")
    if missing := [shard for shard, real in zip(shards, real_paths(shards), strict=True) if real is None]:
        check_not_refused(missing[0])
        raise SolomixError(f"{pattern} names files that do not exist: {some_of(missing)}. Check its numbers.")
    return locate(pattern.as_posix().partition("{")[0] + "_").parent, list(dict.fromkeys(shards))
