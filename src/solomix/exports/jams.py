"""JAMS: beside each mixture, a JSON file of its events in the `tag_open` namespace."""

import json
from typing import Any

from solomix.exports.format import Draft, Format, Written, has_unlabelled_event

JAMS_VERSION = "0.3.4"  # of the schema


def _finish(draft: Draft) -> None:
    for written in draft.splits.values():
        for each in written:
            path = (draft.folder / each.files[0]).with_suffix(".jams")
            path.write_text(json.dumps(_document(each), indent=1), encoding="ascii")


def _document(written: Written) -> dict[str, Any]:
    duration_s, events = written.num_samples / written.rate_hz, written.item.events
    annotation = {
        "namespace": "tag_open",
        "annotation_metadata": {"annotation_tools": "solomix", "data_source": "synthetic mixture"},
        "time": 0.0,
        "duration": duration_s,
        "data": [
            {
                "time": event["onset_s"],
                "duration": event["offset_s"] - event["onset_s"],
                "value": event["label"],
                "confidence": 1.0,
            }
            for event in events
        ],
        "sandbox": {},
    }
    return {
        "file_metadata": {"title": written.item.key, "duration": duration_s, "jams_version": JAMS_VERSION},
        "annotations": [annotation],
        "sandbox": {"solomix": written.item.record},
    }


JAMS = Format(_finish, objection=has_unlabelled_event, takes_clips=False)
