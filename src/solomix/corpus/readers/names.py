"""Plain files: what the names of their folders, and their own, say of their labels and splits."""

import re
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from solomix.corpus.ontology import find_class
from solomix.corpus.readers.corpora import freesound_recording
from solomix.corpus.readers.labels import label_of_file, label_of_folder
from solomix.corpus.readers.rows import as_prefix
from solomix.corpus.splits import HELD_OUT_SPLITS, TRAINING_SPLITS
from solomix.corpus.table import MAY_BE
from solomix.io.locations import Location

WITHOUT_SUFFIX = pl.col("path").str.replace(r"\.[^./]*$", "")

NUMBERED_CLASS = re.compile(r"(?i)(class|category|label|speaker|spk)[ _-]?\d+|\d{1,3}")

Parts = tuple[str, ...]


def plain_rows(files: pl.DataFrame, root: Location) -> pl.DataFrame:
    """A label is from the nearest folder below `root` that names a sound, or else from the file's name."""
    rows = _with_folder_facts(files.select("path"), root)
    rows = rows.with_columns(name=WITHOUT_SUFFIX.str.split("/").list.last())
    pattern = pl.col("name").str.replace_all("[0-9]", "0")  # so that a series of takes is worked out once
    names = rows.filter(pl.col("label").is_null()).select(pattern.drop_nulls().unique())["name"]
    labels = {name: label_of_file(name) for name in names}
    if any(name.lower().startswith(HELD_OUT_SPLITS) and not label for name, label in labels.items()):
        labels = {name: None if label == "train" else label for name, label in labels.items()}  # test_1.wav
    rows = rows.with_columns(
        label=pl.coalesce("label", pattern.replace_strict(labels, default=None, return_dtype=pl.String)),
        # Freesound names its downloads ID__USER__TITLE.
        recording=freesound_recording(pl.col("name").str.extract(r"^(\d+)__.+__.")),
    ).with_columns(pl.when(pl.col("label").is_null()).then(MAY_BE).alias(MAY_BE))
    has_classes = rows[MAY_BE].drop_nulls().n_unique() > 1
    return rows.select("path", "split", "label", "recording", *[MAY_BE] * has_classes)


def labelled_by_source(clips: pl.DataFrame) -> pl.DataFrame:
    """One of several sources may be the folder of a class, as in `solomix mix dog/ rain/`."""
    classes = [name for name in clips["corpus"].unique() if find_class(name) and name.lower() != "train"]
    is_bare = pl.col("label").is_null() & pl.col("start_s").is_null() & (pl.col("captions").list.len() == 0)
    is_named = is_bare & pl.col("corpus").is_in(pl.Series(classes, dtype=pl.String).implode())
    return clips.with_columns(
        label=pl.when(is_named).then("corpus").otherwise("label"),
        labels=pl.when(is_named).then(pl.concat_list("corpus")).otherwise("labels"),
    )


def folder_splits(files: pl.DataFrame, root: Location) -> pl.DataFrame:
    return _with_folder_facts(files, root).select("path", "split")


def _with_folder_facts(files: pl.DataFrame, root: Location) -> pl.DataFrame:
    """Add `split`, `label`, and `may_be`: a class's number, which is no label but keeps its clips apart."""
    files = files.with_columns(
        folder=pl.col("path").str.strip_prefix(as_prefix(root)).str.extract("(?s)(.*)/")
    )
    folders = {folder: tuple(folder.split("/")) for folder in files["folder"].drop_nulls().unique()}
    splits, rows = _split_folders(folders.values()), []
    for folder, parts in folders.items():
        # The outermost, since train/train holds the training clips of trains.
        depth = next((depth for depth in range(len(parts)) if parts[: depth + 1] in splits), None)
        others = [name for index, name in enumerate(parts) if index != depth][::-1]
        label = next(filter(None, map(label_of_folder, others)), None)
        number = next(filter(NUMBERED_CLASS.fullmatch, others[:1]), None)
        rows.append((folder, None if depth is None else _split_name(parts[depth]), label, number))
    found = pl.DataFrame(rows, dict.fromkeys(("folder", "split", "label", MAY_BE), pl.String), orient="row")
    return files.join(found, "folder", "left", maintain_order="left")


def _split_name(folder: str) -> str | None:
    """Such as "train", for Train, train_audio or training-set."""
    words = set(re.split("[ _.-]+", folder.lower())) - {"audio", "clips", "data", "set", "wav", "wavs"}
    return words.pop() if len(words) == 1 and words <= {*TRAINING_SPLITS, *HELD_OUT_SPLITS} else None


def _split_folders(folders: Iterable[Parts]) -> set[Parts]:
    """A folder called "train" is a split only beside a held-out one. Beside "car" it is the vehicle."""
    by_parent: dict[Parts, set[str]] = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            if _split_name(name):
                by_parent[parts[:depth]].add(name)
    return {
        (*parent, name)
        for parent, names in by_parent.items()
        if len({_split_name(name) in TRAINING_SPLITS for name in names}) == 2
        for name in names
    }
