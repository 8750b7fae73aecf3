"""Separate recordings with a trained model."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl
import soundfile

from solomix.audio.decode import DecodeError, file_format, stream_audio
from solomix.corpus.fingerprints import file_fingerprints
from solomix.corpus.outputs import check_not_a_source
from solomix.corpus.readers.files import (
    SEPARATED_TAG,
    Listing,
    check_exists,
    expanded,
    is_pattern,
    is_shard_name,
    list_audio,
    separation_tag,
)
from solomix.corpus.readers.rows import file_id
from solomix.corpus.readers.shards import read_shards
from solomix.corpus.sources import Sources, as_sources, kind_of, read_sources
from solomix.engine.progress import progress_bar
from solomix.errors import SolomixError
from solomix.evaluation.output_files import query_name
from solomix.io.atomic import atomic_path, remove_drafts
from solomix.io.folders import exclusive, full_path
from solomix.io.locations import Location, full_location, locate
from solomix.io.members import plain_name
from solomix.io.remote import listings
from solomix.messages import counted
from solomix.separation.queries import warn_of_unknown_queries
from solomix.tables.user_tables import TABLE_SUFFIXES, table_suffix

if TYPE_CHECKING:
    from solomix.models.separator.runner import Query, Separator

MAX_WAV_SAMPLES = 2**30 - 2**10  # past 4 GB, a WAV file must be RF64


class Clip(NamedTuple):
    path: str
    start_s: float | None = None
    end_s: float | None = None


def separate(
    model: Any,
    sources: Sources,
    out: str | Path,
    query: str | Sequence[str] | None = None,
    *,
    like: str | Path | Sequence[str | Path] | None = None,
    device: str | None = None,
    module: Any = None,
    text_encoder: Any = None,
) -> list[Path]:
    """Separate audio files, or folders of them, and return the paths of the results.

    `rain.mp3` gives `out/rain/QUERY.wav` for each query, or `out/rain/1.wav` and so on from a model that
    takes none, with the file's own channels, rate, length and level. Finished results are kept, and no other
    file is replaced. `model` and the keywords are those of `load_separator`, which separates arrays.

    `like` names recordings that serve as queries. `bark.wav` gives `out/rain/like-bark.wav`.
    """
    from solomix.models.separator.runner import load_separator
    from solomix.separation.examples import example_query

    out, texts = full_path(out), [query] if isinstance(query, str) else query or []
    queries = list(dict.fromkeys(normalize("NFC", text) for text in texts))
    folders = _result_folders(as_sources(sources), out)
    separator = load_separator(model, device, module=module, text_encoder=text_encoder)
    examples = dict.fromkeys(map(full_location, [like] if isinstance(like, str | Path) else like or []))
    named: list[tuple[Query, str]] = [(text, query_name(text) or "query") for text in queries]
    for path in examples:
        check_exists(locate(path))
        named.append((example_query(separator.folder, path), f"like-{query_name(Path(path).stem)}"))
    jobs = _jobs(separator, named)
    if queries and (labels := separator.card.get("labels")):
        warn_of_unknown_queries(queries, list(dict.fromkeys(labels)), separator.checked_encoder)
    written, failures = [], []
    with exclusive(out):
        work = []
        fingerprints = file_fingerprints([clip.path for clip in folders.values()])
        for (folder, clip), fingerprint in zip(folders.items(), fingerprints, strict=True):
            remove_drafts(folder)  # elsewhere in `out`, another command may be writing
            for text, names in jobs:
                asked = text.tobytes() if isinstance(text, np.ndarray) else text
                origin = repr((separator.digest, asked, fingerprint, clip.start_s, clip.end_s))
                tag = f"{SEPARATED_TAG} {hashlib.sha256(origin.encode()).hexdigest()[:16]}"
                results = [folder / f"{name}.wav" for name in names]
                done = [_is_done(result, tag) for result in results]  # each may refuse, before any work
                work.append((clip, text, results, tag, all(done)))
        for clip, text, results, tag, is_done in work:
            try:
                if not is_done:
                    _separate_file(separator, clip, text, results, tag)
                written += results
            except DecodeError as error:
                failures.append(str(error))
            except soundfile.SoundFileError as error:
                raise SolomixError(
                    f"The results for {clip.path} cannot be written to {results[0].parent}. "
                    "Check the free space, then run again."
                ) from error
    if failures := list(dict.fromkeys(failures)):
        others = counted(len(folders) - len(failures), "other file is", "other files are")
        raise SolomixError("\n".join([*failures, f"{others} separated."] if written else failures))
    return written


def _result_folders(sources: Sequence[str | Path], out: Path) -> dict[Path, Clip]:
    """The recording that each folder of results is for."""
    folders: dict[Path, Clip] = {}
    taken: dict[str, Clip] = {}
    listings.forget()
    for source in map(locate, sources):
        check_not_a_source(out, source)
        if not (clips := _named_clips(source, out)):
            raise SolomixError(f"No audio files were found in {source}. Check the path.")
        for name, clip in clips:
            # The file's suffix goes, and a stretch's times stay: a.wav@1.5-4.0 gives a@1.5-4.0.
            name = plain_name(name).replace("::channel=", "@channel")
            folder = out / re.sub(r"\.[^./@]*((@channel[\d+]+)?(@[\d.e-]+)*)$", r"\1", name)
            if (other := taken.setdefault(str(folder).casefold(), clip)) != clip:
                raise SolomixError(
                    f"{other.path} and {clip.path} would share {folder}. Separate them to different folders."
                )
            folders[folder] = clip
    if not folders:
        raise SolomixError("Nothing was given to separate. Name audio files, or folders of them.")
    return folders


def _named_clips(source: Location, out: Path) -> list[tuple[str, Clip]]:
    """The clips that a run or a table lists, or else every audio file, whatever metadata lies beside it."""
    # A file with any other suffix is tried as audio.
    may_list = source.is_dir() or table_suffix(source.name) in TABLE_SUFFIXES
    if may_list and kind_of(source) in ("run", "table"):
        rows = read_sources(str(source)).select("clip_id", *Clip._fields)
    else:
        root, paths = _recordings(source, out)
        rows = pl.DataFrame({"path": paths}, {"path": pl.String}).select(file_id(root).alias("id"), "path")
    return sorted((name, Clip(*clip)) for name, *clip in rows.iter_rows())


def _recordings(source: Location, out: Path) -> tuple[Location, list[str]]:
    """The folder that their names start from, and their paths."""
    if is_pattern(source):
        root, shards = expanded(source)
        listing = Listing(shards=shards)
    else:
        check_exists(source)
        if source.is_dir():
            root, listing = source, list_audio(source, ())
        elif is_shard_name(source.name):
            root, listing = source.parent, Listing(shards=[source.as_posix()])
        else:
            return source.parent, [source.as_posix()]
    loose = [
        path for path in listing.audio_files if not (Path(path).is_relative_to(out) and separation_tag(path))
    ]
    members = read_shards(listing.shards, root, loose)["path"].to_list() if listing.shards else []
    return root, list({*loose, *members})


def _jobs(
    separator: "Separator", named: "Sequence[tuple[Query, str]]"
) -> "list[tuple[Query | None, list[str]]]":
    """For each pass over a recording, its query and the names of its outputs."""
    if not separator.takes_query:
        if named:
            raise SolomixError("This model takes no query: it gives every source. Leave out --query.")
        return [(None, [str(number + 1) for number in range(separator.num_outputs)])]
    if not named or any(isinstance(query, str) and not query.strip() for query, _ in named):
        raise SolomixError("This model separates what a text asks for. Add a query, such as --query dog.")
    names = [name for _, name in named]
    if len(set(names)) < len(names):
        names = [f"{number + 1}.{name}" for number, name in enumerate(names)]
    return [(query, [name]) for (query, _), name in zip(named, names, strict=True)]


def _is_done(result: Path, tag: str) -> bool:
    if result.exists() and separation_tag(str(result)) != tag:
        raise SolomixError(
            f"{result} is not from this model, query and recording. Move it, or choose another --out."
        )
    return result.exists()


def _separate_file(
    separator: "Separator", clip: Clip, query: "Query | None", results: list[Path], tag: str
) -> None:
    rate_hz, channels = file_format(clip.path)
    read = partial(stream_audio, clip.path, rate_hz, clip.start_s, clip.end_s, keep_channels=True)
    # Decoding costs little beside separating, and finds damage before any work is done.
    num_samples = sum(piece.shape[1] for piece in read())
    kind = "WAV" if num_samples * channels <= MAX_WAV_SAMPLES else "RF64"
    with ExitStack() as stack, progress_bar("Separating", num_samples) as advance:
        sounds = []
        for result in results:
            draft = stack.enter_context(stack.enter_context(atomic_path(result)).open("wb"))
            sound = soundfile.SoundFile(
                draft.fileno(), "w", rate_hz, channels, "FLOAT", format=kind, closefd=False
            )
            sounds.append(stack.enter_context(sound))
            sound.comment = tag
        for outputs in separator.stream((piece.T for piece in read()), rate_hz, query):
            for sound, output in zip(sounds, outputs, strict=True):
                sound.write(output)
            advance(outputs.shape[1])
