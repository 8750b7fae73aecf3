"""Pack audio files with the libraries that users pack them with."""

import io
import tarfile
from pathlib import Path


def audio_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT, mode="w"):
    """`members` are pairs of a name and its bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, format=tar_format) as archive:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return path


def write_shards(folder, files, per_shard=4):
    import webdataset

    folder.mkdir(parents=True, exist_ok=True)
    with webdataset.ShardWriter(str(folder / "shard-%03d.tar"), maxcount=per_shard, verbose=0) as writer:
        for file in files:
            facts = {"label": file.parent.name, "license": "CC0", "split": "Train", "take": 2}
            sample = {file.suffix[1:]: file.read_bytes(), "json": facts, "txt": f"a {file.parent.name}\n"}
            writer.write({"__key__": file.stem, **sample})
    return folder


def write_hub_parquet(path, files, rows_per_group=4, **columns):
    """`columns` are pairs of a feature and its values."""
    import datasets

    names = ["rain", "dog", "bell"]
    cells = [
        {"bytes": file.read_bytes(), "path": file.name} if isinstance(file, Path) else file for file in files
    ]
    labels = [names.index(file.parent.name) if isinstance(file, Path) else -1 for file in files]
    columns = {"label": (datasets.ClassLabel(names=names), labels), **columns}
    table = datasets.Dataset.from_dict({"audio": cells} | {name: each[1] for name, each in columns.items()})
    # Casting, unlike encoding, takes the bytes as they are and needs no audio codec.
    features = {"audio": datasets.Audio(decode=False)} | {name: each[0] for name, each in columns.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    table.cast(datasets.Features(features)).to_parquet(path, batch_size=rows_per_group)
    return path
