"""WebDataset: tar shards in which an item's files share its key."""

import io
import json
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from solomix.engine.local import map_batches
from solomix.exports.format import Draft, Format, Written, files_by_split
from solomix.exports.items import Item

SHARD_BYTES = 250_000_000


def _files(item: Item, number: int) -> list[str]:
    return [file.rpartition("/")[2] for file in files_by_split(item, number)]


def _finish(draft: Draft) -> None:
    shards: list[list[tuple[Path, Written]]] = []
    for split, written in draft.splits.items():
        (draft.folder / split).mkdir(exist_ok=True)
        number, shard_bytes = -1, SHARD_BYTES
        for each in written:
            if shard_bytes >= SHARD_BYTES:
                number, shard_bytes = number + 1, 0
                shards.append([])
            shards[-1].append((draft.folder / split / f"{number:06d}.tar", each))
            shard_bytes += sum((draft.folder / file).stat().st_size for file in each.files)
    list(map_batches(_write_shard, shards, "Writing shards", draft.workers, threads=True))


def _write_shard(members: Sequence[tuple[Path, Written]]) -> None:
    shard = members[0][0]
    with tarfile.TarFile(shard, "w", copybufsize=1 << 20) as archive:
        for _, each in members:
            record = each.item.record | {"split": each.item.split}
            _add(archive, f"{each.item.key}.json", io.BytesIO(json.dumps(record).encode()))
            for file in each.files:
                loose = shard.parents[1] / file
                with loose.open("rb") as audio:
                    _add(archive, file, audio)
                loose.unlink()


def _add(archive: tarfile.TarFile, name: str, content: BinaryIO) -> None:
    """With no date or owner, so that the same items give the same bytes."""
    member = tarfile.TarInfo(name)
    member.size = content.seek(0, io.SEEK_END)
    content.seek(0)
    archive.addfile(member, content)


WEBDATASET = Format(_finish, _files, has_loose_files=False)
