"""Tar files: WebDataset shards, and plain folders of audio. Nothing is unpacked."""

import json
import re
import tarfile
from collections import defaultdict
from typing import Any, BinaryIO

import polars as pl

from solomix.corpus.readers.files import is_audio_name, some_of
from solomix.corpus.readers.records import Row, as_table, described, field_of, joined
from solomix.store.clip_files import open_tar
from solomix.store.members import TarMember, plain_name
from solomix.store.ranges import open_file
from solomix.store.remote import FileState

SIDECAR_SUFFIXES = ("json", "txt", "text", "cls")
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


def read_tar(pack: str, state: FileState) -> tuple[pl.DataFrame, list[str]]:
    """A row for each audio member, and notes on what is left out. Raises ValueError for another format."""
    scan = _Scan(pack)
    with open_file(pack, state.size_bytes) as file:
        try:
            archive = open_tar(file)
        except tarfile.TarError as error:
            raise ValueError(
                f"is damaged or is not a plain tar file ({error}); download it again, or decompress it"
            ) from error
        is_whole = scan.read(archive, file, state.size_bytes)
    table, notes = as_table([scan.row(member) for member in scan.audio.values()])
    notes += [f"{TROUBLES[kind]}: {some_of(names)}" for kind, names in scan.troubles.items()]
    if not is_whole:
        notes.append(f"is cut short or damaged after {len(table):,} clips; download it again")
    return table, notes


class _Scan:
    def __init__(self, pack: str) -> None:
        self.pack = pack
        self.audio: dict[str, TarMember] = {}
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
            self.audio[name] = TarMember(self.pack, header.offset, header.size, name)
        elif suffix.lower() in TABLE_SUFFIXES:
            self.troubles["table"].append(name)
        elif suffix.lower() in SIDECAR_SUFFIXES and header.isreg():
            file.seek(header.offset_data)
            try:
                self._add_sidecar(stem, suffix.lower(), file.read(min(header.size, MAX_SIDECAR_BYTES + 1)))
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
        if suffix != "json" and key and field_of(field):  # such as 0001.label.txt
            stem, record = key, {field: text}
        self.records[stem] |= record

    def row(self, member: TarMember) -> Row:
        folder, slash, base = member.name.rpartition("/")
        # WebDataset's key ends at the first dot, and a plain file's stem at the last.
        key, stem = folder + slash + base.partition(".")[0], member.name.rpartition(".")[0]
        place = {"path": str(member), "name": member.name}
        if (record := self.records.get(stem, self.records.get(key))) is None:
            return place | {"is_described": False}
        if _is_mixture(record):
            record = _of_mixture(record, base)
        return described(record) | place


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
