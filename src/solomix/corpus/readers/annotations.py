"""Label files from Audacity and Raven, which mark stretches of the recordings beside them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from solomix.audio.decode import DecodeError, file_format
from solomix.corpus.readers.manifest import absolute_paths, manifest_rows, without_points
from solomix.corpus.readers.rows import as_prefix
from solomix.errors import SolomixError
from solomix.io.channels import with_channels
from solomix.io.locations import Location, locate
from solomix.messages import counted, log
from solomix.tables.user_tables import decoded, parse_user_table, to_numbers

AUDACITY_START = re.compile(rb"(\xef\xbb\xbf)?\s*-?\d+([.,]\d+)?\t-?\d+([.,]\d+)?(\t|\r|\n|$)")
RAVEN_START = re.compile(rb"[^\n]*Begin Time \(s\)", re.IGNORECASE)
RAVEN_TIMES = ("Begin Time (s)", "End Time (s)")
RAVEN_PLACES = ("Begin Path", "Begin File", "File Offset (s)")
# Raven's users name this column themselves. The first of these that a table fills in is the label.
RAVEN_LABELS = ("Label", "Annotation", "Common Name", "Species", "Class", "Call Type", "Tag", "Tags")
FILES_TRIED = 5  # in each folder, so that a corpus's transcripts are not all opened


def is_label_file(content: bytes) -> bool:
    return bool(AUDACITY_START.match(content) or RAVEN_START.match(content))


def read_label_file(path: Location, content: bytes, audio_files: Sequence[str]) -> pl.DataFrame:
    """A manifest's rows for the marked stretches. `audio_files` are those in the same folder."""
    return _rows(path, content, _Recordings(audio_files))


def read_label_files(text_files: Sequence[str], audio_files: Sequence[str]) -> list[pl.DataFrame]:
    """The rows of each label file that is named after a recording in its folder, or is Raven's by name."""
    tables, audio_by_folder = [], _by_folder(audio_files if text_files else ())
    for folder, texts in _by_folder(text_files).items():
        recordings, others = _Recordings(audio_by_folder[folder]), 0
        for text in sorted(texts):
            if recordings.named_by(text) or (recordings.files and text.lower().endswith("selections.txt")):
                if is_label_file(content := (path := locate(text)).read_bytes()):
                    tables.append(_rows(path, content, recordings))
                elif content.strip() and not tables and (others := others + 1) == FILES_TRIED:
                    break
    if tables:
        log.info(f"Recordings are read as the stretches that {counted(len(tables), 'label file')} mark.")
    return tables


def _by_folder(paths: Sequence[str]) -> dict[str, list[str]]:
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.rpartition("/")[0]].append(path)
    return by_folder


class _Recordings:
    """The audio files of one folder."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files = set(files)
        self._by_name = {
            name.lower(): file for file in sorted(files) for name in (file.rpartition(".")[0], file)
        }

    def named_by(self, label_file: str) -> str | None:
        """a.wav, for a.txt, a.wav.txt, a_labels.txt or a.Table.1.selections.txt."""
        name = label_file.lower()
        stems = (name[: dot.start()] for dot in reversed(list(re.finditer(r"(\.|[ _-]label)(?!.*/)", name))))
        return next((self._by_name[stem] for stem in stems if stem in self._by_name), None)

    def marked_by(self, path: Location) -> str:
        only = next(iter(self.files)) if len(self.files) == 1 else None
        if not (file := self.named_by(path.as_posix()) or only):
            raise SolomixError(
                f"{path} does not say which recording it marks. Put it beside the recording, and name it "
                "alike: a.txt for a.wav."
            )
        return file


def _rows(path: Location, content: bytes, recordings: _Recordings) -> pl.DataFrame:
    if RAVEN_START.match(content):
        rows = _raven_rows(path, content, recordings)
    else:
        schema = dict.fromkeys(("start_s", "end_s", "label"), pl.String)
        rows = pl.DataFrame(list(_audacity_cells(decoded(content, str(path)))), schema, orient="row")
        rows = rows.with_columns(path=pl.lit(recordings.marked_by(path)))
    return manifest_rows(without_points(rows, path), path, path.parent)


def _audacity_cells(text: str) -> Iterator[list[str]]:
    for line in text.splitlines():
        if line.strip() and not line.startswith("\\"):  # such a line gives the label above its frequencies
            yield [*line.split("\t"), "", ""][:3]


def _raven_rows(path: Location, content: bytes, recordings: _Recordings) -> pl.DataFrame:
    known = dict.fromkeys((*RAVEN_TIMES, *RAVEN_PLACES, *RAVEN_LABELS, "Channel", "Species Code"), ())
    table = parse_user_table(content, str(path), known, RAVEN_TIMES)
    start_s, end_s = (to_numbers(table[name], str(path)) for name in RAVEN_TIMES)
    files = _first_filled(table, RAVEN_PLACES[:2])
    # In a sequence of files, times run on from the start of the first one.
    if "File Offset (s)" in table.columns:
        offset_s = to_numbers(table["File Offset (s)"], str(path))
        start_s, end_s = offset_s, (offset_s + end_s - start_s).round(6)
    elif files.drop_nulls().n_unique() > 1:
        raise SolomixError(f"{path} covers several files. In Raven, add the measurement 'File Offset (s)'.")

    def located(file: str | None) -> str:
        if file is None:
            return recordings.marked_by(path)
        # The path is often from another computer, so a namesake beside the table comes first.
        beside = as_prefix(path.parent) + re.split(r"[/\\]", file)[-1]
        return beside if beside in recordings.files else file

    # BirdNET, known by its "Species Code", analyses a mixdown and always writes channel 1.
    channel = [] if "Species Code" in table.columns else ["Channel"]
    rows = pl.DataFrame(
        {
            "path": absolute_paths(pl.Series(list(map(located, files)), dtype=pl.String), path),
            "start_s": start_s,
            "end_s": end_s,
            "label": _first_filled(table, RAVEN_LABELS),
            "channel": to_numbers(_first_filled(table, channel).alias("Channel"), str(path)).cast(pl.Int64),
        }
    )
    # A selection has a row for each view and channel. BirdNET writes "nocall" where it found nothing.
    rows = rows.filter(pl.col("label").ne_missing("nocall"))
    rows = rows.group_by(pl.exclude("channel"), maintain_order=True).agg(
        pl.col("channel").filter(pl.col("channel") > 0)
    )
    counts = {
        file: _channel_count(file) for file in rows.filter(pl.col("channel").list.len() > 0)["path"].unique()
    }
    paths = [
        with_channels(file, numbers, counts.get(file, 1))
        for file, numbers in rows.select("path", "channel").rows()
    ]
    return rows.drop("channel").with_columns(path=pl.Series(paths, dtype=pl.String))


def _channel_count(file: str) -> int:
    try:
        return file_format(file)[1]
    except DecodeError:  # it is named as unreadable when it is used
        return 1


def _first_filled(table: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    present = [name for name in names if name in table.columns]
    return table.select(pl.coalesce(*present, pl.repeat(None, pl.len(), dtype=pl.String))).to_series()
