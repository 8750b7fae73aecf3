"""Lhotse's manifests: a recording and a cut for each item, and a supervision for each sound in it."""

import gzip
import json
from pathlib import Path
from typing import Any

from solomix.exports.format import Draft, Format, Written

Manifest = dict[str, Any]


def _finish(draft: Draft) -> None:
    for split, written in draft.splits.items():
        cuts = [_cut(each, draft.out) for each in written]
        for kind, manifests in {
            "cuts": cuts,
            "recordings": [cut["recording"] for cut in cuts],
            "supervisions": [supervision for cut in cuts for supervision in cut["supervisions"]],
        }.items():
            with gzip.GzipFile(draft.folder / f"{kind}_{split}.jsonl.gz", "wb", 6, mtime=0) as file:
                file.writelines(json.dumps(manifest).encode() + b"\n" for manifest in manifests)


def _cut(written: Written, out: Path) -> Manifest:
    whole, *stems = (_recording(written, out / file) for file in written.files)
    return {
        "id": written.item.key,
        "type": "MonoCut" if written.item.num_channels == 1 else "MultiCut",
        "start": 0.0,
        "duration": whole["duration"],
        "channel": _channel(written),
        "recording": whole,
        "supervisions": [_supervision(written, index) for index in range(len(written.item.sounds))],
        "custom": written.item.record | {f"stem{index}": stem for index, stem in enumerate(stems)},
    }


def _channel(written: Written) -> int | list[int]:
    return 0 if written.item.num_channels == 1 else list(range(written.item.num_channels))


def _recording(written: Written, path: Path) -> Manifest:
    channels = list(range(written.item.num_channels))
    return {
        "id": path.stem,
        "sources": [{"type": "file", "channels": channels, "source": str(path)}],
        "sampling_rate": written.rate_hz,
        "num_samples": written.num_samples,
        "duration": written.num_samples / written.rate_hz,
        "channel_ids": channels,
    }


def _supervision(written: Written, index: int) -> Manifest:
    item, sound = written.item, written.item.sounds[index]
    start_s, end_s = 0.0, written.num_samples / written.rate_hz
    if item.mixture and (active_s := item.mixture["activity_s"][index]):
        start_s, end_s = active_s[0][0], min(active_s[-1][1], end_s)
    return {
        "id": f"{item.key}-{index}",
        "recording_id": item.key,
        "start": start_s,
        "duration": end_s - start_s,
        "channel": _channel(written),
        "text": next(iter(sound.descriptions), None),
        "custom": {"label": sound.label},
    }


LHOTSE = Format(_finish)
