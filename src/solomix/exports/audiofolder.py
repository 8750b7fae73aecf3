"""Hugging Face's audiofolder: a folder and a metadata table for each split."""

import io
import json
from typing import Any

import polars as pl

from solomix.corpus.flags import MODEL_LABELLED
from solomix.exports import ATTRIBUTION_FILE
from solomix.exports.format import Draft, Format, Written
from solomix.exports.items import CLIP_RECORD, MIXTURE_RECORD, POSITION_RECORD, TEXT


def _finish(draft: Draft) -> None:
    widest = max((each for written in draft.splits.values() for each in written), key=lambda w: len(w.files))
    columns = ["file_name", *(f"stem{index}_file_name" for index in range(len(widest.files) - 1))]
    schema: dict[str, Any] = dict.fromkeys(columns, TEXT) | (
        MIXTURE_RECORD if widest.item.mixture else CLIP_RECORD
    )
    if any(each.item.num_channels > 1 for written in draft.splits.values() for each in written):
        schema |= POSITION_RECORD
    if any(each.item.sounds[0].model_labelled for written in draft.splits.values() for each in written):
        schema[MODEL_LABELLED] = pl.Boolean()

    def row(each: Written) -> dict[str, object]:
        return (
            dict(zip(columns, (file.partition("/")[2] for file in each.files), strict=False))
            | each.item.record
        )

    for split, written in draft.splits.items():
        pl.from_dicts(list(map(row, written)), schema).write_parquet(encoded := io.BytesIO())
        # Polars notes in the footer that text is Arrow's `large_string`, which `datasets` 3.6 to 4.5 refuses
        # as a file name. It has no option to leave the note out, and readers ignore it under another key.
        before, _, after = encoded.getvalue().rpartition(b"ARROW:schema")
        (draft.folder / split / "metadata.parquet").write_bytes(before + b"ARROW:unused" + after)

    # Without the card, `datasets` finds only splits with names that it knows. JSON is valid YAML.
    data_files = [{"split": split, "path": f"{split}/**"} for split in draft.splits]
    configs = json.dumps([{"config_name": "default", "data_files": data_files}])
    card = (
        f"---\nconfigs: {configs}\n---\n\nMade with solomix. {ATTRIBUTION_FILE} has each sound's licence.\n"
    )
    (draft.folder / "README.md").write_text(card, encoding="utf-8")


AUDIOFOLDER = Format(_finish, split_names=("train", "validation", "test"))
