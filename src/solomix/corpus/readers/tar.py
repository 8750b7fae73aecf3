"""Tar files: WebDataset shards, and plain folders of audio. No member becomes a file."""

import json
import os
import re
import tarfile
from collections import Counter, defaultdict
from typing import Any, BinaryIO

import polars as pl

from solomix.corpus.readers.files import is_audio_name
from solomix.corpus.readers.records import Row, as_table, described, field_of, joined
from solomix.io.clip_files import open_tar
from solomix.io.gzipped import plain_tar
from solomix.io.members import CHECKED_BYTES, Member, checksum, plain_name
from solomix.io.ranges import open_file
from solomix.io.remote import FileState
from solomix.messages import counted, some_of

SIDECAR_SUFFIXES = ("json", "txt")  # and any field's name, such as cls
TABLE_SUFFIXES = ("csv", "tsv", "jsonl", "parquet")
MAX_SIDECAR_BYTES = 1 << 20
END_BYTES = 1 << 16  # of the padding after the last member, which must be all zeros
MIXTURE_LISTS = {"recording": "recordings", "licence": "licences", "credit": "credits"}
TROUBLES = {
    "twice": "holds some names twice, and only the last of each is read",
    "link": "holds links or sparse files, which are left out",
    "sidecar": "holds metadata that is not used, as it is not a JSON object, not UTF-8 or over 1 MB",
    "table": "holds tables, which are read only if you unpack it",
}


def read_tar(shard: str, state: FileState) -> tuple[pl.DataFrame, list[str]]:
    """A row for each audio member, and notes on what is left out. Raises ValueError for another format."""
    scan, tar = _Scan(shard), plain_tar(shard)
    size_bytes = state.size_bytes if tar == shard else os.path.getsize(tar)
    with open_file(tar, size_bytes) as file:
        try:
            archive = open_tar(file)
        except tarfile.TarError as error:
            raise ValueError(
                f"is damaged or is not a plain tar file ({error}); download it again, or decompress it"
            ) from error
        is_whole = scan.read(archive, file, size_bytes)
    rows = [scan.row(member) for member in scan.audio.values()]
    sounds = Counter(row["sample_key"] for row in rows)
    table, notes = as_table(
        [row if sounds[row["sample_key"]] > 1 else row | {"sample_key": None} for row in rows]
    )
    notes += [f"{TROUBLES[kind]}: {some_of(names)}" for kind, names in scan.troubles.items()]
    if not is_whole:
        notes.append(f"is cut short or damaged after {counted(len(table), 'clip')}; download it again")
    return table, notes


class _Scan:
    def __init__(self, shard: str) -> None:
        self.shard = shard
        self.audio: dict[str, Member] = {}
        self.records: dict[str, dict[str, Any]] = defaultdict(dict)  # by name without its suffix
        self.troubles: dict[str, list[str]] = defaultdict(list)

    def read(self, archive: tarfile.TarFile, file: BinaryIO, size_bytes: int) -> bool:
        """Whether it came to a proper end. `tarfile` stops at most damage without a word."""
        try:
            while header := archive.next():
                if archive.offset > size_bytes:
                    return False
                self._add(header, file)
        except tarfile.TarError:
            return False
        file.seek(archive.offset)
        ending = file.read(END_BYTES)
        return len(ending) >= tarfile.BLOCKSIZE and not ending.strip(b"\0")

    def _add(self, header: tarfile.TarInfo, file: BinaryIO) -> None:
        name = plain_name(header.name)
        if header.isdir() or name.startswith(".") or "/." in name:
            return
        stem, _, suffix = name.rpartition(".")
        if is_audio_name(name):
            if not header.isreg() or header.issparse():
                self.troubles["link"].append(name)
                return
            if name in self.audio:
                self.troubles["twice"].append(name)
            start = _start_of(header, file, CHECKED_BYTES)
            self.audio[name] = Member(self.shard, header.offset, header.size, checksum(start), name)
        elif suffix.lower() in TABLE_SUFFIXES:
            self.troubles["table"].append(name)
        elif stem and (suffix.lower() in SIDECAR_SUFFIXES or field_of(suffix)) and header.isreg():
            try:
                self._add_sidecar(stem, suffix.lower(), _start_of(header, file, MAX_SIDECAR_BYTES + 1))
            except (ValueError, RecursionError):
                self.troubles["sidecar"].append(name)

    def _add_sidecar(self, stem: str, suffix: str, content: bytes) -> None:
        text = content.decode("utf-8-sig")
        record = json.loads(text) if suffix == "json" else {suffix: text}
        if not isinstance(record, dict) or len(content) > MAX_SIDECAR_BYTES:
            raise ValueError(stem)
        if "\\ud" in text.lower():  # JSON can spell half a character, which no table can hold
            json.dumps(record, ensure_ascii=False).encode()
        key, _, field = stem.rpartition(".")
        if key and suffix != "json" and field_of(field):  # such as 0001.label.txt
            stem, record = key, {field: text}
        elif key and (field.lower() in ("meta", "metadata", "info") or is_audio_name(stem)):  # 0001.wav.json
            stem = key
        self.records[stem] |= record

    def row(self, member: Member) -> Row:
        folder, slash, base = member.name.rpartition("/")
        # WebDataset's key ends at the first dot, and a plain file's stem at the last.
        first, _, rest = base.partition(".")
        key, stem = folder + slash + first, member.name.rpartition(".")[0]
        shared, own = self.records.get(key), self.records.get(stem)
        # 7.mix.wav and 7.s1.wav are one sample. blues.01.wav and blues.02.wav need a blues.json to be.
        is_sample = shared is not None or (
            re.search(r"\d", first) and re.fullmatch(r"(?i)([a-z]\w*\.)?\w+", rest)
        )
        place = {"path": str(member), "name": member.name, "sample_key": key if is_sample else None}
        if shared is None and own is None:
            return place | {"is_described": False}
        if _is_mixture(record := (shared or {}) | (own or {})):
            record = _of_mixture(record, base)
        return described(record) | place


def _start_of(header: tarfile.TarInfo, file: BinaryIO, most_bytes: int) -> bytes:
    file.seek(header.offset_data)
    return file.read(min(header.size, most_bytes))


def _is_mixture(record: dict[str, Any]) -> bool:
    """As `solomix export` writes one, with a list of every field, stem by stem."""
    lists = [record.get(name) for name in ("labels", "captions", *MIXTURE_LISTS.values())]
    return "recipe" in record and all(
        isinstance(each, list) and all(isinstance(text, str | None) for text in each) for each in lists
    )


def _of_mixture(record: dict[str, Any], base: str) -> dict[str, Any]:
    split = {"split": record.get("split")}
    if not (stem := re.search(r"\.stem(\d+)\.", base)):
        terms = {field: joined(record[name]) for field, name in MIXTURE_LISTS.items()}
        return split | terms | {"role": "mixture"}
    own = slice(int(stem[1]), int(stem[1]) + 1)
    names = MIXTURE_LISTS | {"labels": "labels", "captions": "captions"}
    return split | {field: record[name][own] for field, name in names.items()} | {"role": "stem"}
