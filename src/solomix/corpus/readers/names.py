"""Plain files, labelled by their folders. Those named like train/ and test/ are splits and not labels."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from solomix.corpus.readers.corpora import freesound_recording
from solomix.corpus.readers.rows import as_prefix
from solomix.corpus.splits import HELD_OUT_SPLITS, TRAINING_SPLITS
from solomix.io.locations import Location
from solomix.messages import log

WITHOUT_SUFFIX = pl.col("path").str.replace(r"\.[^./]*$", "")

Parts = tuple[str, ...]


def plain_rows(files: pl.DataFrame, root: Location) -> pl.DataFrame:
    name = WITHOUT_SUFFIX.str.split("/").list.last()
    return _with_folder_splits(files, root).select(
        "path",
        "split",
        label=pl.coalesce("folder_label", name),
        # Freesound names its downloads ID__USER__TITLE.
        recording=freesound_recording(name.str.extract(r"^(\d+)__.+__.")),
    )


def _with_folder_splits(files: pl.DataFrame, root: Location) -> pl.DataFrame:
    """Add `split`, and `folder_label`: the name of the nearest folder below `root` that is not that split."""
    files = files.with_columns(
        folder=pl.col("path").str.strip_prefix(as_prefix(root)).str.extract("(?s)(.*)/")
    )
    folders = {folder: tuple(folder.split("/")) for folder in files["folder"].drop_nulls().unique()}
    splits, rows = _split_folders(folders.values()), []
    for folder, parts in folders.items():
        # The outermost, since train/train holds the training clips of trains.
        depth = next((depth for depth in range(len(parts)) if parts[: depth + 1] in splits), None)
        others = [name for index, name in enumerate(parts) if index != depth]
        rows.append((folder, None if depth is None else parts[depth].lower(), others[-1] if others else None))
    found = pl.DataFrame(rows, dict.fromkeys(("folder", "split", "folder_label"), pl.String), orient="row")
    if names := ", ".join(found["split"].drop_nulls().unique().sort()):
        log.info(f"{root}: the folders named {names} are read as splits, not as labels.")
    return files.join(found, "folder", "left", maintain_order="left").drop("folder")


def _split_folders(folders: Iterable[Parts]) -> set[Parts]:
    """A folder called "train" is a split only beside a held-out one. Beside "car" it is the vehicle."""
    by_parent: dict[Parts, set[str]] = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            if name.lower() in TRAINING_SPLITS + HELD_OUT_SPLITS:
                by_parent[parts[:depth]].add(name)
    return {
        (*parent, name)
        for parent, names in by_parent.items()
        if len({name.lower() in TRAINING_SPLITS for name in names}) == 2
        for name in names
    }
