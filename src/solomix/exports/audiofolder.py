"""Hugging Face's audiofolder: a folder and a metadata table for each split."""

import json

import polars as pl

from solomix.exports import ATTRIBUTION_FILE
from solomix.exports.format import Draft, Format, Written
from solomix.exports.items import CLIP_RECORD, MIXTURE_RECORD, TEXT
from solomix.tables.versioned import write_parquet


def _finish(draft: Draft) -> None:
    widest = max((each for written in draft.splits.values() for each in written), key=lambda w: len(w.files))
    columns = ["file_name", *(f"stem{index}_file_name" for index in range(len(widest.files) - 1))]
    schema = dict.fromkeys(columns, TEXT) | (MIXTURE_RECORD if widest.item.mixture else CLIP_RECORD)

    def row(each: Written) -> dict[str, object]:
        return (
            dict(zip(columns, (file.partition("/")[2] for file in each.files), strict=False))
            | each.item.record
        )

    for split, written in draft.splits.items():
        write_parquet(
            draft.folder / split / "metadata.parquet", pl.from_dicts(list(map(row, written)), schema)
        )

    # Without the card, `datasets` finds only splits with names that it knows. JSON is valid YAML.
    data_files = [{"split": split, "path": f"{split}/**"} for split in draft.splits]
    configs = json.dumps([{"config_name": "default", "data_files": data_files}])
    card = (
        f"---\nconfigs: {configs}\n---\n\nMade with solomix. {ATTRIBUTION_FILE} has each sound's licence.\n"
    )
    (draft.folder / "README.md").write_text(card, encoding="utf-8")


AUDIOFOLDER = Format(_finish, split_names=("train", "validation", "test"))
